//! Lock: bin the rows and bring them together by key. After this, training never reads the input again.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use policyjob_learn::data::block::{self, Block, HoldoutDraw, RowLayout};
use policyjob_learn::data::table::{BadCell, ExtraColumn};
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::job::Holdout;
use policyjob_protocol::task::{Scope, TaskOutput};

use super::groups;
use super::profile::read_experiment;
use crate::input::Expected;
use crate::tasks::cache::BlockPart;
use crate::tasks::{TaskContext, TaskResult};

/// The shards that a `Gather` puts, in order.
const TRAINING_SHARD: u32 = 0;
const HOLDOUT_SHARD: u32 = 1;

/// Bins an input split's rows, and deals them out to so many shards.
pub(crate) fn scatter(context: &TaskContext, split: u32, shards: u32) -> Result<TaskResult> {
    let experiment = context.experiment()?;
    let contract = &experiment.contract;
    let train = context.train()?;
    let features: Vec<_> = contract.features.iter().map(Expected::of).collect();
    let layout = context.row_layout()?;
    let mut shards = vec![Vec::new(); shards as usize];

    let read = read_experiment(
        context,
        split,
        experiment.reading,
        &features,
        |batch, mut rows, used| {
            groups::add_to_rows(train, contract, &experiment.groups, batch, &mut rows, used)?;
            rows.extras.extend(context.contender_values(batch, used)?);
            block::scatter(context.executor.kernel, contract, &layout, &rows, &mut shards).map_err(|cell| {
                let row = used[cell.row];
                batch.refuse(BadCell { row, ..cell })
            })
        },
    )?;
    Ok(TaskResult {
        rows: read.rows,
        ..TaskResult::shards(shards)
    })
}

/// Deals one group's rows out to its blocks, which are every `groups`th of all `blocks`.
pub(crate) fn regroup(context: &TaskContext, group: u32, groups: u32, blocks: u32) -> Result<TaskResult> {
    let width = context.row_layout()?.width();
    let mut shards = vec![Vec::new(); (blocks / groups) as usize];
    context.for_each_shard(&context.assignment.inputs, group, |records| {
        for record in records.chunks_exact(width) {
            shards[block::block_of(record, blocks as usize) / groups as usize].extend_from_slice(record);
        }
        Ok(())
    })?;
    Ok(TaskResult::shards(shards))
}

/// The draws of the units that a scope holds out.
fn held_out_draws(holdout: &Holdout, scope: Scope) -> Range<f64> {
    match (holdout, scope) {
        (&Holdout::Share(share), _) => 0.0..share,
        (&Holdout::Folds(folds), Scope::Fold(fold)) => {
            let edge = |fold: u8| f64::from(fold) / f64::from(folds);
            edge(fold)..edge(fold + 1)
        }
        _ => 0.0..0.0,
    }
}

/// Joins one block's shard of every input, and sets its holdout apart.
pub(crate) fn gather(context: &TaskContext, shard: u32) -> Result<TaskResult> {
    if context.assignment.blocks.is_some() {
        let held = context.only_block()?;
        let shards = vec![held.training_rows()?.stored().to_vec(), held.stored_holdout()?.to_vec()];
        return Ok(TaskResult::shards(shards));
    }

    let train = context.train()?;
    let shards = context.get_shards(context.assignment.inputs.iter().map(|input| (input, shard)))?;
    let shards: Vec<&[u8]> = shards.iter().map(Bytes::as_ref).collect();

    let holdout = HoldoutDraw {
        has_id: train.id.is_some(),
        seed: train.learner.seed,
        shares: held_out_draws(&train.holdout, context.scope),
    };
    let gathered = block::gather(&context.row_layout()?, &shards, holdout);
    Ok(TaskResult::shards(vec![gathered.training, gathered.holdout]))
}

pub(crate) fn hold(context: &TaskContext) -> Result<TaskResult> {
    context.sum_blocks(|_| Ok(()), |(), ()| ())?;
    Ok(TaskOutput::Done.into())
}

impl TaskContext<'_> {
    pub(crate) fn row_layout(&self) -> Result<RowLayout> {
        let experiment = self.experiment()?;
        let features = &experiment.contract.features;
        let train = self.train()?;
        let mut extras = Vec::new();
        if train.has_weights(experiment.reading.is_bundled()) {
            extras.extend([ExtraColumn::Weight, ExtraColumn::Propensity]);
        }
        extras.extend((0..self.training_terms()?.len() as u16).map(ExtraColumn::Term));
        if !self.plan()?.additives.is_empty() {
            let wide = (0..).zip(features).filter(|(_, feature)| feature.has_rare_levels());
            extras.extend(wide.map(|(place, _)| ExtraColumn::Level(place)));
        }
        extras.extend(experiment.reading.is_bundled().then_some(ExtraColumn::Copies));
        extras.extend(groups::extra_columns(train));
        extras.extend(self.contender_columns()?);
        Ok(RowLayout {
            features: features.len(),
            extras,
        })
    }

    /// A shard of the `Gather` of the view's block.
    fn fetch_block(&self, shard: u32) -> Result<Bytes> {
        let source = self.block_use()?.sources.get(&self.block()?).ok_or(Failure::NotHeld)?;
        self.get_shard_of(source, shard)
    }

    /// The training rows of the view's block.
    pub(crate) fn training_rows(&self) -> Result<Arc<Block>> {
        if let Some(rows) = self.rows.get() {
            return Ok(rows.clone());
        }
        let rows = self.part(BlockPart::Rows, || {
            let layout = self.within(self.scope.of_rows()).row_layout()?;
            Ok(Block::new(self.fetch_block(TRAINING_SHARD)?, layout))
        })?;
        Ok(self.rows.get_or_init(|| rows).clone())
    }

    pub(crate) fn stored_holdout(&self) -> Result<Arc<Bytes>> {
        self.part(BlockPart::Holdout, || self.fetch_block(HOLDOUT_SHARD))
    }

    /// The holdout rows of the view's block.
    pub(crate) fn holdout(&self) -> Result<Block> {
        Ok(Block::new(Bytes::clone(&*self.stored_holdout()?), self.row_layout()?))
    }
}
