//! Where blocks are kept: in memory up to a budget, and then in files.
//!
//! Blocks belong to a *scope*, one driver's run of one job. Files get random names, so no name from outside is a path.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use policyjob_protocol::id::AttemptId;
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use crate::{Order, ShardId, Shuffle, ShuffleError};

const FILE_PREFIX: &str = "blocks-";

/// What is counted for each chunk beside its bytes, so that empty ones are not free.
const CHUNK_OVERHEAD: u64 = 128;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub memory_bytes: u64,
    pub node_bytes: u64,
    pub job_bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoreUsage {
    pub scopes: u64,
    pub bytes: u64,
}

/// Bytes counted against a limit until this is dropped.
struct Charge {
    total: Arc<AtomicU64>,
    bytes: u64,
}

impl Charge {
    fn on(total: &Arc<AtomicU64>) -> Self {
        Self {
            total: total.clone(),
            bytes: 0,
        }
    }

    fn grow(&mut self, bytes: u64, limit: u64) -> bool {
        let fits = self
            .total
            .fetch_update(Relaxed, Relaxed, |total| {
                total.checked_add(bytes).filter(|&total| total <= limit)
            })
            .is_ok();
        self.bytes += if fits { bytes } else { 0 };
        fits
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Relaxed);
    }
}

enum Chunk {
    Memory(Bytes),
    Disk(Range<u64>),
}

/// The blocks of one attempt.
pub struct Blocks {
    blocks: Vec<Vec<Chunk>>,
    file: Option<TempPath>,
    job: Charge,
    node: Charge,
    memory: Charge,
}

impl Blocks {
    /// A block's chunks, read one at a time.
    pub fn read(self: Arc<Self>, id: ShardId) -> impl Iterator<Item = Result<Bytes, ShuffleError>> {
        let chunks = self.blocks.get(id.index as usize).map_or(1, Vec::len);
        (0..chunks).map(move |chunk| self.chunk(id.index, chunk).ok_or(ShuffleError::Missing(id.attempt)))
    }

    fn chunk(&self, block: u32, chunk: usize) -> Option<Bytes> {
        match &self.blocks.get(block as usize)?[chunk] {
            Chunk::Memory(bytes) => Some(bytes.clone()),
            Chunk::Disk(range) => {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                File::open(self.file.as_ref()?)
                    .ok()?
                    .read_exact_at(&mut bytes, range.start)
                    .ok()?;
                Some(bytes.into())
            }
        }
    }
}

struct Scope {
    attempts: HashMap<AttemptId, Arc<Blocks>>,
    bytes: Arc<AtomicU64>,
    used: Instant,
}

pub struct Store {
    folder: PathBuf,
    limits: Limits,
    scopes: Mutex<HashMap<String, Scope>>,
    bytes: Arc<AtomicU64>,
    memory: Arc<AtomicU64>,
}

/// Blocks on their way in. They count against the limits at once, and can be read only after [`Upload::finish`].
pub struct Upload<'a> {
    store: &'a Store,
    scope: &'a str,
    blocks: Blocks,
    file: Option<File>,
    written: u64,
}

impl Upload<'_> {
    /// Adds a chunk to the last block, or starts the next block with it.
    pub fn append(&mut self, block: u32, bytes: Bytes) -> Result<(), ShuffleError> {
        let (limits, size) = (self.store.limits, bytes.len() as u64 + CHUNK_OVERHEAD);
        if !self.blocks.job.grow(size, limits.job_bytes) {
            return Err(ShuffleError::JobFull(limits.job_bytes));
        }
        if !self.blocks.node.grow(size, limits.node_bytes) {
            return Err(ShuffleError::NodeFull);
        }
        let chunk = if self.blocks.memory.grow(size, limits.memory_bytes) {
            Chunk::Memory(bytes)
        } else {
            self.spill(&bytes)?
        };
        let blocks = &mut self.blocks.blocks;
        match (blocks.len().checked_sub(block as usize), blocks.last_mut()) {
            (Some(0), _) => blocks.push(vec![chunk]),
            (Some(1), Some(last)) => last.push(chunk),
            _ => return Err(ShuffleError::Refused("blocks must arrive in order".into())),
        }
        Ok(())
    }

    fn spill(&mut self, bytes: &[u8]) -> Result<Chunk, ShuffleError> {
        let unwritable = |error| {
            ShuffleError::Unavailable(format!(
                "cannot write blocks to {}: {error}",
                self.store.folder.display()
            ))
        };
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let (file, path) = tempfile::Builder::new()
                    .prefix(FILE_PREFIX)
                    .tempfile_in(&self.store.folder)
                    .map_err(unwritable)?
                    .into_parts();
                self.blocks.file = Some(path);
                self.file.insert(file)
            }
        };
        file.write_all(bytes).map_err(unwritable)?;
        self.written += bytes.len() as u64;
        Ok(Chunk::Disk(self.written - bytes.len() as u64..self.written))
    }

    pub fn finish(self, attempt: AttemptId) {
        if let Some(scope) = self.store.scopes.lock().get_mut(self.scope) {
            scope.attempts.insert(attempt, Arc::new(self.blocks));
        }
    }
}

