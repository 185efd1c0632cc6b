//! The report's tables of estimates, each row with its interval drawn on an axis that the table shares.

use std::collections::BTreeMap;

use policyjob_learn::data::contract::Contract;
use policyjob_learn::evaluation::estimate::Estimate;
use policyjob_learn::evaluation::summary::{Comparison, Evaluation};
use policyjob_learn::phrase::{count, percent};
use serde_json::{Value, json};

use super::chart::Axis;
use super::colour;
use super::format::{ConfidenceInterval, figures, number};
use crate::output::evaluation_file::{EvaluationFile, InOrder, SegmentEstimates};

/// The most values of one segment column that are shown, and the most treatments within each.
const MAX_SEGMENTS: usize = 30;
const MAX_SEGMENT_ARMS: usize = 6;
const AREA_PRECISION: f64 = 0.01;

struct EstimateRow {
    label: String,
    colour: usize,
    estimate: Estimate,
    note: String,
}

impl EstimateRow {
    fn of_policy(label: impl Into<String>, estimate: Estimate) -> Self {
        Self {
            label: label.into(),
            colour: colour::POLICY,
            estimate,
            note: String::new(),
        }
    }

    fn of_arm(contract: &Contract, arm: &str, estimate: Estimate) -> Self {
        Self {
            colour: colour::of_arm(contract, arm),
            ..Self::of_policy(arm, estimate)
        }
    }

    fn for_all(contract: &Contract, arm: &str, estimate: Estimate) -> Self {
        Self {
            label: format!("{arm} for all"),
            ..Self::of_arm(contract, arm, estimate)
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum TableKind {
    Levels,
    /// It shows where zero is.
    Differences,
}

fn table(rows: impl IntoIterator<Item = EstimateRow>, kind: TableKind) -> Value {
    let rows: Vec<EstimateRow> = rows.into_iter().collect();
    let zero = (kind == TableKind::Differences).then_some(0.0);
    let ends = rows
        .iter()
        .flat_map(|row| ConfidenceInterval::of(row.estimate).values());
    let axis = Axis::over(ends.chain(zero));
    let row = |row: &EstimateRow| {
        json!({
            "label": row.label,
            "colour": row.colour,
            "note": row.note,
            "figures": figures(row.estimate),
            "places": ConfidenceInterval::of(row.estimate).map(|value| axis.place(value)),
        })
    };
    json!({"rows": rows.iter().map(row).collect::<Vec<_>>(), "zero": zero.map(|zero| axis.place(zero))})
}

/// The policy's value and each arm's. `limits` is what an arm is over if it cannot be given to all.
pub(super) fn values(contract: &Contract, evaluation: &Evaluation, limits: &str) -> Value {
    let mut rows = vec![EstimateRow::of_policy("The policy", evaluation.policy)];
    for (arm, &estimate) in &evaluation.arms {
        let mut row = EstimateRow::for_all(contract, arm, estimate);
        if evaluation.over_budget.contains(arm) {
            row.label += &format!(" (over {limits})");
        }
        rows.push(row);
    }
    table(rows, TableKind::Levels)
}

pub(super) fn comparison(contract: &Contract, comparison: &Comparison, arms: &BTreeMap<String, Estimate>) -> Value {
    let policies = || comparison.policies.iter();
    let challengers = policies().filter(|(name, _)| **name != comparison.baseline);
    let leads = challengers.map(|(name, policy)| EstimateRow::of_policy(name, policy.over_baseline));
    let values = policies().map(|(name, policy)| {
        let mut note = format!("{} effective rows", count(policy.effective_sample_size.round() as u64));
        if policy.unsupported > 0.0 {
            note += &format!("; untried on {}", percent(policy.unsupported));
        }
        EstimateRow {
            note,
            ..EstimateRow::of_policy(name, policy.value)
        }
    });
    let for_all = arms
        .iter()
        .map(|(arm, &value)| EstimateRow::for_all(contract, arm, value));
    let spends = policies().map(|(name, policy)| EstimateRow::of_policy(name, policy.spend));
    let spends_anything = policies().any(|(_, policy)| !policy.spend.is_exactly_zero());
    json!({
        "baseline": comparison.baseline,
        "leads": table(leads, TableKind::Differences),
        "values": table(values.chain(for_all), TableKind::Levels),
        "spends": spends_anything.then(|| table(spends, TableKind::Differences)),
    })
}

pub(super) fn effects(contract: &Contract, file: &EvaluationFile) -> Value {
    let rows = file.treatments.iter().map(|(arm, treatment)| {
        let area = treatment.curves.as_ref().and_then(|curves| curves.qini_area);
        EstimateRow {
            note: area.map_or_else(String::new, |area| {
                format!("Qini area {}", number(area, AREA_PRECISION))
            }),
            ..EstimateRow::of_arm(contract, arm, treatment.effect)
        }
    });
    table(rows, TableKind::Differences)
}

fn segment_column(contract: &Contract, column: &str, segments: &InOrder<SegmentEstimates>) -> Value {
    let mut sizes: Vec<u64> = segments.0.iter().map(|(_, segment)| segment.rows).collect();
    sizes.sort_unstable();
    let least_rows = sizes[sizes.len().saturating_sub(MAX_SEGMENTS)..]
        .first()
        .copied()
        .unwrap_or(0);
    let large = segments.0.iter().filter(|(_, segment)| segment.rows >= least_rows);
    let shown: Vec<_> = large.take(MAX_SEGMENTS).collect();
    let by_value = |colour: usize, estimate: &dyn Fn(&SegmentEstimates) -> Option<Estimate>| {
        let rows = shown.iter().filter_map(|(label, segment)| {
            Some(EstimateRow {
                label: label.clone(),
                colour,
                estimate: estimate(segment)?,
                note: format!("{} rows", count(segment.rows)),
            })
        });
        table(rows, TableKind::Differences)
    };

    let is_estimated = |arm: &&String| shown.iter().any(|(_, segment)| segment.effects.contains_key(*arm));
    let effects = contract
        .arms
        .iter()
        .filter(is_estimated)
        .take(MAX_SEGMENT_ARMS)
        .map(|arm| {
            let colour = colour::of_arm(contract, arm);
            json!({"arm": arm, "table": by_value(colour, &|segment| segment.effects.get(arm).copied())})
        });
    json!({
        "column": column,
        "gain": by_value(colour::POLICY, &|segment| segment.gain),
        "effects": effects.collect::<Vec<_>>(),
        "left_out": segments.0.len() - shown.len(),
    })
}

pub(super) fn segments(contract: &Contract, file: &EvaluationFile) -> Vec<Value> {
    let columns = file.segments.0.iter();
    columns
        .map(|(column, segments)| segment_column(contract, column, segments))
        .collect()
}

pub(super) fn outcomes(contract: &Contract, file: &EvaluationFile) -> Vec<Value> {
    let mut outcomes = Vec::new();
    for (column, outcome) in &file.outcomes.0 {
        let trained = outcome.policy.filter(|_| outcome.policies.is_empty());
        let mut rows = Vec::from_iter(trained.map(|effect| EstimateRow::of_policy("The policy", effect)));
        rows.extend(
            outcome
                .policies
                .iter()
                .map(|(name, &effect)| EstimateRow::of_policy(name, effect)),
        );
        rows.extend(
            outcome
                .arms
                .iter()
                .map(|(arm, &effect)| EstimateRow::for_all(contract, arm, effect)),
        );
        let table = table(rows, TableKind::Differences);
        outcomes.push(json!({"column": column, "rows": count(outcome.rows), "table": table}));
    }
    outcomes
}
