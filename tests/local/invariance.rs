//! The check that a job's bits depend on its rows alone, and not on how they are stored or run.

use arrow_schema::DataType;
use serde_json::Value;

use crate::support::table::Table;
use crate::support::{Lab, Outcome};

/// Saves the same rows in several ways, and all but a few of them as `fewer.csv`.
fn write_inputs(lab: &Lab, table: &Table) {
    lab.write("plain.csv", table.csv());
    lab.write("shuffled.csv", table.clone().shuffled().csv());
    lab.write("reversed.csv", table.clone().with_columns_reversed().csv());
    lab.write("wide.parquet", table.parquet(DataType::Float64, table.rows.len() / 3));
    lab.write("narrow.parquet", table.parquet(DataType::Float32, table.rows.len()));
    lab.write("fewer.csv", table.with_rows(&table.rows[20..]).csv());
    for (index, part) in table.parts(11).iter().enumerate() {
        let content = if index % 2 == 0 {
            part.csv().into()
        } else {
            part.parquet(DataType::Float64, 500)
        };
        lab.write(&format!("parts/{index:02}"), content);
    }
}

/// Runs a job under each perturbation, and checks that only removing rows changes anything.
pub fn assert_invariant(table: &Table, spec: impl Fn(&str) -> Value) {
    let lab = Lab::new();
    write_inputs(&lab, table);
    let plain = lab.run_with(&spec("plain.csv"), &["--threads", "1"]);

    let small_splits = format!("--split-bytes={}", table.csv().len() / 7);
    let small_blocks = format!("--block-bytes={}", table.rows.len() * 5);
    let perturbations: [(&str, &[&str]); 9] = [
        ("shuffled.csv", &[]),
        ("reversed.csv", &[]),
        ("parts", &[&small_splits]),
        ("wide.parquet", &[]),
        ("narrow.parquet", &[&small_splits, &small_blocks]),
        ("plain.csv", &["--threads", "2"]),
        ("plain.csv", &[&small_splits, &small_blocks]),
        ("plain.csv", &["--workers", "1"]),
        ("plain.csv", &["--workers", "3", &small_splits, &small_blocks]),
    ];
    for (input, arguments) in perturbations {
        let case = format!("{input} {arguments:?}");
        let perturbed = lab.run_with(&spec(input), arguments);
        assert_eq!(perturbed.bits(), plain.bits(), "{case}");
        assert!(perturbed.evaluation() == plain.evaluation(), "{case} has other curves");
        assert!(
            perturbed.record()["outline"] == plain.record()["outline"],
            "{case} has other rules"
        );
        assert_eq!(perturbed.warnings(), plain.warnings(), "{case}");
        if !["shuffled.csv", "reversed.csv"].contains(&input) {
            assert!(
                perturbed.scores().column("gain") == plain.scores().column("gain"),
                "{case} is out of order"
            );
        }
    }

    let mut scalar = lab.command(&lab.job_file(&spec("plain.csv")));
    scalar.env("POLICYJOB_KERNEL", "scalar");
    assert_eq!(Outcome::from(scalar.output().unwrap()).bits(), plain.bits());

    let fewer = lab.run(&spec("fewer.csv")).bits();
    for signature in ["policySignature", "scoresSignature"] {
        assert_ne!(fewer[signature], plain.bits()[signature]);
    }
}
