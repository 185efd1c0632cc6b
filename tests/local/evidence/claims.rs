//! What a job says of its rows and they do not bear out: its chances, its counts, and columns that came too late.

use rand::Rng;
use serde_json::{Value, json};

use super::{arm, noise, train};
use crate::support::table::Table;
use crate::support::{Lab, with};

/// The offer does nothing. Its share rises from wave to wave, and so does the outcome. `p` is its share of all rows.
fn ramp_up() -> Table {
    Table::drawn("x,wave,p,arm,y", 6000, |rng| {
        let wave = rng.random_range(0..3);
        let treated = rng.random_bool(0.2 + 0.2 * f64::from(wave));
        let nominal = if treated { 0.4 } else { 0.6 };
        let outcome = f64::from(wave) + noise(rng);
        format!("{},{wave},{nominal},{},{outcome}", rng.random_range(0..9), arm(treated))
    })
}

/// Only the treated can open the offer, and those who do leave no rating.
fn with_opens() -> Table {
    Table::drawn("x,opened,rating,arm,y", 4000, |rng| {
        let treated = rng.random_bool(0.5);
        let opened = treated && rng.random_bool(0.3);
        let rating = if opened { "" } else { ["1", "5"][rng.random_range(0..2)] };
        let x = rng.random_range(0..9);
        format!("{x},{},{rating},{},{}", u8::from(opened), arm(treated), noise(rng))
    })
}

fn evaluation(lab: &Lab, table: &Table, rule: &str, changes: Value) -> Value {
    let log = json!({
        "input": {"paths": [lab.write("log.csv", table.csv())]},
        "treatment": {"column": "arm", "control": "none"},
        "outcome": {"column": "y"},
        "policies": {"rule": {"sql": rule}},
    });
    json!({"evaluate": with(log, changes)})
}

#[test]
fn one_logged_chance_for_each_arm_does_not_hide_uneven_shares() {
    for (features, code) in [(vec!["x"], "ChangingShares"), (vec!["x", "wave"], "Imbalance")] {
        let changes = json!({"train": {"features": features, "treatment": {"probabilityColumn": "p"}}});
        let finding = train(&ramp_up(), changes).1.finding(code);
        assert!(finding.contains("\"p\" has one value for each arm"), "{finding}");
    }
}

#[test]
fn an_observational_log_needs_its_confounders_named() {
    let lab = Lab::new();
    let observational = json!({"treatment": {"assignment": "Observational"}});
    let job = evaluation(&lab, &ramp_up(), "'offer'", observational);
    assert!(lab.run(&job).finding("Unadjusted").contains("evaluate.features"));

    let adjusted = lab.run(&with(job, json!({"evaluate": {"features": ["wave"]}})));
    assert_eq!(adjusted.warnings(), "");
    super::assert_covers(&adjusted.result()["effects"]["offer"], 0.0, 0.15);
}

#[test]
fn rates_with_counts_are_not_taken_for_identical_rows_in_silence() {
    let counted = json!({"train": {"count": "n"}});
    let rates = [
        "1,none,0.11,900",
        "1,offer,0.14,900",
        "2,none,0.2,800",
        "2,offer,0.19,800",
    ];
    let (_lab, outcome) = train(&Table::of("x,arm,y,n", rates), counted.clone());
    assert!(outcome.finding("CountedMeans").contains("one for 1 and one for 0"));

    let prices = ["1,none,0,900", "1,none,9.99,90", "1,offer,0,900", "1,offer,9.99,120"];
    let (_lab, outcome) = train(&Table::of("x,arm,y,n", prices), counted);
    assert!(outcome.result()["doubts"].is_null(), "{}", outcome.warnings());
}

#[test]
fn a_column_that_came_of_the_treatment_is_named_wherever_it_is_used() {
    let table = with_opens();
    for (changes, code, words) in [
        (
            json!({"report": {"segments": ["opened"]}}),
            "AfterTreatment",
            "no row with \"1\" in \"opened\"",
        ),
        (
            json!({"decision": {"eligible": {"offer": "opened = 1"}}}),
            "AfterTreatment",
            "open to \"offer\"",
        ),
        (
            json!({"report": {"outcomes": ["rating"]}}),
            "Attrition",
            "\"rating\" is missing for 0",
        ),
    ] {
        let finding = train(&table, changes).1.finding(code);
        assert!(finding.contains(words), "{finding}");
    }

    let lab = Lab::new();
    let rule = "CASE WHEN opened = 1 THEN 'offer' ELSE 'none' END";
    let outcome = lab.run(&evaluation(&lab, &table, rule, json!({"features": ["x"]})));
    assert!(outcome.finding("PoorOverlap").contains("no row got the baseline's arm"));
}
