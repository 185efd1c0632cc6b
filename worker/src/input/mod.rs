//! Input: from a job's paths to batches of typed columns.
//!
//! `source` finds the files, cuts them into input splits and runs a [`plan`] over one. `formats` reads the files,
//! `schema` matches their columns to the job's names, `cells` says what a cell's text means, and `batch` turns the
//! rows into the columns that learning takes. [`terms`] says which derived columns a decision needs.

mod batch;
mod cells;
pub(crate) mod expr;
mod formats;
mod nulls;
pub mod plan;
mod schema;
mod source;
mod stored_batch;
pub mod terms;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::{Array, ArrayRef};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;

pub use self::batch::{Batch, Decoded, Expected};
pub(crate) use self::batch::{ExperimentReader, RowCensus, has_arm_spelt_twice};
pub(crate) use self::cells::parse;
pub use self::cells::parse::SECONDS_PER_DAY;
pub use self::formats::{SharedScans, Stretch, StretchScan};
pub use self::schema::header::{Header, INHERITED, Widened};
pub use self::schema::select;
pub use self::source::{FRAME_NAME, Joined, JoinedTable, Listing, Source, TableCopy, find};
pub(crate) use self::source::{FramePlan, frame_header, join};
use crate::threads::panic_message;

/// The most input splits that one input may have. The driver keeps a few tasks for each.
pub const MAX_SPLITS: usize = 50_000;
/// An input that would have more gets larger splits, by up to this factor.
const MAX_SPLIT_GROWTH: u64 = 8;

/// Runs a decoder, which can panic on a damaged file, and gives the panic's message as an error.
fn catch_panic<T>(decode: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(decode)).map_err(|panic| panic_message(&panic))
}

/// Runs a decoder, and gives its complaint whether it fails or panics.
fn catch_complaint<T, E: Display>(decode: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    catch_panic(decode)?.map_err(|error| error.to_string())
}

/// Casts an array, and complains of a value that does not fit where Arrow would give null.
fn cast_strictly(array: &dyn Array, to: &DataType) -> Result<ArrayRef, String> {
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    catch_complaint(|| cast_with_options(array, to, &strict))
}
