//! Input: finding files, cutting them into splits, and reading a split as batches of named columns.
//!
//! To add a file format, write a module with a [`Reader`] and register it in `reader`.

pub mod columns;
mod csv;
mod files;
mod parquet;
pub mod select;

use std::collections::BTreeMap;
use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field};
use policyjob_learn::phrase::{count, list, quote, suggestion};
use policyjob_learn::refuse;
use policyjob_learn::table::BadCell;
use serde::{Deserialize, Serialize};

pub use self::files::find;
use crate::failure::{Failure, Result};
use crate::job::Format;
use crate::storage::{Pinned, Storage, overlapped};

/// The most splits that one input may have. The driver keeps a few tasks for each.
pub const MAX_SPLITS: usize = 50_000;

/// A stretch of one file that can be read by itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Piece {
    /// Bytes of a text file; rows of a row group.
    range: Range<u64>,
    /// Where a text file's header ends; the number of a row group.
    within: u64,
    /// The line or row of the file at which the piece starts, from 1.
    first: u64,
    /// About how many bytes it takes in memory.
    weight: u64,
}

/// Names the line or row of the file that a batch's row came from.
type Locate<'a> = &'a dyn Fn(usize) -> String;

/// Takes a batch's columns and its number of rows.
type Sink<'a> = dyn FnMut(Vec<Option<ArrayRef>>, usize, Locate) -> Result<()> + 'a;

trait Reader {
    /// The file's columns, and its pieces of about `bytes` at most.
    fn inspect(&self, storage: &Storage, file: &Pinned, bytes: u64) -> Result<(Vec<Field>, Vec<Piece>)>;

    /// Reads the named columns of a piece. A column that the file lacks is `None`.
    fn read(&self, storage: &Storage, file: &Pinned, piece: &Piece, names: &[&str], sink: &mut Sink) -> Result<()>;
}

fn reader(format: Format) -> &'static dyn Reader {
    match format {
        Format::Parquet => &parquet::Parquet,
        Format::Csv | Format::Auto => &csv::Csv,
    }
}

fn detect(storage: &Storage, file: &Pinned) -> Result<Format> {
    let start = storage.read_range(file, 0..file.size.min(8))?;
    let unread = |what: &str| Failure::Invalid(format!("{} is {what}; the formats are Parquet and CSV", file.address));
    match start.as_ref() {
        [b'P', b'A', b'R', b'1', ..] => Ok(Format::Parquet),
        _ if file.address.ends_with(".parquet") => Ok(Format::Parquet),
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => Err(unread("compressed")),
        [b'P', b'K', 3, 4, ..] => Err(unread("a zip archive or a spreadsheet")),
        [b'{', ..] => Err(unread("JSON")),
        _ => Ok(Format::Csv),
    }
}

/// Rows in one batch: enough to spread the cost of a batch, and few enough to stay in the processor's cache.
fn batch_rows(columns: usize) -> usize {
    ((1 << 20) / columns.max(1)).clamp(256, 8192)
}

/// Some rows of one file, with the columns that were asked for.
pub struct Batch<'a> {
    names: &'a [&'a str],
    columns: Vec<Option<ArrayRef>>,
    file: &'a str,
    rows: usize,
    locate: Locate<'a>,
}

impl Batch<'_> {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn find(&self, name: &str) -> Option<&ArrayRef> {
        self.columns[self.names.binary_search(&name).ok()?].as_ref()
    }

    /// The file and line of a row.
    pub fn place(&self, row: usize) -> String {
        format!("{}, {}", self.file, (self.locate)(row))
    }

    pub fn refuse(&self, cell: BadCell) -> Failure {
        Failure::Invalid(format!("{}, {}", self.place(cell.row), cell.message))
    }
}

/// The pinned files of one input, cut into splits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    files: Vec<(Pinned, Format)>,
    /// Each split's pieces, with the file that each is of.
    splits: Vec<Vec<(usize, Piece)>>,
}

/// What the files of an input say of one column.
#[derive(Clone, Debug)]
struct Seen {
    data_type: DataType,
    /// Whether every file has it, with the same type.
    uniform: bool,
    lacking_in: Option<String>,
    repeated_in: Option<String>,
}

/// The columns of an input's files, united by name.
#[derive(Clone, Debug, Default)]
pub struct Header {
    /// In order of first appearance.
    pub names: Vec<String>,
    seen: BTreeMap<String, Seen>,
    first_file: String,
}

