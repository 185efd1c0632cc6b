//! A result's estimates as a terminal shows them, with the same 95% intervals as its report.

use policyjob_learn::evaluation::estimate::Estimate;
use policyjob_learn::evaluation::summary::{Comparison, Evaluation, Standing};
use policyjob_learn::phrase::{count, percent};
use policyjob_worker::output::record::Summary;
use policyjob_worker::output::report::format::figures;

use super::text::{AlignedTable, printable};

fn interval(estimate: Estimate) -> String {
    let figures = figures(estimate).map(|figure| figure.replace('−', "-"));
    format!("{} ({} to {})", figures.mean, figures.low, figures.high)
}

fn section(title: String, table: &AlignedTable) -> Vec<String> {
    let mut lines = vec![String::new(), title];
    lines.extend(table.lines());
    lines
}

pub(super) fn describe(result: &Summary) -> Vec<String> {
    let mut lines = effects(result);
    if let Some(evaluation) = &result.evaluation {
        lines.extend(values(evaluation, result.limits_name()));
        lines.push(verdict(evaluation));
    }
    if let Some(comparison) = &result.comparison {
        lines.extend(compared(comparison));
    }
    if let Some(evaluation) = &result.policy_evaluation {
        lines.extend([
            String::new(),
            "When the policy was trained, per row, with a 95% interval".into(),
        ]);
        lines.push(verdict(evaluation));
    }
    lines
}

fn effects(result: &Summary) -> Vec<String> {
    let Some(columns) = result.columns.as_ref().filter(|_| !result.effects.is_empty()) else {
        return Vec::new();
    };
    let mut table = AlignedTable::default();
    for (arm, &effect) in &result.effects {
        table.push(printable(arm), interval(effect));
    }
    let [outcome, control] = [&columns.outcome, &columns.control].map(|name| printable(name));
    section(
        format!("Mean effect on {outcome} against {control}, on all rows, with 95% intervals"),
        &table,
    )
}

fn values(evaluation: &Evaluation, limits: &str) -> Vec<String> {
    let mut table = AlignedTable::default();
    table.push("the policy", interval(evaluation.policy));
    for (arm, &estimate) in &evaluation.arms {
        let mut text = interval(estimate);
        if evaluation.over_budget.contains(arm) {
            text += &format!("  (over {limits})");
        }
        table.push(format!("{} for all", printable(arm)), text);
    }
    let rows = match evaluation.folds {
        Some(folds) => format!("over {folds} folds"),
        None => "on the holdout".into(),
    };
    section(format!("Net value per row {rows}, with 95% intervals"), &table)
}

fn verdict(evaluation: &Evaluation) -> String {
    let arm = printable(&evaluation.over_best_arm.arm);
    let lead = interval(evaluation.over_best_arm.estimate);
    let verdict = match evaluation.standing() {
        Standing::Better => format!("Personalize: the policy beats {arm} for all, by {lead}."),
        Standing::Worse => format!("SingleArm: the policy does worse than {arm} for all, by {lead}."),
        Standing::Same => format!("SingleArm: the policy gives {arm} to all."),
        Standing::LikeLottery => format!("SingleArm: the policy beats {arm} for all, by {lead}, but not a lottery."),
        Standing::Unclear => format!("SingleArm: nothing shows that the policy beats {arm} for all: {lead}."),
    };
    match evaluation.over_random {
        Some(lead) => format!("{verdict}\nOver a lottery that spends as much: {}.", interval(lead)),
        None => verdict,
    }
}

fn compared(comparison: &Comparison) -> Vec<String> {
    let baseline = printable(&comparison.baseline);
    let mut table = AlignedTable::default();
    for (name, policy) in &comparison.policies {
        table.push(printable(name), format!("worth {}", interval(policy.value)));
        if *name != comparison.baseline {
            table.push("", format!("over {baseline} by {}", interval(policy.over_baseline)));
        }
        if !policy.spend.is_exactly_zero() {
            table.push("", format!("spends {}", interval(policy.spend)));
        }
        let rows = count(policy.effective_sample_size.round() as u64);
        table.push("", format!("on an effective sample of {rows} rows"));
        if policy.unsupported > 0.0 {
            table.push(
                "",
                format!("with arms never tried on {} of the rows", percent(policy.unsupported)),
            );
        }
    }
    section("Net value per row on the log, with 95% intervals".into(), &table)
}
