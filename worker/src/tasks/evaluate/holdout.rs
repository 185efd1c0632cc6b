//! Apply a trained policy to the rows that it has not seen, and say what it is worth.

use policyjob_learn::data::arms::ArmId;
use policyjob_learn::data::block::Block;
use policyjob_learn::decision::choice::choose_for_block;
use policyjob_learn::decision::menu::Menu;
use policyjob_learn::decision::terms::TermColumns;
use policyjob_learn::evaluation::curves::qini::CurveBounds;
use policyjob_learn::evaluation::curves::{CurveScales, CurveTotals, PolicyCurves};
use policyjob_learn::evaluation::effects::Effects;
use policyjob_learn::evaluation::interval::FittedOn;
use policyjob_learn::evaluation::lottery::{Lottery, LotterySums};
use policyjob_learn::evaluation::single_arm;
use policyjob_learn::evaluation::summary::Verdict;
use policyjob_learn::evaluation::values::{Choices, NetValues, ValueTotals};
use policyjob_learn::labels::{LabelStage, Labels};
use policyjob_learn::merge_by_field;
use policyjob_learn::numeric::merge::Merge;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::job::Holdout;
use policyjob_protocol::task::{Scope, TaskOutput};
use serde::{Deserialize, Serialize};

use crate::output::work::{Training, WorkFile};
use crate::tasks::{TaskContext, TaskResult};

#[derive(Default, Serialize, Deserialize)]
struct HoldoutTotals {
    values: ValueTotals,
    curves: CurveTotals,
}

merge_by_field!(HoldoutTotals { values, curves });

/// What a trained policy was found to be worth.
#[derive(Serialize, Deserialize)]
pub(crate) struct Concluded {
    /// They have one policy, and the best single arm is their baseline.
    pub values: NetValues,
    pub best_arm: ArmId,
    pub curves: PolicyCurves,
}

/// What the scope's learned policy does with a block.
struct Applied {
    scores: Vec<Vec<f32>>,
    arms: Vec<ArmId>,
}

/// Applies that policy, and hands `take` the result with the rows' menu.
fn apply<T>(context: &TaskContext, block: &Block, take: impl FnOnce(&Menu, Applied) -> T) -> Result<T> {
    let learned = context.learned_policy()?;
    let terms = context.training_terms()?;
    let columns = TermColumns::of_block(&terms, block);
    let menu = learned.policy.menu(&columns)?;
    let scores = learned.scorer.score(context.executor.kernel, block.columns());
    let arms = choose_for_block(block, &menu, &scores, context.allocation()?.as_deref());
    Ok(take(&menu, Applied { scores, arms }))
}

/// The arm that every fold's policy is compared with.
fn best_arm(context: &TaskContext) -> Result<ArmId> {
    let main = context.within(Scope::Main);
    let merits = &main.file::<Training>(WorkFile::Training)?.arm_merits;
    Ok(single_arm::best(
        &main.learned_policy()?.policy,
        merits,
        main.supply()?.as_deref(),
    ))
}

fn curve_scales(context: &TaskContext) -> Result<CurveScales> {
    let experiment = context.experiment()?;
    Ok(CurveScales {
        bounds: CurveBounds {
            weight: context.within(Scope::Main).label_stats(LabelStage::Given)?.weight_bound,
            outcome: experiment.bound,
            binary: experiment.binary,
        },
        money: experiment.money_bound.max(1.0),
    })
}

pub(crate) fn sum_choices(context: &TaskContext) -> Result<TaskResult> {
    context.sum_into_shard(|context| {
        let block = &context.holdout()?;
        apply(context, block, |menu, applied| {
            LotterySums::of(menu, &Labels::given(block), &applied.scores, &applied.arms)
        })
    })
}

pub(crate) fn match_lottery(context: &TaskContext) -> Result<TaskResult> {
    let sums: LotterySums = context.merged()?;
    let lottery = sums.lottery(context.experiment()?.contract.control);
    context.work().save(WorkFile::Lottery, &lottery)?;
    Ok(TaskOutput::Done.into())
}

