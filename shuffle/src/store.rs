//! Where shards are kept: in memory up to a budget, and then in files.
//!
//! Shards belong to a *scope*, one driver's run of one job. Files get random names, so no name from outside is a path.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use policyjob_protocol::id::AttemptId;
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use crate::quota::{ByteQuota, Charge};
use crate::{Order, ShardId, Shuffle, ShuffleError, frames};

/// The scope of the one job that uses a store directly, as its [`Shuffle`].
pub const LOCAL_SCOPE: &str = "";

/// A scope of this namespace's. No namespace has a slash in its name.
pub fn scope_in(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

fn namespace_of(scope: &str) -> &str {
    scope.split_once('/').map_or("", |(namespace, _)| namespace)
}

/// By this a store knows the files that an earlier one left, whatever its version.
const FILE_PREFIX: &str = "blocks-";

/// What is counted for each chunk beside its bytes, so that empty ones are not free.
const CHUNK_OVERHEAD_BYTES: u64 = 128;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Past this, chunks go to files.
    pub memory_bytes: u64,
    /// For all scopes together, in memory and in files.
    pub node_bytes: u64,
    /// For the scopes of one namespace together.
    pub namespace_bytes: u64,
    /// For each scope, in memory and in files.
    pub job_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoreUsage {
    pub scopes: u64,
    pub bytes: u64,
    pub bytes_by_namespace: BTreeMap<String, u64>,
}

enum Chunk {
    Memory(Bytes),
    Disk { offset: u64, length: usize },
}

/// The shards of one attempt.
pub struct AttemptShards {
    chunks_by_shard: Vec<Vec<Chunk>>,
    /// Holds the chunks that are on disk.
    file: Option<TempPath>,
    job_charge: Charge,
    namespace_charge: Charge,
    node_charge: Charge,
    memory_charge: Charge,
}

impl AttemptShards {
    /// A shard's chunks, read one at a time. A shard that the attempt did not make gives one error.
    pub fn read(self: Arc<Self>, id: ShardId) -> impl Iterator<Item = Result<Bytes, ShuffleError>> {
        let shard = id.index as usize;
        let chunks = self.chunks_by_shard.get(shard).map_or(1, Vec::len);
        (0..chunks).map(move |chunk| self.read_chunk(shard, chunk).ok_or(ShuffleError::Missing(id.attempt)))
    }

    fn read_chunk(&self, shard: usize, chunk: usize) -> Option<Bytes> {
        match &self.chunks_by_shard.get(shard)?[chunk] {
            Chunk::Memory(bytes) => Some(bytes.clone()),
            &Chunk::Disk { offset, length } => {
                let file = File::open(self.file.as_ref()?).ok()?;
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, offset).ok()?;
                Some(bytes.into())
            }
        }
    }
}

/// Shards on their way in. They count against the limits at once, and can be read only after [`Upload::finish`].
pub(crate) struct Upload<'a> {
    store: &'a Store,
    scope: &'a str,
    shards: AttemptShards,
    file: Option<File>,
    file_bytes: u64,
}

impl Upload<'_> {
    /// Adds a chunk to the last shard, or starts the next shard with it.
    pub fn append(&mut self, shard: u32, bytes: Bytes) -> Result<(), ShuffleError> {
        let size = bytes.len() as u64 + CHUNK_OVERHEAD_BYTES;
        if !self.shards.job_charge.try_grow(size) {
            return Err(ShuffleError::JobFull(self.store.limits.job_bytes));
        }
        if !self.shards.namespace_charge.try_grow(size) {
            return Err(ShuffleError::NamespaceFull(self.store.limits.namespace_bytes));
        }
        if !self.shards.node_charge.try_grow(size) {
            return Err(ShuffleError::NodeFull);
        }

        let chunk = if self.shards.memory_charge.try_grow(size) {
            Chunk::Memory(bytes)
        } else {
            self.spill(&bytes).map_err(|error| {
                let folder = self.store.folder.display();
                ShuffleError::Unavailable(format!("cannot write blocks to {folder}: {error}"))
            })?
        };

        let shard = shard as usize;
        let chunks_by_shard = &mut self.shards.chunks_by_shard;
        if shard == chunks_by_shard.len() {
            chunks_by_shard.push(vec![chunk]);
        } else if shard + 1 == chunks_by_shard.len() {
            chunks_by_shard[shard].push(chunk);
        } else {
            return Err(ShuffleError::Refused("blocks must arrive in order".into()));
        }
        Ok(())
    }

    fn spill(&mut self, bytes: &[u8]) -> io::Result<Chunk> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let (file, path) = tempfile::Builder::new()
                    .prefix(FILE_PREFIX)
                    .tempfile_in(&self.store.folder)?
                    .into_parts();
                self.shards.file = Some(path);
                self.file.insert(file)
            }
        };
        file.write_all(bytes)?;

        let offset = self.file_bytes;
        let length = bytes.len();
        self.file_bytes += length as u64;
        Ok(Chunk::Disk { offset, length })
    }

    pub fn finish(self, attempt: AttemptId) {
        if let Some(scope) = self.store.scopes.lock().get_mut(self.scope) {
            scope.attempts.insert(attempt, Arc::new(self.shards));
        }
    }
}

