//! Evaluate: apply the policy to the holdout, and say what it is worth.

use policyjob_learn::boost::Predictor;
use policyjob_learn::evaluation::{Evaluator, Holdout, Totals};
use policyjob_learn::labels::{Basis, Labels};

use super::{Context, Made};
use crate::failure::Result;
use crate::output::work::Name;
use crate::protocol::encode;
use crate::task::Output;

fn with_evaluator<T>(context: &Context, apply: impl FnOnce(&Evaluator) -> Result<T>) -> Result<T> {
    let experiment = context.experiment()?;
    apply(&Evaluator {
        policy: &context.policy()?.0,
        given: &*context.footing(Basis::Given)?,
        learned: &*context.learner_footing()?,
        outcome_bound: experiment.bound,
        binary: experiment.binary,
        cutoff: context.cutoff()?,
    })
}

pub fn evaluate(context: &Context) -> Result<Made> {
    let block = &context.holdout()?;
    let holdout = Holdout {
        block,
        scores: context.policy()?.1.score(context.executor.kernel, block.columns()),
        chances: context.chances(block, Predictor::averaged)?.into_iter().map(|chance| chance.own).collect(),
        labels: context.with_baseline(Labels::given(block), block, Predictor::averaged)?,
    };
    with_evaluator(context, |evaluator| Ok(Made::blocks(vec![encode(&evaluator.sum(&holdout))?])))
}

pub fn conclude(context: &Context) -> Result<Made> {
    let mut totals = Totals::new(context.experiment()?.contract.arms.len());
    context.merge(&context.assignment.inputs, 0, |part| totals.merge(part))?;
    with_evaluator(context, |evaluator| context.work().save(Name::Evaluation, &evaluator.conclude(&totals)))?;
    Ok(Output::Done.into())
}
