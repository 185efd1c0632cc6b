//! `policyjob verify` reruns a job in several ways, and says whether the bits are the same.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use arrow_schema::DataType;
use serde_json::json;

use crate::support::table::Table;
use crate::support::{BINARY, Lab, Printed, auto_spec, spec, with};

#[test]
fn a_job_on_mixed_files_with_every_kind_of_step_has_the_same_bits() {
    let lab = Lab::new();
    let parts = Table::experiment(2400, 2).parts(3);
    lab.write(
        "data/year=2025/a.csv",
        parts[0]
            .clone()
            .changed("x0", |cell| cell.replace('.', ","))
            .separated(b';'),
    );
    lab.write("data/year=2026/b.parquet", parts[1].parquet(DataType::Float32, 300));
    lab.write("data/year=2026/c.jsonl", parts[2].json_lines());
    let input =
        json!({"where": "region <> 'r5'", "derive": {"x8": "x0 * year"}, "limit": 1900, "types": {"id": "Category"}});
    let train = json!({"input": input, "exclude": ["x1"], "learner": {"trees": 12}});
    let job = with(
        auto_spec("data"),
        json!({"train": train, "decision": {"costs": {"mail": 1}, "budget": 99}, "output": {"path": "out"}}),
    );
    let Printed { code, text } = lab.call(&["verify"], &job);
    assert_eq!(code, Some(0), "{text}");
    assert_eq!(text.matches("the same bits").count(), 7, "{text}");
    assert!(!lab.path("out").exists(), "{text}");
}

#[test]
fn it_fails_when_a_rerun_gives_other_bits() {
    let lab = Lab::new();
    let table = Table::experiment(6000, 2);
    let job = lab.job_file(&with(
        spec(lab.write("data.csv", table.csv())),
        json!({"train": {"learner": {"trees": 20}}}),
    ));
    let fewer = lab.write("fewer.csv", table.with_rows(&table.rows[1..]).csv());
    let mut verify = Command::new(BINARY)
        .arg("verify")
        .arg(job)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(verify.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    // The next five reruns are on copies, and only the last two read the file again.
    assert!(lines.next().unwrap().starts_with("as written"));
    std::fs::rename(fewer, lab.path("data.csv")).unwrap();
    let last = lines.last().unwrap();
    assert!(last.starts_with("scalar kernel"), "{last}");
    assert!(last.contains("DIFFERENT"), "{last}");
    assert!(last.contains("policy"), "{last}");
    assert_eq!(verify.wait().unwrap().code(), Some(1));
}
