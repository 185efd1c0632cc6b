//! How values are set apart in CSV text, and checks of its quotes for what the parser would let pass.

use std::io::{self, BufRead, BufReader, Read};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct CsvSyntax {
    pub delimiter: u8,
    /// Whether a run of delimiters counts as one, as where spaces align the columns.
    pub is_aligned: bool,
    /// Whether a quote within quotes is written `\"`, as Spark does, and not `""`.
    pub has_backslashes: bool,
}

#[inline]
pub(crate) fn is_line_break(byte: u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// Where a byte of CSV text lies.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    ValueStart,
    BareValue,
    Quotes,
    /// After a backslash within quotes.
    Escape,
    /// A second quote here is an escaped one.
    ClosingQuote,
    /// Text follows a closing quote. Nothing leads out of here.
    Stray,
}

impl CsvSyntax {
    fn step(self, within: Within, byte: u8) -> Within {
        let is_quote = byte == b'"';
        match within {
            Within::Stray => Within::Stray,
            Within::Quotes if is_quote => Within::ClosingQuote,
            Within::Quotes if byte == b'\\' && self.has_backslashes => Within::Escape,
            Within::Quotes | Within::Escape => Within::Quotes,
            Within::ValueStart | Within::ClosingQuote if is_quote => Within::Quotes,
            _ if byte == self.delimiter || is_line_break(byte) => Within::ValueStart,
            Within::ClosingQuote => Within::Stray,
            Within::ValueStart | Within::BareValue => Within::BareValue,
        }
    }

    /// Whether a quoted value in a record's bytes has text after its closing quote.
    ///
    /// The parser lets that pass, so two stray quotes would join all the rows between them into one value.
    pub(crate) fn has_stray_quote(self, record: &[u8]) -> bool {
        let step = |within, &byte| self.step(within, byte);
        record.iter().fold(Within::ValueStart, step) == Within::Stray
    }

    /// Whether every quote of a text opens, closes or is escaped. Only a whole text must close its last.
    pub(crate) fn quotes_are_sound(self, text: impl Read, is_whole: bool) -> io::Result<bool> {
        let mut text = BufReader::new(text);
        if text.fill_buf()?.starts_with("\u{feff}".as_bytes()) {
            text.consume('\u{feff}'.len_utf8());
        }
        let mut within = Within::ValueStart;
        for byte in text.bytes() {
            let byte = byte?;
            within = self.step(within, byte);
            if within == Within::Stray || (within == Within::BareValue && byte == b'"') {
                return Ok(false);
            }
        }
        Ok(!is_whole || !matches!(within, Within::Quotes | Within::Escape))
    }
}

/// Passes a text on, and notes whether it has a backslash before a quote.
pub(crate) struct EscapeWatch<R> {
    text: R,
    last_byte: u8,
    pub bytes_read: u64,
    pub has_seen: bool,
}

impl<R> EscapeWatch<R> {
    pub fn new(text: R) -> Self {
        Self {
            text,
            last_byte: 0,
            bytes_read: 0,
            has_seen: false,
        }
    }
}

impl<R: Read> Read for EscapeWatch<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.text.read(buffer)?;
        if let bytes @ [first, ..] = &buffer[..read] {
            self.has_seen |= self.last_byte == b'\\' && *first == b'"';
            self.has_seen |= bytes.contains(&b'\\') && bytes.windows(2).any(|pair| pair == b"\\\"");
            self.last_byte = bytes[read - 1];
        }
        self.bytes_read += read as u64;
        Ok(read)
    }
}
