//! What reading one piece of a file leaves for the next, so that a file's cost does not grow with its pieces.

use std::any::Any;
use std::collections::VecDeque;
use std::fmt;
use std::io::Read;
use std::sync::Arc;

use parking_lot::Mutex;
use policyjob_protocol::failure::Result;

use crate::storage::{Pinned, Storage};

/// How many values, and how many streams, are kept.
const CAPACITY: usize = 8;

/// A file, and the means to read it.
#[derive(Clone, Copy)]
pub(crate) struct FileAccess<'a> {
    pub storage: &'a Storage,
    pub file: &'a Pinned,
    pub cache: &'a FileCache,
}

/// A file's decoded text, read up to an offset.
pub(crate) struct ParkedStream {
    pub offset: u64,
    pub text: Box<dyn Read + Send>,
}

/// Something made from the file at an address.
struct OfFile<T> {
    address: String,
    value: T,
}

/// For the files of one source, each of which has one version. The oldest entries make way.
#[derive(Default)]
pub(crate) struct FileCache {
    values: Mutex<VecDeque<OfFile<Arc<dyn Any + Send + Sync>>>>,
    streams: Mutex<VecDeque<OfFile<ParkedStream>>>,
    /// One value that is too large to keep several of.
    held: Mutex<Option<OfFile<Arc<dyn Any + Send + Sync>>>>,
}

impl fmt::Debug for FileCache {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("FileCache")
    }
}

fn push<T>(entries: &mut VecDeque<OfFile<T>>, file: &Pinned, value: T) {
    if entries.len() == CAPACITY {
        entries.pop_front();
    }
    let address = file.address.clone();
    entries.push_back(OfFile { address, value });
}

impl FileAccess<'_> {
    /// The file's value of a type, such as its footer.
    pub(crate) fn cached<T: Any + Send + Sync>(&self, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        for entry in self.cache.values.lock().iter() {
            if entry.address == self.file.address
                && let Ok(value) = entry.value.clone().downcast()
            {
                return Ok(value);
            }
        }
        let value = Arc::new(make()?);
        push(&mut self.cache.values.lock(), self.file, value.clone());
        Ok(value)
    }

    /// Empties the place of the one large value, and gives that if it is this file's.
    pub(crate) fn take_held<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        let held = self.cache.held.lock().take();
        held.filter(|held| held.address == self.file.address)?
            .value
            .downcast()
            .ok()
    }

    pub(crate) fn hold(&self, value: Arc<dyn Any + Send + Sync>) {
        let address = self.file.address.clone();
        *self.cache.held.lock() = Some(OfFile { address, value });
    }

    /// Takes the stream that has come nearest to `offset` without passing it.
    pub(crate) fn resume_stream(&self, offset: u64) -> Option<ParkedStream> {
        let mut streams = self.cache.streams.lock();
        let is_usable =
            |entry: &OfFile<ParkedStream>| entry.address == self.file.address && entry.value.offset <= offset;
        let usable = (0..streams.len()).filter(|&place| is_usable(&streams[place]));
        let nearest = usable.max_by_key(|&place| streams[place].value.offset)?;
        Some(streams.remove(nearest)?.value)
    }

    pub(crate) fn park_stream(&self, stream: ParkedStream) {
        push(&mut self.cache.streams.lock(), self.file, stream);
    }
}
