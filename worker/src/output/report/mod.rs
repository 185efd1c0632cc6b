//! `report.html`: one page, with no script and nothing to fetch, for someone who will not read the JSON.

mod chart;

use minijinja::value::Serde;
use policyjob_learn::evaluation::curves::{Curves, Point};
use policyjob_learn::evaluation::summary::{Details, Estimate, Evaluation, Verdict};
use policyjob_learn::phrase::count;
use policyjob_learn::policy::Policy;
use policyjob_protocol::timings::Timings;
use serde_json::{Value, json};

use self::chart::{Axis, Chart, Series, number};
use super::record::{Decided, Record};

/// The most treatments that get curves, and the most features and workers that are listed.
const CURVES: usize = 6;
const FEATURES: usize = 10;
const WORKERS: usize = 40;

/// The points of a solid line and of a dashed one.
type Lines = [Vec<(f64, f64)>; 2];

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn interval(Estimate { value, standard_error }: Estimate) -> [f64; 3] {
    [value - 1.96 * standard_error, value, value + 1.96 * standard_error]
}

fn figures(estimate: Estimate) -> [String; 3] {
    interval(estimate).map(|value| number(value, estimate.standard_error))
}

/// An arm's colour: grey for control, and the others in turn.
fn colour(policy: &Policy, arm: &str) -> usize {
    let (place, control) = (
        policy.contract().arm(arm).map_or(0, |arm| arm.index()),
        policy.contract().control.index(),
    );
    if place == control {
        0
    } else {
        1 + (place - usize::from(place > control)) % CURVES
    }
}

fn values(policy: &Policy, evaluation: &Evaluation) -> Value {
    let arms = evaluation.arms.iter().map(|(arm, estimate)| (Some(arm), *estimate));
    let all: Vec<_> = std::iter::once((None, evaluation.policy)).chain(arms).collect();
    let axis = Axis::over(all.iter().flat_map(|&(_, estimate)| interval(estimate)));
    let row = |&(arm, estimate): &(Option<&String>, Estimate)| {
        let (places, colour) = (
            interval(estimate).map(|value| axis.place(value)),
            arm.map(|arm| colour(policy, arm)),
        );
        let over_budget = arm.is_some_and(|arm| evaluation.over_budget.contains(arm));
        json!({"arm": arm, "over_budget": over_budget, "colour": colour, "figures": figures(estimate), "places": places})
    };
    let over = &evaluation.over_best_arm;
    json!({
        "personalize": evaluation.verdict == Verdict::Personalize,
        "best_arm": over.arm,
        "same": over.value == 0.0 && over.standard_error == 0.0,
        "advantage": figures(Estimate { value: over.value, standard_error: over.standard_error }),
        "rows": all.iter().map(row).collect::<Vec<_>>(),
    })
}

fn curves(policy: &Policy, details: &Details) -> Value {
    let chart = |suffix: &str, lines: &dyn Fn(&Curves) -> Lines| {
        let series = details.treatments.iter().take(CURVES).flat_map(|(arm, treatment)| {
            let series = move |(dashed, points)| Series {
                name: arm.clone(),
                colour: colour(policy, arm),
                dashed,
                points,
            };
            [false, true].into_iter().zip(lines(&treatment.curves)).map(series)
        });
        Chart::new(series.collect(), suffix)
    };
    let ranked = |height: fn(&Point) -> f64| {
        chart("%", &|curves| {
            let end = curves.points.last().map_or(1.0, |end| end.rows.max(1e-300));
            let line: Vec<_> = curves
                .points
                .iter()
                .map(|point| (100.0 * point.rows / end, height(point)))
                .collect();
            let straight = line.first().into_iter().chain(line.last()).copied().collect();
            [line, straight]
        })
    };
    let deciles = chart("", &|curves| {
        let deciles = || (1..).map(f64::from).zip(&curves.deciles);
        let observed = deciles()
            .filter_map(|(place, decile)| Some((place, decile.observed?)))
            .collect();
        [
            observed,
            deciles().map(|(place, decile)| (place, decile.predicted)).collect(),
        ]
    });
    let free = policy.decision().costs.iter().all(|&cost| cost == 0.0);
    let points = details
        .value_by_spend
        .iter()
        .map(|point| (point.spend * if free { 100.0 } else { 1.0 }, point.value));
    let spend = Series {
        name: String::new(),
        colour: CURVES + 1,
        dashed: false,
        points: points.collect(),
    };
    let effects = details.treatments.iter().map(|(arm, treatment)| {
        let qini = treatment.curves.qini_area.map(|area| number(area, 0.01));
        json!({"arm": arm, "colour": colour(policy, arm), "figures": figures(treatment.effect), "qini": qini})
    });
    let feature = |(name, share): &(String, f64)| json!({"name": name, "share": percent(*share)});
    json!({
        "qini": ranked(|point| point.qini), "uplift": ranked(|point| point.uplift), "deciles": deciles,
        "spend": Chart::new(vec![spend], if free { "%" } else { "" }), "free": free,
        "effects": effects.collect::<Vec<_>>(), "left_out": details.treatments.len().saturating_sub(CURVES),
        "importance": details.importance.iter().take(FEATURES).map(feature).collect::<Vec<_>>(),
    })
}

