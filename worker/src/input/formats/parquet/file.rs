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

/// Column chunks are fetched whole up to this many bytes in all, and past that page by page.
const PREFETCH_BYTES: u64 = 64 << 20;
/// Ranges this near each other are fetched in one request.
const MAX_GAP_BYTES: u64 = 1024;
/// The decoder streams only the headers of pages, which are short.
const CURSOR_BUFFER_BYTES: usize = 1024;

struct FetchedRange {
    start: u64,
    bytes: Bytes,
}

#[derive(Clone)]
pub(crate) struct ParquetFile {
    storage: Storage,
    pinned: Pinned,
    /// In rising order.
    fetched: Arc<Vec<FetchedRange>>,
    /// The decoder flattens errors into text, so one from storage is kept here with its kind.
    storage_failure: Arc<Mutex<Option<Failure>>>,
}

impl ParquetFile {
    pub fn new(storage: &Storage, pinned: &Pinned) -> Self {
        Self {
            storage: storage.clone(),
            pinned: pinned.clone(),
            fetched: Arc::default(),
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

    /// Brings the ranges into memory, unless they are too large.
    pub(crate) fn prefetch(&mut self, ranges: Vec<Range<u64>>) -> Result<()> {
        let ranges = coalesce(ranges);
        let total_bytes: u64 = ranges.iter().map(|range| range.end.saturating_sub(range.start)).sum();
        if total_bytes > PREFETCH_BYTES {
            return Ok(());
        }

        let mut fetched = Vec::new();
        for range in ranges {
            fetched.push(FetchedRange {
                start: range.start,
                bytes: self.storage.read_range(&self.pinned, range)?,
            });
        }
        self.fetched = Arc::new(fetched);
        Ok(())
    }

    /// What is in memory from `start` on.
    fn fetched_from(&self, start: u64) -> Option<Bytes> {
        let not_after = self.fetched.partition_point(|range| range.start <= start);
        let range = self.fetched[..not_after].last()?;
        let skipped = start - range.start;
        (skipped < range.bytes.len() as u64).then(|| range.bytes.slice(skipped as usize..))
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
        let end = self.file.len().min(self.offset.saturating_add(buffer.len() as u64));
        let bytes = match self.file.fetched_from(self.offset) {
            Some(bytes) => bytes,
            None => self.file.fetch(self.offset..end)?,
        };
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
        match self.fetched_from(start) {
            Some(bytes) if bytes.len() >= length => Ok(bytes.slice(..length)),
            _ => Ok(self.fetch(start..start.saturating_add(length as u64))?),
        }
    }
}