impl Store {
    /// An empty store. Files that an earlier one left in `folder` are removed, since nothing can name them now.
    pub fn open(folder: PathBuf, limits: Limits) -> std::io::Result<Self> {
        for entry in std::fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(FILE_PREFIX) {
                std::fs::remove_file(entry.path())?;
            }
        }
        Ok(Self {
            folder,
            limits,
            scopes: Mutex::default(),
            bytes: Arc::default(),
            memory: Arc::default(),
        })
    }

    pub fn upload<'a>(&'a self, scope: &'a str) -> Upload<'a> {
        let mut scopes = self.scopes.lock();
        let used = Instant::now();
        let held = scopes.entry(scope.into()).or_insert_with(|| Scope {
            attempts: HashMap::new(),
            bytes: Arc::default(),
            used,
        });
        held.used = used;
        let (job, node, memory) = (
            Charge::on(&held.bytes),
            Charge::on(&self.bytes),
            Charge::on(&self.memory),
        );
        Upload {
            store: self,
            scope,
            blocks: Blocks {
                blocks: Vec::new(),
                file: None,
                job,
                node,
                memory,
            },
            file: None,
            written: 0,
        }
    }

    pub fn find(&self, scope: &str, attempt: AttemptId) -> Result<Arc<Blocks>, ShuffleError> {
        let mut scopes = self.scopes.lock();
        let scope = scopes.get_mut(scope).ok_or(ShuffleError::Missing(attempt))?;
        scope.used = Instant::now();
        scope
            .attempts
            .get(&attempt)
            .cloned()
            .ok_or(ShuffleError::Missing(attempt))
    }

    pub fn obey(&self, order: &Order) {
        let mut scopes = self.scopes.lock();
        match order {
            Order::Release { scope, attempts } => {
                if let Some(scope) = scopes.get_mut(scope) {
                    attempts.iter().for_each(|attempt| drop(scope.attempts.remove(attempt)));
                }
            }
            Order::Retain(live) => {
                scopes.retain(|scope, _| live.contains(scope));
                scopes.values_mut().for_each(|scope| scope.used = Instant::now());
            }
        }
    }

    /// Drops the scopes that nobody has used or vouched for within `lifetime`.
    pub fn expire(&self, now: Instant, lifetime: Duration) {
        self.scopes
            .lock()
            .retain(|_, scope| now.saturating_duration_since(scope.used) < lifetime);
    }

    pub fn usage(&self) -> StoreUsage {
        StoreUsage {
            scopes: self.scopes.lock().len() as u64,
            bytes: self.bytes.load(Relaxed),
        }
    }
}

/// A store as the one shuffle service of one job, whose scope has the empty name.
impl Shuffle for Store {
    fn put(&self, _: &str, attempt: AttemptId, blocks: &[Bytes]) -> Result<(), ShuffleError> {
        let mut upload = self.upload("");
        (0..)
            .zip(blocks)
            .try_for_each(|(index, block)| upload.append(index, block.clone()))?;
        upload.finish(attempt);
        Ok(())
    }

    fn get(&self, _: &str, blocks: &[ShardId]) -> Result<Vec<Bytes>, ShuffleError> {
        let mut found = Vec::new();
        for &id in blocks {
            found.push(crate::frames::join(
                self.find("", id.attempt)?.read(id).collect::<Result<_, _>>()?,
            ));
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store(folder: &tempfile::TempDir) -> Store {
        Store::open(
            folder.path().into(),
            Limits {
                memory_bytes: 1500,
                node_bytes: 5000,
                job_bytes: 3500,
            },
        )
        .unwrap()
    }

    fn files(folder: &tempfile::TempDir) -> usize {
        std::fs::read_dir(folder).unwrap().count()
    }

    #[test]
    fn blocks_spill_to_disk_and_leave_nothing_when_released() {
        let folder = tempfile::tempdir().unwrap();
        let (store, attempt) = (store(&folder), AttemptId(7));
        let blocks = [1, 2, 3].map(|byte| Bytes::from(vec![byte; 1000]));
        store.put("", attempt, &blocks).unwrap();
        assert_eq!(files(&folder), 1);
        assert_eq!(
            store.get("", &[2, 0].map(|index| ShardId { attempt, index })),
            Ok(vec![blocks[2].clone(), blocks[0].clone()])
        );
        assert_eq!(
            store.get("", &[ShardId { attempt, index: 3 }]),
            Err(ShuffleError::Missing(attempt))
        );
        store.obey(&Order::Release {
            scope: String::new(),
            attempts: vec![attempt],
        });
        assert_eq!((files(&folder), store.usage().bytes), (0, 0));
    }

    #[test]
    fn a_job_and_the_node_each_have_a_limit() {
        let folder = tempfile::tempdir().unwrap();
        let store = store(&folder);
        let (mut first, mut second) = (store.upload("a"), store.upload("b"));
        assert_eq!(first.append(0, vec![0; 3000].into()), Ok(()));
        assert_eq!(first.append(0, vec![0; 500].into()), Err(ShuffleError::JobFull(3500)));
        assert_eq!(second.append(0, vec![0; 3000].into()), Err(ShuffleError::NodeFull));
        drop((first, second));
        assert_eq!(store.upload("b").append(0, vec![0; 3000].into()), Ok(()));
    }

    #[test]
    fn a_dead_jobs_blocks_expire_by_themselves() {
        let folder = tempfile::tempdir().unwrap();
        let (store, lifetime) = (store(&folder), Duration::from_secs(600));
        store.put("", AttemptId(1), &[vec![0; 2000].into()]).unwrap();
        store.expire(Instant::now(), lifetime);
        assert_eq!((store.usage().scopes, files(&folder)), (1, 1));
        store.expire(Instant::now() + lifetime, lifetime);
        assert_eq!((store.usage(), files(&folder)), (StoreUsage::default(), 0));
    }
}
