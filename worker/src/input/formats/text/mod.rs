//! What CSV, JSON and workbooks share: a file's text, with any compression undone and in UTF-8, and its pieces.

mod cutter;
mod encoding;
mod sheet;
pub(super) mod stretch;

use std::io::{self, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};
use flate2::bufread::MultiGzDecoder;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::CsvSettings;
use serde::{Deserialize, Serialize};

pub use self::cutter::PieceCutter;
use self::encoding::TextEncoding;
pub use self::encoding::Utf8Check;
use super::cache::{FileAccess, ParkedStream};
use super::cursor::{FileCursor, unreadable};

/// How many of the first bytes show a compression, or an encoding.
const MARK_BYTES: u64 = 4;

/// What a text is stored in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum TextPacking {
    #[default]
    None,
    Gzip,
    Zstd,
    /// With the name of the sheet, if the job gives one.
    Workbook(Option<String>),
}

impl TextPacking {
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
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct TextCodec {
    packing: TextPacking,
    encoding: TextEncoding,
}

impl TextCodec {
    pub(crate) fn detect(access: FileAccess, csv: &CsvSettings) -> Result<Self> {
        let FileAccess { storage, file, .. } = access;
        let stored_start = storage.read_range(file, 0..file.size.min(MARK_BYTES))?;
        let mut codec = Self {
            packing: TextPacking::of(&stored_start),
            encoding: TextEncoding::Utf8,
        };
        let start = codec.read(access, 0..MARK_BYTES)?;
        codec.encoding = TextEncoding::declared(file, &start, csv.encoding.as_deref())?;
        Ok(codec)
    }

    pub(crate) fn of_sheet(name: Option<&str>) -> Self {
        Self {
            packing: TextPacking::Workbook(name.map(String::from)),
            encoding: TextEncoding::Utf8,
        }
    }

    /// Reads ranges as Windows-1252 from now on. Offsets that were found before still hold.
    pub(crate) fn guess_windows_1252(&mut self) {
        self.encoding = TextEncoding::GuessedWindows1252;
    }

    pub(crate) fn is_guessed(&self) -> bool {
        self.encoding == TextEncoding::GuessedWindows1252
    }

    /// Whether a range is reached only by decompressing or decoding all that lies before it.
    fn is_stream(&self) -> bool {
        self.packing != TextPacking::None || matches!(self.encoding, TextEncoding::Declared(_))
    }

    /// The whole file, as the bytes that offsets count.
    pub fn open(&self, access: FileAccess) -> Result<Box<dyn Read + Send>> {
        let stored = FileCursor::buffered(access.storage, access.file);
        Ok(match &self.packing {
            TextPacking::None => self.encoding.decode_file(stored),
            TextPacking::Gzip => self.encoding.decode_file(MultiGzDecoder::new(stored)),
            TextPacking::Zstd => {
                let bytes = zstd::Decoder::with_buffer(stored).map_err(|error| unreadable(access.file, error))?;
                self.encoding.decode_file(bytes)
            }
            TextPacking::Workbook(name) => Box::new(sheet::text(access, name.as_deref())?.reader()),
        })
    }

    /// As much of a range of the text as there is, in UTF-8, as a stream that passes over all before it.
    pub(crate) fn open_decoded(&self, access: FileAccess, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        let mut bytes = self.open(access)?;
        skip(access, &mut bytes, range.start)?;
        Ok(self.encoding.decode_range(bytes.take(range.end - range.start)))
    }

    /// As much of a range of the text as there is. What is stored as UTF-8 is neither checked nor copied.
    pub fn read(&self, access: FileAccess, range: Range<u64>) -> Result<Bytes> {
        let FileAccess { storage, file, .. } = access;
        if self.is_stream() {
            return read_all(access, self.open_decoded(access, range)?);
        }
        let stored = storage.read_range(file, range.start.min(file.size)..range.end.min(file.size))?;
        if self.encoding == TextEncoding::Utf8 {
            return Ok(stored);
        }
        read_all(access, self.encoding.decode_range(stored.reader()))
    }

    /// The same for a piece. A stream goes on from where an earlier piece left it.
    pub(crate) fn read_piece(&self, access: FileAccess, range: Range<u64>) -> Result<Bytes> {
        if !self.is_stream() {
            return self.read(access, range);
        }
        let mut stream = match access.resume_stream(range.start) {
            Some(stream) => stream,
            None => ParkedStream {
                offset: 0,
                text: self.open(access)?,
            },
        };
        skip(access, &mut stream.text, range.start - stream.offset)?;
        let piece = stream.text.by_ref().take(range.end - range.start);
        let text = read_all(access, self.encoding.decode_range(piece))?;

        stream.offset = range.end;
        access.park_stream(stream);
        Ok(text)
    }
}

fn skip(access: FileAccess, text: impl Read, bytes: u64) -> Result<()> {
    io::copy(&mut text.take(bytes), &mut io::sink()).map_err(|error| unreadable(access.file, error))?;
    Ok(())
}

fn read_all(access: FileAccess, mut text: impl Read) -> Result<Bytes> {
    let mut bytes = Vec::new();
    text.read_to_end(&mut bytes)
        .map_err(|error| unreadable(access.file, error))?;
    Ok(bytes.into())
}
