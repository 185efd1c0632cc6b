//! Evidence that can be acted on: comparisons on a log, the ways to hold rows out, findings, and segments.

mod claims;
mod comparison;
mod design;
mod holdouts;
mod published;
mod scoring;
mod segments;
mod tutorial;
mod verdicts;

use rand::Rng;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, with};

/// Nearly normal, with a variance of 1.
fn noise(rng: &mut impl Rng) -> f64 {
    (0..3).map(|_| rng.random_range(-1.0..1.0)).sum()
}

fn arm(treated: bool) -> &'static str {
    ["none", "offer"][usize::from(treated)]
}

/// A job that trains on a table's `x`, `arm` and `y`.
fn training(lab: &Lab, table: &Table, changes: Value) -> Value {
    let train = json!({
        "input": {"paths": [lab.write("data.csv", table.csv())]},
        "features": ["x*"],
        "treatment": {"column": "arm", "control": "none"},
        "outcome": {"column": "y"},
    });
    with(json!({"train": train}), changes)
}

fn train(table: &Table, changes: Value) -> (Lab, Outcome) {
    let lab = Lab::new();
    let outcome = lab.run(&training(&lab, table, changes));
    (lab, outcome)
}

/// Checks that an interval is narrower than `widest`, and holds the truth if made half as wide again. One 95% interval
/// in twenty must miss, so how often they do is left to `benches/intervals.py`.
#[track_caller]
fn assert_covers(estimate: &Value, truth: f64, widest: f64) {
    let [low, high] = ["low", "high"].map(|end| estimate[end].as_f64().unwrap());
    let margin = (high - low) / 4.0;
    assert!(
        (low - margin..=high + margin).contains(&truth),
        "{estimate} misses {truth}"
    );
    assert!(high - low < widest, "{estimate} is too wide");
}