impl Header {
    fn add(&mut self, file: &str, fields: &[Field]) {
        let is_first = self.first_file.is_empty();
        if is_first {
            self.first_file = file.into();
        }
        let mut here = std::collections::BTreeSet::new();
        for field in fields {
            let seen = self.seen.entry(field.name().clone()).or_insert_with(|| {
                self.names.push(field.name().clone());
                let lacking_in = (!is_first).then(|| self.first_file.clone());
                Seen { data_type: field.data_type().clone(), uniform: is_first, lacking_in, repeated_in: None }
            });
            seen.uniform &= seen.data_type == *field.data_type();
            if !here.insert(field.name()) {
                seen.repeated_in = Some(file.into());
            }
        }
        for (_, seen) in self.seen.iter_mut().filter(|(name, _)| !here.contains(name)) {
            seen.uniform = false;
            seen.lacking_in.get_or_insert_with(|| file.into());
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.seen.contains_key(name)
    }

    /// Says that there is no such column, and which there are.
    pub fn unknown(&self, field: &str, name: &str) -> Failure {
        let hint = match name {
            "true" | "false" => {
                "\n  YAML reads y, n, yes, no, on and off as true or false; put such a name in quotes".into()
            }
            _ => suggestion(name, self.names.iter().map(String::as_str)),
        };
        Failure::Invalid(format!(
            "{field}: there is no column {} in {}\n  the columns are: {}{}",
            quote(name),
            self.first_file,
            list(self.names.iter().map(|name| quote(name))),
            hint
        ))
    }

    /// Checks that a column can be copied, and says whether it has one type in all files.
    pub fn require_some(&self, field: &str, name: &str) -> Result<bool> {
        match self.seen.get(name) {
            None => Err(self.unknown(field, name)),
            Some(Seen { repeated_in: Some(file), .. }) => {
                refuse!("{field}: {file} has two columns named {}", quote(name))
            }
            Some(seen) => Ok(seen.uniform),
        }
    }

    /// Checks that every file has a column, and that it holds single values.
    pub fn require(&self, field: &str, name: &str) -> Result<()> {
        self.require_some(field, name)?;
        match &self.seen[name] {
            Seen { lacking_in: Some(file), .. } => {
                refuse!("{field}: there is no column {} in {file}, unlike the other files", quote(name))
            }
            Seen { data_type, .. } if data_type.is_nested() => {
                refuse!("{field}: column {} is nested ({data_type}), so it has no single value to use", quote(name))
            }
            _ => Ok(()),
        }
    }
}

impl Source {
    /// Reads the files' schemas and cuts them into splits of about `split_bytes`, in order.
    pub fn inspect(storage: &Storage, files: &[Pinned], format: Format, split_bytes: u64) -> Result<(Self, Header)> {
        let mut source = Self { files: Vec::new(), splits: Vec::new() };
        let (mut header, mut room) = (Header::default(), 0);
        // Schemas are dropped chunk by chunk, since a wide one repeated for every file would fill the memory.
        for files in files.chunks(256) {
            let inspected = overlapped(files, |file| {
                let format = if format == Format::Auto { detect(storage, file)? } else { format };
                Ok((format, reader(format).inspect(storage, file, split_bytes)?))
            })?;
            for (file, (format, (fields, pieces))) in files.iter().zip(inspected) {
                header.add(&file.address, &fields);
                for piece in pieces {
                    let weight = piece.weight;
                    match source.splits.last_mut() {
                        Some(split) if weight <= room => split.push((source.files.len(), piece)),
                        _ => {
                            source.splits.push(vec![(source.files.len(), piece)]);
                            room = split_bytes;
                        }
                    }
                    room = room.saturating_sub(weight);
                }
                source.files.push((file.clone(), format));
            }
        }
        match source.splits.len() {
            0 => refuse!("{} is empty: it has column names but no rows", header.first_file),
            1..=MAX_SPLITS => Ok((source, header)),
            splits => refuse!(
                "the files make {} splits, and one job reads at most {}",
                count(splits as u64),
                count(MAX_SPLITS as u64)
            ),
        }
    }

    pub fn splits(&self) -> u32 {
        self.splits.len() as u32
    }

    /// Reads a split batch by batch, and returns its number of rows.
    pub fn read(
        &self,
        storage: &Storage,
        split: u32,
        mut names: Vec<&str>,
        mut take: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<u64> {
        names.sort_unstable();
        names.dedup();
        let mut read = 0;
        for (file, piece) in self.splits.get(split as usize).ok_or_else(|| Failure::bug("no such split"))? {
            let (file, reader) = (&self.files[*file].0, reader(self.files[*file].1));
            reader.read(storage, file, piece, &names, &mut |columns, rows, locate| {
                read += rows as u64;
                take(&Batch { names: &names, columns, file: &file.address, rows, locate })
            })?;
        }
        Ok(read)
    }

    /// Checks that every file is still the version that was read.
    pub fn check_unchanged(&self, storage: &Storage) -> Result<()> {
        let check = |(file, _): &(Pinned, Format)| {
            if storage.pin(&file.address)?.as_ref() == Some(file) { Ok(()) } else { Err(file.changed()) }
        };
        overlapped(&self.files, check).map(drop)
    }
}
