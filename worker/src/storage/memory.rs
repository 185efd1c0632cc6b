//! Folders in this process's memory, so that a job can run on a data frame and leave nothing on disk.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use bytes::Bytes;
use object_store::memory::InMemory;
use parking_lot::Mutex;
use policyjob_protocol::failure::Result;
use policyjob_protocol::id::random_name;

use super::address::AddressParts;
use super::{Durability, Storage};

pub(super) const SCHEME: &str = "memory";

/// The content of the file that stands for a frame in its folder.
const FRAME_FILE: &[u8] = b"a frame";

/// A table in memory. Its arrays may belong to whoever made it.
#[derive(Clone, Debug)]
pub struct DataFrame {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    /// For each batch, the rows up to its end.
    ends: Vec<usize>,
}

impl DataFrame {
    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        let ends = batches.iter().scan(0, |rows, batch| {
            *rows += batch.num_rows();
            Some(*rows)
        });
        Self {
            ends: ends.collect(),
            schema,
            batches,
        }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn batches(&self) -> &[RecordBatch] {
        &self.batches
    }

    pub fn rows(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Some of its rows, in slices of at most `most_rows`.
    pub(crate) fn slices(&self, mut rows: Range<usize>, most_rows: usize) -> impl Iterator<Item = FrameSlice<'_>> {
        std::iter::from_fn(move || {
            let place = self.ends.partition_point(|&end| end <= rows.start);
            let batch = self.batches.get(place).filter(|_| !rows.is_empty())?;
            let left_in_batch = self.ends[place] - rows.start;
            let slice = FrameSlice {
                batch,
                offset: batch.num_rows() - left_in_batch,
                rows: left_in_batch.min(rows.len()).min(most_rows),
                first_row: rows.start,
            };
            rows.start += slice.rows;
            Some(slice)
        })
    }
}

/// Some rows of one of a frame's batches.
#[derive(Clone, Copy)]
pub(crate) struct FrameSlice<'a> {
    pub batch: &'a RecordBatch,
    /// Where they start in the batch.
    pub offset: usize,
    pub rows: usize,
    /// Where they start in the frame, from 0.
    pub first_row: usize,
}

#[derive(Default)]
struct MemoryContent {
    files: Arc<InMemory>,
    /// By address.
    frames: HashMap<String, Arc<DataFrame>>,
}

/// By their roots.
static FOLDERS: LazyLock<Mutex<HashMap<String, MemoryContent>>> = LazyLock::new(Mutex::default);

pub(super) fn is_in_memory(address: &str) -> bool {
    address.strip_prefix(SCHEME).is_some_and(|rest| rest.starts_with("://"))
}

/// The files of the folder at `root`. One that is gone has none.
pub(super) fn store(root: &str) -> Arc<InMemory> {
    let folders = FOLDERS.lock();
    folders
        .get(root)
        .map(|content| content.files.clone())
        .unwrap_or_default()
}

pub(crate) fn frame_at(address: &str) -> Option<Arc<DataFrame>> {
    let folders = FOLDERS.lock();
    folders
        .get(AddressParts::of(address).root)?
        .frames
        .get(address)
        .cloned()
}

/// A folder that any [`Storage`] of this process can use, until it is dropped.
pub struct MemoryFolder {
    root: String,
}

impl Default for MemoryFolder {
    fn default() -> Self {
        let root = format!("{SCHEME}://{}", random_name());
        FOLDERS.lock().insert(root.clone(), MemoryContent::default());
        Self { root }
    }
}

impl MemoryFolder {
    pub fn address(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    pub fn add_file(&self, name: &str, content: impl Into<Bytes>) -> Result<()> {
        Storage::default().replace(&self.address(name), content.into(), Durability::Scratch)
    }

    pub fn add_frame(&self, name: &str, frame: Arc<DataFrame>) -> Result<()> {
        if let Some(content) = FOLDERS.lock().get_mut(&self.root) {
            content.frames.insert(self.address(name), frame);
        }
        self.add_file(name, FRAME_FILE)
    }
}

impl Drop for MemoryFolder {
    fn drop(&mut self) {
        // Releasing a frame calls its owner, so that comes after the mutex is free.
        let content = FOLDERS.lock().remove(&self.root);
        drop(content);
    }
}
