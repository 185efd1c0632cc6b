//! Value, costs and eligibility as SQL over the row.

use serde_json::{Value, json};

use crate::support::programme::{self, worth_of, worths};
use crate::support::table::Table;
use crate::support::{Lab, assert_near, read_json, spec, with};

#[test]
fn each_row_gets_its_best_open_arm_by_its_own_terms() {
    let lab = Lab::new();
    let outcome = lab.run(&programme::job(lab.write("data.csv", programme::table(4000).csv())));
    let scores = outcome.scores();
    let actions = scores.column("action");
    let gains = scores.numbers("gain");
    let spends = scores.numbers("expected_spend");

    for (row, open) in worths(&scores).iter().enumerate() {
        let given = worth_of(open, actions[row]);
        assert!(open.iter().all(|other| other.net <= given.net + 1e-9), "row {row}");
        assert!((gains[row] - (given.net - open[0].net)).abs() < 1e-5, "row {row}");
        assert!((spends[row] - given.spend).abs() < 1e-12, "row {row}");
    }
    let decided = &outcome.result()["decision"];
    assert!(
        programme::ARMS
            .iter()
            .all(|arm| decided["actions"][arm].as_u64() > Some(300))
    );
    assert!((decided["spend"].as_f64().unwrap() - spends.iter().sum::<f64>()).abs() < 1e-6);

    let report = std::fs::read_to_string(outcome.folder().join("report.html")).unwrap();
    for page in [outcome.read_with("show"), report] {
        assert!(
            page.contains("call costs 1 + 0.25 * minutes; is open only where phone = 1"),
            "{page}"
        );
    }
}

#[test]
fn scoring_inherits_the_terms_with_their_derived_columns_and_overrides_them_by_arm() {
    let lab = Lab::new();
    let data = lab.write("data.csv", programme::table(3000).csv());
    let changes = json!({
        "train": {"input": {"derive": {"unit": "0.125", "margin": "unit * basket"}}},
        "decision": {"outcomeValue": "margin"},
    });
    let trained = lab.run(&with(programme::job(&data), changes));
    assert_eq!(read_json(trained.folder().join("policy.json"))["formatVersion"], 2);

    let later = json!({"score": {"input": {"paths": [data]}, "policy": trained.folder()}});
    let plain = lab.run(&programme::job(&data)).scores();
    for scores in [trained.scores(), lab.run(&later).scores()] {
        for column in ["action", "gain", "expected_spend"] {
            assert!(scores.column(column) == plain.column(column), "{column}");
        }
    }

    let closed = lab.run(&with(
        later.clone(),
        json!({"decision": {"eligible": {"mail": "basket < 0"}}}),
    ));
    assert_eq!(closed.result()["decision"]["actions"]["mail"], 0);
    assert!(closed.warnings().contains("No scored row is eligible for \"mail\""));
    assert!(!trained.warnings().contains("eligible"));
    let scores = closed.scores();
    let mut phones = plain.column("phone").into_iter().zip(scores.column("action"));
    assert!(phones.all(|(phone, action)| phone == "1" || action == "none"));

    let bare = lab.write("bare.csv", Table::experiment(10, 3).csv());
    let missing = lab.run(&with(later, json!({"score": {"input": {"paths": [bare]}}})));
    assert!(missing.failure().contains("decision."), "{}", missing.failure());
}

/// A coupon lifts the chance of an order from a fifth to three fifths. Baskets are 10, 20, 30 or 40.
#[test]
fn the_evaluation_values_each_row_by_its_terms_and_estimates_the_spend() {
    use rand::Rng;

    let table = Table::drawn("x0,region,basket,arm,y", 30_000, |rng| {
        let basket = 10 * rng.random_range(1..=4);
        let (arm, chance) = [("none", 0.2), ("coupon", 0.6)][rng.random_range(0..2)];
        format!(
            "{},r,{basket},{arm},{}",
            rng.random_range(0..5),
            u8::from(rng.random_bool(chance))
        )
    });
    let lab = Lab::new();
    let changes = json!({
        "train": {"holdout": 0.5, "learner": {"trees": 4, "maxDepth": 1}},
        "decision": {
            "outcomeValue": "basket",
            "costs": {"coupon": 4},
            "costsPerOutcome": {"coupon": "0.25 * basket"},
            "eligible": {"coupon": "basket < 40"},
        },
    });
    let evaluation = lab
        .run(&with(spec(lab.write("data.csv", table.csv())), changes))
        .evaluation();

    // With the coupon a row nets 0.45 × basket − 4, and without it 0.2 × basket. That pays from a basket of 20.
    assert_near(&evaluation["policy"], (2.0 + 5.0 + 9.5 + 8.0) / 4.0, 0.2);
    assert_near(&evaluation["spend"], (7.0 + 8.5) / 4.0, 0.05);
    assert_near(&evaluation["arms"]["none"], 5.0, 0.2);
    assert_near(&evaluation["arms"]["coupon"], (0.5 + 5.0 + 9.5 + 8.0) / 4.0, 0.2);
}

