//! Stacking: sum each block's cross-fitted predictions, and weigh the parts where the sums meet.

use std::sync::Arc;

use policyjob_learn::causal::plan::ModelId;
use policyjob_learn::causal::scale::EffectScale;
use policyjob_learn::causal::stacking::{EffectPart, PartModel, Stacking, StackingRows, StackingSums};
use policyjob_learn::labels::stats::LabelStats;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::encode;

use crate::output::work::WorkFile;
use crate::tasks::{TaskContext, TaskResult};

impl TaskContext<'_> {
    pub(crate) fn effect_parts(&self) -> Result<Vec<EffectPart>> {
        let plan = self.plan()?;
        let mut parts = Vec::new();
        for &planned in &plan.parts {
            let (model, aim) = match planned.model {
                ModelId::Additive(id) => (
                    PartModel::Tables(self.file(WorkFile::Tables(id))?),
                    plan.additive(id).aim,
                ),
                ModelId::Booster(id) => (PartModel::Trees(self.file(WorkFile::Model(id))?), plan.booster(id).aim),
            };
            let shares = self.label_stats(aim.stage)?.shares.clone();
            parts.push(EffectPart {
                planned,
                model,
                aim,
                seed: self.train()?.learner.seed,
                shares,
            });
        }
        Ok(parts)
    }

    fn effect_stats(&self, scale: EffectScale) -> Result<Arc<LabelStats>> {
        self.label_stats(self.plan()?.effects_stage(scale))
    }

    /// Hands `take` the task's training rows, as stacking takes them.
    pub(crate) fn with_stacking_rows<T>(&self, take: impl FnOnce(&StackingRows) -> T) -> Result<T> {
        Ok(take(&StackingRows {
            kernel: self.executor.kernel,
            block: &*self.training_rows()?,
            labels: &*self.labels(self.plan()?.effects_stage(EffectScale::Absolute))?,
            scales: self.scales()?,
            cap: self.experiment()?.cap(),
        }))
    }
}

pub(crate) fn sum_parts(context: &TaskContext) -> Result<TaskResult> {
    let stats = context.effect_stats(EffectScale::Absolute)?;
    let parts = context.effect_parts()?;
    let sums = context.fold_blocks(
        || StackingSums::new(stats.shares.len(), parts.len()),
        |sums, block| block.with_stacking_rows(|rows| sums.add(rows, &parts, &stats.capped_means)),
        |sums, other| sums.merge(&other),
    )?;
    Ok(TaskResult::shards(vec![encode(&sums)?]))
}

pub(crate) fn stack_parts(context: &TaskContext) -> Result<TaskResult> {
    let absolute = context.effect_stats(EffectScale::Absolute)?;
    let parts = context.effect_parts()?;
    let mut sums = StackingSums::new(absolute.shares.len(), parts.len());
    context.merge_shards(0, |part| sums.merge(&part))?;

    let stacking = Stacking {
        link: context.plan()?.link,
        learner: &context.train()?.learner,
        parts: &parts,
        absolute: &absolute,
        relative: &*context.effect_stats(EffectScale::Relative)?,
    };
    context.work().save(WorkFile::Stack, &stacking.solve(&sums))?;
    Ok(TaskOutput::Done.into())
}
