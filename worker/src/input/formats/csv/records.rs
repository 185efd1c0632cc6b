//! The records of CSV text, with checks for what the parser would let pass.

use std::io::{self, Chain, Read};

use csv::ByteRecord;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};

use super::syntax::{CsvSyntax, is_line_break};
use crate::input::formats::cursor::unreadable;
use crate::storage::Pinned;

/// Appended to what is parsed. A quote that is never closed swallows it, which the parser would not report.
const END_MARKER: &[u8] = b"\n\0\0\0\0\0\0\0\n";

/// No record is this long unless a stray quote has swallowed the lines after it.
const MAX_RECORD_BYTES: u64 = 64 << 20;

/// Fails where [`Read::take`] would only end.
struct BoundedReader<R> {
    inner: R,
    bytes_left: u64,
    bytes_read: u64,
}

impl<R: Read> Read for BoundedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        let bytes_left = self.bytes_left.checked_sub(read as u64);
        self.bytes_left = bytes_left.ok_or(io::ErrorKind::FileTooLarge)?;
        self.bytes_read += read as u64;
        Ok(read)
    }
}

pub(crate) struct Records<'a, R> {
    file: &'a Pinned,
    parser: csv::Reader<Chain<BoundedReader<R>, &'static [u8]>>,
    is_aligned: bool,
    /// The one that was read last.
    pub record: ByteRecord,
}

impl<'a, R: Read> Records<'a, R> {
    pub fn new(file: &'a Pinned, text: R, syntax: CsvSyntax) -> Self {
        let text = BoundedReader {
            inner: text,
            bytes_left: 0,
            bytes_read: 0,
        };
        let parser = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(syntax.delimiter)
            .escape(syntax.has_backslashes.then_some(b'\\'))
            .from_reader(text.chain(END_MARKER));
        Self {
            file,
            parser,
            is_aligned: syntax.is_aligned,
            record: ByteRecord::new(),
        }
    }

    /// How many bytes lie before the next record.
    pub(crate) fn offset(&self) -> u64 {
        self.parser.position().byte()
    }

    /// The line on which those bytes end.
    pub fn line(&self) -> u64 {
        self.parser.position().line()
    }

    /// Reads the next record, if there is one. `place` names where it starts.
    pub fn advance(&mut self, place: impl Fn() -> String) -> Result<bool> {
        let (text, _marker) = self.parser.get_mut().get_mut();
        text.bytes_left = MAX_RECORD_BYTES;

        let parsed = self.parser.read_byte_record(&mut self.record);
        let has_open_quote = match parsed.map_err(csv::Error::into_kind) {
            Ok(found) => !found || self.record.as_slice().ends_with(END_MARKER),
            Err(csv::ErrorKind::Io(error)) if error.kind() == io::ErrorKind::FileTooLarge => true,
            Err(csv::ErrorKind::Io(error)) => return Err(unreadable(self.file, error)),
            Err(other) => return Err(Failure::bug(format_args!("{other:?}"))),
        };
        if has_open_quote {
            refuse!("{}, {}: a quote opens and is never closed", self.file.address, place());
        }
        if self.is_aligned {
            self.record = self.record.iter().filter(|cell| !cell.is_empty()).collect();
        }

        // The text's last record may end in the marker's first byte, and only the marker itself lies further.
        let (text, _marker) = self.parser.get_ref().get_ref();
        Ok(self.offset() <= text.bytes_read + 1)
    }

    /// Whether the record holds nothing but spaces and separators. In a file of one column, "" is a missing value.
    pub(crate) fn is_blank(&self, columns: usize) -> bool {
        let bytes = self.record.as_slice();
        bytes.iter().all(u8::is_ascii_whitespace) && !(columns == 1 && bytes.is_empty())
    }

    /// Whether a quoted value of the record holds a line break.
    pub(crate) fn spans_lines(&self) -> bool {
        // With no early exit, the loop is vectorised.
        let bytes = self.record.as_slice().iter();
        bytes.fold(false, |found, &byte| found | is_line_break(byte))
    }
}

/// A cell without the quotes that a space after the separator hid from the parser.
#[inline]
pub(crate) fn unquoted(cell: &[u8]) -> &[u8] {
    match cell {
        [b' ', ..] if let [b'"', inner @ .., b'"'] = cell.trim_ascii() => inner,
        _ => cell,
    }
}
