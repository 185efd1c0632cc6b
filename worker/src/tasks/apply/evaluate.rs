//! Evaluate: apply the policy to the holdout, and say what it is worth.

use policyjob_learn::causal::nuisance::NuisanceModel;
use policyjob_learn::causal::propensity::PropensitySource;
use policyjob_learn::decision::terms::TermColumns;
use policyjob_learn::evaluation::doubly_robust::{DoublyRobust, Holdout};
use policyjob_learn::evaluation::single_arm;
use policyjob_learn::evaluation::summary::{Concluded, Verdict};
use policyjob_learn::evaluation::totals::HoldoutTotals;
use policyjob_learn::labels::{LabelStage, Labels};
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::encode;

use crate::output::work::{Training, WorkFile};
use crate::tasks::{TaskContext, TaskResult};

/// Loads what the estimator borrows, and lends it to `apply`.
fn with_estimator<T>(context: &TaskContext, apply: impl FnOnce(&DoublyRobust) -> Result<T>) -> Result<T> {
    let experiment = context.experiment()?;
    let given_stats = context.label_stats(LabelStage::Given)?;
    let holdout_shares = context.file::<Vec<f64>>(WorkFile::HeldOut)?;
    // The holdout's own shares keep a heavy row on one side from tilting the estimates on the other.
    let arm_shares = if context.plan()?.propensities == PropensitySource::Shares {
        &*holdout_shares
    } else {
        &given_stats.shares
    };
    let policy = &context.learned_policy()?.policy;
    let learner_stats = context.learner_label_stats()?;
    let training = context.file::<Training>(WorkFile::Training)?;
    let supply = context.supply()?;
    let allocation = context.allocation()?;

    apply(&DoublyRobust {
        policy,
        given_stats: &given_stats,
        learner_stats: &learner_stats,
        arm_shares,
        outcome_bound: experiment.bound,
        binary: experiment.binary,
        money_bound: experiment.money_bound,
        best_arm: single_arm::best(policy, &training.arm_merits, supply.as_deref()),
        supply: supply.as_deref(),
        allocation: allocation.as_deref(),
    })
}

/// Sums one block's holdout.
pub(crate) fn evaluate(context: &TaskContext) -> Result<TaskResult> {
    let block = &context.holdout()?;
    let terms = context.training_terms()?;
    let columns = TermColumns::of_block(&terms, block);
    let totals = with_estimator(context, |estimator| {
        let propensities = context.propensities(block, estimator.arm_shares, NuisanceModel::averaged)?;
        let scorer = &context.learned_policy()?.scorer;
        let holdout = Holdout {
            block,
            menu: estimator.policy.menu(&columns)?,
            scores: scorer.score(context.executor.kernel, block.columns()),
            propensities: propensities.into_iter().map(|propensity| propensity.own).collect(),
            labels: context.with_baseline(Labels::given(block), block, NuisanceModel::averaged)?,
        };
        Ok(estimator.sum(&holdout))
    })?;
    Ok(TaskResult::shards(vec![encode(&totals)?]))
}

/// Saves the policy that is shipped: unless personalising was shown to pay, it gives the best single arm.
fn fall_back(context: &TaskContext, estimator: &DoublyRobust, concluded: Option<&Concluded>) -> Result<()> {
    let mut decision = estimator.policy.decision().clone();
    if concluded.is_none_or(|concluded| concluded.evaluation.verdict != Verdict::Personalize) {
        decision.only_arm = Some(estimator.best_arm);
    }
    let policy = estimator.policy.clone().with_decision(decision)?;
    let json = policy.to_json().map_err(Failure::bug)?;
    context.work().save_bytes(WorkFile::PolicyAfterFallback, json)
}

/// Merges the blocks' sums, and saves the evaluation.
pub fn conclude(context: &TaskContext) -> Result<TaskResult> {
    let mut totals = HoldoutTotals::new(context.experiment()?.contract.arms.len());
    context.merge_shards(0, |part| totals.merge(part))?;
    let evaluation = with_estimator(context, |estimator| {
        let concluded = estimator.conclude(&totals);
        if context.executor.job.falls_back() {
            fall_back(context, estimator, concluded.as_ref())?;
        }
        Ok(concluded)
    })?;
    context.work().save(WorkFile::Evaluation, &evaluation)?;
    Ok(TaskOutput::Done.into())
}
