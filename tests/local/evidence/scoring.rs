//! What a job that scores with a saved policy says of that policy, and of its rows.

use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, spec, with};

const ROWS: usize = 3000;

fn trained_under_a_budget(lab: &Lab) -> Outcome {
    let changes = json!({
        "train": {"id": "id", "learner": {"trees": 4}},
        "decision": {"costs": {"mail": 0.1, "call": 0.1}, "budget": 60},
    });
    lab.run(&with(
        spec(lab.write("data.csv", Table::experiment(ROWS, 2).csv())),
        changes,
    ))
}

fn score(lab: &Lab, policy: &Outcome, table: &Table, decision: Value) -> Outcome {
    let input = json!({"paths": [lab.write("new.csv", table.csv())]});
    lab.run(&json!({"score": {"input": input, "policy": policy.folder()}, "decision": decision}))
}

#[test]
fn a_scoring_run_carries_its_policys_verdict_and_each_features_drift() {
    let lab = Lab::new();
    let trained = trained_under_a_budget(&lab);
    let moved = Table::experiment(ROWS, 2).changed("x1", |cell| (cell.parse::<f64>().unwrap() + 50.0).to_string());
    let scored = score(&lab, &trained, &moved, json!({"budget": 60}));
    assert_eq!(scored.result()["policyEvaluation"], trained.result()["evaluation"]);
    assert!(scored.read_with("show").contains("Personalize: the policy beats"));

    let record = scored.record();
    let drift = record["drift"].as_array().unwrap().iter();
    let drifted: Vec<Value> = drift
        .map(|feature| json!([feature["feature"], feature["drifted"]]))
        .collect();
    assert_eq!(json!(drifted), json!([["region", false], ["x0", false], ["x1", true]]));
    assert_eq!(scored.codes(), ["Drift"]);
}

#[test]
fn a_forgotten_budget_and_repeated_ids_are_not_passed_over() {
    let lab = Lab::new();
    let trained = trained_under_a_budget(&lab);
    let table = Table::experiment(ROWS, 2);
    let unlimited = score(&lab, &trained, &table, json!({}));
    let finding = unlimited.finding("Overspend");
    assert!(
        finding.contains("times as much on a row") && finding.contains("decision.budget"),
        "{finding}"
    );

    let twice = score(&lab, &trained, &table.cycled(2 * ROWS), json!({"budget": 60}));
    assert_eq!(twice.codes(), ["RepeatedIds"]);
    assert!(
        twice
            .finding("RepeatedIds")
            .starts_with("About 50.0% of the scored rows repeat a value of \"id\"")
    );
}
