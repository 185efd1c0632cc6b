//! Each learner's bits are recorded for each `METHOD_VERSION`, so that they cannot change while it stays the same.
//!
//! A finished result is reused when its run ID matches, and the method's version is what tells two trainings of the
//! same rows apart. After raising it, record the new bits with `POLICYJOB_REGENERATE=1 cargo test pinned_bits`.

use arrow_schema::DataType;
use policyjob_learn::numeric::signature::checksum;
use policyjob_worker::tasks::METHOD_VERSION;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, auto_spec, read_json, repository, with};

const LEARNERS: [&str; 5] = ["Auto", "Boosted", "Forest", "Tree", "OptimalTree"];
const SMALL_ROWS: usize = 5_000;
/// More than 300,000 are left to train on after the holdout.
const LARGE_ROWS: usize = 400_000;

fn small_experiment() -> Table {
    let table = Table::experiment(SMALL_ROWS, 3);
    let outcomes = table.numbers("y");
    table
        .with_column("weight", |row| format!("{}.3", row % 4))
        .with_column("propensity", |row| format!("0.3{}", row % 7))
        .with_column("household", |row| format!("h{}", row % 2_000))
        .with_column("bought", |row| u8::from(outcomes[row] > 2.5).to_string())
}

fn bits(outcome: &Outcome) -> Value {
    let result = outcome.result();
    let digest = |value: &Value| checksum(value.to_string().as_bytes());
    json!({
        "contract": result["contractSignature"],
        "policy": result["policySignature"],
        "scores": result["scoresSignature"],
        "evaluation": digest(&outcome.evaluation()),
        "rules": digest(&outcome.record()["outline"]),
    })
}

/// Compares `found` with what was recorded under `name`. A record is written once, and never over another.
fn assert_pinned(name: &str, found: &Value) {
    let path = repository(&format!("tests/pinned/method-{METHOD_VERSION}/{name}.json"));
    if !path.exists() {
        assert!(
            std::env::var_os("POLICYJOB_REGENERATE").is_some(),
            "{} is missing; run: POLICYJOB_REGENERATE=1 cargo test pinned_bits",
            path.display()
        );
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, format!("{found:#}\n")).unwrap();
    }
    assert_eq!(
        *found,
        read_json(&path),
        "the bits of {name} changed; if that is meant, raise METHOD_VERSION"
    );
}

/// Trains every learner on the small experiment, with `changes` laid over its job.
fn assert_each_learner_pinned(name: &str, changes: Value) {
    let lab = Lab::new();
    let job = with(auto_spec(lab.write("data.csv", small_experiment().csv())), changes);
    let train = |kind: &str| {
        let outcome = lab.run(&with(job.clone(), json!({"train": {"learner": {"kind": kind}}})));
        (kind.to_owned(), bits(&outcome))
    };
    assert_pinned(name, &LEARNERS.into_iter().map(train).collect());
}

#[test]
fn a_randomised_experiment_gives_the_recorded_bits() {
    assert_each_learner_pinned("randomised", json!({}));
}

#[test]
fn weights_logged_propensities_and_repeated_ids_give_the_recorded_bits() {
    let train = json!({"id": "household", "weight": "weight", "treatment": {"probabilityColumn": "propensity"}});
    assert_each_learner_pinned("weighted", json!({"train": train}));
}

#[test]
fn estimated_propensities_give_the_recorded_bits() {
    assert_each_learner_pinned(
        "observational",
        json!({"train": {"treatment": {"assignment": "Observational"}}}),
    );
}

#[test]
fn a_budget_on_a_binary_outcome_gives_the_recorded_bits() {
    let decision = json!({"outcomeValue": 4, "costs": {"mail": 0.5, "call": 0.7}, "budget": 300});
    assert_each_learner_pinned(
        "budget",
        json!({"train": {"outcome": {"column": "bought"}}, "decision": decision}),
    );
}

#[test]
fn each_criterion_gives_the_recorded_bits() {
    let lab = Lab::new();
    let job = auto_spec(lab.write("data.csv", small_experiment().csv()));
    let train = |criterion: &str| {
        let outcome = json!({"column": "bought", "goal": "Minimize"});
        let learner = json!({"kind": "Tree", "criterion": criterion});
        let trained = lab.run(&with(
            job.clone(),
            json!({"train": {"outcome": outcome, "learner": learner}}),
        ));
        (criterion.to_owned(), bits(&trained))
    };
    let criteria = ["Effect", "PolicyValue", "DdpEnvelope", "KL", "Euclidean", "ChiSquared"];
    assert_pinned("criteria", &criteria.into_iter().map(train).collect());
}

#[test]
fn the_default_learner_on_many_rows_gives_the_recorded_bits() {
    let lab = Lab::new();
    let data = Table::experiment(LARGE_ROWS, 2).parquet(DataType::Float32, LARGE_ROWS);
    let outcome = lab.run(&auto_spec(lab.write("data.parquet", data)));
    assert!(outcome.result()["rows"]["trained"].as_u64().unwrap() > 300_000);
    assert_pinned("many-rows", &bits(&outcome));
}
