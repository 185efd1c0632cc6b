//! Evaluate: apply the policy to the holdout, and say what it is worth.

use policyjob_learn::boosting::NuisanceModel;
use policyjob_learn::causal::propensity::PropensitySource;
use policyjob_learn::evaluation::doubly_robust::{DoublyRobust, Holdout, Totals};
use policyjob_learn::labels::{LabelStage, Labels};
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::encode;

use crate::output::work::{HeldOut, WorkFile};
use crate::tasks::{TaskContext, TaskResult};

fn with_evaluator<T>(context: &TaskContext, apply: impl FnOnce(&DoublyRobust) -> Result<T>) -> Result<T> {
    let (experiment, given, held_out) = (
        context.experiment()?,
        context.label_stats(LabelStage::Given)?,
        context.file::<HeldOut>(WorkFile::HeldOut)?,
    );
    apply(&DoublyRobust {
        // The holdout's own shares keep a heavy row on one side from tilting the estimates on the other.
        shares: if context.plan()?.propensities == PropensitySource::Shares {
            &held_out.shares
        } else {
            &given.shares
        },
        held_out: &held_out.rows,
        policy: &context.policy()?.0,
        given: &given,
        learned: &*context.learner_label_stats()?,
        outcome_bound: experiment.bound,
        binary: experiment.binary,
        cutoff: context.cutoff()?,
    })
}

pub fn evaluate(context: &TaskContext) -> Result<TaskResult> {
    let block = &context.holdout()?;
    with_evaluator(context, |evaluator| {
        let propensities = context.propensities(block, evaluator.shares, NuisanceModel::averaged)?;
        let holdout = Holdout {
            block,
            scores: context.policy()?.1.score(context.executor.kernel, block.columns()),
            propensities: propensities.into_iter().map(|propensity| propensity.own).collect(),
            labels: context.with_baseline(Labels::given(block), block, NuisanceModel::averaged)?,
        };
        Ok(TaskResult::shards(vec![encode(&evaluator.sum(&holdout))?]))
    })
}

pub fn conclude(context: &TaskContext) -> Result<TaskResult> {
    let mut totals = Totals::new(context.experiment()?.contract.arms.len());
    context.merge(0, |part| totals.merge(part))?;
    with_evaluator(context, |evaluator| {
        context.work().save(WorkFile::Evaluation, &evaluator.conclude(&totals))
    })?;
    Ok(TaskOutput::Done.into())
}
