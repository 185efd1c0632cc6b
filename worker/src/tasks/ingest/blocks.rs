//! Lock: bin the rows and bring them together by key. After this, training never reads the input again.

use std::sync::Arc;

use bytes::Bytes;
use policyjob_learn::data::block::{self, Block, HoldoutDraw, RowLayout};
use policyjob_learn::data::table::{BadCell, ExtraColumn};
use policyjob_protocol::failure::Result;

use super::profile::read_experiment;
use crate::input::Expected;
use crate::tasks::cache::BlockPart;
use crate::tasks::{TaskContext, TaskResult};

/// The shards that a `Gather` puts, in order.
const TRAINING_SHARD: u32 = 0;
const HOLDOUT_SHARD: u32 = 1;

/// Bins an input split's rows, and puts a shard of them for each block.
pub(crate) fn scatter(context: &TaskContext, split: u32, blocks: u32) -> Result<TaskResult> {
    let contract = &context.experiment()?.contract;
    let features: Vec<_> = contract.features.iter().map(Expected::of).collect();
    let layout = context.row_layout()?;
    let mut shards = vec![Vec::new(); blocks as usize];

    let rows_read = read_experiment(
        context,
        split,
        context.experiment()?.arm_spelling,
        &features,
        |batch, rows, used| {
            block::scatter(context.executor.kernel, contract, &layout, rows, &mut shards).map_err(|cell| {
                let row = used[cell.row];
                batch.refuse(BadCell { row, ..cell })
            })
        },
    )?;
    Ok(TaskResult {
        rows: rows_read,
        ..TaskResult::shards(shards)
    })
}

/// Joins one block's shard of every input split, and sets its holdout apart.
pub(crate) fn gather(context: &TaskContext, block: u32) -> Result<TaskResult> {
    let train = context.train()?;
    let shards = context.get_shards(context.assignment.inputs.iter().map(|input| (input, block)))?;
    let shards: Vec<&[u8]> = shards.iter().map(Bytes::as_ref).collect();

    let holdout = HoldoutDraw {
        has_id: train.id.is_some(),
        seed: train.learner.seed,
        share: train.holdout,
    };
    let gathered = block::gather(&context.row_layout()?, &shards, holdout);
    Ok(TaskResult::shards(vec![gathered.training, gathered.holdout]))
}

impl TaskContext<'_> {
    pub(crate) fn row_layout(&self) -> Result<RowLayout> {
        let features = &self.experiment()?.contract.features;
        let mut extras = self.train()?.extra_columns();
        extras.extend((0..self.training_terms()?.len() as u16).map(ExtraColumn::Term));
        if !self.plan()?.additives.is_empty() {
            let wide = (0..).zip(features).filter(|(_, feature)| feature.has_rare_levels());
            extras.extend(wide.map(|(place, _)| ExtraColumn::Level(place)));
        }
        Ok(RowLayout {
            features: features.len(),
            extras,
        })
    }

    /// The training rows of the task's `Gather`.
    pub(crate) fn training_rows(&self) -> Result<Arc<Block>> {
        if let Some(rows) = self.rows.get() {
            return Ok(rows.clone());
        }
        let rows = self.part(BlockPart::Rows, || {
            self.make_room_for_block();
            let block = Block::new(self.get_shard(TRAINING_SHARD)?, self.row_layout()?);
            let bytes = block.bytes();
            Ok((block, bytes))
        })?;
        Ok(self.rows.get_or_init(|| rows).clone())
    }

    /// The holdout rows of the task's `Gather`.
    pub(crate) fn holdout(&self) -> Result<Block> {
        Ok(Block::new(self.get_shard(HOLDOUT_SHARD)?, self.row_layout()?))
    }
}
