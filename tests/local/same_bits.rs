//! The same rows give the same bits.

use arrow_schema::DataType;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, auto_spec, spec, with};

/// Runs a job under each disturbance, and checks that only removing rows changes anything.
pub fn assert_invariant(table: &Table, spec: impl Fn(&str) -> Value) {
    let lab = Lab::new();
    lab.write("plain.csv", table.csv());
    lab.write("shuffled.csv", table.clone().shuffled().csv());
    lab.write("reversed.csv", table.clone().with_columns_reversed().csv());
    lab.write("wide.parquet", table.parquet(DataType::Float64, table.rows.len() / 3));
    lab.write("narrow.parquet", table.parquet(DataType::Float32, table.rows.len()));
    lab.write(
        "fewer.csv",
        Table {
            names: table.names.clone(),
            rows: table.rows[20..].into(),
        }
        .csv(),
    );
    for (index, part) in table.parts(11).iter().enumerate() {
        lab.write(
            &format!("parts/{index:02}"),
            if index % 2 == 0 {
                part.csv().into()
            } else {
                part.parquet(DataType::Float64, 500)
            },
        );
    }
    let plain = lab.run_with(&spec("plain.csv"), &["--threads", "1"]);
    let (split, block) = (
        format!("--split-bytes={}", table.csv().len() / 7),
        format!("--block-bytes={}", table.rows.len() * 5),
    );
    let disturbances: [(&str, &[&str]); 9] = [
        ("shuffled.csv", &[]),
        ("reversed.csv", &[]),
        ("parts", &[&split]),
        ("wide.parquet", &[]),
        ("narrow.parquet", &[&split, &block]),
        ("plain.csv", &["--threads", "2"]),
        ("plain.csv", &[&split, &block]),
        ("plain.csv", &["--workers", "1"]),
        ("plain.csv", &["--workers", "3", &split, &block]),
    ];
    for (input, arguments) in disturbances {
        let disturbed = lab.run_with(&spec(input), arguments);
        assert_eq!(disturbed.bits(), plain.bits(), "{input} {arguments:?}");
        let told = |outcome: &Outcome| {
            (
                outcome.evaluation(),
                outcome.record()["outline"].take(),
                outcome.warnings(),
            )
        };
        assert!(
            told(&disturbed) == told(&plain),
            "{input} {arguments:?} has other curves, rules or warnings"
        );
        if !["shuffled.csv", "reversed.csv"].contains(&input) {
            assert!(
                disturbed.scores().column("gain") == plain.scores().column("gain"),
                "{input} {arguments:?} is out of order"
            );
        }
    }
    let scalar = lab
        .command(&lab.job_file(&spec("plain.csv")))
        .env("POLICYJOB_KERNEL", "scalar")
        .output()
        .unwrap();
    assert_eq!(Outcome::from(scalar).bits(), plain.bits());
    let fewer = lab.run(&spec("fewer.csv")).bits();
    for signature in ["policySignature", "scoresSignature"] {
        assert_ne!(fewer[signature], plain.bits()[signature]);
    }
}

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
    let mut table = Table::experiment(6000, 4);
    table
        .rows
        .iter_mut()
        .enumerate()
        .for_each(|(index, row)| row[0] = format!("c{}", index % 2500));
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
fn an_optimal_tree_on_logged_chances_has_the_same_bits_however_it_is_run() {
    let table = Table::experiment(4000, 3).with_column("p", |row| format!("0.3{}", row % 7));
    assert_invariant(&table, |input| {
        with(
            spec(input),
            json!({"train": {"treatment": {"probabilityColumn": "p"}, "learner": {"kind": "OptimalTree", "maxBins": 16}}}),
        )
    });
}
