//! The records of CSV text, with checks for what the parser would let pass.

use std::io::{Chain, Read};

use csv::ByteRecord;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};

use crate::input::text::unreadable;
use crate::storage::Pinned;

/// Appended to what is parsed. A quote that is never closed swallows it, which the parser would not report.
const END: &[u8] = b"\n\0\0\0\0\0\0\0\n";

/// No record is this long unless a stray quote has swallowed the lines after it.
const MAX_RECORD_BYTES: u64 = 64 << 20;

/// Fails where [`Read::take`] would only end.
struct Bounded<R>(R, u64);

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let read = self.0.read(buffer)?;
        self.1 = self
            .1
            .checked_sub(read as u64)
            .ok_or(std::io::ErrorKind::FileTooLarge)?;
        Ok(read)
    }
}

pub struct Records<'a, R> {
    file: &'a Pinned,
    parser: csv::Reader<Chain<Bounded<R>, &'static [u8]>>,
    pub record: ByteRecord,
}

impl<'a, R: Read> Records<'a, R> {
    pub fn new(file: &'a Pinned, bytes: R, delimiter: u8) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        let parser = builder
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .from_reader(Bounded(bytes, 0).chain(END));
        Self {
            file,
            parser,
            record: ByteRecord::new(),
        }
    }

    /// How many bytes lie before the next record, and the line on which they end.
    pub fn position(&self) -> (u64, u64) {
        (self.parser.position().byte(), self.parser.position().line())
    }

    /// Reads the next record, if there is one. `place` names where it starts.
    pub fn advance(&mut self, place: impl Fn() -> String) -> Result<bool> {
        self.parser.get_mut().get_mut().0.1 = MAX_RECORD_BYTES;
        let ended = match self
            .parser
            .read_byte_record(&mut self.record)
            .map_err(csv::Error::into_kind)
        {
            Ok(found) => found && !self.record.as_slice().ends_with(END),
            Err(csv::ErrorKind::Io(error)) if error.kind() == std::io::ErrorKind::FileTooLarge => false,
            Err(csv::ErrorKind::Io(error)) => return Err(unreadable(self.file, error)),
            Err(other) => return Err(Failure::bug(format_args!("{other:?}"))),
        };
        if !ended {
            refuse!("{}, {}: a quote opens and is never closed", self.file.address, place());
        }
        Ok(self.record.as_slice() != END.trim_ascii())
    }

    /// Whether the record holds nothing but spaces and separators. In a file of one column, "" is a missing value.
    pub fn is_blank(&self, columns: usize) -> bool {
        let bytes = self.record.as_slice();
        bytes.iter().all(u8::is_ascii_whitespace) && !(columns == 1 && bytes.is_empty())
    }
}

/// Whether a quoted value in a record's bytes has text after its closing quote.
///
/// The parser lets that pass, so two stray quotes would join all the rows between them into one value.
pub fn has_stray_quote(record: &[u8], delimiter: u8) -> bool {
    let (mut quoted, mut just_closed, mut at_start) = (false, false, true);
    for &byte in record {
        let ends_value = byte == delimiter || matches!(byte, b'\r' | b'\n');
        if just_closed && !ends_value && byte != b'"' {
            return true;
        }
        let toggles = byte == b'"' && (quoted || at_start || just_closed);
        (just_closed, quoted) = (toggles && quoted, quoted != toggles);
        at_start = ends_value && !quoted;
    }
    false
}
