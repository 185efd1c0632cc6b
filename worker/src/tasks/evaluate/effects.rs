//! The mean effects, over all of an experiment's rows.

use policyjob_learn::data::block::Block;
use policyjob_learn::evaluation::effects::EffectTotals;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;

use crate::output::work::WorkFile;
use crate::tasks::{TaskContext, TaskResult};

pub(crate) fn sum_effects(context: &TaskContext) -> Result<TaskResult> {
    context.sum_into_shard(sum_block)
}

fn sum_block(context: &TaskContext) -> Result<EffectTotals> {
    let of_holdout = |block: &Block| {
        let mut scores = None;
        if context.models_effects()? {
            let scorer = &context.learned_policy()?.scorer;
            scores = Some(scorer.score(context.executor.kernel, block.columns()));
        }
        context.held_out(block, scores, &context.arm_shares(|shares| &shares.of_all_rows)?)
    };
    let of_training = |block: &Block| context.cross_fitted(block);
    let valuation = context.valuation()?;
    valuation.with_all_rows(context, of_training, of_holdout, EffectTotals::of)
}

pub(crate) fn merge_effects(context: &TaskContext) -> Result<TaskResult> {
    let totals: EffectTotals = context.merged()?;
    context.work().save(WorkFile::Effects, &totals.conclude())?;
    Ok(TaskOutput::Done.into())
}
