//! `report.segments` and `report.outcomes`.

use rand::Rng;
use serde_json::{Value, json};

use super::{arm, assert_covers, noise, train};
use crate::support::table::Table;

/// The offer adds 1 where x is below 5 and takes 2 elsewhere, and 1 more for tier gold. It makes a tenth more leave.
fn tiers() -> Table {
    Table::drawn("id,x,tier,age,arm,y,left", 12_000, |rng| {
        let x = rng.random_range(0..10);
        let tier = ["basic", "gold", ""][rng.random_range(0..3)];
        let treated = rng.random_bool(0.5);
        let effect = if x < 5 { 1.0 } else { -2.0 } + f64::from(tier == "gold");
        let outcome = (f64::from(treated) * effect + noise(rng)).round();
        let left = u8::from(rng.random_bool(0.05 + 0.1 * f64::from(treated)));
        let [id, age] = [0..4000, 20..60].map(|values| rng.random_range(values));
        format!("{id},{x},{tier},{age},{},{outcome},{left}", arm(treated))
    })
}

#[test]
fn segments_and_other_outcomes_show_what_was_planted_and_leave_the_policy_alone() {
    let table = tiers();
    let report = json!({"segments": ["tier", "age"], "outcomes": ["left"]});
    let (_lab, plain) = train(&table, json!({"train": {"id": "id"}}));
    let (_lab, outcome) = train(&table, json!({"train": {"id": "id"}, "report": report}));
    assert_eq!(outcome.bits(), plain.bits());
    assert_ne!(outcome.record()["run"], plain.record()["run"]);

    let evaluation = outcome.evaluation();
    let by_tier = &evaluation["segments"]["tier"];
    for (tier, effect, gain) in [("basic", -0.5, 0.5), ("(missing)", -0.5, 0.5), ("gold", 0.5, 1.0)] {
        assert_covers(&by_tier[tier]["effects"]["offer"], effect, 0.25);
        assert_covers(&by_tier[tier]["gain"], gain, 0.35);
    }
    let by_age = evaluation["segments"]["age"].as_object().unwrap();
    let rows = |segment: &Value| segment["rows"].as_u64().unwrap();
    assert_eq!(by_age.values().map(rows).sum::<u64>(), 12_000);
    for quarter in ["under 30", "30 to under 40", "40 to under 50", "50 or more"] {
        assert!(rows(&by_age[quarter]).abs_diff(3000) < 200, "{quarter}");
    }

    assert_covers(&evaluation["outcomes"]["left"]["arms"]["offer"], 0.1, 0.03);
    assert_covers(&evaluation["outcomes"]["left"]["policy"], 0.05, 0.05);
}

#[test]
fn columns_that_cannot_be_reported_on_are_refused() {
    let table = tiers().with_column("name", |row| format!("customer {row}"));
    for (report, cause) in [
        (
            json!({"segments": ["name"]}),
            "report.segments: column \"name\" has more than 1,000 values",
        ),
        (
            json!({"segments": ["y"]}),
            "report.segments: column \"y\" is not known when the arm is chosen",
        ),
        (json!({"segments": ["teir"]}), "did you mean \"tier\"?"),
        (json!({"outcomes": ["tier"]}), "is neither a number nor true or false"),
    ] {
        let (_, outcome) = train(&table, json!({"report": report}));
        assert!(outcome.failure().contains(cause), "{}", outcome.errors);
    }
}
