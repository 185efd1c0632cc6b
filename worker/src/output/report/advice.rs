//! What a report opens with: what to do, and what that is worth in all.

use policyjob_learn::evaluation::estimate::Estimate;
use policyjob_learn::evaluation::summary::{Comparison, Evaluation, Standing};
use policyjob_learn::phrase::count;
use serde::Serialize;

use super::format::{ConfidenceInterval, figures};
use crate::output::record::Summary;

/// A difference in net value.
#[derive(Serialize)]
struct Gain {
    /// What earns it, over what.
    of: String,
    total: ConfidenceInterval<String>,
    per_row: ConfidenceInterval<String>,
}

#[derive(Serialize)]
pub(super) struct Advice {
    headline: String,
    recommendation: String,
    /// The one that the recommendation rests on comes first.
    gains: Vec<Gain>,
    /// The rows that the totals are over.
    over: String,
    /// The rows that the figures come from.
    evidence: String,
}

fn gain(of: String, estimate: Estimate, rows: u64) -> Gain {
    Gain {
        of,
        total: figures(estimate.times(rows as f64)),
        per_row: figures(estimate),
    }
}

/// `fell_back` says that the saved policy gives the best single arm.
fn of_policy(summary: &Summary, evaluation: &Evaluation, control: &str, fell_back: bool) -> Advice {
    let arm = &evaluation.over_best_arm.arm;
    let standing = evaluation.standing();
    let headline = match standing {
        Standing::Better => format!("Personalize: the policy beats giving everyone {arm}."),
        Standing::Worse => format!("Single arm: the policy does worse than giving everyone {arm}."),
        Standing::Same => format!("Single arm: the policy gives everyone {arm}."),
        Standing::LikeLottery => {
            "Single arm: nothing shows that the policy beats a lottery that spends as much.".into()
        }
        Standing::Unclear => format!("Single arm: nothing shows that the policy beats giving everyone {arm}."),
    };
    let recommendation = match standing {
        Standing::Better => "Give each row the arm that the policy picks.".into(),
        Standing::LikeLottery => {
            "Spend up to the limits. Drawing the rows by lot would do as well as the policy.".into()
        }
        _ if fell_back || standing == Standing::Same => {
            format!("Give {arm} to everyone who is eligible, as the policy does.")
        }
        _ => format!("Give {arm} to everyone who is eligible. With decision.fallback: BestArm, the scores do so."),
    };

    let counts = summary.rows;
    let (rows, over) = match counts.scored {
        0 => (counts.trained + counts.held_out, "of the experiment"),
        scored => (scored, "that were scored"),
    };
    let over_best_arm = Some((
        format!("The policy, over {arm} for all"),
        evaluation.over_best_arm.estimate,
    ));
    let against_control = |what: &str, estimate: Option<Estimate>| {
        let estimate = estimate.filter(|_| arm != control)?;
        Some((format!("{what}, over {control} for all"), estimate))
    };
    let over_lottery = evaluation
        .over_random
        .map(|estimate| ("The policy, over a lottery that spends as much".into(), estimate));
    let gains = match standing {
        Standing::Better | Standing::LikeLottery => [
            over_best_arm,
            over_lottery,
            against_control("The policy", evaluation.over_control),
        ],
        _ => [
            against_control(&format!("{arm} for all"), evaluation.best_arm_over_control),
            over_best_arm,
            over_lottery,
        ],
    };
    let gains = gains
        .into_iter()
        .flatten()
        .filter(|(_, estimate)| !estimate.is_exactly_zero());

    let evidence = match evaluation.folds {
        _ if summary.evaluation.is_none() => "the job that trained the policy, at that job's prices and limits".into(),
        Some(folds) => format!(
            "all {} rows, each judged by one of {folds} policies that never saw it",
            count(counts.trained)
        ),
        None => format!("{} rows that the policy never saw", count(counts.held_out)),
    };
    Advice {
        headline,
        recommendation,
        gains: gains.map(|(of, estimate)| gain(of, estimate, rows)).collect(),
        over: format!("the {} rows {over}", count(rows)),
        evidence,
    }
}

fn of_comparison(comparison: &Comparison, rows: u64) -> Option<Advice> {
    let Comparison { baseline, leader, .. } = comparison;
    let policy = comparison.policies.get(leader)?;
    let lead = policy.over_baseline;
    let is_untried = |name: &String| {
        comparison
            .policies
            .get(name)
            .is_some_and(|policy| policy.unsupported > 0.0)
    };
    let narrow = |name: &String| format!("{name} takes more than the limits allow. Narrow it, and compare again.");
    let keep = if comparison.over_limits.contains(baseline) {
        narrow(baseline)
    } else {
        format!("Keep {baseline}.")
    };
    let switch = if comparison.over_limits.contains(leader) {
        narrow(leader)
    } else {
        format!("Use {leader} in place of {baseline}.")
    };
    let (headline, recommendation) = if leader == baseline {
        (
            format!("{leader} was evaluated alone."),
            "Add a policy, or name another baseline, to compare it.".into(),
        )
    } else if lead.is_surely_positive() {
        (format!("{leader} beats {baseline}."), switch)
    } else if lead.is_surely_negative() {
        (format!("{leader} does worse than {baseline}."), keep)
    } else if is_untried(leader) || is_untried(baseline) {
        let advice = format!("{keep} Log again with exploration, so that the arms which both pick are tried.");
        (
            format!("The log cannot tell whether {leader} beats {baseline}."),
            advice,
        )
    } else {
        (format!("Nothing shows that {leader} beats {baseline}."), keep)
    };
    let gains = (leader != baseline).then(|| gain(format!("{leader}, over {baseline}"), lead, rows));
    Some(Advice {
        headline,
        recommendation,
        gains: Vec::from_iter(gains),
        over: format!("the {} logged rows", count(rows)),
        evidence: "a comparison on those rows, one by one".into(),
    })
}

/// What the job's own rows say comes before what a saved policy's training did.
pub(super) fn of(summary: &Summary, control: &str, fell_back: bool) -> Vec<Advice> {
    let policy = |evaluation: &Evaluation| of_policy(summary, evaluation, control, fell_back);
    let compared = summary.comparison.as_ref();
    let mut advice = Vec::from_iter(summary.evaluation.as_ref().map(policy));
    advice.extend(compared.and_then(|comparison| of_comparison(comparison, summary.rows.evaluated)));
    advice.extend(summary.policy_evaluation.as_ref().map(policy));
    advice
}
