//! What an executor keeps between tasks. All of it can be made again, so it only saves time.

use std::any::Any;
use std::sync::{Arc, Mutex};

use policyjob_learn::footing::Footing;
use policyjob_learn::labels::Basis;
use policyjob_learn::policy::Policy;
use policyjob_learn::score::Scorer;
use serde::de::DeserializeOwned;

use super::{Context, Resources};
use crate::cache::Cache;
use crate::failure::{Failure, Result};
use crate::id::{AttemptId, RunId};
use crate::lock;
use crate::output::work::{Experiment, Manifest, Name};
use crate::protocol::decode;

/// What is made from the training rows of one `Gather`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Rows,
    Labels(Basis),
    Quantised,
    Drawn(u32),
    Residuals(u16),
    /// Those of a booster that has its own small copy of some of the rows.
    SampledResiduals(u16),
}

/// It is locked while its value is made, so that a second thread waits and does not make it too.
type Slot = Arc<Mutex<Option<Arc<dyn Any + Send + Sync>>>>;

pub struct Kept {
    /// Work files are few, and most tasks need them, so none is evicted.
    files: Mutex<Cache<(RunId, Name), Slot>>,
    parts: Mutex<Cache<(AttemptId, Part), Slot>>,
    /// Kept apart, since loading one block could evict them all, and each would then load its block again.
    samples: Mutex<Cache<(AttemptId, Part), Slot>>,
}

impl Kept {
    pub fn new(resources: Resources) -> Self {
        Self {
            files: Mutex::new(Cache::new(usize::MAX)),
            parts: Mutex::new(Cache::new(resources.block_bytes())),
            samples: Mutex::new(Cache::new(resources.cache_bytes - resources.block_bytes())),
        }
    }
}

/// The value under `key`. `make` gives it and its size if it is not there.
fn keep<K: Clone + Eq + std::hash::Hash, T: Send + Sync + 'static>(
    cache: &Mutex<Cache<K, Slot>>,
    key: K,
    make: impl FnOnce() -> Result<(T, usize)>,
) -> Result<Arc<T>> {
    let slot = {
        let cache = &mut *lock(cache);
        cache.get(&key).cloned().unwrap_or_else(|| {
            let slot = Slot::default();
            cache.insert(key.clone(), slot.clone(), 0);
            slot
        })
    };
    let held = &mut *lock(&slot);
    if let Some(value) = held.clone().and_then(|value| value.downcast().ok()) {
        return Ok(value);
    }
    let (value, bytes) = make()?;
    let value = Arc::new(value);
    *held = Some(value.clone());
    lock(cache).insert(key, slot.clone(), bytes);
    Ok(value)
}

impl Context<'_> {
    fn gather(&self) -> Result<AttemptId> {
        Ok(self.assignment.inputs.first().ok_or_else(|| Failure::bug("a task has no block"))?.attempt)
    }

    /// Something made from the task's block. `make` gives it and its size.
    pub(super) fn part<T: Send + Sync + 'static>(
        &self,
        part: Part,
        make: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        let Kept { parts, samples, .. } = &self.executor.kept;
        keep(if matches!(part, Part::SampledResiduals(_)) { samples } else { parts }, (self.gather()?, part), make)
    }

    /// Evicts before a block is loaded, and not only after, when both would be in memory at once.
    pub(super) fn make_room_for_block(&self) {
        lock(&self.executor.kept.parts).make_room();
    }

    pub(super) fn drop_part(&self, part: Part) -> Result<()> {
        lock(&self.executor.kept.parts).take(&(self.gather()?, part));
        Ok(())
    }

    /// Something made from a work file.
    pub(super) fn made_from<T: Send + Sync + 'static>(
        &self,
        name: Name,
        make: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Arc<T>> {
        let load = || Ok((make(&self.work().load_bytes(name)?)?, 0));
        keep(&self.executor.kept.files, (self.assignment.run, name), load)
    }

    pub(super) fn file<T: DeserializeOwned + Send + Sync + 'static>(&self, name: Name) -> Result<Arc<T>> {
        self.made_from(name, decode)
    }

    pub(super) fn manifest(&self) -> Result<Arc<Manifest>> {
        self.file(Name::Manifest)
    }

    pub(super) fn experiment(&self) -> Result<Arc<Experiment>> {
        self.file(Name::Experiment)
    }

    pub(super) fn footing(&self, basis: Basis) -> Result<Arc<Footing>> {
        self.file(Name::Footing(basis))
    }

    pub(super) fn policy(&self) -> Result<Arc<(Policy, Scorer)>> {
        self.made_from(Name::Policy, |json| {
            let policy = Policy::from_json(json).map_err(Failure::bug)?;
            let scorer = policy.scorer();
            Ok((policy, scorer))
        })
    }
}
