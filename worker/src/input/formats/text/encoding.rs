//! From a text file's bytes to UTF-8. [`to_utf8`] is the one call that decodes, whatever the encoding.
//!
//! The encoding is chosen by rule, since detectors such as chardetng misread a Western file with few accents.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;
use policyjob_learn::phrase::quote;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use serde::{Deserialize, Serialize};

use crate::storage::Pinned;

fn to_utf8<'a>(bytes: impl Read + Send + 'a, encoding: Option<&'static Encoding>) -> Box<dyn Read + Send + 'a> {
    match encoding {
        None => Box::new(bytes),
        Some(_) => Box::new(
            DecodeReaderBytesBuilder::new()
                .encoding(encoding)
                .strip_bom(true)
                .build(bytes),
        ),
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum TextEncoding {
    #[default]
    Utf8,
    /// Another, by its name, that is known before the file is read. Offsets count the bytes of the decoded text.
    Declared(String),
    /// What [`Utf8Check`] falls back on. Offsets count the stored bytes, so a piece is still fetched by its range.
    GuessedWindows1252,
}

impl TextEncoding {
    /// The encoding that a file's first four bytes show, else the one that the job names, else UTF-8.
    pub(crate) fn declared(file: &Pinned, start: &[u8], label: Option<&str>) -> Result<Self> {
        // encoding_rs knows neither UTF-32 nor UTF-16 without a byte order mark, so those are told by their zeros.
        let shown = match start {
            [0xff, 0xfe, 0, 0] | [0, 0, 0xfe, 0xff] => refuse!("{} is UTF-32; save it in UTF-8", file.address),
            [1..=0xff, 0, 1..=0xff, 0] => Some(UTF_16LE),
            [0, 1..=0xff, 0, 1..=0xff] => Some(UTF_16BE),
            _ => Encoding::for_bom(start).map(|(encoding, _)| encoding),
        };

        let label = label.unwrap_or(UTF_8.name());
        match shown.or_else(|| Encoding::for_label_no_replacement(label.as_bytes())) {
            Some(encoding) if encoding == UTF_8 => Ok(Self::Utf8),
            Some(encoding) => Ok(Self::Declared(encoding.name().into())),
            None => refuse!(
                "csv.encoding: {} is not known; write a name such as windows-1251 or shift_jis",
                quote(label)
            ),
        }
    }

    /// From a whole file to the bytes that offsets count.
    pub(crate) fn decode_file<'a>(&self, bytes: impl Read + Send + 'a) -> Box<dyn Read + Send + 'a> {
        match self {
            Self::Declared(name) => to_utf8(bytes, Encoding::for_label(name.as_bytes())),
            Self::Utf8 | Self::GuessedWindows1252 => Box::new(bytes),
        }
    }

    /// From a range of those bytes to UTF-8.
    pub(crate) fn decode_range<'a>(&self, bytes: impl Read + Send + 'a) -> Box<dyn Read + Send + 'a> {
        to_utf8(bytes, (*self == Self::GuessedWindows1252).then_some(WINDOWS_1252))
    }
}

/// Tells UTF-8 from Windows-1252, which no mark does and only a file's last record may.
#[derive(Default, Serialize, Deserialize)]
pub struct Utf8Check {
    has_valid: bool,
    has_invalid: bool,
}

impl Utf8Check {
    pub fn add(&mut self, record: &[u8]) {
        if record.is_ascii() {
            return;
        }
        match str::from_utf8(record) {
            Ok(_) => self.has_valid = true,
            Err(_) => self.has_invalid = true,
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.has_valid |= other.has_valid;
        self.has_invalid |= other.has_invalid;
    }

    /// Whether there is text beyond ASCII, and none of it is UTF-8. A mixture is damaged UTF-8, and is not guessed at.
    pub(crate) fn is_other_encoding(&self) -> bool {
        self.has_invalid && !self.has_valid
    }
}
