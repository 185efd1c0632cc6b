//! A local run that is disturbed while it trains.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, saved_trees, spec, wait_until, with};

const TREES: usize = 400;
const SLOWLY: [&str; 2] = ["--threads=1", "--block-bytes=100000"];

fn job(lab: &Lab) -> Value {
    with(
        spec(lab.write("data.csv", Table::experiment(20_000, 4).csv())),
        json!({"train": {"learner": {"trees": TREES}}}),
    )
}

fn signal(process: u32, signal: &str) {
    let kill = format!("kill -s {signal} {process}");
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

/// Starts the job, lets `strike` act while the run is paused with some trees saved, and waits for its end.
fn disturbed(lab: &Lab, job: &Value, arguments: &[&str], strike: impl FnOnce(&Child)) -> Outcome {
    let file = lab.job_file(&with(job.clone(), json!({"output": {"path": "out"}})));
    let run = lab
        .command(&file)
        .args(arguments)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("the first trees", 60, || {
        signal(run.id(), "STOP");
        let saved = saved_trees(&lab.path("out"));
        assert!(saved < TREES, "the run was over too soon");
        assert!(!lab.path("out/latest").exists(), "the run was over too soon");
        if saved == 0 {
            signal(run.id(), "CONT");
        }
        saved > 0
    });
    strike(&run);
    signal(run.id(), "CONT");
    run.wait_with_output().unwrap().into()
}

#[test]
fn after_ctrl_c_the_job_goes_on_from_its_checkpoint() {
    let lab = Lab::new();
    let job = job(&lab);
    let interrupted = disturbed(&lab, &job, &SLOWLY, |run| signal(run.id(), "INT"));
    assert!(interrupted.failure().contains("interrupted"));

    let resumed = lab.run(&with(job.clone(), json!({"output": {"path": "out"}})));
    let whole = lab.run(&job);
    assert_eq!(resumed.bits(), whole.bits());
    assert_eq!(resumed.tasks("Profile"), 0);
    assert!(resumed.tasks("Grow") < whole.tasks("Grow"));
}

#[test]
fn an_input_that_changes_mid_run_fails_the_job_and_is_named() {
    let lab = Lab::new();
    let job = with(job(&lab), json!({"score": null}));
    let outcome = disturbed(&lab, &job, &SLOWLY, |_| {
        lab.write("data.csv", Table::experiment(20_001, 4).csv());
    });
    assert!(
        outcome
            .failure()
            .contains("data.csv changed or was removed during the run")
    );
    assert!(!lab.path("out/latest.json").exists());
}

#[test]
fn damaged_work_files_are_made_again() {
    let lab = Lab::new();
    let job = job(&lab);
    let damage = |_: &Child| {
        let mut runs = std::fs::read_dir(lab.path("out/work")).unwrap();
        let run = runs.next().unwrap().unwrap().path();
        std::fs::write(run.join("tree-0"), "damaged").unwrap();
    };
    assert_eq!(
        disturbed(&lab, &job, &["--threads=1"], damage).bits(),
        lab.run(&job).bits()
    );
}

#[test]
fn a_killed_run_with_a_lost_work_file_mends_itself_and_its_temporary_folder_goes() {
    let lab = Lab::new();
    let job = job(&lab);
    let temporary_folders = || {
        let entries = std::fs::read_dir(lab.path("")).unwrap().flatten();
        entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with("policyjob-"))
            .count()
    };
    let file = lab.job_file(&with(job.clone(), json!({"output": {"path": "out"}})));
    let mut run = lab.command(&file).args(SLOWLY).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the first trees", 60, || saved_trees(&lab.path("out")) > 0);
    run.kill().unwrap();
    run.wait().unwrap();
    assert_eq!(temporary_folders(), 1);

    let work = std::fs::read_dir(lab.path("out/work"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    std::fs::remove_file(work.join("experiment")).unwrap();
    assert_eq!(lab.run_file(&file).bits(), lab.run(&job).bits());
    assert_eq!(temporary_folders(), 0);
}
