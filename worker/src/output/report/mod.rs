//! `report.html`: one page, with no script and nothing to fetch, for someone who will not read the JSON.
//!
//! Each section's values are worked out here, under the names by which the template knows them.

mod chart;
mod colour;
mod curves;
mod format;

use minijinja::Environment;
use minijinja::value::Serde;
use policyjob_learn::evaluation::summary::{Estimate, Evaluation, Verdict};
use policyjob_learn::evaluation::surrogate::SurrogateTree;
use policyjob_learn::phrase::count;
use policyjob_learn::policy::Policy;
use policyjob_protocol::timings::Timings;
use serde_json::{Value, json};

use self::chart::Axis;
use self::format::{ConfidenceInterval, figures, number, percent};
use super::record::{Decided, EvaluationFile, Record};

/// The most workers that are listed.
const MAX_WORKERS: usize = 40;
/// The timeline spans at least this long.
const MIN_TIMELINE_SECONDS: f64 = 1e-3;
/// Both show two decimals.
const SPEND_PRECISION: f64 = 0.1;
const SECONDS_PRECISION: f64 = 0.1;

pub(crate) fn page(
    record: &Record,
    policy: &Policy,
    evaluation: Option<&EvaluationFile>,
) -> Result<String, minijinja::Error> {
    let details = evaluation.map(|file| &file.details);
    let spend = evaluation.and_then(|file| file.spend);
    let summary = &record.summary;
    let contract = policy.contract();
    let context = json!({
        "format_version": record.format_version,
        "run": record.run,
        "signature": summary.policy_signature,
        "treatment": contract.treatment,
        "outcome": contract.outcome,
        "control": contract.arms[contract.control.index()],
        "outcome_value": policy.decision().flat().map(|prices| prices.signed_value.to_string()),
        "terms": policy.decision().prices(&contract.arms).describe(),
        "spend": spend.map(figures),
        "explored": record.explored,
        "limits": summary.limits_name(),
        "within_limits": record.outline_within_limits,
        "trained": count(summary.rows.trained),
        "held_out": count(summary.rows.held_out),
        "scored": count(summary.rows.scored),
        "warnings": record.warnings,
        "values": summary.evaluation.as_ref().map(|evaluation| values(policy, evaluation)),
        "actions": summary.decision.as_ref().map(|decided| actions(policy, decided, summary.rows.scored)),
        "outline": record.outline.as_ref().map(|tree| rules(policy, tree)),
        "curves": details.map(|details| curves::section(policy, details)),
        "timeline": timeline(&record.timings),
    });
    // The name's ending turns on the escaping of every value.
    Environment::new().render_named_str("report.html", include_str!("report.html"), Serde(context))
}

/// The verdict, and a table of the policy's value and each arm's.
fn values(policy: &Policy, evaluation: &Evaluation) -> Value {
    let estimates = std::iter::once(&evaluation.policy).chain(evaluation.arms.values());
    let axis = Axis::over(estimates.flat_map(|&estimate| ConfidenceInterval::of(estimate).values()));
    let row = |arm: Option<&String>, estimate: Estimate| {
        json!({
            "arm": arm,
            "over_budget": arm.is_some_and(|arm| evaluation.over_budget.contains(arm)),
            "colour": arm.map(|arm| colour::of_arm(policy, arm)),
            "figures": figures(estimate),
            "places": ConfidenceInterval::of(estimate).map(|value| axis.place(value)),
        })
    };
    let mut rows = vec![row(None, evaluation.policy)];
    for (arm, &estimate) in &evaluation.arms {
        rows.push(row(Some(arm), estimate));
    }

    let advantage = Estimate {
        value: evaluation.over_best_arm.value,
        standard_error: evaluation.over_best_arm.standard_error,
    };
    json!({
        "personalize": evaluation.verdict == Verdict::Personalize,
        "best_arm": evaluation.over_best_arm.arm,
        "same": advantage.is_exactly_zero(),
        "advantage": figures(advantage),
        "rows": rows,
    })
}

/// How many of the scored rows got each arm, and at what cost.
fn actions(policy: &Policy, decided: &Decided, scored_rows: u64) -> Value {
    let mut rows = Vec::new();
    for (arm, &arm_rows) in &decided.actions {
        let price = decided.capacity_prices.get(arm);
        rows.push(json!({
            "arm": arm,
            "colour": colour::of_arm(policy, arm),
            "rows": count(arm_rows),
            "price": price.map(|&price| number(price, price / 10.0)),
            "binds": price.is_some_and(|&price| price > 0.0),
            "share": percent(arm_rows as f64 / scored_rows as f64),
        }));
    }
    json!({
        "rows": rows,
        "spend": (decided.spend > 0.0).then(|| number(decided.spend, SPEND_PRECISION)),
        "price": decided.shadow_price.map(|price| number(price, price / 10.0)),
        "binds": decided.shadow_price.is_some_and(|price| price > 0.0),
    })
}

fn rules(policy: &Policy, tree: &SurrogateTree) -> Value {
    let mut rules = Vec::new();
    for rule in &tree.rules {
        rules.push(json!({
            "depth": rule.depth,
            "condition": rule.condition,
            "share": percent(rule.share),
            "arm": rule.action,
            "served": rule.served.map(percent),
            "colour": rule.action.as_ref().map(|arm| colour::of_arm(policy, arm)),
        }));
    }
    json!({
        "rules": rules,
        "exact": tree.agreement == 1.0,
        "agreement": percent(tree.agreement),
    })
}

/// A bar for each stage and each worker.
fn timeline(timings: &Timings) -> Value {
    let total_seconds: f64 = timings.stages.iter().map(|stage| stage.seconds).sum();
    let axis = Axis::over([0.0, total_seconds.max(MIN_TIMELINE_SECONDS)]);
    let place = |second: f64| axis.place(second).min(100.0);
    let bar = |name: &str, from_second: f64, to_second: f64, tasks: u64| {
        json!({
            "name": name,
            "from": place(from_second),
            "width": place(to_second) - place(from_second),
            "seconds": number(to_second - from_second, SECONDS_PRECISION),
            "tasks": count(tasks),
        })
    };

    let mut stages = Vec::new();
    let mut end = 0.0;
    for stage in &timings.stages {
        end += stage.seconds;
        stages.push(bar(&stage.stage, end - stage.seconds, end, stage.tasks));
    }
    let mut workers = Vec::new();
    for worker in timings.workers.iter().take(MAX_WORKERS) {
        workers.push(bar(&worker.name, worker.from_second, worker.to_second, worker.tasks));
    }
    json!({
        "stages": stages,
        "workers": workers,
        "left_out": timings.workers.len().saturating_sub(MAX_WORKERS),
    })
}
