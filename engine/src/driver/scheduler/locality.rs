//! Which worker has which block in its cache, and so which should get a task on it.
//!
//! A worker that can hold all the blocks takes any task. Smaller ones divide the blocks: each has one home, and its
//! tasks wait for that worker. Otherwise every worker would load every block in turn, and evict the others for it.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::{TaskId, TaskRequest};
use crate::driver::event::{Shortage, WorkerId};

/// A block stays with its worker unless that one has more than this many blocks beyond a free one's.
const TOLERATED_IMBALANCE: usize = 1;

/// How well a worker's cache suits a task, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CacheFit {
    /// It lacks the block, and another worker has the tree batch's rows in place.
    Stolen,
    /// It lacks the block.
    Cold,
    /// It has the block, but another worker has the tree batch's rows in place.
    Shared,
    /// It has the block.
    Warm,
    /// It has the tree batch's rows in place, or the task needs no cache.
    Full,
}

struct WorkerCache {
    bytes: u64,
    /// The blocks that it probably holds.
    blocks: BTreeSet<TaskId>,
}

/// One tree batch's work on one block.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ClaimKey {
    tree_batch: u32,
    block: TaskId,
}

#[derive(Default)]
pub(crate) struct Locality {
    /// About what all the blocks take in a cache.
    needed_bytes: u64,
    caches: BTreeMap<WorkerId, WorkerCache>,
    /// Who last worked on each block.
    homes: BTreeMap<TaskId, WorkerId>,
    /// Who last built a tree batch's histograms on a block, and so knows which rows lie in which node.
    claims: BTreeMap<ClaimKey, WorkerId>,
}

impl Locality {
    /// Starts afresh, for blocks that take this many bytes.
    pub(crate) fn reset(&mut self, needed_bytes: u64) {
        self.needed_bytes = needed_bytes;
        self.homes.clear();
        for cache in self.caches.values_mut() {
            cache.blocks.clear();
        }
    }

    pub fn join(&mut self, id: WorkerId, bytes: u64) {
        let blocks = BTreeSet::new();
        self.caches.insert(id, WorkerCache { bytes, blocks });
    }

    /// Stops tasks from waiting for a worker.
    pub(crate) fn vacate(&mut self, id: WorkerId) {
        self.homes.retain(|_, home| *home != id);
    }

    pub(crate) fn leave(&mut self, id: WorkerId) {
        self.vacate(id);
        self.caches.remove(&id);
    }

    /// None if all the caches together can hold the blocks.
    pub fn shortage(&self) -> Option<Shortage> {
        let needed = self.needed_bytes;
        let held = self
            .caches
            .values()
            .map(|cache| cache.bytes)
            .fold(0, u64::saturating_add);
        (held < needed).then_some(Shortage { needed, held })
    }

    pub(crate) fn home(&self, request: &TaskRequest) -> Option<WorkerId> {
        self.homes.get(&request.block?).copied()
    }

    /// None if the task should wait for its block's home. A block moves only to even out the workers' loads.
    pub(crate) fn fit(&self, id: WorkerId, request: &TaskRequest) -> Option<CacheFit> {
        let Some(block) = request.block else {
            return Some(CacheFit::Full);
        };
        let cache = self.caches.get(&id)?;

        if cache.bytes < self.needed_bytes
            && let Some(home) = self.home(request)
            && home != id
            && let Some(home_cache) = self.caches.get(&home)
            && home_cache.blocks.len() <= cache.blocks.len() + TOLERATED_IMBALANCE
        {
            return None;
        }

        let tree_batch = request.tree_batch;
        let has_block = cache.blocks.contains(&block);
        let fit = match self.claims.get(&ClaimKey { tree_batch, block }) {
            Some(&claimant) if claimant == id => CacheFit::Full,
            Some(_) if has_block => CacheFit::Shared,
            Some(_) => CacheFit::Stolen,
            None if has_block => CacheFit::Warm,
            None => CacheFit::Cold,
        };
        Some(fit)
    }

    /// Notes that a worker was given a task.
    pub(crate) fn assign(&mut self, id: WorkerId, request: &TaskRequest) {
        let Some(block) = request.block else {
            return;
        };

        // A cache that cannot hold every block will soon evict one that has moved away.
        if let Some(old_home) = self.homes.insert(block, id)
            && let Some(old_cache) = self.caches.get_mut(&old_home)
            && old_cache.bytes < self.needed_bytes
        {
            old_cache.blocks.remove(&block);
        }
        if let Some(cache) = self.caches.get_mut(&id) {
            cache.blocks.insert(block);
        }

        let tree_batch = request.tree_batch;
        self.claims.insert(ClaimKey { tree_batch, block }, id);
    }

    pub(crate) fn forget_tree_batch(&mut self, tree_batch: u32) {
        self.claims.retain(|claim, _| claim.tree_batch != tree_batch);
    }
}
