//! Lock: bin the rows and bring them together by key. After this, training never reads the input again.

use std::sync::Arc;

use bytes::Bytes;
use policyjob_learn::data::block::{self, Block, HoldoutDraw, RowLayout};
use policyjob_learn::data::table::BadCell;
use policyjob_protocol::failure::Result;

use super::profile::read_experiment;
use crate::input::Expected;
use crate::tasks::cache::BlockPart;
use crate::tasks::{TaskContext, TaskResult};

pub fn scatter(context: &TaskContext, split: u32, blocks: u32) -> Result<TaskResult> {
    let contract = &context.experiment()?.contract;
    let features: Vec<_> = contract.features.iter().map(Expected::of).collect();
    let mut blocks = vec![Vec::new(); blocks as usize];
    let read = read_experiment(context, split, &features, |batch, rows, used| {
        block::scatter(context.executor.kernel, contract, rows, &mut blocks).map_err(|cell| {
            batch.refuse(BadCell {
                row: used[cell.row],
                ..cell
            })
        })
    })?;
    Ok(TaskResult {
        rows: read,
        ..TaskResult::shards(blocks)
    })
}

pub fn gather(context: &TaskContext, index: u32) -> Result<TaskResult> {
    let train = context.train()?;
    let pieces = context.get(context.assignment.inputs.iter().map(|input| (input, index)))?;
    let pieces: Vec<&[u8]> = pieces.iter().map(Bytes::as_ref).collect();
    let holdout = HoldoutDraw {
        has_id: train.id.is_some(),
        seed: train.learner.seed,
        share: train.holdout,
    };
    let gathered = block::gather(&context.format()?, &pieces, holdout);
    Ok(TaskResult::shards(vec![gathered.training, gathered.holdout]))
}

impl TaskContext<'_> {
    pub(crate) fn format(&self) -> Result<RowLayout> {
        Ok(RowLayout {
            features: self.experiment()?.contract.features.len(),
            extras: self.train()?.extra_columns(),
        })
    }

    /// The training rows of the task's `Gather`.
    pub(crate) fn training_rows(&self) -> Result<Arc<Block>> {
        if let Some(rows) = self.rows.get() {
            return Ok(rows.clone());
        }
        let rows = self.part(BlockPart::Rows, || {
            self.make_room_for_block();
            let block = Block::new(self.get_one(0)?, self.format()?);
            let bytes = block.bytes();
            Ok((block, bytes))
        })?;
        Ok(self.rows.get_or_init(|| rows).clone())
    }

    pub(crate) fn holdout(&self) -> Result<Block> {
        Ok(Block::new(self.get_one(1)?, self.format()?))
    }
}