struct ScopeShards {
    attempts: HashMap<AttemptId, Arc<AttemptShards>>,
    quota: ByteQuota,
    /// Shared with the other scopes of its namespace.
    namespace_quota: ByteQuota,
    last_used: Instant,
}

pub struct Store {
    folder: PathBuf,
    scopes: Mutex<HashMap<String, ScopeShards>>,
    limits: Limits,
    node_quota: ByteQuota,
    memory_quota: ByteQuota,
}

impl Store {
    /// An empty store. Files that an earlier one left in `folder` are removed, since nothing can name them now.
    pub fn open(folder: PathBuf, limits: Limits) -> io::Result<Self> {
        for entry in std::fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(FILE_PREFIX) {
                std::fs::remove_file(entry.path())?;
            }
        }
        Ok(Self {
            folder,
            scopes: Mutex::default(),
            limits,
            node_quota: ByteQuota::new(limits.node_bytes),
            memory_quota: ByteQuota::new(limits.memory_bytes),
        })
    }

    pub(crate) fn upload<'a>(&'a self, scope: &'a str) -> Upload<'a> {
        let mut scopes = self.scopes.lock();
        let now = Instant::now();
        let neighbour = scopes
            .iter()
            .find(|(other, _)| namespace_of(other) == namespace_of(scope));
        let shared_quota = neighbour.map(|(_, shards)| shards.namespace_quota.clone());
        let entry = scopes.entry(scope.into()).or_insert_with(|| ScopeShards {
            attempts: HashMap::new(),
            quota: ByteQuota::new(self.limits.job_bytes),
            namespace_quota: shared_quota.unwrap_or_else(|| ByteQuota::new(self.limits.namespace_bytes)),
            last_used: now,
        });
        entry.last_used = now;

        let shards = AttemptShards {
            chunks_by_shard: Vec::new(),
            file: None,
            job_charge: entry.quota.charge(),
            namespace_charge: entry.namespace_quota.charge(),
            node_charge: self.node_quota.charge(),
            memory_charge: self.memory_quota.charge(),
        };
        Upload {
            store: self,
            scope,
            shards,
            file: None,
            file_bytes: 0,
        }
    }

    pub fn find(&self, scope: &str, attempt: AttemptId) -> Result<Arc<AttemptShards>, ShuffleError> {
        let mut scopes = self.scopes.lock();
        let scope = scopes.get_mut(scope).ok_or(ShuffleError::Missing(attempt))?;
        scope.last_used = Instant::now();
        let shards = scope.attempts.get(&attempt).ok_or(ShuffleError::Missing(attempt))?;
        Ok(shards.clone())
    }

    pub fn obey(&self, order: &Order) {
        let mut scopes = self.scopes.lock();
        match order {
            Order::Release { scope, attempts } => {
                if let Some(scope) = scopes.get_mut(scope) {
                    for attempt in attempts {
                        scope.attempts.remove(attempt);
                    }
                }
            }
            Order::Retain(live) => {
                scopes.retain(|scope, _| live.contains(scope));
                for scope in scopes.values_mut() {
                    scope.last_used = Instant::now();
                }
            }
        }
    }

    /// Drops the scopes that nobody has used or vouched for within `lifetime`.
    pub(crate) fn expire(&self, now: Instant, lifetime: Duration) {
        let mut scopes = self.scopes.lock();
        scopes.retain(|_, scope| now.saturating_duration_since(scope.last_used) < lifetime);
    }

    pub(crate) fn usage(&self) -> StoreUsage {
        let scopes = self.scopes.lock();
        let of_namespace =
            |(scope, shards): (&String, &ScopeShards)| (namespace_of(scope).into(), shards.namespace_quota.used());
        StoreUsage {
            scopes: scopes.len() as u64,
            bytes: self.node_quota.used(),
            bytes_by_namespace: scopes.iter().map(of_namespace).collect(),
        }
    }
}

