//! The report's part on each treatment against control: the effects, the charts and the features' importance.

use policyjob_learn::evaluation::qini::{CurvePoint, Curves};
use policyjob_learn::evaluation::summary::Details;
use policyjob_learn::policy::Policy;
use serde_json::{Value, json};

use super::chart::{Chart, ChartPoint, Series};
use super::colour::{self, TREATMENT_COLOURS};
use super::format::{figures, number, percent};

/// The most treatments that get curves, so that each has a colour of its own.
const MAX_TREATMENTS: usize = TREATMENT_COLOURS;
/// The most features that are listed.
const MAX_FEATURES: usize = 10;
const AREA_PRECISION: f64 = 0.01;
/// Keeps a curve with no weight from dividing by zero.
const MIN_CURVE_WEIGHT: f64 = 1e-300;

pub(crate) fn section(policy: &Policy, details: &Details) -> Value {
    let mut effects = Vec::new();
    for (arm, treatment) in &details.treatments {
        effects.push(json!({
            "arm": arm,
            "colour": colour::of_arm(policy, arm),
            "figures": figures(treatment.effect),
            "qini": treatment.curves.qini_area.map(|area| number(area, AREA_PRECISION)),
        }));
    }
    let mut importance = Vec::new();
    for (name, share) in details.importance.iter().take(MAX_FEATURES) {
        importance.push(json!({"name": name, "share": percent(*share)}));
    }

    json!({
        "effects": effects,
        "qini": treatment_chart(policy, details, "%", |curves| ranked_lines(curves, |point| point.qini)),
        "uplift": treatment_chart(policy, details, "%", |curves| ranked_lines(curves, |point| point.uplift)),
        "deciles": treatment_chart(policy, details, "", decile_lines),
        "left_out": details.treatments.len().saturating_sub(MAX_TREATMENTS),
        "spend": spend_chart(policy, details),
        "free": policy.decision().is_free(),
        "importance": importance,
    })
}

/// What one treatment shows in a chart.
struct TreatmentLines {
    solid: Vec<ChartPoint>,
    dashed: Vec<ChartPoint>,
}

fn treatment_chart(
    policy: &Policy,
    details: &Details,
    suffix: &str,
    lines_of: impl Fn(&Curves) -> TreatmentLines,
) -> Chart {
    let mut series = Vec::new();
    for (arm, treatment) in details.treatments.iter().take(MAX_TREATMENTS) {
        let lines = lines_of(&treatment.curves);
        for (dashed, points) in [(false, lines.solid), (true, lines.dashed)] {
            series.push(Series {
                name: arm.clone(),
                colour: colour::of_arm(policy, arm),
                dashed,
                points,
            });
        }
    }
    Chart::new(series, suffix)
}

/// A curve over the percentage of the rows, and the straight line of rows picked at random.
fn ranked_lines(curves: &Curves, height: fn(&CurvePoint) -> f64) -> TreatmentLines {
    let all_rows = curves.points.last().map_or(1.0, |end| end.rows.max(MIN_CURVE_WEIGHT));
    let chart_point = |point: &CurvePoint| ChartPoint {
        x: 100.0 * point.rows / all_rows,
        y: height(point),
    };
    let ends = [curves.points.first(), curves.points.last()];
    TreatmentLines {
        solid: curves.points.iter().map(chart_point).collect(),
        dashed: ends.into_iter().flatten().map(chart_point).collect(),
    }
}

/// Each decile's observed effect, and its predicted one.
fn decile_lines(curves: &Curves) -> TreatmentLines {
    let mut observed = Vec::new();
    let mut predicted = Vec::new();
    for (index, decile) in curves.deciles.iter().enumerate() {
        let x = (index + 1) as f64;
        if let Some(y) = decile.observed {
            observed.push(ChartPoint { x, y });
        }
        predicted.push(ChartPoint { x, y: decile.predicted });
    }
    TreatmentLines {
        solid: observed,
        dashed: predicted,
    }
}

fn spend_chart(policy: &Policy, details: &Details) -> Chart {
    // Where no arm costs anything, the spend is the share of the rows that are treated.
    let (scale, suffix) = if policy.decision().is_free() {
        (100.0, "%")
    } else {
        (1.0, "")
    };
    let points = details.value_by_spend.iter().map(|point| ChartPoint {
        x: point.spend * scale,
        y: point.value,
    });
    let series = Series {
        name: String::new(),
        colour: colour::POLICY,
        dashed: false,
        points: points.collect(),
    };
    Chart::new(vec![series], suffix)
}
