//! CSV files, as people and spreadsheets save them. Every column is read as text.

mod evidence;
mod layout;
mod records;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_schema::{DataType, Field};
use encoding_rs::WINDOWS_1252;
use policyjob_learn::data::text;
use policyjob_learn::phrase::quote;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use serde::{Deserialize, Serialize};

use self::evidence::Evidence;
use self::records::{Records, has_stray_quote};
use super::lookup::Lookup;
use super::spelling::Spelling;
use super::text::{Cutter, Text};
use super::{BatchSink, Cells, FormatReader, InputFile, Inspected, Look, Piece, batch_rows};
use crate::storage::{Pinned, Storage};

/// How a text file is written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Dialect {
    pub text: Text,
    delimiter: u8,
    header: Range<u64>,
    /// Whether rows end in a separator that the header lacks.
    trailing_separator: bool,
    windows_1252: bool,
    /// For each column.
    spellings: Vec<Spelling>,
}

/// A cell without the quotes that a space after the separator hid from the parser.
fn unquoted(cell: &[u8]) -> &[u8] {
    match cell {
        [b' ', ..] if let [b'"', inner @ .., b'"'] = cell.trim_ascii() => inner,
        _ => cell,
    }
}

impl Dialect {
    pub fn of(text: Text) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }

    pub fn is_guessed(&self) -> bool {
        self.windows_1252
    }

    fn decode<'a>(&self, cell: &'a [u8]) -> Option<Cow<'a, str>> {
        match unquoted(cell) {
            cell if self.windows_1252 => Some(WINDOWS_1252.decode_without_bom_handling(cell).0),
            cell => str::from_utf8(cell).ok().map(Cow::Borrowed),
        }
    }

    fn names(&self, storage: &Storage, file: &Pinned) -> Result<Vec<String>> {
        let bytes = self.text.read(storage, file, self.header.clone())?;
        let mut records = Records::new(file, bytes.as_ref(), self.delimiter);
        records.advance(|| "the header".into())?;
        let name = |cell| Some(text::tidy(&self.decode(cell).filter(|name| !name.contains('\0'))?).into_owned());
        match records.record.iter().map(name).collect() {
            Some(names) => Ok(names),
            None => refuse!(
                "{} is not text in a known encoding; save it as CSV in UTF-8",
                file.address
            ),
        }
    }
}

/// The line on which the record after `offset` bytes of a piece starts.
fn line(piece: &Piece, bytes: &[u8], offset: u64) -> String {
    let offset = bytes.len().min(offset as usize);
    let blank = bytes[offset..]
        .iter()
        .take_while(|byte| matches!(byte, b'\r' | b'\n'))
        .count();
    let breaks = |ending: u8| bytes[..offset + blank].iter().filter(|&&byte| byte == ending).count() as u64;
    format!(
        "line {}",
        piece.first + breaks(if bytes.contains(&b'\n') { b'\n' } else { b'\r' })
    )
}

pub struct CsvReader;

