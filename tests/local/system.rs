//! Tests that need Linux programs: strace, unshare, lua5.1 and promtool. `.ci/run` installs them and runs these.

use std::path::Path;
use std::process::Command;

use policyjob::api::status::{JobState, Phase, PolicyJobStatus};
use policyjob_engine::cause::Cause;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{BINARY, Lab, Outcome, assert_whole, read_json, repository, spec, with};

const ARGUMENTS: [&str; 2] = ["--threads=1", "--split-bytes=6000"];

/// Runs a job file, and kills it as it makes one of these system calls for the `count`th time. False if it ends first.
fn run_and_kill(lab: &Lab, file: &Path, calls: &str, count: u32) -> bool {
    let injection = format!("inject={calls}:signal=KILL:when={count}");
    let output = Command::new("strace")
        .args(["-f", "-o", "/dev/null", "-e", &injection, BINARY, "run"])
        .arg(file)
        .args(ARGUMENTS)
        .env("TMPDIR", lab.path(""))
        .output()
        .unwrap();
    !output.status.success()
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_step_of_the_commit_leaves_latest_whole() {
    let lab = Lab::new();
    let job = with(
        spec(lab.write("data.csv", Table::experiment(600, 1).csv())),
        json!({"train": {"learner": {"kind": "Tree"}}}),
    );
    let job = with(job, json!({"output": {"path": "out"}}));
    let file = lab.job_file(&job);
    let expected = lab.run_with(&job, &ARGUMENTS);
    let mut moved = Vec::new();
    for calls in ["/^rename", "/^link", "/^symlink", "/^unlink", "fsync"] {
        for count in 1.. {
            std::fs::remove_dir_all(lab.path("out")).unwrap();
            let earlier = lab
                .run(&with(job.clone(), json!({"train": {"learner": {"seed": 1}}})))
                .folder();
            if !run_and_kill(&lab, &file, calls, count) {
                assert!(count > 1, "no {calls} call was struck");
                break;
            }
            assert_whole(&lab.path("out/latest"));
            let pointed = lab
                .path("out")
                .join(read_json(lab.path("out/latest.json"))["path"].as_str().unwrap());
            assert_whole(&pointed);
            moved.push(pointed != earlier);
            let again = lab.run_with(&job, &ARGUMENTS);
            assert_eq!(again.scores(), expected.scores());
            assert_eq!(again.result()["policySignature"], expected.result()["policySignature"]);
            assert_eq!(lab.path("out/latest").canonicalize().unwrap(), again.folder());
            assert!(!lab.path("out/work").exists());
        }
    }
    assert!(moved.contains(&true), "kills must land on both sides of the commit");
    assert!(moved.contains(&false), "kills must land on both sides of the commit");
}

#[test]
#[ignore = "needs unshare"]
fn a_full_disk_is_named_and_leaves_the_earlier_result_whole() {
    let lab = Lab::new();
    let job = |name: &str, rows| {
        with(
            spec(lab.write(name, Table::experiment(rows, 2).csv())),
            json!({"train": {"learner": {"kind": "Tree"}}, "output": {"path": "disk"}}),
        )
    };
    let script = r#"mkdir disk && mount -t tmpfs -o size=300k tmpfs disk && "$0" run "$1" >&2 && "$0" run "$2" --json; status=$?; cp -a disk kept; exit $status"#;
    let mut unshare = Command::new("unshare");
    unshare
        .args(["--map-root-user", "--mount", "sh", "-c", script, BINARY])
        .current_dir(lab.path(""));
    let outcome = Outcome::from(
        unshare
            .arg(lab.job_file(&job("small.csv", 1000)))
            .arg(lab.job_file(&job("large.csv", 40_000)))
            .output()
            .unwrap(),
    );
    assert!(outcome.failure().ends_with("the disk is full"), "{}", outcome.errors);
    assert_whole(&lab.path("kept/latest"));
    assert_eq!(read_json(lab.path("kept/latest/result.json"))["rows"]["scored"], 1000);
}

/// JSON as a Lua literal.
fn lua(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            let entries: String = fields
                .iter()
                .map(|(name, field)| format!("[{name:?}]={},", lua(field)))
                .collect();
            format!("{{{entries}}}")
        }
        Value::Array(items) => format!("{{{}}}", items.iter().map(|item| lua(item) + ",").collect::<String>()),
        Value::Null => "nil".into(),
        scalar => scalar.to_string(),
    }
}

/// What Argo CD's script says of a job at generation 2, whose status is of `observed_generation`.
fn health(observed_generation: i64, state: Option<JobState>) -> String {
    let mut status = PolicyJobStatus {
        observed_generation: Some(observed_generation),
        ..PolicyJobStatus::default()
    };
    if let Some(state) = state {
        status.enter(state, jiff::Timestamp::UNIX_EPOCH);
    }
    // Argo CD runs Lua 5.1, without the string library.
    let job = lua(&json!({"metadata": {"generation": 2}, "status": status}));
    let program = format!(
        "local h = setfenv(loadfile({:?}), {{obj = {job}, ipairs = ipairs}})() io.write(h.status, ': ', h.message)",
        repository("examples/gitops/argocd/health.lua")
    );
    String::from_utf8(Command::new("lua5.1").args(["-e", &program]).output().unwrap().stdout).unwrap()
}

#[test]
#[ignore = "needs lua5.1"]
fn argo_cd_reads_each_state_as_it_is_meant() {
    let cause = Cause::new("Why", "the cause");
    let succeeded = JobState::Succeeded(Box::default());
    let active = |stalled| {
        Some(JobState::Active {
            phase: Phase::Queued,
            cause: cause.clone(),
            stalled,
            quota: Some(cause.clone()),
        })
    };
    assert!(health(-1, None).starts_with("Progressing"));
    assert!(health(1, Some(succeeded.clone())).starts_with("Progressing"));
    assert!(health(2, Some(succeeded)).starts_with("Healthy"));
    assert!(health(2, Some(JobState::Suspended)).starts_with("Suspended"));
    assert_eq!(
        [health(2, active(false)), health(2, active(true))],
        ["Progressing: the cause", "Degraded: the cause"]
    );
    assert_eq!(health(2, Some(JobState::Failed(cause))), "Degraded: the cause");
}

#[test]
#[ignore = "needs promtool"]
fn prometheus_fires_each_alert_when_it_should() {
    let mut promtool = Command::new("promtool");
    promtool
        .args(["test", "rules"])
        .arg(repository("tests/local/repository/alerts.yaml"));
    let output = promtool.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
}
