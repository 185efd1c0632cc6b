//! Which worker has which block in its cache, and so which should get a task on it.
//!
//! A worker that can hold all the blocks takes any task. Smaller ones divide the blocks: each has one home, and its
//! tasks wait for that worker. Otherwise every worker would load every block in turn, and evict the others for it.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::{TaskId, TaskRequest};
use crate::driver::WorkerId;

/// How well a worker's cache suits a task, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// It lacks the block, and another worker has the lane's rows in place.
    Stolen,
    Cold,
    /// It has the block, but another worker has the lane's rows in place.
    Shared,
    Warm,
    /// It has the lane's rows in place, or the task needs no cache.
    Full,
}

struct WorkerCache {
    bytes: u64,
    /// The blocks that it probably holds.
    blocks: BTreeSet<TaskId>,
}

#[derive(Default)]
pub struct Locality {
    /// About what all the blocks take in a cache.
    needed: u64,
    caches: BTreeMap<WorkerId, WorkerCache>,
    /// Who last worked on each block.
    homes: BTreeMap<TaskId, WorkerId>,
    /// Who last counted each lane's trees on each block, and so knows which rows lie in which node.
    claims: BTreeMap<(u32, TaskId), WorkerId>,
}

impl Locality {
    /// Starts afresh, for blocks that take this many bytes.
    pub fn expect(&mut self, needed: u64) {
        self.needed = needed;
        self.homes.clear();
        self.caches.values_mut().for_each(|cache| cache.blocks.clear());
    }

    pub fn join(&mut self, id: WorkerId, bytes: u64) {
        self.caches.insert(
            id,
            WorkerCache {
                bytes,
                blocks: BTreeSet::new(),
            },
        );
    }

    /// Stops tasks from waiting for a worker.
    pub fn vacate(&mut self, id: WorkerId) {
        self.homes.retain(|_, home| *home != id);
    }

    pub fn leave(&mut self, id: WorkerId) {
        self.vacate(id);
        self.caches.remove(&id);
    }

    /// The bytes that the blocks need, and those that all the caches have.
    pub fn sizes(&self) -> (u64, u64) {
        (
            self.needed,
            self.caches
                .values()
                .fold(0, |all, cache| all.saturating_add(cache.bytes)),
        )
    }

    pub fn home(&self, request: &TaskRequest) -> Option<WorkerId> {
        self.homes.get(&request.block?).copied()
    }

    /// None if the task should wait for its block's home. A block moves only to even out the workers' loads.
    pub fn fit(&self, id: WorkerId, request: &TaskRequest) -> Option<Fit> {
        let Some(block) = request.block else {
            return Some(Fit::Full);
        };
        let cache = self.caches.get(&id)?;
        let home = self
            .home(request)
            .filter(|&home| home != id)
            .and_then(|home| self.caches.get(&home));
        if cache.bytes < self.needed && home.is_some_and(|home| home.blocks.len() <= cache.blocks.len() + 1) {
            return None;
        }
        Some(
            match (
                self.claims.get(&(request.tree_batch, block)),
                cache.blocks.contains(&block),
            ) {
                (Some(&claimant), _) if claimant == id => Fit::Full,
                (None, true) => Fit::Warm,
                (Some(_), true) => Fit::Shared,
                (None, false) => Fit::Cold,
                (Some(_), false) => Fit::Stolen,
            },
        )
    }

    /// Notes that a worker was given a task.
    pub fn assign(&mut self, id: WorkerId, request: &TaskRequest) {
        let Some(block) = request.block else { return };
        let before = self.homes.insert(block, id).and_then(|home| self.caches.get_mut(&home));
        if let Some(before) = before.filter(|before| before.bytes < self.needed) {
            before.blocks.remove(&block);
        }
        if let Some(cache) = self.caches.get_mut(&id) {
            cache.blocks.insert(block);
        }
        self.claims.insert((request.tree_batch, block), id);
    }

    pub fn forget_tree_batch(&mut self, tree_batch: u32) {
        self.claims.retain(|(claimed, _), _| *claimed != tree_batch);
    }
}