fn actions(policy: &Policy, decided: &Decided, scored: u64) -> Value {
    let row = |(arm, &rows): (&String, &u64)| json!({"arm": arm, "colour": colour(policy, arm), "rows": count(rows), "share": percent(rows as f64 / scored as f64)});
    json!({
        "rows": decided.actions.iter().map(row).collect::<Vec<_>>(),
        "spend": (decided.spend > 0.0).then(|| number(decided.spend, 0.1)),
        "price": decided.shadow_price.map(|price| number(price, price / 10.0)),
        "binds": decided.shadow_price.is_some_and(|price| price > 0.0),
    })
}

fn timeline(Timings { stages, workers }: &Timings) -> Value {
    let total: f64 = stages.iter().map(|stage| stage.seconds).sum();
    let axis = Axis::over([0.0, total.max(1e-3)]);
    let bar = |name: &str, from: f64, to: f64, tasks: u64| {
        let [from_place, to_place] = [from, to].map(|second| axis.place(second).min(100.0));
        json!({"name": name, "from": from_place, "width": to_place - from_place, "seconds": number(to - from, 0.1), "tasks": count(tasks)})
    };
    let stages = stages.iter().scan(0.0, |end, stage| {
        *end += stage.seconds;
        Some(bar(&stage.stage, *end - stage.seconds, *end, stage.tasks))
    });
    let shown = workers
        .iter()
        .take(WORKERS)
        .map(|worker| bar(&worker.name, worker.from_second, worker.to_second, worker.tasks));
    json!({"stages": stages.collect::<Vec<_>>(), "workers": shown.collect::<Vec<_>>(), "left_out": workers.len().saturating_sub(WORKERS)})
}

pub fn page(record: &Record, policy: &Policy, details: Option<&Details>) -> Result<String, minijinja::Error> {
    let (summary, contract, rows) = (&record.summary, policy.contract(), record.summary.rows);
    let outline = record.outline.as_ref().map(|outline| {
        let rules = outline.rules.iter().map(|rule| {
            let colour = rule.action.as_ref().map(|arm| colour(policy, arm));
            json!({"depth": rule.depth, "condition": rule.condition, "share": percent(rule.share), "arm": rule.action, "colour": colour})
        });
        json!({"rules": rules.collect::<Vec<_>>(), "exact": outline.agreement == 1.0, "agreement": percent(outline.agreement)})
    });
    let context = json!({
        "treatment": contract.treatment, "outcome": contract.outcome, "control": contract.arms[contract.control.index()],
        "outcome_value": policy.decision().signed_value().to_string(),
        "trained": count(rows.trained), "held_out": count(rows.held_out), "scored": count(rows.scored),
        "format_version": record.format_version, "run": record.run, "signature": summary.policy_signature, "warnings": record.warnings, "outline": outline,
        "values": summary.evaluation.as_ref().map(|evaluation| values(policy, evaluation)),
        "curves": details.map(|details| curves(policy, details)),
        "actions": summary.decision.as_ref().map(|decided| actions(policy, decided, rows.scored)),
        "timeline": timeline(&record.timings),
    });
    // The name's ending turns on the escaping of every value.
    minijinja::Environment::new().render_named_str("report.html", include_str!("report.html"), Serde(context))
}
