//! The file formats. Each has a `FormatReader`, which inspects a file once and then reads any piece of it.
//!
//! To add a format, write its module, and give it a variant of [`InputFormat`] and a row in `READERS`.

mod cache;
mod csv;
mod cursor;
mod foreign;
mod frame;
mod ipc;
mod json;
mod parquet;
mod text;
mod workbook;

use std::io::Read;
use std::ops::Range;

use arrow_schema::{Field, Schema};
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::{CsvSettings, InputFormat};
use serde::{Deserialize, Serialize};

use self::cache::FileAccess;
pub(crate) use self::cache::FileCache;
use self::csv::{CsvDialect, CsvReader};
use self::frame::FrameReader;
pub(crate) use self::frame::read_slice;
use self::ipc::IpcReader;
use self::json::JsonLinesReader;
use self::parquet::ParquetReader;
use self::text::stretch::StretchFindings;
pub use self::text::stretch::{SharedScans, Stretch, StretchScan};
use self::text::{PieceCutter, TextCodec};
use self::workbook::WorkbookReader;
use super::batch::Locate;
use super::cells::Cells;
use super::cells::evidence::SpellingEvidence;
use super::cells::spelling::Spelling;
use super::expr::Expression;
use super::schema::header::AbsentColumn;
use crate::storage::{Pinned, Storage};

/// In the order in which they are asked. CSV takes whatever is left.
const READERS: [(InputFormat, &dyn FormatReader); 6] = [
    (InputFormat::Frame, &FrameReader),
    (InputFormat::Parquet, &ParquetReader),
    (InputFormat::Arrow, &IpcReader),
    (InputFormat::Workbook, &WorkbookReader),
    (InputFormat::JsonLines, &JsonLinesReader),
    (InputFormat::Csv, &CsvReader),
];

/// How many of a file's first bytes tell its format.
const MAGIC_BYTES: u64 = 16;

/// About what a row takes in memory, beside its cells.
const ROW_OVERHEAD_BYTES: u64 = 32;
/// About what a cell of an Arrow array takes.
const CELL_BYTES: u64 = 4;

pub(crate) trait FormatReader {
    /// Whether a file that starts with `magic` is in this format. One that cannot tell says no.
    fn recognises(&self, _request: InspectRequest, _magic: &[u8]) -> Result<bool> {
        Ok(false)
    }

    fn inspect(&self, request: InspectRequest) -> Result<InspectedFile>;

    /// Scans all of a stretch that `inspect` has asked for. None if that cannot be done apart from the rest of the file.
    fn scan_stretch(
        &self,
        _stretch: &Stretch,
        _cutter: PieceCutter,
        _text: &mut dyn Read,
    ) -> Result<Option<StretchFindings>> {
        Ok(None)
    }

    fn read(&self, request: ReadRequest, sink: &mut BatchSink) -> Result<()>;
}

/// Takes a batch's columns and its number of rows. A column that the file lacks is `None`.
pub(crate) type BatchSink<'a> = dyn FnMut(Vec<Option<Cells>>, usize, Locate) -> Result<()> + 'a;

/// A file to inspect, and how.
#[derive(Clone, Copy)]
pub(crate) struct InspectRequest<'a> {
    pub storage: &'a Storage,
    pub file: &'a Pinned,
    pub cache: &'a FileCache,
    pub scans: &'a SharedScans,
    pub csv: &'a CsvSettings,
    pub sheet: Option<&'a str>,
    /// About the most that a piece should take in memory.
    pub(crate) piece_bytes: u64,
    /// Names that the header probably has.
    pub(crate) hints: &'a [String],
    /// The rest of the file is not wanted once this many rows have been found.
    pub(crate) enough_rows: u64,
    /// Pieces in which one of these cannot hold may be left out.
    pub conditions: &'a [&'a Expression],
}

impl<'a> InspectRequest<'a> {
    fn access(&self) -> FileAccess<'a> {
        FileAccess {
            storage: self.storage,
            file: self.file,
            cache: self.cache,
        }
    }

    fn has_extension(&self, extensions: &[&str]) -> bool {
        let address = self.file.address.to_lowercase();
        extensions.iter().any(|extension| address.ends_with(extension))
    }
}

