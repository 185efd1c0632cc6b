//! Input: finding files, cutting them into splits, and reading a split through its [`plan`] as batches of columns.
//!
//! To add a file format, write a module with a `Reader`, and register it in `reader` and `detect`.

mod batch;
mod columns;
mod csv;
pub mod disturb;
mod experiment;
mod files;
mod header;
mod ipc;
mod json;
mod parquet;
pub mod plan;
pub mod select;
mod source;
mod spelling;
mod text;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::ArrayRef;
use arrow_schema::Field;
use policyjob_learn::refuse;
use serde::{Deserialize, Serialize};

pub use self::batch::Batch;
pub use self::columns::Expected;
pub use self::files::find;
pub use self::header::{Header, Widened};
pub use self::source::{MAX_SPLITS, Source};
use self::spelling::Spelling;
use crate::failure::Result;
use crate::job::{Csv, Format};
use crate::sql::Expression;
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
type Sink<'a> = dyn FnMut(Vec<Option<Cells>>, usize, Locate) -> Result<()> + 'a;

/// How a file is to be looked at.
#[derive(Clone, Copy)]
struct Look<'a> {
    storage: &'a Storage,
    file: &'a Pinned,
    csv: &'a Csv,
    /// About the most that a piece should weigh.
    bytes: u64,
    /// Names that the header probably has.
    hints: &'a [String],
    /// The rest of the file is not wanted once this many rows have been found.
    enough: u64,
    /// Pieces in which one of these cannot hold may be left out.
    conditions: &'a [&'a Expression],
}

#[derive(Default)]
struct Inspected {
    fields: Vec<Field>,
    pieces: Vec<Piece>,
    /// How many pieces the conditions ruled out.
    pruned: usize,
    dialect: csv::Dialect,
}

/// A file that has been looked at.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct File {
    pinned: Pinned,
    format: Format,
    dialect: csv::Dialect,
}

trait Reader {
    fn inspect(&self, look: Look) -> Result<Inspected>;

    /// Reads the named columns of a piece. A column that the file lacks is `None`.
    fn read(&self, storage: &Storage, file: &File, piece: &Piece, names: &[&str], sink: &mut Sink) -> Result<()>;
}

fn reader(format: Format) -> &'static dyn Reader {
    match format {
        Format::Parquet => &parquet::Parquet,
        Format::Arrow => &ipc::Ipc,
        Format::JsonLines => &json::JsonLines,
        Format::Csv | Format::Auto => &csv::Csv,
    }
}

fn detect(Look { storage, file, csv, .. }: Look) -> Result<Format> {
    let other = match storage.read_range(file, 0..file.size.min(8))?.as_ref() {
        [b'P', b'A', b'R', b'1', ..] => return Ok(Format::Parquet),
        _ if file.address.to_lowercase().ends_with(".parquet") => return Ok(Format::Parquet),
        [b'A', b'R', b'R', b'O', b'W', b'1', ..] | [0xff, 0xff, 0xff, 0xff, ..] => return Ok(Format::Arrow),
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => "a zip archive or a spreadsheet",
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', ..] | [0xfd, b'7', b'z', ..] => "compressed with bzip2 or xz",
        [b'O', b'b', b'j', 1, ..] | [b'O', b'R', b'C', 0..=31, ..] => "Avro or ORC",
        _ => {
            let start = text::Text::detect(storage, file, csv)?.read(storage, file, 0..256)?;
            let start = String::from_utf8_lossy(&start).replace(['\u{feff}', ' ', '\t', '\r', '\n'], "");
            let is_json = ["{\"", "{}", "[{"].iter().any(|opening| start.starts_with(opening));
            let named_so = [".jsonl", ".ndjson"].iter().any(|ending| file.address.to_lowercase().ends_with(ending));
            return Ok(if is_json || named_so { Format::JsonLines } else { Format::Csv });
        }
    };
    refuse!(
        "{} is {other}; the formats are Parquet, Arrow, and CSV or JSON Lines, plain or in gzip or zstd",
        file.address
    )
}

/// Rows in one batch: enough to spread the cost of a batch, and few enough to stay in the processor's cache.
fn batch_rows(columns: usize) -> usize {
    ((1 << 20) / columns.max(1)).clamp(256, 8192)
}

/// Runs a decoder, which can panic on a damaged file, and gives its complaint either way.
fn decode<T, E: std::fmt::Display>(step: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(step))
        .map_err(|panic| crate::pool::panic_message(&panic))?
        .map_err(|error| error.to_string())
}
