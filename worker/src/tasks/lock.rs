//! Lock: bin the rows and bring them together by key. After this, training never reads the input again.

use std::sync::Arc;

use bytes::Bytes;
use policyjob_learn::block::{self, Block, Division, Format};
use policyjob_learn::table::BadCell;

use super::kept::Part;
use super::profile::read_experiment;
use super::{Context, Made};
use crate::failure::Result;
use crate::input::Expected;

pub fn scatter(context: &Context, split: u32, blocks: u32) -> Result<Made> {
    let contract = &context.experiment()?.contract;
    let features: Vec<_> = contract.features.iter().map(Expected::of).collect();
    let mut blocks = vec![Vec::new(); blocks as usize];
    let read = read_experiment(context, split, &features, |batch, rows, used| {
        block::scatter(context.executor.kernel, contract, rows, &mut blocks)
            .map_err(|cell| batch.refuse(BadCell { row: used[cell.row], ..cell }))
    })?;
    Ok(Made { rows: read, ..Made::blocks(blocks) })
}

pub fn gather(context: &Context, index: u32) -> Result<Made> {
    let train = context.train()?;
    let pieces = context.get(context.assignment.inputs.iter().map(|input| (input, index)))?;
    let pieces: Vec<&[u8]> = pieces.iter().map(Bytes::as_ref).collect();
    let division = Division { has_id: train.id.is_some(), seed: train.learner.seed, holdout: train.holdout };
    Ok(Made::blocks(block::gather(context.format()?, &pieces, division).into()))
}

impl Context<'_> {
    pub(super) fn format(&self) -> Result<Format> {
        Ok(Format { features: self.experiment()?.contract.features.len(), weighted: self.train()?.is_weighted() })
    }

    /// The training rows of the task's `Gather`.
    pub(super) fn training_rows(&self) -> Result<Arc<Block>> {
        if let Some(rows) = self.rows.get() {
            return Ok(rows.clone());
        }
        let rows = self.part(Part::Rows, || {
            self.make_room_for_block();
            let block = Block::new(self.get_one(0)?, self.format()?);
            let bytes = block.bytes();
            Ok((block, bytes))
        })?;
        Ok(self.rows.get_or_init(|| rows).clone())
    }

    pub(super) fn holdout(&self) -> Result<Block> {
        Ok(Block::new(self.get_one(1)?, self.format()?))
    }
}
