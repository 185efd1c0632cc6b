//! Input: finding files, cutting them into splits, and reading a split through its [`plan`] as batches of columns.
//!
//! Each file [`format`](mod@format) has a module with a `FormatReader`.

mod batch;
mod columns;
mod csv;
pub mod experiment;
pub mod expr;
mod files;
pub mod format;
mod header;
mod ipc;
mod json;
mod lookup;
mod parquet;
pub mod perturb;
pub mod plan;
pub mod select;
mod source;
mod spelling;
mod text;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::ArrayRef;
use arrow_schema::Field;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::{CsvSettings, InputFormat};
use serde::{Deserialize, Serialize};

pub use self::batch::Batch;
pub use self::columns::{Decoded, Expected};
use self::expr::Expression;
pub use self::files::find;
pub use self::header::{Header, INHERITED, Widened};
pub use self::source::{MAX_SPLITS, Source};
use self::spelling::Spelling;
use crate::storage::{Pinned, Storage};

/// A stretch of one file that can be read by itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Piece {
    /// Bytes of a text file; rows of a row group; batches of an Arrow file.
    range: Range<u64>,
    /// The number of a row group.
    group: usize,
    /// The line or row of the file at which the piece starts, from 1.
    first: u64,
    rows: u64,
    /// About how many bytes it takes in memory.
    weight: u64,
}

/// One column of a batch.
#[derive(Clone)]
struct Cells {
    array: ArrayRef,
    /// How a CSV file writes this column's numbers and dates.
    spelling: Option<Spelling>,
}

impl From<ArrayRef> for Cells {
    fn from(array: ArrayRef) -> Self {
        Self { array, spelling: None }
    }
}

/// Names the line or row of the file that a batch's row came from.
type Locate<'a> = &'a dyn Fn(usize) -> String;

/// Takes a batch's columns and its number of rows.
type BatchSink<'a> = dyn FnMut(Vec<Option<Cells>>, usize, Locate) -> Result<()> + 'a;

/// How a file is to be looked at.
#[derive(Clone, Copy)]
struct Look<'a> {
    storage: &'a Storage,
    file: &'a Pinned,
    csv: &'a CsvSettings,
    /// About the most that a piece should weigh.
    bytes: u64,
    /// Names that the header probably has.
    hints: &'a [String],
    /// The rest of the file is not wanted once this many rows have been found.
    enough: u64,
    /// Pieces in which one of these cannot hold may be left out.
    conditions: &'a [&'a Expression],
}

impl Look<'_> {
    fn is_named(&self, endings: &[&str]) -> bool {
        endings
            .iter()
            .any(|ending| self.file.address.to_lowercase().ends_with(ending))
    }
}

#[derive(Default)]
struct Inspected {
    fields: Vec<Field>,
    pieces: Vec<Piece>,
    /// How many pieces the conditions ruled out.
    pruned: usize,
    dialect: csv::Dialect,
    /// Whether the format leaves out what is null, so that a name which a file lacks is no fault.
    omits_nulls: bool,
}

/// A file that has been looked at.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct InputFile {
    pinned: Pinned,
    format: InputFormat,
    dialect: csv::Dialect,
}

trait FormatReader {
    /// Whether a file with these first eight bytes is in this format. One that cannot tell says no.
    fn recognises(&self, _look: Look, _start: &[u8]) -> Result<bool> {
        Ok(false)
    }

    fn inspect(&self, look: Look) -> Result<Inspected>;

    /// Reads the named columns of a piece. A column that the file lacks is `None`.
    fn read(
        &self,
        storage: &Storage,
        file: &InputFile,
        piece: &Piece,
        names: &[&str],
        sink: &mut BatchSink,
    ) -> Result<()>;
}

/// Rows in one batch: enough to spread the cost of a batch, and few enough to stay in the processor's cache.
fn batch_rows(columns: usize) -> usize {
    ((1 << 20) / columns.max(1)).clamp(256, 8192)
}

/// Runs a decoder, which can panic on a damaged file, and gives its complaint either way.
fn decode<T, E: std::fmt::Display>(step: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(step))
        .map_err(|panic| crate::threads::panic_message(&panic))?
        .map_err(|error| error.to_string())
}