/// The offer adds 1 to every outcome, so only the terms say who should get it.
#[test]
fn a_tree_that_optimises_value_splits_where_the_terms_change_the_answer() {
    let rows = (0..4000).map(|row| {
        let offer = row / 10 % 2;
        format!("{},r,{},{}", row % 10, ["none", "offer"][offer], offer + row / 20 % 3)
    });
    let lab = Lab::new();
    let data = lab.write("data.csv", Table::of("x0,region,arm,y", rows).csv());
    for learner in [
        json!({"kind": "OptimalTree", "maxDepth": 1}),
        json!({"kind": "Tree", "maxDepth": 1, "criterion": "PolicyValue"}),
    ] {
        let changes =
            json!({"train": {"learner": learner}, "decision": {"outcomeValue": "x0", "costs": {"offer": 4.5}}});
        let outcome = lab.run(&with(spec(&data), changes));
        assert_eq!(outcome.result()["rootSplit"]["threshold"], 4.0, "{learner}");
        assert_eq!(outcome.result()["decision"]["actions"]["offer"], 2000, "{learner}");
    }
}

#[test]
fn a_bad_term_is_refused_with_its_field_and_a_row_before_any_tree_is_grown() {
    let lab = Lab::new();
    let table = programme::table(2000);
    let data = lab.write("data.csv", table.csv());
    let assert_refused = |changes: Value, words: &[&str]| {
        let outcome = lab.run(&with(programme::job(&data), changes));
        for word in words {
            assert!(outcome.failure().contains(word), "{word}: {}", outcome.failure());
        }
        assert!(!["Allocate", "Evaluate", "Score"].contains(&outcome.status["stage"].as_str().unwrap()));
    };

    let decisions = [
        (
            json!({"costs": {"mail": "minutes"}}),
            ["decision.costs.mail", "is NULL"],
        ),
        (
            json!({"costs": {"mail": "basket - 10"}}),
            ["decision.costs.mail", "is -2"],
        ),
        (
            json!({"outcomeValue": "exp(100 * basket)"}),
            ["decision.outcomeValue", "not finite"],
        ),
        (json!({"outcomeValue": "baskit"}), ["decision.outcomeValue", "baskit"]),
        (
            json!({"outcomeValue": "basket +"}),
            ["decision.outcomeValue", "basket +"],
        ),
        (
            json!({"costs": {"mail": "0.1 * y"}}),
            ["decision.costs.mail", "set costsPerOutcome"],
        ),
        (
            json!({"costsPerOutcome": {"male": 1}}),
            ["decision.costsPerOutcome", "male"],
        ),
        (json!({"eligible": {"cal": "phone = 1"}}), ["decision.eligible", "cal"]),
        (
            json!({"eligible": {"none": "phone = 1"}}),
            ["decision.eligible", "open to every row"],
        ),
        (
            json!({"eligible": {"call": "basket > 2024-07-01"}}),
            ["decision.eligible.call", "as '2024-07-01'"],
        ),
        (json!({"costs": {"call": "$3"}}), ["decision.costs.call", "currency"]),
        (json!({"costs": {"call": "region"}}), ["decision.costs.call", "region"]),
        (json!({"capacity": {"post": 5}}), ["decision.capacity", "post"]),
        (
            json!({"capacity": {"none": 5}}),
            ["decision.capacity", "open to every row"],
        ),
        (
            json!({"explore": {"unit": "household"}}),
            ["decision.explore.unit", "household"],
        ),
        (
            json!({"explore": {"uniform": 0.5}, "capacity": {"call": 5}}),
            ["decision.explore", "capacity is 5"],
        ),
        (
            json!({"explore": {"uniform": 0.5}, "budget": 5}),
            ["decision.explore", "budget is 5"],
        ),
    ];
    for (decision, words) in decisions {
        assert_refused(json!({"decision": decision}), &words);
    }

    let mut later = table;
    later.set(1500, "basket", "");
    let scored = json!({"score": {"input": {"paths": [lab.write("later.csv", later.csv())]}}});
    assert_refused(scored, &["decision.outcomeValue", "is NULL", "later.csv", "line 1502"]);
}
