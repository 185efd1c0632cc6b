//! Budgets are met over all scored rows.

use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, assert_near, spec, with};

/// Trains a policy in which the offer adds x, for x from 1 to 4, and costs 0.15.
fn trained(lab: &Lab, changes: Value) -> Outcome {
    let rows = (0..8000).map(|row| {
        let x = 1 + row % 4;
        let offer = row / 4 % 2;
        format!("{x},{},{}", ["none", "offer"][offer], x * offer)
    });
    let job = spec(lab.write("train.csv", Table::of("x,arm,y", rows).csv()));
    let train = json!({"features": ["x"], "learner": {"kind": "Tree", "criterion": "Euclidean"}});
    lab.run(&with(
        with(job, json!({"train": train, "decision": {"costs": {"offer": 0.15}}})),
        changes,
    ))
}

fn score(lab: &Lab, policy: &Outcome, table: &Table, decision: Value) -> Outcome {
    let input = json!({"paths": [lab.write("score.csv", table.csv())]});
    lab.run_with(
        &json!({"score": {"input": input, "policy": policy.folder()}, "decision": decision}),
        &["--split-bytes=1024"],
    )
}

/// One column of the rows that get the offer, sorted.
fn treated(outcome: &Outcome, column: &str) -> Vec<String> {
    let scores = outcome.scores();
    let rows = scores.column(column).into_iter().zip(scores.column("action"));
    let mut treated: Vec<String> = rows
        .filter(|(_, action)| *action == "offer")
        .map(|(cell, _)| cell.into())
        .collect();
    treated.sort();
    treated
}

#[test]
fn a_hundred_tied_rows_and_money_for_ten_give_the_same_ten_in_any_order() {
    let lab = Lab::new();
    let policy = trained(&lab, json!({}));
    let budget = json!({"budget": 1.5});
    let named = Table::of(
        "x,name",
        (0..100).map(|row| format!("2,a rather long name for customer {row}")),
    );
    let first = score(&lab, &policy, &named, budget.clone());
    assert_eq!(
        first.result()["decision"],
        json!({"spend": 1.5, "shadowPrice": 12.333333, "actions": {"none": 90, "offer": 10}})
    );
    assert_eq!(
        treated(&first, "name"),
        treated(&score(&lab, &policy, &named.shuffled(), budget.clone()), "name")
    );
    let identical = score(
        &lab,
        &policy,
        &Table::of("x,name", ["2,the same name in each and every row"; 100]),
        budget,
    );
    assert_eq!(
        identical.scores().column("action"),
        [vec!["offer"; 10], vec!["none"; 90]].concat()
    );
}

#[test]
fn the_money_goes_to_the_best_rows_and_is_never_inherited() {
    let lab = Lab::new();
    let policy = trained(&lab, json!({"decision": {"budget": 450}}));
    assert_eq!(treated(&policy, "x"), [vec!["3"; 1000], vec!["4"; 2000]].concat());
    // All of the 4s and half of the 3s, less their cost. Giving everyone the offer is out of reach.
    let evaluation = &policy.result()["evaluation"];
    assert_near(&evaluation["policy"], 3.85 / 4.0 + 2.85 / 8.0, 0.05);
    assert_eq!(evaluation["overBestArm"]["arm"], "none");
    assert_eq!(evaluation["overBudget"], json!(["offer"]));

    let shown = policy.read_with("show");
    let report = std::fs::read_to_string(policy.folder().join("report.html")).unwrap();
    assert!(shown.contains("These rules keep within the budget"));
    assert!(shown.contains("(over budget)"));
    assert!(report.contains("(over budget)"));
    assert_eq!(
        policy.result()["policySignature"],
        trained(&lab, json!({})).result()["policySignature"]
    );

    let exact = trained(&lab, json!({"decision": {"budget": 1200}}));
    assert_eq!(exact.result()["evaluation"]["overBestArm"]["arm"], "offer");

    let table = Table::of("x", ["1", "2", "3", "4"]);
    let decided = |decision: Value| score(&lab, &policy, &table, decision).result()["decision"].clone();
    assert_eq!(
        decided(json!({})),
        json!({"spend": 0.6, "actions": {"none": 0, "offer": 4}})
    );
    assert_eq!(decided(json!({"budget": 9}))["shadowPrice"], 0.0);
    assert_eq!(decided(json!({"budget": 0}))["spend"], 0.0);
    let short = score(&lab, &policy, &table, json!({"budget": 0.3, "costs": {"none": 0.1}}));
    assert!(
        short
            .failure()
            .contains("0.3 is below 0.4, the cost of the cheapest arm for every row")
    );
}
