//! CSV files: UTF-8, commas, a header line, and quotes as in RFC 4180. Every column is read as text.

use std::io::{BufReader, Chain, Read};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::StringBuilder;
use arrow_schema::{DataType, Field};
use csv::ByteRecord;
use policyjob_learn::phrase::quote;
use policyjob_learn::refuse;

use super::{Piece, Reader, Sink, batch_rows};
use crate::failure::{Failure, Result};
use crate::storage::{Pinned, Storage};

/// Appended to what is parsed. A quote that is never closed swallows it, which the parser would not report.
const END: &[u8] = b"\n\0\n";

/// No record is this long unless a stray quote has swallowed the lines after it.
const MAX_RECORD_BYTES: u64 = 64 << 20;

struct Records<R> {
    parser: csv::Reader<Chain<R, &'static [u8]>>,
    record: ByteRecord,
    length: u64,
}

impl<R: Read> Records<R> {
    fn new(bytes: R, length: u64) -> Self {
        let parser = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(bytes.chain(END));
        Self { parser, record: ByteRecord::new(), length }
    }

    /// How many bytes lie before the next record.
    fn offset(&self) -> u64 {
        self.parser.position().byte().min(self.length)
    }

    /// Reads the next record, if there is one. `place` names where it starts.
    fn advance(&mut self, place: impl Fn() -> String) -> Result<bool> {
        let found = self.parser.read_byte_record(&mut self.record).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error.downcast().unwrap_or_else(Failure::bug),
            other => Failure::bug(format_args!("{other:?}")),
        })?;
        if !found || self.record.as_slice().ends_with(END) {
            refuse!("{}: a quote opens and is never closed", place());
        }
        Ok(self.parser.position().byte() < self.length + END.len() as u64)
    }
}

/// A file read from its start, a little at a time.
struct Stream<'a> {
    storage: &'a Storage,
    file: &'a Pinned,
    offset: u64,
    /// Where reading gives up, unless a record ends first.
    horizon: u64,
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        // Requests grow with the offset, so that reading a header alone stays cheap.
        let wanted = self.offset.max(64 << 10).min(buffer.len() as u64);
        let range = self.offset..self.file.size.min(self.offset + wanted).min(self.horizon);
        self.offset = range.end;
        self.storage.read_range(self.file, range).map_err(std::io::Error::other)?.as_ref().read(buffer)
    }
}

fn column_names(file: &Pinned, header: &ByteRecord) -> Result<Vec<String>> {
    let name = |name: &[u8]| Some(str::from_utf8(name).ok().filter(|name| !name.contains('\0'))?.trim().to_owned());
    let not_text = || Failure::Invalid(format!("{} is not UTF-8 text; save it as CSV in UTF-8", file.address));
    header.iter().map(name).collect::<Option<_>>().ok_or_else(not_text)
}

/// The line on which the record after `offset` bytes of a piece starts.
fn line(piece: &Piece, bytes: &[u8], offset: u64) -> String {
    let blank = bytes[offset as usize..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
    let before = &bytes[..offset as usize + blank];
    let breaks = |ending: u8| before.iter().filter(|&&byte| byte == ending).count() as u64;
    format!("line {}", piece.first + breaks(if bytes.contains(&b'\n') { b'\n' } else { b'\r' }))
}

/// Whether a quoted value in a record's bytes has text after its closing quote.
///
/// The parser lets that pass, so two stray quotes would join all the rows between them into one value.
fn has_stray_quote(record: &[u8]) -> bool {
    let (mut quoted, mut just_closed, mut at_start) = (false, false, true);
    for &byte in record {
        let ends_value = matches!(byte, b',' | b'\r' | b'\n');
        if just_closed && !ends_value && byte != b'"' {
            return true;
        }
        let toggles = byte == b'"' && (quoted || at_start || just_closed);
        (just_closed, quoted) = (toggles && quoted, quoted != toggles);
        at_start = ends_value && !quoted;
    }
    false
}

pub struct Csv;

impl Reader for Csv {
    /// A line break may lie inside quotes, so only parsing from the start can tell where a large file may be cut.
    fn inspect(&self, storage: &Storage, file: &Pinned, bytes: u64) -> Result<(Vec<Field>, Vec<Piece>)> {
        let stream = Stream { storage, file, offset: 0, horizon: MAX_RECORD_BYTES };
        let mut records = Records::new(BufReader::with_capacity(file.size.min(4 << 20) as usize, stream), file.size);
        let next = |records: &mut Records<BufReader<Stream>>| {
            let line = records.parser.position().line();
            records.parser.get_mut().get_mut().0.get_mut().horizon = records.offset() + MAX_RECORD_BYTES;
            records.advance(|| format!("{}, near line {line}", file.address))
        };
        if !next(&mut records)? {
            refuse!("{} is empty", file.address);
        }
        let fields = column_names(file, &records.record)?
            .into_iter()
            .map(|name| Field::new(name, DataType::Utf8, true))
            .collect();
        let header_end = records.offset();
        let piece =
            |range: Range<u64>, first| Piece { weight: range.end - range.start, range, within: header_end, first };
        let (mut pieces, mut start, mut first) = (Vec::new(), header_end, records.parser.position().line());
        if !next(&mut records)? {
            return Ok((fields, pieces));
        }
        while file.size - start > bytes && next(&mut records)? {
            if records.offset() - start >= bytes {
                pieces.push(piece(start..records.offset(), first));
                (start, first) = (records.offset(), records.parser.position().line());
            }
        }
        pieces.extend((start < file.size).then(|| piece(start..file.size, first)));
        Ok((fields, pieces))
    }

    fn read(&self, storage: &Storage, file: &Pinned, piece: &Piece, names: &[&str], sink: &mut Sink) -> Result<()> {
        let header = storage.read_range(file, 0..piece.within)?;
        let mut records = Records::new(header.as_ref(), piece.within);
        records.advance(|| file.address.clone())?;
        let header = column_names(file, &records.record)?;
        let by_name: std::collections::HashMap<&str, usize> = header.iter().map(String::as_str).zip(0..).collect();
        let mut columns: Vec<_> = names.iter().map(|name| Some((*by_name.get(name)?, StringBuilder::new()))).collect();

        let bytes = storage.read_range(file, piece.range.clone())?;
        let mut records = Records::new(bytes.as_ref(), bytes.len() as u64);
        let mut offsets = Vec::new();
        loop {
            let offset = records.offset();
            let place = || format!("{}, {}", file.address, line(piece, &bytes, offset));
            let more = records.advance(place)?;
            if more {
                let spans_lines =
                    records.record.as_slice().iter().fold(false, |found, byte| found | matches!(byte, b'\r' | b'\n'));
                if spans_lines && has_stray_quote(&bytes[offset as usize..records.offset() as usize]) {
                    refuse!("{}: a quote opens here, and the next one, on a later line, does not end a value", place());
                }
                if records.record.len() != header.len() {
                    refuse!(
                        "{}: the row has {} values, but the header has {} names",
                        place(),
                        records.record.len(),
                        header.len()
                    );
                }
                for (index, column) in columns.iter_mut().flatten() {
                    let Ok(cell) = str::from_utf8(&records.record[*index]) else {
                        refuse!(
                            "{}, column {}: the text is not UTF-8; save the file in UTF-8",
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
                    Some(Arc::new(column.as_mut()?.1.finish()) as ArrayRef)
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
