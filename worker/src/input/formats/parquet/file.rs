//! A stored file as the Parquet decoder reads it, with some of its ranges fetched ahead.

use std::fmt::Display;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use policyjob_protocol::failure::{Failure, Result};

use crate::input::catch_complaint;
use crate::storage::{Pinned, Storage};

/// Ranges are fetched whole up to this many bytes in all. Past that, each has a window that moves as it is read.
const PREFETCH_BYTES: u64 = 64 << 20;
/// A page of this size that the decoder skips costs more to fetch than a request does.
const MIN_SKIPPED_BYTES: u64 = 256 << 10;
/// Ranges this near each other are fetched in one request.
const MAX_GAP_BYTES: u64 = 1024;
/// The decoder streams only the headers of pages, which are short.
const CURSOR_BUFFER_BYTES: usize = 1024;

/// A range that the decoder will read, and the part of it that is in memory.
struct WantedRange {
    range: Range<u64>,
    window_bytes: u64,
    window: Mutex<FetchedWindow>,
}

impl WantedRange {
    fn is_held_whole(&self) -> bool {
        self.range.start + self.window_bytes >= self.range.end
    }
}

#[derive(Default)]
struct FetchedWindow {
    start: u64,
    bytes: Bytes,
    /// How far the decoder has asked for bytes.
    asked_until: Option<u64>,
}

/// In rising order. Pieces of one row group that want the same ranges share them.
#[derive(Default)]
pub(crate) struct WantedRanges(Vec<WantedRange>);

impl WantedRanges {
    pub(crate) fn new(ranges: Vec<Range<u64>>) -> Self {
        let length = |range: &Range<u64>| range.end.saturating_sub(range.start);
        let total_bytes: u64 = ranges.iter().map(length).fold(0, u64::saturating_add);
        let (mut ranges, share) = if total_bytes <= PREFETCH_BYTES {
            (coalesce(ranges), 1)
        } else {
            (ranges, total_bytes.div_ceil(PREFETCH_BYTES / 4))
        };
        ranges.sort_by_key(|range| range.start);
        let wanted = ranges.into_iter().map(|range| WantedRange {
            window_bytes: length(&range).div_ceil(share),
            range,
            window: Mutex::default(),
        });
        Self(wanted.collect())
    }

    /// The range that holds all of some bytes.
    fn holding(&self, bytes: Range<u64>) -> Option<&WantedRange> {
        let not_after = self.0.partition_point(|wanted| wanted.range.start <= bytes.start);
        self.0[..not_after]
            .last()
            .filter(|wanted| bytes.end <= wanted.range.end)
    }

    /// Whether the `other` ranges are these, and are held whole.
    pub(crate) fn can_serve(&self, other: &Self) -> bool {
        let ranges = |all: &Self| all.0.iter().map(|wanted| wanted.range.clone()).collect::<Vec<_>>();
        self.0.iter().all(WantedRange::is_held_whole) && ranges(self) == ranges(other)
    }
}

#[derive(Clone)]
pub(crate) struct ParquetFile {
    storage: Storage,
    pinned: Pinned,
    pub(crate) wanted: Arc<WantedRanges>,
    /// The decoder flattens errors into text, so one from storage is kept here with its kind.
    storage_failure: Arc<Mutex<Option<Failure>>>,
}

impl ParquetFile {
    pub fn new(storage: &Storage, pinned: &Pinned) -> Self {
        Self {
            storage: storage.clone(),
            pinned: pinned.clone(),
            wanted: Arc::default(),
            storage_failure: Arc::default(),
        }
    }

    /// The error of storage that stopped the decoder, and else `cause` as the file's own fault.
    pub fn failure(&self, cause: &str) -> Failure {
        match self.storage_failure.lock().take() {
            Some(failure) => failure,
            None => Failure::Invalid(format!("{} cannot be read as Parquet: {cause}", self.pinned.address)),
        }
    }

    /// Runs the decoder, which may fail or panic.
    pub fn decode<T, E: Display>(&self, step: impl FnOnce() -> Result<T, E>) -> Result<T> {
        catch_complaint(step).map_err(|cause| self.failure(&cause))
    }

    /// At least `length` bytes from `start` on, and any more that are in memory.
    fn bytes_from(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let end = start.saturating_add(length);
        let Some(wanted) = self.wanted.holding(start..end) else {
            return self.fetch(start..end);
        };

        let mut window = wanted.window.lock();
        if start < window.start || end > window.start + window.bytes.len() as u64 {
            let is_whole = wanted.is_held_whole();
            let from = if is_whole { wanted.range.start } else { start };
            let is_skipping = !is_whole && window.asked_until.is_none_or(|until| start > until + MIN_SKIPPED_BYTES);
            let ahead = if is_skipping {
                CURSOR_BUFFER_BYTES as u64
            } else {
                wanted.window_bytes
            };
            let to = from.saturating_add(ahead).clamp(end, wanted.range.end);
            window.bytes = self.fetch(from..to)?;
            window.start = from;
        }
        window.asked_until = Some(end);
        Ok(window.bytes.slice((start - window.start) as usize..))
    }

    fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.storage.read_range(&self.pinned, range).map_err(|failure| {
            *self.storage_failure.lock() = Some(failure.clone());
            io::Error::other(failure)
        })
    }
}

/// Joins ranges that touch or nearly do, since each costs a request.
fn coalesce(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    let mut joined: Vec<Range<u64>> = Vec::new();
    for range in ranges {
        match joined.last_mut() {
            Some(last) if range.start <= last.end.saturating_add(MAX_GAP_BYTES) => last.end = last.end.max(range.end),
            _ => joined.push(range),
        }
    }
    joined
}

/// Reads on from an offset.
pub(crate) struct ParquetCursor {
    file: ParquetFile,
    offset: u64,
}

impl Read for ParquetCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.file.len().saturating_sub(self.offset);
        // Within a wanted range, whatever its window has will do.
        let at_least = if self
            .file
            .wanted
            .holding(self.offset..self.offset.saturating_add(1))
            .is_some()
        {
            1
        } else {
            buffer.len() as u64
        };
        let bytes = self.file.bytes_from(self.offset, at_least.min(left))?;
        let read = bytes.as_ref().read(buffer)?;
        self.offset += read as u64;
        Ok(read)
    }
}

impl Length for ParquetFile {
    fn len(&self) -> u64 {
        self.pinned.size
    }
}

impl ChunkReader for ParquetFile {
    type T = BufReader<ParquetCursor>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let cursor = ParquetCursor {
            file: self.clone(),
            offset: start,
        };
        Ok(BufReader::with_capacity(CURSOR_BUFFER_BYTES, cursor))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.bytes_from(start, length as u64)?.slice(..length))
    }
}
