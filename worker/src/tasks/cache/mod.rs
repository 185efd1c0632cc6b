//! What an executor keeps between tasks. All of it can be made again, so it only saves time.

pub mod lru;

use parking_lot::Mutex;
use std::any::Any;
use std::sync::Arc;

use policyjob_learn::labels::LabelStage;
use policyjob_learn::labels::stats::LabelStats;
use policyjob_learn::policy::Policy;
use policyjob_learn::tree::predict::Scorer;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::{AttemptId, RunId};
use policyjob_protocol::wire::decode;
use serde::de::DeserializeOwned;

use self::lru::LruCache;
use super::{Resources, TaskContext};
use crate::output::work::{Experiment, Manifest, WorkFile};

/// What is made from the training rows of one `Gather`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BlockPart {
    Rows,
    Labels(LabelStage),
    Quantized,
    RowSample(u32),
    Residuals(u16),
    /// Those of a booster that has its own small copy of some of the rows.
    SampledResiduals(u16),
}

/// It is locked while its value is made, so that a second thread waits and does not make it too.
type Slot = Arc<Mutex<Option<Arc<dyn Any + Send + Sync>>>>;

pub struct BlockCache {
    /// Work files are few, and most tasks need them, so none is evicted.
    files: Mutex<LruCache<(RunId, WorkFile), Slot>>,
    parts: Mutex<LruCache<(AttemptId, BlockPart), Slot>>,
    /// Kept apart, since loading one block could evict them all, and each would then load its block again.
    samples: Mutex<LruCache<(AttemptId, BlockPart), Slot>>,
}

impl BlockCache {
    pub fn new(resources: Resources) -> Self {
        Self {
            files: Mutex::new(LruCache::new(usize::MAX)),
            parts: Mutex::new(LruCache::new(resources.block_bytes())),
            samples: Mutex::new(LruCache::new(resources.cache_bytes - resources.block_bytes())),
        }
    }
}

/// The value under `key`. `make` gives it and its size if it is not there.
fn keep<K: Clone + Eq + std::hash::Hash, T: Send + Sync + 'static>(
    cache: &Mutex<LruCache<K, Slot>>,
    key: K,
    make: impl FnOnce() -> Result<(T, usize)>,
) -> Result<Arc<T>> {
    let slot = {
        let cache = &mut *cache.lock();
        cache.get(&key).cloned().unwrap_or_else(|| {
            let slot = Slot::default();
            cache.insert(key.clone(), slot.clone(), 0);
            slot
        })
    };
    let held = &mut *slot.lock();
    if let Some(value) = held.clone().and_then(|value| value.downcast().ok()) {
        return Ok(value);
    }
    let (value, bytes) = make()?;
    let value = Arc::new(value);
    *held = Some(value.clone());
    cache.lock().insert(key, slot.clone(), bytes);
    Ok(value)
}

impl TaskContext<'_> {
    fn gather(&self) -> Result<AttemptId> {
        Ok(self
            .assignment
            .inputs
            .first()
            .ok_or_else(|| Failure::bug("a task has no block"))?
            .attempt)
    }

    /// Something made from the task's block. `make` gives it and its size.
    pub(crate) fn part<T: Send + Sync + 'static>(
        &self,
        part: BlockPart,
        make: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        let BlockCache { parts, samples, .. } = &self.executor.kept;
        keep(
            if matches!(part, BlockPart::SampledResiduals(_)) {
                samples
            } else {
                parts
            },
            (self.gather()?, part),
            make,
        )
    }

    /// Evicts before a block is loaded, and not only after, when both would be in memory at once.
    pub(crate) fn make_room_for_block(&self) {
        self.executor.kept.parts.lock().make_room();
    }

    pub(crate) fn drop_part(&self, part: BlockPart) -> Result<()> {
        self.executor.kept.parts.lock().take(&(self.gather()?, part));
        Ok(())
    }

    /// Something made from a work file.
    pub(crate) fn made_from<T: Send + Sync + 'static>(
        &self,
        name: WorkFile,
        make: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Arc<T>> {
        let load = || Ok((make(&self.work().load_bytes(name)?)?, 0));
        keep(&self.executor.kept.files, (self.assignment.run, name), load)
    }

    pub(crate) fn file<T: DeserializeOwned + Send + Sync + 'static>(&self, name: WorkFile) -> Result<Arc<T>> {
        self.made_from(name, decode)
    }

    pub(crate) fn manifest(&self) -> Result<Arc<Manifest>> {
        self.file(WorkFile::Manifest)
    }

    pub(crate) fn experiment(&self) -> Result<Arc<Experiment>> {
        self.file(WorkFile::Experiment)
    }

    pub(crate) fn label_stats(&self, stage: LabelStage) -> Result<Arc<LabelStats>> {
        self.file(WorkFile::LabelStats(stage))
    }

    pub(crate) fn policy(&self) -> Result<Arc<(Policy, Scorer)>> {
        self.made_from(WorkFile::Policy, |json| {
            let policy = Policy::from_json(json).map_err(Failure::bug)?;
            let scorer = policy.scorer();
            Ok((policy, scorer))
        })
    }
}
