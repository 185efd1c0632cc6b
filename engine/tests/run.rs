//! The engine by itself takes a job from its spec to a committed result, with no command and no cluster.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use policyjob_engine::driver::RetryPolicy;
use policyjob_engine::local::{self, Kernel, Options, Resources};
use policyjob_engine::plan;
use policyjob_engine::plan::layout::Tuning;
use policyjob_engine::spec::Computation;
use serde_json::{Value, from_value, json};

const ROWS: u32 = 2_000;

/// An experiment in which a coupon adds 5 to what the young spend, and takes 5 from what the old do.
fn experiment() -> String {
    let mut text = String::from("age,arm,spend\n");
    for row in 0..ROWS {
        let age = if row % 4 == 0 { 25 } else { 65 };
        let has_coupon = row / 4 % 2 == 1;
        let arm = if has_coupon { "coupon" } else { "none" };
        let effect = match (has_coupon, age) {
            (false, _) => 0,
            (true, 25) => 5,
            (true, _) => -5,
        };
        let noise = i64::from(row % 3);
        writeln!(text, "{age},{arm},{}", 20 + effect + noise).unwrap();
    }
    text
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[tokio::test]
async fn a_spec_becomes_a_committed_policy_that_treats_only_those_who_gain() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("experiment.csv"), experiment()).unwrap();
    std::fs::write(folder.path().join("customers.csv"), "age\n25\n65\n65\n").unwrap();

    let train = json!({
        "input": {"paths": ["experiment.csv"]},
        "features": ["age"],
        "treatment": {"column": "arm", "control": "none"},
        "outcome": {"column": "spend"},
        "learner": {"kind": "Tree", "maxDepth": 1},
    });
    let score = json!({"input": {"paths": ["customers.csv"]}});
    let output = json!({"path": "out", "format": "Csv"});
    let spec = Computation {
        evaluate: None,
        report: None,
        fail_on: &[],
        train: Some(&from_value(train).unwrap()),
        decision: None,
        score: Some(&from_value(score).unwrap()),
        output: &from_value(output).unwrap(),
    };
    let tuning = Tuning::default();
    let job = plan::job(spec, Some(folder.path()), &tuning).unwrap();

    let retry_policy = RetryPolicy {
        backoff_limit: 0,
        speculation: false,
    };
    let options = Options {
        workers: None,
        resources: Resources {
            threads: 2,
            kernel: Kernel::Scalar,
            cache_bytes: 64 << 20,
        },
        tuning,
    };
    let never_interrupted = std::future::pending();
    let run = local::run(job, retry_policy, options, Arc::default(), never_interrupted, |_| {});
    let summary = run.await.unwrap().outcome.unwrap().summary;

    assert_eq!(summary.rows.read, u64::from(ROWS));
    assert_eq!(summary.root_split.unwrap().feature, "age");
    let expected_actions = BTreeMap::from([("coupon".to_owned(), 1), ("none".to_owned(), 2)]);
    assert_eq!(summary.decision.unwrap().actions, expected_actions);

    let output_folder = folder.path().join("out");
    let latest = read_json(&output_folder.join("latest.json"));
    let run_folder = output_folder.join(latest["path"].as_str().unwrap());
    let result = read_json(&run_folder.join("result.json"));
    assert_eq!(result["policySignature"], summary.policy_signature);

    let files = result["files"].as_array().unwrap();
    let mut paths = files.iter().map(|file| file["path"].as_str().unwrap());
    let score_file = paths.find(|path| path.starts_with("scores/")).unwrap();
    let scores = std::fs::read_to_string(run_folder.join(score_file)).unwrap();
    let unquoted = scores.replace('"', "");
    let first_two_columns: Vec<Vec<&str>> = unquoted.lines().map(|line| line.split(',').take(2).collect()).collect();
    assert_eq!(
        first_two_columns,
        [["age", "action"], ["25", "coupon"], ["65", "none"], ["65", "none"]]
    );
}
