//! Applying the policy: to the holdout, to evaluate it, and to the rows that want a decision.

use policyjob_learn::block::Block;
use policyjob_learn::evaluation::{Evaluator, Totals};
use policyjob_learn::score::Scorer;

use super::lock::HOLDOUT;
use super::{Context, Made, expected};
use crate::failure::Result;
use crate::output::scores::{Receipt, ScoreFile};
use crate::output::work::{Name, Training};
use crate::protocol::encode;
use crate::task::Output;

fn with_evaluator<T>(context: &Context, apply: impl FnOnce(&Evaluator, &Scorer) -> Result<T>) -> Result<T> {
    let (experiment, (policy, scorer)) = (context.experiment()?, &*context.policy()?);
    let Training { arm_means, .. } = context.work().load(Name::Training)?;
    apply(&Evaluator { policy, scale: experiment.scale, arm_rows: &experiment.arm_rows, arm_means: &arm_means }, scorer)
}

pub fn evaluate(context: &Context) -> Result<Made> {
    with_evaluator(context, |evaluator, scorer| {
        let rows = context.get_one(HOLDOUT)?;
        let holdout = Block::new(&rows, evaluator.policy.contract().features.len());
        Ok(Made::blocks(vec![encode(&evaluator.sum(scorer, context.executor.kernel, holdout))?]))
    })
}

pub fn conclude(context: &Context) -> Result<Made> {
    let mut totals = Totals::default();
    context.merge(&context.assignment.inputs, 0, |part| totals.merge(&part))?;
    with_evaluator(context, |evaluator, _| context.work().save(Name::Evaluation, &evaluator.conclude(&totals)))?;
    Ok(Output::Done.into())
}

pub fn score(context: &Context, split: u32) -> Result<Made> {
    let (manifest, (policy, scorer)) = (context.manifest()?, &*context.policy()?);
    let (source, kept) = expected(&manifest.score)?;
    let mut file = ScoreFile::new(policy, scorer, context.executor.kernel, kept);
    let rows = source.read(&context.executor.storage, split, file.reads(), |batch| file.add(batch))?;
    let (content, tally) = file.finish()?;
    let file = content
        .map(|content| context.results().add(&format!("scores/part-{split:05}.parquet"), content))
        .transpose()?;
    context.work().save(Name::Receipt(split), &Receipt { file, tally })?;
    Ok(Made { rows, ..Output::Done.into() })
}
