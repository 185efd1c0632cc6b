//! Evaluate: apply the policy to the holdout, and say what it is worth.

use policyjob_learn::boost::Predictor;
use policyjob_learn::evaluator::{Evaluator, Holdout, Totals};
use policyjob_learn::labels::{Basis, Labels};
use policyjob_learn::method::Chances;

use super::{Context, Made};
use crate::failure::Result;
use crate::output::work::{HeldOut, Name};
use crate::protocol::encode;
use crate::task::Output;

fn with_evaluator<T>(context: &Context, apply: impl FnOnce(&Evaluator) -> Result<T>) -> Result<T> {
    let (experiment, given, held_out) =
        (context.experiment()?, context.footing(Basis::Given)?, context.file::<HeldOut>(Name::HeldOut)?);
    apply(&Evaluator {
        // The holdout's own shares keep a heavy row on one side from tilting the estimates on the other.
        shares: if context.method()?.chances == Chances::Shares { &held_out.shares } else { &given.shares },
        held_out: &held_out.rows,
        policy: &context.policy()?.0,
        given: &given,
        learned: &*context.learner_footing()?,
        outcome_bound: experiment.bound,
        binary: experiment.binary,
        cutoff: context.cutoff()?,
    })
}

pub fn evaluate(context: &Context) -> Result<Made> {
    let block = &context.holdout()?;
    with_evaluator(context, |evaluator| {
        let chances = context.chances(block, evaluator.shares, Predictor::averaged)?;
        let holdout = Holdout {
            block,
            scores: context.policy()?.1.score(context.executor.kernel, block.columns()),
            chances: chances.into_iter().map(|chance| chance.own).collect(),
            labels: context.with_baseline(Labels::given(block), block, Predictor::averaged)?,
        };
        Ok(Made::blocks(vec![encode(&evaluator.sum(&holdout))?]))
    })
}

pub fn conclude(context: &Context) -> Result<Made> {
    let mut totals = Totals::new(context.experiment()?.contract.arms.len());
    context.merge(0, |part| totals.merge(part))?;
    with_evaluator(context, |evaluator| context.work().save(Name::Evaluation, &evaluator.conclude(&totals)))?;
    Ok(Output::Done.into())
}
