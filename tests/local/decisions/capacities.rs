//! Capacities, alone and with a budget, and trees that are fitted for limits.

use rand::Rng;
use serde_json::json;

use crate::invariance::assert_invariant;
use crate::support::programme::{self, worth_of, worths};
use crate::support::table::Table;
use crate::support::{Lab, spec, with};

/// By duality, no allocation gains more than the limits' worth at any prices, plus each row's best gain at those prices.
#[test]
fn the_limits_hold_and_the_reported_prices_prove_that_little_is_lost() {
    const BUDGET: f64 = 1700.0;
    const CAPACITIES: [(&str, usize); 2] = [("mail", 650), ("call", 200)];

    let lab = Lab::new();
    let limits =
        json!({"decision": {"budget": BUDGET, "capacity": {"mail": CAPACITIES[0].1, "call": CAPACITIES[1].1}}});
    let job = programme::job(lab.write("data.csv", programme::table(4000).csv()));
    let outcome = lab.run(&with(job, limits));
    let decided = &outcome.result()["decision"];
    let money_price = decided["shadowPrice"].as_f64().unwrap();
    let place_price = |arm: &str| decided["capacityPrices"][arm].as_f64().unwrap_or(0.0);

    let scores = outcome.scores();
    let actions = scores.column("action");
    let mut bound = money_price * BUDGET;
    for (arm, capacity) in CAPACITIES {
        assert!(actions.iter().filter(|&&action| action == arm).count() <= capacity);
        assert!(place_price(arm) > 0.0, "{decided}");
        bound += place_price(arm) * capacity as f64;
    }
    let mut spend = 0.0;
    let mut gain = 0.0;
    for (open, action) in worths(&scores).iter().zip(actions) {
        let merits = open
            .iter()
            .map(|worth| worth.net - money_price * worth.spend - place_price(worth.arm));
        bound += merits.fold(f64::MIN, f64::max) - open[0].net;
        spend += worth_of(open, action).spend;
        gain += worth_of(open, action).net - open[0].net;
    }
    assert!(money_price > 0.0, "{decided}");
    assert!(spend <= BUDGET, "{spend}");
    assert!(gain > 0.998 * bound, "{gain} of {bound}");
    for words in ["for its capacity", "(over the limits)"] {
        assert!(outcome.read_with("show").contains(words), "{words}");
    }

    let later = json!({"score": {"input": {"paths": [lab.path("data.csv")]}, "policy": outcome.folder()}});
    assert!(lab.run(&later).result()["decision"]["actions"]["call"].as_u64() > Some(200));
}

#[test]
fn identical_rows_fill_a_capacity_exactly() {
    let lab = Lab::new();
    let trained = lab.run(&spec(lab.write("data.csv", Table::experiment(3000, 1).csv())));
    let copies = lab.write("copies.csv", Table::of("x0,region", ["4,r0"; 1000]).csv());
    let job = json!({
        "score": {"input": {"paths": [copies]}, "policy": trained.folder()},
        "decision": {"capacity": {"mail": 333, "call": 1}},
    });
    let whole = lab.run(&job);
    assert_eq!(
        whole.result()["decision"]["actions"],
        json!({"mail": 333, "call": 1, "none": 666})
    );
    assert!(whole.read_with("export").contains("about 334 of the 1,000 scored rows"));
    assert_eq!(lab.run_with(&job, &["--split-bytes=1024"]).bits(), whole.bits());
}

#[test]
fn the_whole_programme_gives_the_same_bits_however_it_is_stored_or_run() {
    let tree = json!({"train": {"learner": {"kind": "Tree", "trees": null, "maxDepth": 2}}, "score": {"reasons": 2}});
    assert_invariant(&programme::table(3000), |data| {
        with(with(programme::job(data), programme::limits(3000)), tree.clone())
    });
}

/// The offer pays for nearly every row, and the more the higher x0 is. The limit is enough for a tenth of them.
#[test]
fn a_tree_is_fitted_for_a_budget_or_a_capacity() {
    const ROWS: usize = 20_000;

    let table = Table::drawn("x0,region,effect,arm,y", ROWS, |rng| {
        let x: f64 = rng.random();
        let effect = 0.2 + 2.0 * x;
        let (arm, gain) = [("none", 0.0), ("offer", effect)][rng.random_range(0..2)];
        format!("{x:.3},r,{effect:.3},{arm},{:.3}", gain + rng.random::<f64>())
    });
    let lab = Lab::new();
    let job = with(
        spec(lab.write("data.csv", table.csv())),
        json!({"decision": {"costs": {"offer": 0.1}}, "score": {"keep": ["effect"]}}),
    );
    for learner in [json!({"kind": "OptimalTree"}), json!({"kind": "Tree", "maxDepth": 1})] {
        for limit in [json!({"budget": 200}), json!({"capacity": {"offer": 2000}})] {
            let outcome = lab.run(&with(
                job.clone(),
                json!({"train": {"learner": learner}, "decision": limit}),
            ));
            let scores = outcome.scores();
            let rows = scores.numbers("effect").into_iter().zip(scores.column("action"));
            let earned: f64 = rows
                .filter(|(_, arm)| *arm == "offer")
                .map(|(effect, _)| effect - 0.1)
                .sum();
            // The top tenth earns 2 a row. A split at the median would earn 1.6, and a random tenth 1.1.
            assert!(earned > 0.98 * 4000.0, "{learner} {limit}: {earned}");
            assert!(outcome.read_with("show").contains("These rules keep within the"));
        }
    }
}

#[test]
fn the_rules_name_an_arm_that_only_a_part_of_a_leaf_gets() {
    let table = Table::drawn("x0,region,arm,y", 4000, |rng| {
        let x = rng.random_range(0..2);
        let (arm, effect) = [("none", 0), ("offer", 4 * x - 1)][rng.random_range(0..2)];
        format!("{x},r,{arm},{}", effect + rng.random_range(0..2))
    });
    let lab = Lab::new();
    let changes = json!({"train": {"learner": {"kind": "OptimalTree"}}, "decision": {"capacity": {"offer": 400}}});
    let outcome = lab.run(&with(spec(lab.write("data.csv", table.csv())), changes));

    let rule = &outcome.record()["outline"]["rules"][1];
    assert_eq!(rule["action"], "offer");
    assert!((rule["served"].as_f64().unwrap() - 0.2).abs() < 0.04, "{rule}");
    assert!(outcome.read_with("show").contains("x0 > 0: offer, for "));
}
