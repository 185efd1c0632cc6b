//! Evaluate: apply the policy to the holdout, and say what it is worth.

use policyjob_learn::causal::nuisance::NuisanceModel;
use policyjob_learn::causal::propensity::PropensitySource;
use policyjob_learn::evaluation::doubly_robust::{DoublyRobust, Holdout};
use policyjob_learn::evaluation::totals::HoldoutTotals;
use policyjob_learn::labels::{LabelStage, Labels};
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::encode;

use crate::output::work::{HeldOut, WorkFile};
use crate::tasks::{TaskContext, TaskResult};

/// Loads what the estimator borrows, and lends it to `apply`.
fn with_estimator<T>(context: &TaskContext, apply: impl FnOnce(&DoublyRobust) -> Result<T>) -> Result<T> {
    let experiment = context.experiment()?;
    let given_stats = context.label_stats(LabelStage::Given)?;
    let held_out = context.file::<HeldOut>(WorkFile::HeldOut)?;
    // The holdout's own shares keep a heavy row on one side from tilting the estimates on the other.
    let arm_shares = if context.plan()?.propensities == PropensitySource::Shares {
        &held_out.shares
    } else {
        &given_stats.shares
    };
    let policy = &context.policy()?.policy;
    let learner_stats = context.learner_label_stats()?;

    apply(&DoublyRobust {
        policy,
        given_stats: &given_stats,
        learner_stats: &learner_stats,
        arm_shares,
        held_out_rows: &held_out.rows,
        outcome_bound: experiment.bound,
        binary: experiment.binary,
        cutoff: context.cutoff()?,
    })
}

/// Sums one block's holdout.
pub(crate) fn evaluate(context: &TaskContext) -> Result<TaskResult> {
    let block = &context.holdout()?;
    let totals = with_estimator(context, |estimator| {
        let propensities = context.propensities(block, estimator.arm_shares, NuisanceModel::averaged)?;
        let scorer = &context.policy()?.scorer;
        let holdout = Holdout {
            block,
            scores: scorer.score(context.executor.kernel, block.columns()),
            propensities: propensities.into_iter().map(|propensity| propensity.own).collect(),
            labels: context.with_baseline(Labels::given(block), block, NuisanceModel::averaged)?,
        };
        Ok(estimator.sum(&holdout))
    })?;
    Ok(TaskResult::shards(vec![encode(&totals)?]))
}

/// Merges the blocks' sums, and saves the evaluation.
pub fn conclude(context: &TaskContext) -> Result<TaskResult> {
    let mut totals = HoldoutTotals::new(context.experiment()?.contract.arms.len());
    context.merge_shards(0, |part| totals.merge(part))?;
    let evaluation = with_estimator(context, |estimator| Ok(estimator.conclude(&totals)))?;
    context.work().save(WorkFile::Evaluation, &evaluation)?;
    Ok(TaskOutput::Done.into())
}