impl FormatReader for CsvReader {
    /// A line break may lie inside quotes, so only parsing from the start can tell where a large file may be cut.
    fn inspect(
        &self,
        Look {
            storage,
            file,
            csv,
            bytes,
            hints,
            enough,
            ..
        }: Look,
    ) -> Result<Inspected> {
        let text = Text::detect(storage, file, csv)?;
        let mut start = text.read(storage, file, 0..16 << 10)?;
        if start.len() == 16 << 10 && start.iter().filter(|byte| matches!(byte, b'\r' | b'\n')).count() < 40 {
            start = text.read(storage, file, 0..4 << 20)?;
        }
        let delimiters = csv
            .delimiter
            .as_ref()
            .map_or(&b",;\t|"[..], |delimiter| delimiter.as_bytes());
        let Some(layout) = layout::detect(file, &start, delimiters, hints) else {
            refuse!(
                "{} is empty, or its first line opens a quote that is never closed",
                file.address
            )
        };
        let mut records = Records::new(file, text.open(storage, file)?, layout.delimiter);
        let (mut cutter, mut evidence) = (Cutter::new(bytes), Evidence::default());
        while let (from, line) = records.position()
            && (cutter.rows < enough || from < layout.header.end)
            && records.advance(|| format!("near line {line}"))?
        {
            if from == layout.header.start {
                evidence.add_header(&records.record);
            } else if from >= layout.header.end && !records.is_blank(evidence.columns()) {
                evidence.add(&records.record);
                cutter.add(from..records.position().0, line);
            }
        }
        let dialect = Dialect {
            delimiter: layout.delimiter,
            header: layout.header,
            trailing_separator: layout.width == evidence.columns() + 1,
            windows_1252: evidence.is_other_encoding() && csv.encoding.is_none(),
            spellings: evidence.spellings(csv, layout.delimiter),
            text,
        };
        let fields = dialect
            .names(storage, file)?
            .into_iter()
            .map(|name| Field::new(name, DataType::Utf8, true))
            .collect();
        Ok(Inspected {
            fields,
            pieces: cutter.pieces(&dialect.text),
            dialect,
            ..Inspected::default()
        })
    }

    fn read(
        &self,
        storage: &Storage,
        InputFile {
            pinned: file, dialect, ..
        }: &InputFile,
        piece: &Piece,
        names: &[&str],
        sink: &mut BatchSink,
    ) -> Result<()> {
        let header = dialect.names(storage, file)?;
        let lookup = Lookup::new(&header);
        let mut columns: Vec<_> = names
            .iter()
            .map(|name| Some((lookup.find(name)?, StringBuilder::new())))
            .collect();
        let bytes = dialect.text.read(storage, file, piece.range.clone())?;
        let (mut records, mut offsets) = (Records::new(file, bytes.as_ref(), dialect.delimiter), Vec::new());
        loop {
            let offset = records.position().0;
            let place = || format!("{}, {}", file.address, line(piece, &bytes, offset));
            let more = records.advance(|| line(piece, &bytes, offset))?;
            if more && !records.is_blank(header.len()) {
                let (record, raw) = (
                    &records.record,
                    &bytes[offset as usize..bytes.len().min(records.position().0 as usize)],
                );
                let spans_lines = record
                    .as_slice()
                    .iter()
                    .fold(false, |found, byte| found | matches!(byte, b'\r' | b'\n'));
                if spans_lines && has_stray_quote(raw, dialect.delimiter) {
                    refuse!(
                        "{}: a quote opens here, and the next one, on a later line, does not end a value",
                        place()
                    );
                }
                let spare = dialect.trailing_separator
                    && record
                        .get(header.len())
                        .is_some_and(|last| last.trim_ascii().is_empty());
                if record.len() != header.len() + usize::from(spare) {
                    refuse!(
                        "{}: the row has {} values, but the header has {} names",
                        place(),
                        record.len(),
                        header.len()
                    );
                }
                for (index, column) in columns.iter_mut().flatten() {
                    let Some(cell) = dialect.decode(&record[*index]) else {
                        refuse!(
                            "{}, column {}: the text is not UTF-8, unlike the rest; save the file in UTF-8, or set csv.encoding",
                            place(),
                            quote(&header[*index])
                        );
                    };
                    column.append_option((!cell.is_empty()).then_some(cell));
                }
                offsets.push(offset);
            }
            if offsets.len() == batch_rows(names.len()) || (!more && !offsets.is_empty()) {
                let finish = |column: &mut Option<(usize, StringBuilder)>| {
                    let (index, builder) = column.as_mut()?;
                    Some(Cells {
                        array: Arc::new(builder.finish()),
                        spelling: dialect.spellings.get(*index).copied(),
                    })
                };
                sink(columns.iter_mut().map(finish).collect(), offsets.len(), &|row| {
                    line(piece, &bytes, offsets[row])
                })?;
                offsets.clear();
            }
            if !more {
                return Ok(());
            }
        }
    }
}
