//! Warnings of what silently ruins a policy, and none on sound data.

use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, spec, with};

fn warnings(table: &Table, changes: Value) -> String {
    let lab = Lab::new();
    let job = with(
        spec(lab.write("data.csv", table.csv())),
        json!({"train": {"learner": {"kind": "Tree"}}}),
    );
    lab.run(&with(job, changes)).warnings()
}

/// The warnings when the sound experiment gets one more feature, made from each row's number, arm and outcome.
fn with_feature(cell: impl Fn(usize, &str, &str) -> String, changes: Value) -> String {
    let table = Table::experiment(6000, 2);
    let arms = table.column("arm");
    let outcomes = table.column("y");
    warnings(
        &table
            .clone()
            .with_column("x9", |row| cell(row, arms[row], outcomes[row])),
        changes,
    )
}

#[test]
fn a_sound_experiment_has_none_even_with_repeated_units() {
    let table = Table::experiment(3000, 30);
    assert_eq!(warnings(&table, json!({})), "");
    assert_eq!(warnings(&table.cycled(24_000), json!({"train": {"id": "id"}})), "");
}

#[test]
fn a_feature_that_predicts_the_arm_is_named() {
    let found = with_feature(
        |row, arm, _| u8::from(arm == "mail" && row % 4 == 0 || row % 3 == 0).to_string(),
        json!({}),
    );
    assert!(
        found.starts_with("A row's arm can be predicted from \"x9\", so the arms do not look randomised."),
        "{found}"
    );
}

#[test]
fn poor_overlap_is_measured() {
    let observational = json!({"train": {"treatment": {"assignment": "Observational"}}});
    let found = with_feature(
        |row, arm, _| u8::from(arm == "mail" && row % 2 == 0).to_string(),
        observational.clone(),
    );
    assert!(found.starts_with("Overlap is poor: for 1"), "{found}");
    assert_eq!(with_feature(|row, _, _| (row % 2).to_string(), observational), "");
}

#[test]
fn a_feature_that_gives_the_outcome_away_is_named() {
    let found = with_feature(|_, _, outcome| outcome.into(), json!({}));
    assert!(found.starts_with("The outcome is given away by \"x9\"."), "{found}");
}

#[test]
fn an_id_among_the_features_is_named_whether_text_or_number() {
    for prefix in ["", "customer "] {
        let found = with_feature(|row, _, _| format!("{prefix}{}", 70_000 + row), json!({}));
        assert!(
            found.starts_with("Nearly every row has its own value of \"x9\", which looks like an id."),
            "{found}"
        );
    }
}

#[test]
fn scored_rows_that_have_drifted_are_named() {
    let lab = Lab::new();
    let later = Table::experiment(2000, 2).changed("x1", |cell| (cell.parse::<f64>().unwrap() * 100.0).to_string());
    let score = json!({"input": {"paths": [lab.write("later.csv", later.csv())]}});
    let found = warnings(&Table::experiment(6000, 2), json!({"score": score}));
    assert!(
        found.starts_with("The scored rows have drifted from the training rows in \"x1\" (stability index"),
        "{found}"
    );
    assert!(!found.contains("x0"), "{found}");
}

#[test]
fn outcomes_that_drown_the_effects_are_warned_of() {
    let mut table = Table::experiment(3000, 2);
    let shifted = table
        .clone()
        .changed("y", |outcome| (outcome.parse::<f64>().unwrap() + 1e8).to_string());
    assert!(warnings(&shifted, json!({})).contains("float32 scores blur them"));
    table.set(0, "y", "900");
    assert!(
        warnings(&table, json!({"train": {"holdout": 0}}))
            .starts_with("A few extreme outcomes hold most of the variance")
    );
}
