//! Exported SQL, run in SQLite and in DuckDB, picks the arms that scoring picks.

use std::path::Path;

use arrow_schema::DataType;
use rand::Rng;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, auto_spec, outside, programme, read_json, repository, with};

/// The result of an expression for each row of a Parquet file.
fn evaluate(lab: &Lab, engine: &str, expression: &str, data: &Path) -> Vec<String> {
    let output = outside::python()
        .arg(repository("tests/local/results/run_sql.py"))
        .arg(engine)
        .arg(lab.write("policy.sql", expression))
        .arg(data)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{engine}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

/// For each engine, the rows on which it disagrees with the scores.
fn disagreements(lab: &Lab, outcome: &Outcome, data: &Path) -> [usize; 2] {
    let sql = outcome.read_with("export");
    let scores = outcome.scores();
    ["sqlite", "duckdb"].map(|engine| {
        let arms = evaluate(lab, engine, &sql, data);
        assert_eq!(arms.len(), scores.rows.len());
        arms.iter()
            .zip(scores.column("action"))
            .filter(|(arm, action)| arm != action)
            .count()
    })
}

fn every_kind() -> [Value; 5] {
    ["Auto", "Boosted", "Forest", "Tree", "OptimalTree"].map(|kind| json!({"train": {"learner": {"kind": kind}}}))
}

#[test]
#[ignore = "needs Python with duckdb"]
#[cfg(test_data)]
fn every_hillstrom_row_gets_the_same_arm() {
    use crate::support::{hillstrom, real_data};
    let lab = Lab::new();
    let data = lab.write(
        "data.parquet",
        Table::read_csv(&real_data("hillstrom.csv")).parquet(DataType::Float64, 64_000),
    );
    let job = with(
        hillstrom(&data),
        json!({"decision": {"outcomeValue": 10, "costs": {"Mens E-Mail": 0.7, "Womens E-Mail": 0.4}}}),
    );
    for kind in every_kind() {
        let outcome = lab.run(&with(job.clone(), kind.clone()));
        let actions = outcome.result()["decision"]["actions"].as_object().unwrap();
        assert!(actions.values().all(|rows| rows != 64_000));
        assert_eq!(disagreements(&lab, &outcome, &data), [0, 0], "{kind}");
    }
}

const AWKWARD_NAME: &str = "x0 \"quoted\"; --";

/// An experiment with a flag among its features, and names and values that break SQL unless they are quoted.
fn awkward_experiment() -> Table {
    let plain = Table::experiment(3000, 3);
    let x0 = plain.column("x0");
    let x1 = plain.column("x1");
    let flag = |row: usize| {
        if x0[row].starts_with('-') || x1[row].ends_with('7') {
            "No"
        } else if x1[row].is_empty() {
            ""
        } else {
            "yes"
        }
    };
    let mut table = plain
        .clone()
        .rewritten("x2", |row, _| flag(row).into())
        .changed("region", |region| region.replace("r0", "it's'); DROP TABLE data; --"))
        .changed("region", |region| region.replace("r3", "r\\3 \"é\""))
        .changed("arm", |arm| arm.replace("mail", "*/ o'mail"));
    table.rename("x0", AWKWARD_NAME);
    table.rename("x1", "b0");
    table
}

#[test]
#[ignore = "needs Python with duckdb"]
fn missing_values_unseen_categories_and_awkward_names_get_the_same_arm() {
    let table = awkward_experiment();
    let mut later = table.clone();
    for row in (0..later.rows.len()).step_by(7) {
        later.set(row, "region", "unseen");
    }
    for row in (0..later.rows.len()).step_by(11) {
        later.set(row, AWKWARD_NAME, "NaN");
        later.set(row, "region", "");
    }

    let lab = Lab::new();
    let data = lab.write("later.parquet", later.parquet(DataType::Float64, 3000));
    let changes = json!({
        "train": {"features": ["x*", "b0", "region"]},
        "score": {"input": {"paths": [data]}},
        "decision": {"costs": {"call": 1.9}},
    });
    let job = with(auto_spec(lab.write("train.csv", table.csv())), changes);
    for kind in every_kind() {
        assert_eq!(
            disagreements(&lab, &lab.run(&with(job.clone(), kind.clone())), &data),
            [0, 0],
            "{kind}"
        );
    }
}

#[test]
#[ignore = "needs Python with duckdb"]
fn a_budgeted_policy_applies_its_shadow_price_and_says_that_it_cannot_cap() {
    let lab = Lab::new();
    let data = lab.write(
        "data.parquet",
        Table::experiment(6000, 3).parquet(DataType::Float64, 6000),
    );
    let job = with(
        auto_spec(&data),
        json!({
            "train": {"learner": {"kind": "Forest"}},
            "decision": {"costs": {"mail": 1, "call": 1.1}, "budget": 900},
        }),
    );
    let outcome = lab.run(&job);
    assert!(outcome.result()["decision"]["shadowPrice"].as_f64().unwrap() > 0.1);
    assert!(outcome.read_with("export").contains("SQL cannot cap the spend"));
    // Only rows tied at the price itself may differ.
    assert!(disagreements(&lab, &outcome, &data).iter().all(|&rows| rows < 5));
}

#[test]
#[ignore = "needs Python with duckdb"]
fn each_link_and_a_table_of_many_categories_give_the_same_arm() {
    const STORES: usize = 300;

    // Mail doubles the outcome in every other store, and halves it in the rest.
    let draw = |outcome: fn(f64, f64) -> f64| {
        Table::drawn("x0,region,arm,y", 9_000, |rng| {
            let size: f64 = rng.random();
            let store = rng.random_range(0..STORES);
            let arm = ["none", "mail", "call"][rng.random_range(0..3)];
            let ratio = match arm {
                "mail" if store % 2 == 0 => 2.0,
                "mail" => 0.5,
                "call" => 1.5,
                _ => 1.0,
            };
            format!(
                "{size:.3},s{store},{arm},{:.2}",
                outcome(0.5 * size * size * ratio, rng.random())
            )
        })
    };
    // With no link, effects are only said to follow the baseline where that is far the simplest account of them.
    let following_the_baseline = Table::drawn("x0,region,arm,y", 9_000, |rng| {
        let size: f64 = rng.random();
        let store = rng.random_range(0..STORES);
        let (arm, ratio) = [("none", 1.0), ("mail", 2.0), ("call", 1.5)][rng.random_range(0..3)];
        let baseline = 0.5 * size * size + 0.1 * (store % 7) as f64 - 0.3;
        let outcome = baseline * ratio + rng.random_range(-0.5..0.5);
        format!("{size:.3},s{store},{arm},{outcome:.2}")
    });
    let links = [
        ("Logit", draw(|mean, luck| f64::from(luck < mean))),
        ("Log", draw(|mean, luck| 2.0 * mean * luck)),
        ("Identity", following_the_baseline),
    ];
    for (link, table) in links {
        let lab = Lab::new();
        let data = lab.write("data.parquet", table.parquet(DataType::Float64, 9_000));
        let outcome = lab.run(&with(
            auto_spec(&data),
            json!({"decision": {"costs": {"mail": 0.03, "call": 0.05}}}),
        ));

        let policy = read_json(outcome.folder().join("policy.json"));
        assert_eq!(policy["baseline"]["link"], link);
        assert_ne!(policy["baseline"]["relativeEffects"]["trees"], json!([]), "{link}");
        assert!(outcome.read_with("export").contains("'s299' THEN"), "{link}");
        assert_eq!(disagreements(&lab, &outcome, &data), [0, 0], "{link}");
    }
}

#[test]
#[ignore = "needs Python with duckdb"]
fn terms_and_the_prices_of_limits_give_the_same_arm() {
    let lab = Lab::new();
    let data = lab.write("data.parquet", programme::table(4000).parquet(DataType::Float64, 4000));
    let changes = json!({
        "train": {"input": {"derive": {"margin": "0.125 * basket"}}, "learner": {"trees": null, "maxDepth": null}},
        "decision": {"outcomeValue": "margin"},
    });
    let job = with(programme::job(&data), changes);
    for kind in every_kind() {
        let outcome = lab.run(&with(job.clone(), kind.clone()));
        assert_eq!(disagreements(&lab, &outcome, &data), [0, 0], "{kind}");
    }

    let limits = json!({"decision": {"budget": 1800, "capacity": {"mail": 800, "call": 200}}});
    let limited = lab.run(&with(job.clone(), limits));
    assert!(limited.read_with("export").contains("SQL cannot cap an arm's rows"));
    // Only rows tied at a price may differ.
    assert!(disagreements(&lab, &limited, &data).iter().all(|&rows| rows < 10));

    let only_noise = json!({"train": {"features": ["x1"]}, "decision": {"outcomeValue": 20, "fallback": "BestArm"}});
    let fallen_back = lab.run(&with(job, only_noise));
    assert!(fallen_back.warnings().contains("Fallback"));
    assert_eq!(disagreements(&lab, &fallen_back, &data), [0, 0]);
}
