//! What the test suites share: made-up experiments, running the binary, and reading results.

// Each suite uses a part of this.
#![allow(dead_code)]

pub mod mistakes;
pub mod reading;
pub mod shipped;
pub mod table;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use policyjob_learn::numeric::signature::checksum;
use serde_json::{Value, json};

use super::support::table::Table;

pub const BINARY: &str = env!("CARGO_BIN_EXE_policyjob");

/// A file of the real data sets.
pub fn real_data(name: &str) -> PathBuf {
    Path::new(&std::env::var("POLICYJOB_TEST_DATA").expect("POLICYJOB_TEST_DATA")).join(name)
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// `base` with `changes` laid over it; a null removes a field.
pub fn with(mut base: Value, changes: Value) -> Value {
    let (Some(fields), Value::Object(changed)) = (base.as_object_mut(), &changes) else {
        return changes;
    };
    for (name, change) in changed {
        let old = fields.remove(name).unwrap_or_default();
        if !change.is_null() {
            fields.insert(name.clone(), with(old, change.clone()));
        }
    }
    base
}

/// A spec that trains a forest on a [`Table::experiment`] and scores it.
pub fn spec(data: impl AsRef<Path>) -> Value {
    let input = json!({"paths": [data.as_ref()]});
    json!({
        "train": {"input": input, "features": ["x*", "region"], "treatment": {"column": "arm", "control": "none"}, "outcome": {"column": "y"}, "learner": {"kind": "Forest"}},
        "score": {"input": input},
    })
}

/// The same with the default learner.
pub fn auto_spec(data: impl AsRef<Path>) -> Value {
    with(spec(data), json!({"train": {"learner": null}}))
}

pub fn hillstrom(data: impl AsRef<Path>) -> Value {
    let features = [
        "recency",
        "history_segment",
        "history",
        "mens",
        "womens",
        "zip_code",
        "newbie",
        "channel",
    ];
    with(
        spec(data),
        json!({"train": {"features": features, "treatment": {"column": "segment", "control": "No E-Mail"}, "outcome": {"column": "visit"}}}),
    )
}

/// Starbucks' job as a user would type it, with nothing in quotes, and with `rest` added to its spec.
pub fn starbucks(data: &Path, rest: &Value) -> String {
    let rest: String = rest
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| format!("  {name}: {value}\n"))
        .collect();
    let data = data.display();
    format!(
        "apiVersion: policyjob.dev/v1\nkind: PolicyJob\nmetadata: {{name: starbucks}}\nspec:\n  train:\n    input: {{paths: [{data}]}}\n    id: ID\n    \
         features: [V*]\n    treatment: {{column: Promotion, control: No}}\n    outcome: {{column: purchase}}\n    learner: {{kind: Forest, trees: 8}}\n  \
         decision: {{outcomeValue: 10, costs: {{Yes: 0.15}}}}\n  score: {{input: {{paths: [{data}]}}}}\n{rest}"
    )
}

pub fn manifest(name: &str, spec: &Value) -> String {
    json!({"apiVersion": "policyjob.dev/v1", "kind": "PolicyJob", "metadata": {"name": name}, "spec": spec}).to_string()
}

/// Polls until `probe` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, seconds: u64, mut probe: impl FnMut() -> Option<T>) -> T {
    let (deadline, mut pause) = (Instant::now() + Duration::from_secs(seconds), Duration::from_millis(5));
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(400));
    }
}

/// How a command that follows a job ended.
#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub status: Value,
    pub errors: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let errors = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(
            !errors.contains("panicked") && !errors.contains("internal error"),
            "{errors}"
        );
        Self {
            code: output.status.code(),
            status: serde_json::from_slice(&output.stdout).unwrap_or_default(),
            errors,
        }
    }
}

impl Outcome {
    #[track_caller]
    pub fn result(&self) -> &Value {
        assert_eq!(self.code, Some(0), "{}", self.errors);
        &self.status["result"]
    }

    /// Everything that must not depend on how the job ran, from a run that was really computed.
    #[track_caller]
    pub fn bits(&self) -> Value {
        assert_eq!(self.result()["reused"], false);
        with(self.result().clone(), json!({"path": null}))
    }

