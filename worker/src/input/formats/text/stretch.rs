//! Scanning large text inputs on many workers.
//!
//! Inspect first only plans: it notes the stretches that it would have to scan. Other tasks scan those, and a second
//! Inspect joins what they found. A stretch starts after a line break. If that lay within quotes, the stretch before it
//! ends in an open quote. After that or any other fault the file is scanned from its start, which also words the error.

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::ops::Range;

use parking_lot::Mutex;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::InputFormat;
use policyjob_protocol::wire::{decode, encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{PieceCutter, TextCodec};
use crate::input::formats::cache::{FileAccess, FileCache};
use crate::input::formats::cursor::{FileCursor, unreadable};
use crate::input::formats::{InspectRequest, Piece, reader};
use crate::storage::{Pinned, Storage};

const PIECES_PER_STRETCH: u64 = 4;
/// A file that is this many times smaller than a piece is not worth opening on another worker.
const SMALL_FILES_PER_PIECE: u64 = 16;
/// While it plans, Inspect reads this many rows of a file, for its columns.
pub(crate) const PLANNING_ROWS: u64 = 1000;

/// Some lines of a file, and how to scan them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stretch {
    pub(crate) file: Pinned,
    codec: TextCodec,
    /// It has the lines that start here. None for all of a file that can only be read from its start.
    range: Option<Range<u64>>,
    piece_bytes: u64,
    kind: InputFormat,
    /// The format's own, encoded.
    pub(crate) settings: Vec<u8>,
}

/// What a format finds in a stretch, with lines counted from that stretch's start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StretchFindings {
    pub pieces: Vec<Piece>,
    /// The format's own, encoded.
    pub columns: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StretchScan {
    line_breaks: u64,
    findings: StretchFindings,
}

/// What other workers do for one Inspect.
#[derive(Debug, Default)]
pub enum SharedScans {
    #[default]
    None,
    Planning(Mutex<Vec<Stretch>>),
    /// Without those that had a fault.
    Done(HashMap<Stretch, StretchScan>),
}

/// What becomes of one file's scan.
pub(crate) enum FileScan<T> {
    Here,
    /// Only its first rows need be read for now.
    Planned,
    /// With what each stretch shows of the columns.
    Found {
        pieces: Vec<Piece>,
        columns: Vec<T>,
    },
}

struct LineCounter<R> {
    text: R,
    line_breaks: u64,
}

impl<R: Read> Read for LineCounter<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.text.read(buffer)?;
        self.line_breaks += buffer[..read].iter().filter(|&&byte| byte == b'\n').count() as u64;
        Ok(read)
    }
}

impl Stretch {
    pub fn stored_bytes(&self) -> u64 {
        self.range
            .as_ref()
            .map_or(self.file.size, |range| range.end - range.start)
    }

    /// The size of the stretches of one task.
    pub fn task_bytes(&self) -> u64 {
        PIECES_PER_STRETCH * self.piece_bytes
    }

    /// Its place in an order that does not depend on when it was planned.
    pub fn place(&self) -> (&str, Option<u64>, &[u8]) {
        (
            &self.file.address,
            self.range.as_ref().map(|range| range.start),
            &self.settings,
        )
    }

    pub(crate) fn is_first(&self) -> bool {
        self.range.as_ref().is_none_or(|range| range.start == 0)
    }

    /// Where it starts, and its text.
    fn open(&self, storage: &Storage) -> Result<(u64, Box<dyn Read + Send>)> {
        let file = &self.file;
        let Some(range) = &self.range else {
            let cache = &FileCache::default();
            return Ok((0, self.codec.open(FileAccess { storage, file, cache })?));
        };
        let mut text = FileCursor::buffered(storage, file);
        let mut next_line = |offset: u64| {
            let Some(before) = offset.checked_sub(1) else {
                return text.seek(SeekFrom::Start(0));
            };
            text.seek(SeekFrom::Start(before))?;
            Ok(before + text.skip_until(b'\n')? as u64)
        };
        let end = next_line(range.end).map_err(|error| unreadable(file, error))?;
        let start = next_line(range.start).map_err(|error| unreadable(file, error))?;
        Ok((start, Box::new(text.take(end - start))))
    }

    /// None if the text has a fault, or cannot be understood apart from the rest of its file.
    pub fn scan(&self, storage: &Storage) -> Result<Option<StretchScan>> {
        let scanned = self.open(storage).and_then(|(start, text)| {
            let mut text = LineCounter { text, line_breaks: 0 };
            let findings =
                reader(self.kind).scan_stretch(self, PieceCutter::new(self.piece_bytes, start), &mut text)?;
            Ok(findings.map(|findings| StretchScan {
                line_breaks: text.line_breaks,
                findings,
            }))
        });
        match scanned {
            Err(Failure::Invalid(_)) => Ok(None),
            other => other,
        }
    }
}

impl SharedScans {
    /// `settings` are what the format needs to scan a stretch. The first stretch must reach `header_end`.
    pub(crate) fn of_file<T: DeserializeOwned>(
        &self,
        request: InspectRequest,
        kind: InputFormat,
        codec: &TextCodec,
        settings: &impl Serialize,
        header_end: u64,
    ) -> Result<FileScan<T>> {
        let InspectRequest { file, piece_bytes, .. } = request;
        let stretch_bytes = PIECES_PER_STRETCH * piece_bytes;
        if request.enough_rows < u64::MAX
            || file.size < piece_bytes / SMALL_FILES_PER_PIECE
            || header_end > stretch_bytes
        {
            return Ok(FileScan::Here);
        }
        let ranges: Vec<Option<Range<u64>>> = if codec.is_stream() {
            vec![None]
        } else {
            let starts = (0..file.size).step_by(stretch_bytes as usize);
            starts
                .map(|start| Some(start..file.size.min(start + stretch_bytes)))
                .collect()
        };
        let settings = encode(settings)?;
        let stretches = ranges.into_iter().map(|range| Stretch {
            file: file.clone(),
            codec: codec.clone(),
            range,
            piece_bytes,
            kind,
            settings: settings.clone(),
        });

        match self {
            Self::None => Ok(FileScan::Here),
            Self::Planning(planned) => {
                planned.lock().extend(stretches);
                Ok(FileScan::Planned)
            }
            Self::Done(scans) => match stretches.map(|stretch| scans.get(&stretch)).collect::<Option<Vec<_>>>() {
                Some(scans) => joined(&scans, piece_bytes),
                None => Ok(FileScan::Here),
            },
        }
    }
}

fn joined<T: DeserializeOwned>(scans: &[&StretchScan], piece_bytes: u64) -> Result<FileScan<T>> {
    let mut cutter = PieceCutter::new(piece_bytes, 0);
    let mut columns = Vec::new();
    let mut lines_before = 0;
    for scan in scans {
        for piece in &scan.findings.pieces {
            cutter.append(Piece {
                first_row: lines_before + piece.first_row,
                ..piece.clone()
            });
        }
        columns.push(decode(&scan.findings.columns)?);
        lines_before += scan.line_breaks;
    }
    let pieces = cutter.finish();
    Ok(FileScan::Found { pieces, columns })
}
