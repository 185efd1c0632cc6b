//! Working through the blocks of a task's portion, on all of the worker's cores.
//!
//! Sums are exact, so the order in which blocks are added does not change them.

use std::sync::OnceLock;

use policyjob_learn::numeric::merge::Merge;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::task::BlockUse;
use policyjob_protocol::wire::encode;
use serde::Serialize;

use super::{TaskContext, TaskResult};

fn no_block() -> Failure {
    Failure::bug("a task has no block")
}

impl<'a> TaskContext<'a> {
    pub(crate) fn block_use(&self) -> Result<&'a BlockUse> {
        self.assignment.blocks.as_ref().ok_or_else(no_block)
    }

    pub(crate) fn block(&self) -> Result<u32> {
        self.block.ok_or_else(no_block)
    }

    /// A view of one block of the portion. Once the task is done, the driver takes the worker to hold all of that block.
    fn on_block(&self, block: u32) -> Result<Self> {
        self.executor.check_wanted()?;
        let view = Self {
            block: Some(block),
            rows: OnceLock::new(),
            ..*self
        };
        if self.block_use()?.sources.contains_key(&block) {
            view.training_rows()?;
            view.stored_holdout()?;
        }
        Ok(view)
    }

    /// A view of each block, for a task that works on its own thread.
    pub(crate) fn blocks(&self) -> Result<Vec<Self>> {
        let blocks = self.block_use()?.portion.blocks.iter();
        blocks.map(|block| self.on_block(block)).collect()
    }

    pub(crate) fn only_block(&self) -> Result<Self> {
        self.blocks()?.pop().ok_or_else(no_block)
    }

    fn fold_views<T: Send>(
        &self,
        add: impl Fn(Option<T>, &TaskContext) -> Result<T> + Sync,
        merge: impl Fn(&mut T, T) + Sync,
    ) -> Result<T> {
        let blocks = self.block_use()?.portion.blocks.iter().collect();
        let add = |sum, block| add(sum, &self.on_block(block)?);
        self.executor.cores.fold(blocks, add, merge)?.ok_or_else(no_block)
    }

    /// Adds every block to a sum. It is for sums that are large beside what one block adds.
    pub(crate) fn fold_blocks<T: Send>(
        &self,
        start: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, &TaskContext) -> Result<()> + Sync,
        merge: impl Fn(&mut T, T) + Sync,
    ) -> Result<T> {
        let add = |sum: Option<T>, block: &TaskContext| {
            let mut sum = sum.unwrap_or_else(&start);
            add(&mut sum, block)?;
            Ok(sum)
        };
        self.fold_views(add, merge)
    }

    /// Merges what each block gives.
    pub(crate) fn sum_blocks<T: Send>(
        &self,
        of_block: impl Fn(&TaskContext) -> Result<T> + Sync,
        merge: impl Fn(&mut T, T) + Sync,
    ) -> Result<T> {
        let add = |sum: Option<T>, block: &TaskContext| {
            let own = of_block(block)?;
            let Some(mut sum) = sum else { return Ok(own) };
            merge(&mut sum, own);
            Ok(sum)
        };
        self.fold_views(add, &merge)
    }

    /// That sum, as the task's one shard.
    pub(crate) fn sum_into_shard<T: Merge + Serialize + Send>(
        &self,
        of_block: impl Fn(&TaskContext) -> Result<T> + Sync,
    ) -> Result<TaskResult> {
        Ok(TaskResult::shards(vec![encode(&self.sum_blocks(of_block, T::merge)?)?]))
    }

    /// The same for several sums, with a shard for each.
    pub(crate) fn sum_into_shards<T: Serialize + Send>(
        &self,
        of_block: impl Fn(&TaskContext) -> Result<Vec<T>> + Sync,
        merge: fn(&mut T, &T),
    ) -> Result<TaskResult> {
        let sums = self.sum_blocks(of_block, |sums, others| {
            for (sum, other) in sums.iter_mut().zip(&others) {
                merge(sum, other);
            }
        })?;
        Ok(TaskResult::shards(sums.iter().map(encode).collect::<Result<_>>()?))
    }
}
