//! `folds`, `holdoutWhere` and `count`, and mean effects on all rows.

use std::collections::BTreeMap;

use rand::Rng;
use serde_json::{Value, json};

use super::{arm, assert_covers, noise, train, training};
use crate::support::table::Table;
use crate::support::{Lab, with};

/// The offer adds 1 where x is below 5, and takes 0.5 elsewhere. In wave 4 everyone does 10 better.
fn waves(rows: usize) -> Table {
    Table::drawn("x,wave,arm,y", rows, |rng| {
        let x = rng.random_range(0..10);
        let wave = rng.random_range(1..=4);
        let treated = rng.random_bool(0.5);
        let outcome = f64::from(treated) * if x < 5 { 1.0 } else { -0.5 } + 10.0 * f64::from(wave == 4) + noise(rng);
        format!("{x},{wave},{},{outcome:.3}", arm(treated))
    })
}

fn width(estimate: &Value) -> f64 {
    estimate["high"].as_f64().unwrap() - estimate["low"].as_f64().unwrap()
}

#[test]
fn folds_evaluate_on_all_rows_and_save_the_policy_of_all() {
    let table = waves(4000);
    let early = |more: Value| json!({"train": with(json!({"input": {"where": "wave < 4"}}), more)});
    let (_lab, folded) = train(&table, early(json!({"folds": 5})));
    let (_lab, held_out) = train(&table, early(json!({})));
    let (_lab, whole) = train(&table, early(json!({"holdout": 0})));

    let result = folded.result();
    assert_eq!(result["policySignature"], whole.result()["policySignature"]);
    assert_eq!(result["rows"]["trained"], result["rows"]["read"]);
    assert_eq!(result["evaluation"]["folds"], 5);
    assert_covers(&result["evaluation"]["overBestArm"], 0.25, 0.13);
    let narrowing = width(&held_out.result()["evaluation"]["policy"]) / width(&result["evaluation"]["policy"]);
    assert!((1.9..2.6).contains(&narrowing), "{narrowing} should be near √5");

    for other in [&held_out, &whole] {
        let ratio = width(&other.result()["effects"]["offer"]) / width(&result["effects"]["offer"]);
        assert!((ratio - 1.0).abs() < 0.03, "mean effects use all rows: {ratio}");
    }
}

#[test]
fn folds_give_the_same_bits_under_limits_on_workers_and_after_a_failure() {
    let lab = Lab::new();
    let mut table = waves(3000);
    table.set(0, "y", "");
    let changes = json!({
        "train": {"folds": 3, "learner": {"kind": "Forest", "trees": 4}},
        "decision": {"costs": {"offer": 0.1}, "budget": 60},
        "score": {"input": {"paths": ["data.csv"]}},
        "report": {"segments": ["wave"]},
    });
    let job = training(&lab, &table, changes);
    let expected = lab.run(&job);
    assert!(expected.result()["evaluation"]["overRandom"]["low"].is_f64());
    let verified = lab.call(&["verify"], &job);
    assert_eq!(verified.code, Some(0), "{}", verified.text);

    let job = with(job, json!({"output": {"path": "resumed"}}));
    lab.run(&with(job.clone(), json!({"failOn": ["SkippedRows"]})))
        .failure();
    let work = std::fs::read_dir(lab.path("resumed/work"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    for lost in ["evaluation", "fold-1-evaluation"] {
        std::fs::remove_file(work.join(lost)).unwrap();
    }
    let resumed = lab.run(&job);
    assert_eq!(resumed.evaluation(), expected.evaluation());
    assert!(resumed.tasks("Evaluate") < expected.tasks("Evaluate") / 3);
}

#[test]
fn a_condition_picks_the_holdout() {
    let table = waves(4000);
    let late_rows = table.column("wave").iter().filter(|&&wave| wave == "4").count();
    let (_lab, outcome) = train(&table, json!({"train": {"holdoutWhere": "wave = 4"}}));
    assert_eq!(outcome.result()["rows"]["heldOut"], late_rows);
    assert!((outcome.result()["evaluation"]["policy"]["value"].as_f64().unwrap() - 10.5).abs() < 0.3);

    for (condition, cause) in [
        ("wave = 5", "train.holdoutWhere: no row meets the condition"),
        ("wave > 0", "train.holdoutWhere: every row meets the condition"),
        (
            "y > 0",
            "train.holdoutWhere: column \"y\" is not known when the arm is chosen",
        ),
    ] {
        let (_, outcome) = train(&table, json!({"train": {"holdoutWhere": condition}}));
        assert!(outcome.failure().contains(cause), "{}", outcome.errors);
    }
    let (_, both) = train(&table, json!({"train": {"holdout": 0.1, "folds": 5}}));
    assert!(
        both.code == Some(2) && both.errors.contains("keep one of them"),
        "{}",
        both.errors
    );
}

/// People, and the same as distinct rows with counts `times` as large. The offer adds 0.1 in two regions of four, and
/// takes 0.06 in the others.
fn people_and_cells(times: u64) -> [Table; 2] {
    let people = Table::drawn("x_region,x_tier,arm,y", 30_000, |rng| {
        let region = rng.random_range(0..4);
        let treated = rng.random_bool(0.5);
        let bought = rng.random_bool(0.3 + f64::from(treated) * if region < 2 { 0.1 } else { -0.06 });
        format!(
            "r{region},{},{},{}",
            rng.random_range(0..5),
            arm(treated),
            u8::from(bought)
        )
    });
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    for row in &people.rows {
        *counts.entry(row.join(",")).or_default() += times;
    }
    let cells = counts.iter().map(|(row, count)| format!("{row},{count}"));
    let cells = Table::of("x_region,x_tier,arm,y,people", cells);
    [people, cells]
}

#[test]
fn counted_rows_give_the_bits_of_the_rows_that_they_stand_for() {
    let [people, mut cells] = people_and_cells(1);
    let (_lab, apart) = train(&people, json!({}));
    let (_lab, counted) = train(&cells, json!({"train": {"count": "people"}}));
    assert_eq!(counted.bits(), apart.bits());
    assert_covers(&counted.result()["effects"]["offer"], 0.02, 0.025);

    let (_lab, weighted) = train(&cells, json!({"train": {"weight": "people"}}));
    assert!(
        weighted
            .finding("CountsAsWeights")
            .contains("set train.count: \"people\"")
    );
    cells.set(0, "people", "2.5");
    let (_, refused) = train(&cells, json!({"train": {"count": "people"}}));
    assert!(
        refused
            .failure()
            .contains("line 2, column \"people\": the count is 2.5, and must be a whole number")
    );
}

#[test]
fn counts_too_large_to_repeat_keep_their_precision() {
    const TIMES: u64 = 10_000;
    let effect = |times: u64| {
        let [_, cells] = people_and_cells(times);
        let learner = json!({"kind": "Tree", "criterion": "Euclidean", "maxDepth": 1});
        let (_lab, outcome) = train(
            &cells,
            json!({"train": {"count": "people", "holdout": 0, "learner": learner}}),
        );
        assert_eq!(outcome.result()["rows"]["trained"], 30_000 * times);
        ["value", "standardError"].map(|field| outcome.result()["effects"]["offer"][field].as_f64().unwrap())
    };
    let [value, error] = effect(1);
    let [large_value, large_error] = effect(TIMES);
    assert!((large_value - value).abs() < 1e-6);
    assert!((error / large_error / (TIMES as f64).sqrt() - 1.0).abs() < 0.01);
}
