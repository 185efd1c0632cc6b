//! A text file's bytes, with any compression undone, and in UTF-8 where the encoding is known beforehand.

use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use policyjob_learn::phrase::quote;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::CsvSettings;
use serde::{Deserialize, Serialize};

use super::Piece;
use crate::storage::{Pinned, Storage};

/// A task must pass over all that lies before its piece of a compressed file, so such a file has few pieces.
const STREAM_PIECES: usize = 64;

/// A file, read a little at a time.
pub struct FileCursor<'a> {
    storage: &'a Storage,
    file: &'a Pinned,
    offset: u64,
}

impl<'a> FileCursor<'a> {
    pub fn buffered(storage: &'a Storage, file: &'a Pinned) -> BufReader<Self> {
        BufReader::with_capacity(
            file.size.clamp(1, 4 << 20) as usize,
            Self {
                storage,
                file,
                offset: 0,
            },
        )
    }
}

impl Read for FileCursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        // Requests grow with the offset, so that reading a file's start alone stays cheap.
        let (start, wanted) = (
            self.offset.min(self.file.size),
            self.offset.max(16 << 10).min(buffer.len() as u64),
        );
        self.offset = self.file.size.min(start + wanted);
        self.storage
            .read_range(self.file, start..self.offset)
            .map_err(std::io::Error::other)?
            .as_ref()
            .read(buffer)
    }
}

impl Seek for FileCursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> std::io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(by) => self.file.size.checked_add_signed(by),
            SeekFrom::Current(by) => self.offset.checked_add_signed(by),
        };
        self.offset = offset.ok_or(std::io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

/// An error of storage as it was, and any other as the file's own fault.
pub fn unreadable(file: &Pinned, error: std::io::Error) -> Failure {
    error
        .downcast()
        .unwrap_or_else(|error| Failure::Invalid(format!("{} cannot be read to its end: {error}", file.address)))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum Compression {
    #[default]
    None,
    Gzip,
    Zstd,
}

/// How to get at a file's text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Text {
    compression: Compression,
    /// The name of an encoding other than UTF-8.
    encoding: Option<String>,
}

impl Text {
    pub fn detect(storage: &Storage, file: &Pinned, csv: &CsvSettings) -> Result<Self> {
        let compression = match storage.read_range(file, 0..file.size.min(4))?.as_ref() {
            [0x1f, 0x8b, ..] => Compression::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Compression::Zstd,
            _ => Compression::None,
        };
        let encoding = match (
            Self {
                compression,
                encoding: None,
            }
            .read(storage, file, 0..4)?
            .as_ref(),
            &csv.encoding,
        ) {
            ([0xff, 0xfe, 0, 0] | [0, 0, 0xfe, 0xff], _) => refuse!("{} is UTF-32; save it in UTF-8", file.address),
            ([0xff, 0xfe, ..] | [1..=0xff, 0, 1..=0xff, 0], _) => UTF_16LE,
            ([0xfe, 0xff, ..] | [0, 1..=0xff, 0, 1..=0xff], _) => UTF_16BE,
            ([0xef, 0xbb, 0xbf, ..], _) | (_, None) => UTF_8,
            (_, Some(label)) => match Encoding::for_label_no_replacement(label.as_bytes()) {
                Some(encoding) => encoding,
                None => refuse!(
                    "csv.encoding: {} is not known; write a name such as windows-1251 or shift_jis",
                    quote(label)
                ),
            },
        };
        Ok(Self {
            compression,
            encoding: (encoding != UTF_8).then(|| encoding.name().into()),
        })
    }

    fn is_plain(&self) -> bool {
        self.compression == Compression::None && self.encoding.is_none()
    }

    pub fn open<'a>(&self, storage: &'a Storage, file: &'a Pinned) -> Result<Box<dyn Read + 'a>> {
        let stored = FileCursor::buffered(storage, file);
        let bytes: Box<dyn Read> = match self.compression {
            Compression::None => Box::new(stored),
            Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
            Compression::Zstd => Box::new(zstd::Decoder::with_buffer(stored).map_err(|error| unreadable(file, error))?),
        };
        Ok(
            match self
                .encoding
                .as_ref()
                .and_then(|name| Encoding::for_label(name.as_bytes()))
            {
                None => bytes,
                encoding => Box::new(
                    DecodeReaderBytesBuilder::new()
                        .encoding(encoding)
                        .strip_bom(true)
                        .build(bytes),
                ),
            },
        )
    }

    /// As much of a range of the text as there is.
    pub fn read(&self, storage: &Storage, file: &Pinned, range: Range<u64>) -> Result<Bytes> {
        if self.is_plain() {
            return storage.read_range(file, range.start.min(file.size)..range.end.min(file.size));
        }
        let (mut text, mut bytes) = (self.open(storage, file)?, Vec::new());
        std::io::copy(&mut text.by_ref().take(range.start), &mut std::io::sink())
            .and_then(|_| text.take(range.end - range.start).read_to_end(&mut bytes))
            .map_err(|error| unreadable(file, error))?;
        Ok(bytes.into())
    }
}

/// Cuts a text into pieces, record by record.
pub struct Cutter {
    bytes: u64,
    pieces: Vec<Piece>,
    pub rows: u64,
}

impl Cutter {
    pub fn new(bytes: u64) -> Self {
        Self {
            bytes,
            pieces: Vec::new(),
            rows: 0,
        }
    }

    /// Takes a record's bytes, and the line on which they start.
    pub fn add(&mut self, range: Range<u64>, line: u64) {
        self.rows += 1;
        match self.pieces.last_mut() {
            Some(piece) if piece.weight < self.bytes => {
                (piece.range.end, piece.rows, piece.weight) =
                    (range.end, piece.rows + 1, range.end - piece.range.start);
            }
            _ => self.pieces.push(Piece {
                weight: range.end - range.start,
                range,
                group: 0,
                first: line,
                rows: 1,
            }),
        }
    }

    pub fn pieces(self, text: &Text) -> Vec<Piece> {
        let together = if text.is_plain() {
            1
        } else {
            self.pieces.len().div_ceil(STREAM_PIECES).max(1)
        };
        let join = |a: Piece, b: Piece| Piece {
            range: a.range.start..b.range.end,
            rows: a.rows + b.rows,
            weight: a.weight + b.weight,
            ..a
        };
        self.pieces
            .chunks(together)
            .filter_map(|pieces| pieces.iter().cloned().reduce(join))
            .collect()
    }
}
