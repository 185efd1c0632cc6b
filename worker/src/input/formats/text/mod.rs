//! What CSV and JSON Lines share: a file's text, with any compression undone and in UTF-8, and its pieces.

mod cutter;
mod encoding;

use std::io::{self, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};
use flate2::bufread::MultiGzDecoder;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::CsvSettings;
use serde::{Deserialize, Serialize};

pub use self::cutter::PieceCutter;
use self::cutter::TextAccess;
use self::encoding::TextEncoding;
pub use self::encoding::Utf8Check;
use super::cursor::{FileCursor, unreadable};
use crate::storage::{Pinned, Storage};

/// How many of the first bytes show a compression, or an encoding.
const MARK_BYTES: u64 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum Compression {
    #[default]
    None,
    Gzip,
    Zstd,
}

impl Compression {
    fn of(start: &[u8]) -> Self {
        match start {
            [0x1f, 0x8b, ..] => Self::Gzip,
            // A frame of data, or one that is to be skipped.
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Self::Zstd,
            _ => Self::None,
        }
    }
}

/// How to get at a file's text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TextCodec {
    compression: Compression,
    encoding: TextEncoding,
}

impl TextCodec {
    pub(crate) fn detect(storage: &Storage, file: &Pinned, csv: &CsvSettings) -> Result<Self> {
        let stored_start = storage.read_range(file, 0..file.size.min(MARK_BYTES))?;
        let mut codec = Self {
            compression: Compression::of(&stored_start),
            encoding: TextEncoding::Utf8,
        };
        let start = codec.read(storage, file, 0..MARK_BYTES)?;
        codec.encoding = TextEncoding::declared(file, &start, csv.encoding.as_deref())?;
        Ok(codec)
    }

    /// Reads ranges as Windows-1252 from now on. Offsets that were found before still hold.
    pub(crate) fn guess_windows_1252(&mut self) {
        self.encoding = TextEncoding::GuessedWindows1252;
    }

    pub(crate) fn is_guessed(&self) -> bool {
        self.encoding == TextEncoding::GuessedWindows1252
    }

    pub(crate) fn access(&self) -> TextAccess {
        if self.compression != Compression::None || matches!(self.encoding, TextEncoding::Declared(_)) {
            TextAccess::Stream
        } else {
            TextAccess::Ranges
        }
    }

    /// The whole file, as the bytes that offsets count.
    pub fn open<'a>(&self, storage: &'a Storage, file: &'a Pinned) -> Result<Box<dyn Read + 'a>> {
        let stored = FileCursor::buffered(storage, file);
        Ok(match self.compression {
            Compression::None => self.encoding.decode_file(stored),
            Compression::Gzip => self.encoding.decode_file(MultiGzDecoder::new(stored)),
            Compression::Zstd => {
                let bytes = zstd::Decoder::with_buffer(stored).map_err(|error| unreadable(file, error))?;
                self.encoding.decode_file(bytes)
            }
        })
    }

    /// As much of a range of the text as there is, as a stream that passes over all before it.
    pub(crate) fn open_range<'a>(
        &self,
        storage: &'a Storage,
        file: &'a Pinned,
        range: Range<u64>,
    ) -> Result<Box<dyn Read + 'a>> {
        let mut bytes = self.open(storage, file)?;
        io::copy(&mut bytes.by_ref().take(range.start), &mut io::sink()).map_err(|error| unreadable(file, error))?;
        Ok(self.encoding.decode_range(bytes.take(range.end - range.start)))
    }

    /// As much of a range of the text as there is. What is stored as UTF-8 is neither checked nor copied.
    pub fn read(&self, storage: &Storage, file: &Pinned, range: Range<u64>) -> Result<Bytes> {
        let mut stream = match self.access() {
            TextAccess::Stream => self.open_range(storage, file, range)?,
            TextAccess::Ranges => {
                let stored = storage.read_range(file, range.start.min(file.size)..range.end.min(file.size))?;
                if self.encoding == TextEncoding::Utf8 {
                    return Ok(stored);
                }
                self.encoding.decode_range(stored.reader())
            }
        };
        let mut text = Vec::new();
        stream.read_to_end(&mut text).map_err(|error| unreadable(file, error))?;
        Ok(text.into())
    }
}
