//! The report's charts of how well a policy ranks the rows, and the features' importance.

use policyjob_learn::data::contract::Contract;
use policyjob_learn::evaluation::curves::frontier::SpendPoint;
use policyjob_learn::evaluation::curves::qini::{CurvePoint, Curves};
use policyjob_learn::phrase::percent;
use serde_json::{Value, json};

use super::chart::{Chart, ChartPoint, Series};
use super::colour::{self, TREATMENT_COLOURS};
use crate::output::evaluation_file::{EvaluationFile, HoldoutDetails};

/// The most treatments that get curves, so that each has a colour of its own.
const MAX_TREATMENTS: usize = TREATMENT_COLOURS;
/// The most features that are listed.
const MAX_FEATURES: usize = 10;
/// Keeps a curve with no weight from dividing by zero.
const MIN_CURVE_WEIGHT: f64 = 1e-300;

/// `is_free` says that no arm costs anything.
pub(crate) fn section(contract: &Contract, is_free: bool, file: &EvaluationFile, holdout: &HoldoutDetails) -> Value {
    let mut importance = Vec::new();
    for (name, share) in holdout.importance.iter().take(MAX_FEATURES) {
        importance.push(json!({"name": name, "share": percent(*share)}));
    }
    let qini = |curves: &Curves| ranked_lines(curves, |point| [point.qini, point.qini_margin]);
    let uplift = |curves: &Curves| ranked_lines(curves, |point| [point.uplift, point.uplift_margin]);

    json!({
        "qini": treatment_chart(contract, file, "%", qini),
        "uplift": treatment_chart(contract, file, "%", uplift),
        "deciles": treatment_chart(contract, file, "", decile_lines),
        "left_out": file.treatments.len().saturating_sub(MAX_TREATMENTS),
        "spend": spend_chart(is_free, &holdout.value_by_spend),
        "free": is_free,
        "importance": importance,
    })
}

/// What one treatment shows in a chart.
struct TreatmentLines {
    solid: Vec<ChartPoint>,
    dashed: Vec<ChartPoint>,
}

fn treatment_chart(
    contract: &Contract,
    file: &EvaluationFile,
    suffix: &str,
    lines_of: impl Fn(&Curves) -> TreatmentLines,
) -> Chart {
    let mut series = Vec::new();
    for (arm, treatment) in file.treatments.iter().take(MAX_TREATMENTS) {
        let Some(lines) = treatment.curves.as_ref().map(&lines_of) else {
            continue;
        };
        for (dashed, points) in [(false, lines.solid), (true, lines.dashed)] {
            series.push(Series {
                name: arm.clone(),
                colour: colour::of_arm(contract, arm),
                dashed,
                points,
            });
        }
    }
    Chart::new(series, suffix)
}

/// A curve over the percentage of the rows, and the straight line of rows picked at random.
fn ranked_lines(curves: &Curves, height_and_margin: fn(&CurvePoint) -> [f64; 2]) -> TreatmentLines {
    let all_rows = curves.points.last().map_or(1.0, |end| end.rows.max(MIN_CURVE_WEIGHT));
    let chart_point = |point: &CurvePoint| {
        let [y, margin] = height_and_margin(point);
        let x = 100.0 * point.rows / all_rows;
        ChartPoint { x, y, margin }
    };
    let without_band = |point: ChartPoint| ChartPoint { margin: 0.0, ..point };
    let ends = [curves.points.first(), curves.points.last()];
    TreatmentLines {
        solid: curves.points.iter().map(chart_point).collect(),
        dashed: ends.into_iter().flatten().map(chart_point).map(without_band).collect(),
    }
}

/// Each decile's observed effect, and its predicted one.
fn decile_lines(curves: &Curves) -> TreatmentLines {
    let mut observed = Vec::new();
    let mut predicted = Vec::new();
    for (index, decile) in curves.deciles.iter().enumerate() {
        let x = (index + 1) as f64;
        if let Some(y) = decile.observed {
            observed.push(ChartPoint {
                x,
                y,
                margin: decile.margin,
            });
        }
        predicted.push(ChartPoint {
            x,
            y: decile.predicted,
            margin: 0.0,
        });
    }
    TreatmentLines {
        solid: observed,
        dashed: predicted,
    }
}

fn spend_chart(is_free: bool, value_by_spend: &[SpendPoint]) -> Chart {
    // Where no arm costs anything, the spend is the share of the rows that are treated.
    let (scale, suffix) = if is_free { (100.0, "%") } else { (1.0, "") };
    let points = value_by_spend.iter().map(|point| ChartPoint {
        x: point.spend * scale,
        y: point.value,
        margin: point.margin,
    });
    let series = Series {
        name: String::new(),
        colour: colour::POLICY,
        dashed: false,
        points: points.collect(),
    };
    Chart::new(vec![series], suffix)
}