#[derive(Default)]
pub(crate) struct InspectedFile {
    pub format: FileFormat,
    pub fields: Vec<Field>,
    pub(crate) absent_column: AbsentColumn,
    pub pieces: Vec<Piece>,
    /// How many row groups the conditions ruled out.
    pub pruned: usize,
    pub evidence: SpellingEvidence,
}

/// How one file is written, as far as reading a piece needs to know.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FileFormat {
    pub(crate) kind: InputFormat,
    /// For CSV, JSON and workbooks.
    pub(crate) codec: TextCodec,
    dialect: CsvDialect,
    /// Whether JSON objects stand in an array, and not each on its line.
    is_array: bool,
}

impl FileFormat {
    fn of(kind: InputFormat) -> Self {
        Self {
            kind,
            ..Self::default()
        }
    }

    pub fn reader(&self) -> &'static dyn FormatReader {
        reader(self.kind)
    }

    /// As much of a column's spelling as holds in this format.
    pub(crate) fn spelling(&self, settled: Spelling) -> Option<Spelling> {
        match self.kind {
            InputFormat::Csv => Some(settled),
            InputFormat::JsonLines | InputFormat::Workbook => Some(Spelling {
                is_for_dates_alone: true,
                ..settled
            }),
            InputFormat::Auto | InputFormat::Parquet | InputFormat::Arrow | InputFormat::Frame => None,
        }
    }

    pub(crate) fn csv_delimiter(&self) -> Option<u8> {
        (self.kind == InputFormat::Csv).then_some(self.dialect.delimiter())
    }
}

/// A stretch of one file that can be read by itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Piece {
    /// Bytes of a text file; rows of a row group; batches of an Arrow file.
    range: Range<u64>,
    /// Only in Parquet.
    row_group: usize,
    /// The line or row of the file at which the piece starts, from 1.
    pub first_row: u64,
    pub rows: u64,
    /// About how many bytes it takes in memory.
    pub memory_bytes: u64,
}

/// The columns of a piece to read.
#[derive(Clone, Copy)]
pub(crate) struct ReadRequest<'a> {
    pub storage: &'a Storage,
    pub file: &'a Pinned,
    pub cache: &'a FileCache,
    pub format: &'a FileFormat,
    pub piece: &'a Piece,
    pub names: &'a [&'a str],
}

impl<'a> ReadRequest<'a> {
    fn access(&self) -> FileAccess<'a> {
        FileAccess {
            storage: self.storage,
            file: self.file,
            cache: self.cache,
        }
    }

    fn batch_rows(&self) -> usize {
        batch_rows(self.names.len())
    }
}

/// Rows in one batch: enough to spread the cost of a batch, and few enough to stay in the processor's cache.
pub(crate) fn batch_rows(columns: usize) -> usize {
    const CELLS: usize = 1 << 20;
    const MIN_ROWS: usize = 256;
    const MAX_ROWS: usize = 8192;
    (CELLS / columns.max(1)).clamp(MIN_ROWS, MAX_ROWS)
}

/// Inspects a file in the given format, or for `Auto` in its own.
pub(crate) fn inspect(format: InputFormat, request: InspectRequest) -> Result<InspectedFile> {
    let format = match format {
        InputFormat::Auto => detect(request)?,
        given => given,
    };
    reader(format).inspect(request)
}

fn reader(wanted: InputFormat) -> &'static dyn FormatReader {
    match READERS.iter().find(|(format, _)| *format == wanted) {
        Some((_, reader)) => *reader,
        None => &CsvReader,
    }
}

fn detect(request: InspectRequest) -> Result<InputFormat> {
    let file = request.file;
    let magic = request.storage.read_range(file, 0..file.size.min(MAGIC_BYTES))?;
    foreign::refuse_known(&file.address, &magic)?;
    for (format, reader) in READERS {
        if reader.recognises(request, &magic)? {
            return Ok(format);
        }
    }
    Ok(InputFormat::Csv)
}

pub(crate) fn owned_fields(schema: &Schema) -> Vec<Field> {
    schema.fields().iter().map(|field| Field::clone(field)).collect()
}