    pub fn folder(&self) -> PathBuf {
        self.result()["path"].as_str().unwrap().into()
    }

    pub fn record(&self) -> Value {
        read_json(self.folder().join("result.json"))
    }

    /// The tasks that the last driver ran in a stage.
    pub fn tasks(&self, stage: &str) -> u64 {
        let stages = self.record()["timings"]["stages"].as_array().unwrap().clone();
        stages
            .iter()
            .filter(|time| time["stage"] == stage)
            .map(|time| time["tasks"].as_u64().unwrap())
            .sum()
    }

    pub fn scores(&self) -> Table {
        Table::read_parquet(&self.folder().join("scores"))
    }

    pub fn evaluation(&self) -> Value {
        read_json(self.folder().join("evaluation.json"))
    }

    /// All warnings, a line each.
    pub fn warnings(&self) -> String {
        self.result();
        self.status["warnings"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|line| format!("{}\n", line.as_str().unwrap()))
            .collect()
    }

    /// What a command that reads the result prints.
    pub fn read_with(&self, command: &str) -> String {
        let output = Command::new(BINARY).arg(command).arg(self.folder()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The message of a job that failed.
    #[track_caller]
    pub fn failure(&self) -> &str {
        assert_eq!(
            (self.code, &self.status["phase"]),
            (Some(1), &json!("Failed")),
            "{}",
            self.errors
        );
        condition(&self.status, "Failed").unwrap()["message"].as_str().unwrap()
    }
}

/// The condition of this type, if it holds.
pub fn condition<'a>(status: &'a Value, type_: &str) -> Option<&'a Value> {
    status["conditions"]
        .as_array()?
        .iter()
        .find(|condition| condition["type"] == type_ && condition["status"] == "True")
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Checks that a run's folder holds every file that its commit mark lists, with its checksum.
#[track_caller]
pub fn assert_whole(run: &Path) {
    let record = read_json(run.join("result.json"));
    let files = record["files"].as_array().unwrap();
    assert!(files.iter().any(|file| file["path"] == "policy.json"));
    for file in files {
        assert_eq!(
            checksum(&std::fs::read(run.join(file["path"].as_str().unwrap())).unwrap()),
            file["sha256"]
        );
    }
}

/// How many trees the work files under an output path hold.
pub fn saved_trees(output: &Path) -> usize {
    let files = std::fs::read_dir(output.join("work"))
        .into_iter()
        .flatten()
        .flatten()
        .flat_map(|run| std::fs::read_dir(run.path()))
        .flatten()
        .flatten();
    files
        .filter(|file| file.file_name().to_string_lossy().starts_with("tree-"))
        .count()
}

/// A folder in which jobs run on this machine.
pub struct Lab(tempfile::TempDir);

impl Lab {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// Writes a job file. Unless the spec names one, it gets an output path that no other run has.
    pub fn job_file(&self, spec: &Value) -> PathBuf {
        let name = policyjob_protocol::id::random_name();
        self.write(
            &format!("{name}.yaml"),
            manifest("test", &with(json!({"output": {"path": name}}), spec.clone())),
        )
    }

    pub fn command(&self, file: &Path) -> Command {
        let mut command = Command::new(BINARY);
        command.arg("run").arg(file).arg("--json").env("TMPDIR", self.0.path());
        command
    }

    /// Runs another command than `run` on a spec, and returns its exit status and all that it printed.
    pub fn call(&self, arguments: &[&str], spec: &Value) -> (Option<i32>, String) {
        let output = Command::new(BINARY)
            .args(arguments)
            .arg(self.job_file(spec))
            .env("TMPDIR", self.0.path())
            .output()
            .unwrap();
        (
            output.status.code(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    }

    pub fn run_file(&self, file: &Path) -> Outcome {
        self.command(file).output().unwrap().into()
    }

    pub fn run_with(&self, spec: &Value, arguments: &[&str]) -> Outcome {
        self.command(&self.job_file(spec))
            .args(arguments)
            .output()
            .unwrap()
            .into()
    }

    pub fn run(&self, spec: &Value) -> Outcome {
        self.run_with(spec, &[])
    }
}
