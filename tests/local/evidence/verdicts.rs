//! The verdict under limits, a loss that is told as one, and rules that describe what was decided.

use rand::Rng;
use serde_json::{Value, json};

use super::{arm, assert_covers, noise, train};
use crate::support::table::Table;

const ROWS: usize = 6000;

/// The offer adds 1, and `more` where x0 is below 5. The other columns are noise.
fn offers(more: f64) -> Table {
    Table::drawn("x0,x1,phone,arm,y", ROWS, |rng| {
        let x = rng.random_range(0..10);
        let treated = rng.random_bool(0.5);
        let outcome = f64::from(treated) * (1.0 + more * f64::from(x < 5)) + noise(rng);
        format!(
            "{x},{},{},{},{outcome}",
            rng.random_range(0..100),
            rng.random_range(0..2),
            arm(treated)
        )
    })
}

fn limited(decision: Value) -> Value {
    json!({"decision": decision, "score": {"input": {"paths": ["data.csv"]}}})
}

#[test]
fn rationing_a_constant_effect_is_no_better_than_a_lottery() {
    let table = offers(0.0);
    for decision in [
        json!({"costs": {"offer": 0.1}, "budget": 0.05 * ROWS as f64}),
        json!({"capacity": {"offer": ROWS / 4}, "eligible": {"offer": "phone = 1"}}),
    ] {
        let (_lab, outcome) = train(&table, limited(decision));
        let evaluation = &outcome.result()["evaluation"];
        assert!(evaluation["overBestArm"]["low"].as_f64().unwrap() > 0.1);
        assert_covers(&evaluation["overRandom"], 0.0, 0.15);
        assert_eq!(evaluation["verdict"], "SingleArm");
        assert!(outcome.result()["rootSplit"].is_null());
        assert!(outcome.read_with("show").contains("but not a lottery"));
    }
}

#[test]
fn a_budget_that_goes_to_the_right_rows_beats_the_lottery_and_the_rules_show_it() {
    let decision = json!({"costs": {"offer": 0.1}, "budget": 0.05 * ROWS as f64});
    let (_lab, outcome) = train(&offers(1.0), limited(decision));
    let evaluation = &outcome.result()["evaluation"];
    assert_covers(&evaluation["overRandom"], 0.25, 0.2);
    assert_eq!(evaluation["verdict"], "Personalize");
    assert_eq!(outcome.result()["rootSplit"]["feature"], "x0");

    let record = outcome.record();
    let rules = record["outline"]["rules"].as_array().unwrap();
    let treated = rules.iter().filter(|rule| rule["action"] == "offer");
    let share: f64 = treated.map(|rule| rule["share"].as_f64().unwrap()).sum();
    assert!(
        (share - 0.5).abs() < 0.03,
        "everyone gains, and half get it: {rules:#?}"
    );
}

#[test]
fn a_policy_that_loses_is_said_to_and_fallback_is_named() {
    // Those with a high x were put off in the first wave, and are won over in the second.
    let table = Table::drawn("x,wave,arm,y", ROWS, |rng| {
        let [x, wave] = [10, 2].map(|values| rng.random_range(0..values));
        let treated = rng.random_bool(0.5);
        let outcome = f64::from(treated) * if x >= 7 && wave == 0 { -1.0 } else { 1.0 } + noise(rng);
        format!("{x},{wave},{},{outcome}", arm(treated))
    });
    let (_lab, outcome) = train(&table, json!({"train": {"holdoutWhere": "wave = 1"}}));
    assert_covers(&outcome.result()["evaluation"]["overBestArm"], -0.3, 0.2);
    assert!(outcome.finding("PolicyLoses").contains("decision.fallback: BestArm"));
    assert!(
        outcome
            .read_with("show")
            .contains("SingleArm: the policy does worse than offer for all, by -0.")
    );
    let report = std::fs::read_to_string(outcome.folder().join("report.html")).unwrap();
    assert!(report.contains("the policy does worse than giving everyone offer"));
}
