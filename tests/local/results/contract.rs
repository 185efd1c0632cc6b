//! The catalogue of breaches and stresses in docs/contract.md, each with its outcome.

use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, spec, with};

fn table() -> Table {
    Table::experiment(2000, 2).with_column("day", |row| format!("2024-01-{:02}", 1 + row % 28))
}

fn train(lab: &Lab, table: &Table, changes: Value) -> Outcome {
    let own = json!({
        "features": ["x*", "region", "day", "size"],
        "input": {"derive": {"size": "abs(x1)"}},
        "learner": {"kind": "Tree", "minLeafRows": 20},
    });
    lab.run(&with(
        with(spec(lab.write("train.csv", table.csv())), json!({"train": own})),
        json!({"train": changes}),
    ))
}

fn score(lab: &Lab, policy: &Outcome, table: &Table, input: Value) -> Outcome {
    let input = with(json!({"paths": [lab.write("score.csv", table.csv())]}), input);
    lab.run(&json!({"score": {"input": input, "policy": policy.folder()}}))
}

fn renamed(from: &str, to: &str) -> Table {
    let mut table = table();
    table.rename(from, to);
    table
}

#[test]
fn a_reused_contract_keeps_its_signature_and_brings_its_derivations() {
    let lab = Lab::new();
    let first = train(&lab, &table(), json!({}));
    let mut later = table()
        .changed("x0", |cell| format!("{cell}1"))
        .changed("region", |name| name.replace("r5", "new"));
    let arm = later.position("arm");
    later.rows.retain(|row| row[arm] != "call");
    for place in [first.folder(), first.folder().join("contract.json")] {
        let second = train(&lab, &later, json!({"contract": place, "input": {"derive": null}}));
        assert_eq!(
            second.result()["contractSignature"],
            first.result()["contractSignature"]
        );
        assert!(
            second
                .warnings()
                .contains("lacks these categories of \"region\", so they were treated as missing: \"new\"")
        );
        assert_eq!(second.result()["decision"]["actions"]["call"], 0);
    }
    assert_ne!(
        train(&lab, &later, json!({})).result()["contractSignature"],
        first.result()["contractSignature"]
    );
}

#[test]
fn each_breach_is_refused_with_the_difference() {
    let lab = Lab::new();
    let first = train(&lab, &table(), json!({}));
    let words = table().changed("x0", |cell| format!("{cell} kg"));
    let codes = table().changed("region", |name| name[1..].into());
    let days = table().changed("day", |day| day[8..].into());
    let in_training = [
        (
            renamed("x0", "z"),
            json!({}),
            "only in the contract: \"x0\"\n  only in this job: none",
        ),
        (
            renamed("x0", "x7"),
            json!({}),
            "only in the contract: \"x0\"\n  only in this job: \"x7\"",
        ),
        (words.clone(), json!({}), "kg\" is not a number"),
        (
            codes.clone(),
            json!({}),
            "\"region\" holds words in the contract, and numbers in the data",
        ),
        (days.clone(), json!({}), "is not a date"),
        (
            table(),
            json!({"input": {"types": {"x0": "Category"}}}),
            "\"x0\" is a Number in the contract, and a Category in",
        ),
        (
            table().changed("arm", |arm| arm.replace("call", "sms")),
            json!({}),
            "arms that the contract does not: \"sms\"",
        ),
        (
            table(),
            json!({"treatment": {"control": "mail"}}),
            "the control is \"none\" in the contract, and \"mail\" in this job",
        ),
        (
            table(),
            json!({"boundaries": {"x0": [0]}}),
            "the boundaries of \"x0\" differ",
        ),
        (
            table(),
            json!({"input": {"derive": {"size": "x1"}}}),
            "in the contract: (abs(\"x1\"))\n  in this job: \"x1\"",
        ),
    ];
    for (table, changes, difference) in in_training {
        let refused = train(&lab, &table, with(changes, json!({"contract": first.folder()})));
        assert!(
            refused.failure().contains(difference),
            "{difference}: {}",
            refused.errors
        );
    }
    let in_scoring = [
        (renamed("x0", "x7"), json!({}), "there is no column \"x0\""),
        (
            words,
            json!({}),
            "kg\" is not a number, and the contract has numbers there",
        ),
        (
            codes,
            json!({}),
            "column \"region\" holds only numbers, and the contract has words there",
        ),
        (days, json!({}), "is not a date, and the contract has dates there"),
        (
            table(),
            json!({"derive": {"size": "x1"}}),
            "\"size\" is derived differently",
        ),
    ];
    for (table, input, difference) in in_scoring {
        let refused = score(&lab, &first, &table, input);
        assert!(
            refused.failure().contains(difference),
            "{difference}: {}",
            refused.errors
        );
    }
    let mended = score(&lab, &first, &renamed("x1", "x7"), json!({"derive": {"x1": "x7"}}));
    assert_eq!(mended.result()["scoresSignature"], first.result()["scoresSignature"]);
}

#[test]
fn any_share_of_missing_values_trains_and_scores_alike_in_any_order() {
    let lab = Lab::new();
    for percent in [0, 1, 50, 99, 100] {
        let mut table = table().with_column("x2", |row| (row % 17).to_string());
        for row in (0..table.rows.len()).filter(|row| row % 100 < percent) {
            table.set(row, "region", "");
            table.set(row, "x2", "");
        }
        let outcome = train(&lab, &table, json!({}));
        assert!(outcome.scores().numbers("gain").iter().all(|gain| gain.is_finite()));
        assert_eq!(
            train(&lab, &table.shuffled(), json!({})).bits(),
            outcome.bits(),
            "{percent}% missing"
        );
    }
}

#[test]
fn a_value_on_a_boundary_goes_left_and_the_next_float_goes_right() {
    let lab = Lab::new();
    let rows = (0..4000).map(|row| {
        let x = ["0.1", "0.2"][row % 2];
        let offer = row / 2 % 2;
        let outcome = u8::from((x == "0.2") == (offer == 1));
        format!("{x},{},{outcome}", ["none", "offer"][offer])
    });
    let job =
        json!({"train": {"features": ["x"], "boundaries": {"x": [0.1]}, "learner": {"kind": "Tree", "maxDepth": 1}}});
    let policy = lab.run(&with(
        spec(lab.write("train.csv", Table::of("x,arm,y", rows).csv())),
        job,
    ));
    assert_eq!(policy.record()["rootSplit"]["threshold"], 0.1);
    let scored = score(
        &lab,
        &policy,
        &Table::of("x", ["-inf", "-0", "0.1", "0.100000001", "0.10000001", "inf"]),
        json!({}),
    );
    assert_eq!(
        scored.scores().column("action"),
        ["none", "none", "none", "none", "offer", "offer"]
    );
}
