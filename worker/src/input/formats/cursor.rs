//! A stored file as `Read` and `Seek`, for decoders that take a stream.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use policyjob_protocol::failure::Failure;

use crate::storage::{Pinned, Storage};

/// Requests grow with the offset between these sizes, so that reading a file's start alone stays cheap.
const MIN_REQUEST_BYTES: u64 = 16 << 10;
const MAX_REQUEST_BYTES: u64 = 4 << 20;

/// A file, read a little at a time.
pub(crate) struct FileCursor {
    storage: Storage,
    file: Pinned,
    offset: u64,
}

impl FileCursor {
    pub(crate) fn buffered(storage: &Storage, file: &Pinned) -> BufReader<Self> {
        let capacity = file.size.clamp(1, MAX_REQUEST_BYTES) as usize;
        let cursor = Self {
            storage: storage.clone(),
            file: file.clone(),
            offset: 0,
        };
        BufReader::with_capacity(capacity, cursor)
    }
}

impl Read for FileCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.offset.min(self.file.size);
        let wanted = self.offset.max(MIN_REQUEST_BYTES).min(buffer.len() as u64);
        self.offset = self.file.size.min(start + wanted);

        let bytes = self.storage.read_range(&self.file, start..self.offset);
        bytes.map_err(io::Error::other)?.as_ref().read(buffer)
    }
}

impl Seek for FileCursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(by) => self.file.size.checked_add_signed(by),
            SeekFrom::Current(by) => self.offset.checked_add_signed(by),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

/// An error of storage as it was, and any other as the file's own fault.
pub(crate) fn unreadable(file: &Pinned, error: io::Error) -> Failure {
    match error.downcast() {
        Ok(failure) => failure,
        Err(error) => Failure::Invalid(format!("{} cannot be read to its end: {error}", file.address)),
    }
}
