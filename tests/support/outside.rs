//! Tables that other engines write, by way of `outside.py`.

use std::process::Command;

use arrow_schema::DataType;
use serde_json::{Value, json};

use super::table::Table;
use super::{Lab, repository, spec, with};

/// The Python that has the packages of `.ci/requirements.txt`.
pub fn python() -> Command {
    Command::new(std::env::var("POLICYJOB_TEST_PYTHON").unwrap_or("python3".into()))
}

/// The command that makes one kind of table in the lab.
pub fn maker(lab: &Lab, kind: &str) -> Command {
    let mut command = python();
    command
        .arg(repository("tests/support/outside.py"))
        .arg(kind)
        .arg(lab.path(""));
    command
}

/// A lab with some kinds of table, made of an experiment of so many rows.
pub fn lab_with(kinds: &[&str], rows: usize) -> Lab {
    let lab = Lab::new();
    lab.write(
        "experiment.parquet",
        Table::experiment(rows, 2).parquet(DataType::Float64, rows),
    );
    for kind in kinds {
        let output = maker(&lab, kind).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    lab
}

/// A job that trains on an input and scores it, with a few trees.
pub fn job_on(input: Value, id: &str) -> Value {
    let train = json!({"input": input, "id": id, "learner": {"trees": 5}});
    with(spec(""), json!({"train": train, "score": {"input": input}}))
}

/// The job on the three tables below `root` that DuckDB has made `joined.parquet` of.
pub fn three_table_job(root: &str) -> Value {
    let earlier = "FILTER (WHERE ordered_at < sent_at)";
    let orders = json!({
        "paths": [format!("{root}orders")],
        "where": "status = 'paid'",
        "keys": ["customer_id = buyer"],
        "aggregate": {
            "y": "sum(amount) FILTER (WHERE ordered_at >= sent_at)",
            "x_orders": format!("count(*) {earlier}"),
            "x_mean": format!("avg(amount) {earlier}"),
            "x_last": format!("max(ordered_at) {earlier}"),
        },
    });
    let customers = json!({"paths": [format!("{root}customers.csv")], "keys": ["customer_id"]});
    let input = json!({"paths": [format!("{root}assignments.parquet")], "join": [customers, orders]});
    job_on(input, "customer_id")
}
