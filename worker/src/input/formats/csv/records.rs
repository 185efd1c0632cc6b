//! The records of CSV text, with checks for what the parser would let pass.

use std::io::{self, Chain, Read};

use csv::ByteRecord;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};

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
}

impl<R: Read> Read for BoundedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        let bytes_left = self.bytes_left.checked_sub(read as u64);
        self.bytes_left = bytes_left.ok_or(io::ErrorKind::FileTooLarge)?;
        Ok(read)
    }
}

pub(crate) struct Records<'a, R> {
    file: &'a Pinned,
    parser: csv::Reader<Chain<BoundedReader<R>, &'static [u8]>>,
    /// The one that was read last.
    pub record: ByteRecord,
}

impl<'a, R: Read> Records<'a, R> {
    pub fn new(file: &'a Pinned, text: R, delimiter: u8) -> Self {
        let text = BoundedReader {
            inner: text,
            bytes_left: 0,
        };
        let parser = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .from_reader(text.chain(END_MARKER));
        Self {
            file,
            parser,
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
        Ok(self.record.as_slice() != END_MARKER.trim_ascii())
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

#[inline]
pub(crate) fn is_line_break(byte: u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// A cell without the quotes that a space after the separator hid from the parser.
#[inline]
pub(crate) fn unquoted(cell: &[u8]) -> &[u8] {
    match cell {
        [b' ', ..] if let [b'"', inner @ .., b'"'] = cell.trim_ascii() => inner,
        _ => cell,
    }
}

/// Whether a quoted value in a record's bytes has text after its closing quote.
///
/// The parser lets that pass, so two stray quotes would join all the rows between them into one value.
pub(crate) fn has_stray_quote(record: &[u8], delimiter: u8) -> bool {
    enum Within {
        ValueStart,
        BareValue,
        Quotes,
        /// A second quote here is an escaped one.
        ClosingQuote,
    }

    let mut within = Within::ValueStart;
    for &byte in record {
        let is_quote = byte == b'"';
        let ends_value = byte == delimiter || is_line_break(byte);
        within = match within {
            Within::Quotes if is_quote => Within::ClosingQuote,
            Within::Quotes => Within::Quotes,
            Within::ValueStart | Within::ClosingQuote if is_quote => Within::Quotes,
            _ if ends_value => Within::ValueStart,
            Within::ClosingQuote => return true,
            Within::ValueStart | Within::BareValue => Within::BareValue,
        };
    }
    false
}