pub(crate) fn evaluate(context: &TaskContext) -> Result<TaskResult> {
    context.sum_into_shard(sum_holdout)
}

fn sum_holdout(context: &TaskContext) -> Result<HoldoutTotals> {
    let block = &context.holdout()?;
    let main = context.within(Scope::Main);
    let Applied { scores, arms } = apply(context, block, |_, applied| applied)?;
    let is_fold = context.scope != Scope::Main;
    let final_arms = is_fold
        .then(|| apply(&main, block, |_, applied| applied.arms))
        .transpose()?;
    let has_limits = context.executor.job.limits.any();
    let lottery = has_limits
        .then(|| context.file::<Lottery>(WorkFile::Lottery))
        .transpose()?;
    let choices = Choices {
        arms: &arms,
        final_arms: final_arms.as_deref(),
        lottery: lottery.as_deref(),
    };

    // The shares of the evaluated rows keep a heavy row on one side from tilting the estimates on the other.
    let shares = if is_fold {
        context.arm_shares(|shares| &shares.of_all_rows)?
    } else {
        context.arm_shares(|shares| &shares.of_holdout)?
    };
    let mut valuation = context.net_valuation(Some(context.learned_policy()?.policy.decision()))?;
    valuation.setting.counts_copies &= !matches!(context.train()?.holdout, Holdout::Share(_));
    let nuisances = context.held_out(block, Some(scores), &shares)?;
    valuation.with_rows(context, block, nuisances, |rows| {
        Ok(HoldoutTotals {
            values: ValueTotals::of(&rows, &[choices], &vec![best_arm(context)?; block.len()]),
            curves: CurveTotals::of(&rows, &shares, curve_scales(context)?),
        })
    })
}

pub(crate) fn save_fold(context: &TaskContext) -> Result<TaskResult> {
    let totals: HoldoutTotals = context.merged()?;
    context.work().save(WorkFile::Evaluation, &totals)?;
    Ok(TaskOutput::Done.into())
}

/// Saves the policy that is shipped: unless personalising was shown to pay, it gives the best single arm.
fn fall_back(context: &TaskContext, concluded: Option<&Concluded>) -> Result<()> {
    let learned = &context.learned_policy()?.policy;
    let mut decision = learned.decision().clone();
    let evaluated = concluded.and_then(|concluded| concluded.values.policies.first());
    if evaluated.map(Verdict::of) != Some(Verdict::Personalize) {
        decision.only_arm = Some(best_arm(context)?);
    }
    let json = learned
        .clone()
        .with_decision(decision)?
        .to_json()
        .map_err(Failure::bug)?;
    context.work().save_bytes(WorkFile::PolicyAfterFallback, json)
}

/// Merges the blocks' sums or the folds', and saves the evaluation.
pub fn conclude(context: &TaskContext) -> Result<TaskResult> {
    let folds = context.train()?.holdout.folds();
    let mut totals: HoldoutTotals = context.merged()?;
    for fold in 0..folds.unwrap_or(0) as u8 {
        totals.merge(context.work().within(Scope::Fold(fold)).load(WorkFile::Evaluation)?);
    }

    let effects = context.file::<Effects>(WorkFile::Effects)?;
    let best_arm = best_arm(context)?;
    let scales = curve_scales(context)?;
    let concluded = totals
        .values
        .conclude(&effects, folds.map_or(FittedOn::OtherRows, FittedOn::OtherFolds))
        .map(|values| Concluded {
            curves: totals.curves.conclude(scales, values.rows, &effects.outcome),
            values,
            best_arm,
        });
    if context.executor.job.falls_back() {
        fall_back(context, concluded.as_ref())?;
    }
    context.work().save(WorkFile::Evaluation, &concluded)?;
    Ok(TaskOutput::Done.into())
}
