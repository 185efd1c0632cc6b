//! Finding and reading input files.

use serde_json::json;

use crate::support::table::Table;
use crate::support::{Lab, spec, with};

#[test]
fn folders_and_globs_pass_over_hidden_files_and_the_jobs_own_output() {
    let lab = Lab::new();
    let table = Table::experiment(900, 1);
    for (part, name) in table.parts(3).iter().zip(["a b#.csv", "deep/b.csv", "é%20.csv"]) {
        lab.write(&format!("data/{name}"), part.csv());
    }
    for name in ["_SUCCESS", ".notes.csv", "_temporary/c.csv"] {
        lab.write(&format!("data/{name}"), "not,a,table");
    }

    let rows = |path: &str| {
        lab.run(&with(spec(path), json!({"output": {"path": "data/out"}})))
            .result()["rows"]["scored"]
            .clone()
    };
    assert_eq!(
        ["data", "data/", "data/*.csv", "data/**/*.csv", "data/d*"].map(rows),
        [900, 900, 600, 900, 300]
    );
}

#[test]
fn quotes_line_breaks_and_a_byte_order_mark_survive_any_cut() {
    let lab = Lab::new();
    let id = |row: usize| format!("00{row},\r\n\"a\"");
    let table = Table::experiment(400, 1).rewritten("id", |row, _| id(row));
    let job = with(
        spec(lab.write("data.csv", format!("\u{feff}{}", table.csv()))),
        json!({"train": {"id": "id"}}),
    );
    let outcome = lab.run_with(&job, &["--split-bytes=1024"]);
    assert_eq!(outcome.scores().column("id"), (0..400).map(id).collect::<Vec<_>>());
    assert!(outcome.tasks("Score") > 10);
}

#[test]
fn rows_with_no_arm_or_outcome_are_skipped_counted_and_still_scored() {
    let lab = Lab::new();
    let mut table = Table::experiment(2000, 1);
    table.set(3, "arm", "");
    table.set(9, "y", "NA");
    let outcome = lab.run(&with(
        spec(lab.write("data.csv", table.csv())),
        json!({"train": {"holdout": 0}}),
    ));
    assert_eq!(
        outcome.result()["rows"],
        json!({"read": 2000, "skipped": 2, "trained": 1998, "heldOut": 0, "scored": 2000})
    );
    assert_eq!(
        outcome.status["warnings"],
        json!(["2 rows have no arm or no outcome and were skipped."])
    );
}

#[test]
fn a_path_means_what_it_does_to_the_shell_and_a_folders_own_brackets_are_no_pattern() {
    let lab = Lab::new();
    lab.write("far[1]/data.csv", Table::experiment(700, 1).csv());
    lab.write("far[1]/deep/other", "");
    lab.write("data.csv", Table::experiment(300, 1).csv());
    std::os::unix::fs::symlink("far[1]/deep", lab.path("link")).unwrap();
    assert_eq!(
        ["link/../data.csv", "far[1]/*.csv"].map(|path| lab.run(&spec(path)).result()["rows"]["read"].clone()),
        [700, 700]
    );
}
