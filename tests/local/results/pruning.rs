//! `output.keepRuns` and `output.keepFor`, and the records that a run leaves of itself.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, assert_whole, read_json, spec, with};

fn lab() -> Lab {
    let lab = Lab::new();
    lab.write("data.csv", Table::experiment(400, 1).csv());
    lab
}

fn job(seed: u32, output: Value) -> Value {
    let changes =
        json!({"train": {"learner": {"kind": "Tree", "seed": seed}}, "output": with(json!({"path": "out"}), output)});
    with(spec("data.csv"), changes)
}

/// Returns the run's ID.
fn run(lab: &Lab, seed: u32, output: Value) -> String {
    let outcome = lab.run(&job(seed, output));
    assert!(!outcome.warnings().contains("left behind"), "{}", outcome.warnings());
    outcome.status["runId"].as_str().unwrap().into()
}

fn age(folder: &Path, hours: u32) {
    let mut find = Command::new("find");
    find.arg(folder).args([
        "-type",
        "f",
        "-exec",
        "touch",
        "-d",
        &format!("{hours} hours ago"),
        "{}",
        "+",
    ]);
    assert!(find.status().unwrap().success());
}

fn names(folder: &Path) -> BTreeSet<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

/// Four runs, of which the first is the oldest and the last is 27 hours old.
fn old_runs(lab: &Lab) -> Vec<String> {
    let old_run = |seed| {
        let id = run(lab, seed, json!({}));
        age(&lab.path("out/runs").join(&id), 30 - seed);
        id
    };
    (0..4).map(old_run).collect()
}

#[test]
fn a_run_goes_only_when_it_is_past_both_the_count_and_the_time() {
    let lab = lab();
    let old = old_runs(&lab);
    let runs = || names(&lab.path("out/runs"));
    let new = run(&lab, 9, json!({}));
    run(&lab, 9, json!({"keepRuns": 1, "keepFor": "2d"}));
    assert_eq!(runs().len(), 5);

    run(&lab, 9, json!({"keepRuns": 1, "keepFor": "28h30m"}));
    assert_eq!(runs(), [old[2].clone(), old[3].clone(), new.clone()].into());
    run(&lab, 9, json!({"keepRuns": 2}));
    assert_eq!(runs(), [old[3].clone(), new].into());
    assert_whole(&lab.path("out/runs").join(&old[3]));
}

#[test]
fn the_run_behind_latest_stays_and_so_does_one_that_was_promoted_lately() {
    let lab = lab();
    let old = old_runs(&lab);
    run(&lab, 0, json!({}));
    run(&lab, 1, json!({}));
    age(&lab.path("out/.promoted").join(&old[1]), 100);

    let held_back = run(&lab, 9, json!({"keepRuns": 1, "promoteIf": {"minRows": 1000}}));
    assert_eq!(
        names(&lab.path("out/runs")),
        [old[0].clone(), old[1].clone(), held_back].into()
    );
    assert_whole(&lab.path("out/latest"));
}

#[test]
fn what_others_have_put_in_the_output_stays() {
    let lab = lab();
    let old = old_runs(&lab);
    let theirs = [
        format!("out/runs/{}/notes.txt", old[0]),
        format!("out/runs/{}/scores/mine.parquet", old[0]),
        "out/runs/archive/result.json".into(),
        "out/runs/0123456789abcdef0123/result.json".into(),
        "out/work/notebook/manifest".into(),
        "out/README".into(),
    ];
    for path in &theirs {
        age(&lab.write(path, "{}"), 100);
    }
    let mark = lab.path(&format!("out/runs/{}/result.json", old[1]));
    std::fs::write(&mark, with(read_json(&mark), json!({"formatVersion": 99})).to_string()).unwrap();
    std::fs::rename(lab.path("out/runs").join(&old[2]), lab.path("moved")).unwrap();
    std::os::unix::fs::symlink(lab.path("moved"), lab.path("out/runs").join(&old[2])).unwrap();

    run(&lab, 9, json!({"keepRuns": 1, "keepFor": "0s"}));
    assert!(theirs.iter().all(|path| lab.path(path).exists()));
    assert_eq!(
        names(&lab.path("out/runs").join(&old[0])),
        ["notes.txt".into(), "scores".into()].into()
    );
    assert_whole(mark.parent().unwrap());
    assert_whole(&lab.path("moved"));
    assert!(!lab.path("out/runs").join(&old[3]).exists());
}

#[test]
fn a_failure_is_recorded_with_the_work_files_until_those_count_as_abandoned() {
    let lab = lab();
    let failed = lab.run(&with(
        job(0, json!({})),
        json!({"train": {"treatment": {"control": "nobody"}}}),
    ));
    let work = lab.path("out/work").join(failed.status["runId"].as_str().unwrap());
    let record = read_json(work.join("failure.json"));
    assert_eq!(
        [&record["reason"], &record["message"]],
        ["InvalidInput", failed.failure()]
    );
    assert_eq!(record["spec"]["train"]["treatment"]["control"], "nobody");

    run(&lab, 1, json!({"keepRuns": 5}));
    assert!(work.exists());
    age(&work, 25);
    run(&lab, 1, json!({"keepRuns": 5}));
    assert!(!lab.path("out/work").exists());
}

#[test]
fn job_json_says_where_a_result_came_from_and_the_first_one_stands() {
    let lab = lab();
    let container = json!({"name": "worker", "env": [{"name": "KEY", "value": "secret"}]});
    let workers = json!({"workers": {"max": 3, "template": {"spec": {"containers": [container]}}}});
    let outcome = lab.run(&with(job(0, json!({})), workers));
    let record = read_json(outcome.folder().join("job.json"));
    assert_eq!(record["spec"], with(job(0, json!({})), json!({"workers": {"max": 3}})));
    assert_eq!(record["run"], outcome.status["runId"]);
    assert_eq!(
        [&record["name"], &record["version"]],
        ["test", env!("CARGO_PKG_VERSION")]
    );
    for field in ["train.input", "score.input"] {
        let file = &record["inputs"][field][0];
        assert!(file["path"].as_str().unwrap().ends_with("/data.csv"));
        assert_eq!(file["bytes"], lab.path("data.csv").metadata().unwrap().len());
    }
    let time = |field: &str| record[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(time("startTime") <= time("completionTime"));

    lab.run(&with(job(0, json!({})), json!({"trigger": "again"}))).result();
    assert_eq!(read_json(outcome.folder().join("job.json")), record);
}
