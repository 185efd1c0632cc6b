//! Lock: bin the rows and bring them together by key. After this, training never reads the input again.

use bytes::Bytes;
use policyjob_learn::block::{self, Block};
use policyjob_learn::histogram::Cell;
use policyjob_learn::table::BadCell;

use super::profile::read_experiment;
use super::{Context, Made};
use crate::failure::{Failure, Result};
use crate::lock;
use crate::protocol::encode;
use crate::task::{AttemptId, Stored};

/// The blocks that a `Gather` makes.
const TRAINING: u32 = 0;
pub const HOLDOUT: u32 = 1;
const ARM_TOTALS: u32 = 2;

pub fn scatter(context: &Context, split: u32, blocks: u32) -> Result<Made> {
    let experiment = context.experiment()?;
    let features: Vec<_> =
        experiment.contract.features.iter().map(|feature| (feature.name.as_str(), feature.is_category())).collect();
    let mut blocks = vec![Vec::new(); blocks as usize];
    let rows = read_experiment(context, split, &features, |batch, rows, used| {
        block::scatter(&experiment.contract, experiment.scale, rows, &mut blocks)
            .map_err(|cell| batch.refuse(BadCell { row: used[cell.row], ..cell }))
    })?;
    Ok(Made { rows, ..Made::blocks(blocks) })
}

pub fn gather(context: &Context, index: u32) -> Result<Made> {
    let (train, contract) = (context.train()?, &context.experiment()?.contract);
    let pieces = context.get(context.assignment.inputs.iter().map(|input| (input, index)))?;
    let gathered = block::gather(
        contract,
        &pieces.iter().map(Bytes::as_ref).collect::<Vec<_>>(),
        train.learner.seed,
        train.holdout,
    );
    let mut totals = vec![Cell::default(); contract.arms.len()];
    for row in Block::new(&gathered.training, contract.features.len()).rows() {
        totals[row.arm().index()] += Cell { rows: 1, sum: row.outcome().into() };
    }
    Ok(Made::blocks(vec![gathered.training, gathered.holdout, encode(&totals)?]))
}

impl Context<'_> {
    /// The training rows of the task's `Gather`, and the key under which they are cached.
    pub(super) fn training_rows(&self) -> Result<(AttemptId, Bytes)> {
        let key = self.assignment.inputs.first().ok_or_else(|| Failure::bug("a task has no block"))?.attempt;
        if let Some(rows) = lock(&self.executor.blocks).get(&key) {
            return Ok((key, rows.clone()));
        }
        let rows = self.get_one(TRAINING)?;
        lock(&self.executor.blocks).insert(key, rows.clone(), rows.len());
        Ok((key, rows))
    }

    /// Each arm's training rows, over all `gathers`.
    pub(super) fn arm_totals(&self, gathers: &[Stored]) -> Result<Vec<Cell>> {
        self.sum_cells(gathers, ARM_TOTALS)
    }

    /// The sum, cell by cell, of one block of each input.
    pub(super) fn sum_cells(&self, inputs: &[Stored], index: u32) -> Result<Vec<Cell>> {
        let mut totals = Vec::new();
        self.merge(inputs, index, |cells: Vec<Cell>| {
            totals.resize(cells.len(), Cell::default());
            totals.iter_mut().zip(cells).for_each(|(total, cell)| *total += cell);
        })?;
        Ok(totals)
    }
}
