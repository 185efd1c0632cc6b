//! The same rows give the same bits.

use serde_json::{Value, json};

use crate::invariance::assert_invariant;
use crate::support::table::Table;
use crate::support::{Lab, auto_spec, spec, with};

#[test]
fn a_forest_has_the_same_bits_however_it_is_run() {
    assert_invariant(&Table::experiment(6000, 4), |input| {
        with(
            spec(input),
            json!({"train": {"learner": {"trees": 6, "minLeafRows": 30}}}),
        )
    });
}

#[test]
fn a_tree_grown_by_subtraction_on_repeated_ids_has_the_same_bits_however_it_is_run() {
    let table = Table::experiment(6000, 4).rewritten("id", |row, _| format!("c{}", row % 2500));
    assert_invariant(&table, |input| {
        with(
            spec(input),
            json!({"train": {"id": "id", "learner": {"kind": "Tree", "maxDepth": 5, "minLeafRows": 20}}}),
        )
    });
}

#[test]
fn subtraction_gives_the_trees_that_counting_every_node_gives() {
    // Both shares draw one of the one feature, but only the larger one subtracts.
    let lab = Lab::new();
    let job = with(
        spec(lab.write("data.csv", Table::experiment(6000, 1).csv())),
        json!({"train": {"features": ["x0"]}}),
    );
    let run = |share: f64| {
        lab.run(&with(
            job.clone(),
            json!({"train": {"learner": {"trees": 4, "minLeafRows": 20, "featureShare": share}}}),
        ))
        .bits()
    };
    assert_eq!(run(0.5), run(1.0));
}

#[test]
fn the_order_of_features_does_not_count_and_the_seed_does() {
    let lab = Lab::new();
    let job = spec(lab.write("data.csv", Table::experiment(2000, 2).csv()));
    let run = |train: Value| lab.run(&with(job.clone(), json!({"train": train}))).bits();
    assert_eq!(run(json!({"features": ["x1", "region", "x0"]})), run(json!({})));
    assert_ne!(
        run(json!({"learner": {"seed": 1}}))["policySignature"],
        run(json!({}))["policySignature"]
    );
}

#[test]
fn boosting_on_weighted_observational_rows_has_the_same_bits_and_spends_its_budget_alike() {
    let table = Table::experiment(4000, 3).with_column("w", |row| format!("{}.3", row % 4));
    assert_invariant(&table, |input| {
        let train = json!({"weight": "w", "treatment": {"assignment": "Observational"}, "learner": {"trees": 20}});
        with(
            auto_spec(input),
            json!({"train": train, "decision": {"costs": {"mail": 0.5, "call": 0.7}, "budget": 300}}),
        )
    });
}

#[test]
fn an_optimal_tree_on_logged_propensities_has_the_same_bits_however_it_is_run() {
    let table = Table::experiment(4000, 3).with_column("p", |row| format!("0.3{}", row % 7));
    assert_invariant(&table, |input| {
        with(
            spec(input),
            json!({
                "train": {"treatment": {"probabilityColumn": "p"}, "learner": {"kind": "OptimalTree", "maxBins": 16}},
            }),
        )
    });
}