/// A store as the one shuffle service of one job.
impl Shuffle for Store {
    fn put(&self, _service: &str, attempt: AttemptId, shards: &[Bytes]) -> Result<(), ShuffleError> {
        let mut upload = self.upload(LOCAL_SCOPE);
        for (index, shard) in (0..).zip(shards) {
            upload.append(index, shard.clone())?;
        }
        upload.finish(attempt);
        Ok(())
    }

    fn get(&self, _service: &str, shards: &[ShardId]) -> Result<Vec<Bytes>, ShuffleError> {
        let mut found = Vec::new();
        for &id in shards {
            let chunks = self.find(LOCAL_SCOPE, id.attempt)?.read(id);
            found.push(frames::join(chunks.collect::<Result<_, _>>()?));
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store(folder: &tempfile::TempDir) -> Store {
        let limits = Limits {
            memory_bytes: 1500,
            node_bytes: 5000,
            namespace_bytes: 4000,
            job_bytes: 3500,
        };
        Store::open(folder.path().into(), limits).unwrap()
    }

    fn files(folder: &tempfile::TempDir) -> usize {
        std::fs::read_dir(folder).unwrap().count()
    }

    #[test]
    fn shards_spill_to_disk_and_leave_nothing_when_released() {
        let folder = tempfile::tempdir().unwrap();
        let store = store(&folder);
        let attempt = AttemptId(7);
        let shards = [1, 2, 3].map(|byte| Bytes::from(vec![byte; 1000]));
        store.put("", attempt, &shards).unwrap();
        assert_eq!(files(&folder), 1);
        assert_eq!(
            store.get("", &[2, 0].map(|index| ShardId { attempt, index })),
            Ok(vec![shards[2].clone(), shards[0].clone()])
        );
        assert_eq!(
            store.get("", &[ShardId { attempt, index: 3 }]),
            Err(ShuffleError::Missing(attempt))
        );
        store.obey(&Order::Release {
            scope: LOCAL_SCOPE.into(),
            attempts: vec![attempt],
        });
        assert_eq!((files(&folder), store.usage().bytes), (0, 0));
    }

    #[test]
    fn a_job_its_namespace_and_the_node_each_have_a_limit() {
        let folder = tempfile::tempdir().unwrap();
        let store = store(&folder);
        let mut first = store.upload("crm/a");
        let mut second = store.upload("shop/b");
        assert_eq!(first.append(0, vec![0; 3000].into()), Ok(()));
        assert_eq!(first.append(0, vec![0; 500].into()), Err(ShuffleError::JobFull(3500)));
        assert_eq!(second.append(0, vec![0; 3000].into()), Err(ShuffleError::NodeFull));
        assert_eq!(
            store.upload("crm/c").append(0, vec![0; 1000].into()),
            Err(ShuffleError::NamespaceFull(4000))
        );
        assert_eq!(store.usage().bytes_by_namespace["crm"], 3000 + CHUNK_OVERHEAD_BYTES);
        drop((first, second));
        assert_eq!(store.upload("b").append(0, vec![0; 3000].into()), Ok(()));
    }

    #[test]
    fn a_dead_jobs_shards_expire_by_themselves() {
        let folder = tempfile::tempdir().unwrap();
        let store = store(&folder);
        let lifetime = Duration::from_secs(600);
        store.put("", AttemptId(1), &[vec![0; 2000].into()]).unwrap();
        store.expire(Instant::now(), lifetime);
        assert_eq!((store.usage().scopes, files(&folder)), (1, 1));
        store.expire(Instant::now() + lifetime, lifetime);
        assert_eq!((store.usage(), files(&folder)), (StoreUsage::default(), 0));
    }
}
