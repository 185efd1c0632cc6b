//! What users wrote and stored with a release keeps working. The fixtures are never regenerated, only added to.

use std::path::{Path, PathBuf};
use std::process::Command;

use policyjob::api::yaml;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{BINARY, Lab, assert_whole, read_json, repository, with};

/// A job that a release ran, and the result that it left.
struct StoredJob {
    lab: Lab,
    file: PathBuf,
    spec: Value,
    result: PathBuf,
    record: Value,
}

impl StoredJob {
    fn new(release: &str, name: &str) -> Self {
        let release = repository("tests/fixtures").join(release);
        let lab = Lab::new();
        let job = format!("{name}.yaml");
        for name in ["experiment.csv", "customers.csv", &job] {
            std::fs::copy(release.join(name), lab.path(name)).unwrap();
        }
        let file = lab.path(&job);
        let text = std::fs::read_to_string(&file).unwrap();
        let result = release.join(name);
        Self {
            lab,
            file,
            spec: yaml::documents(&text).unwrap()[0]["spec"].take(),
            record: read_json(result.join("result.json")),
            result,
        }
    }

    fn assert_runs(&self) {
        let rows = self.lab.run_file(&self.file).result()["rows"].clone();
        assert_eq!(rows, self.record["rows"], "{}", self.result.display());
    }

    fn assert_policy_gives_its_scores(&self) {
        let score = with(self.spec["score"].clone(), json!({"policy": self.result}));
        // A policy holds its terms, and no limits or exploration.
        let limits =
            ["budget", "capacity", "explore"].map(|field| (field.into(), self.spec["decision"][field].clone()));
        let decision = Value::Object(limits.into_iter().collect());
        let job = json!({"score": score, "decision": decision, "output": {"format": "Csv"}});
        let scored = self.lab.run(&job);

        let scores = |run: &Path| Table::read_csv(&run.join("scores/part-00000.csv"));
        let is_same = scores(&scored.folder()) == scores(&self.result);
        assert!(is_same, "{} gives other scores", self.result.display());
        assert_eq!(scored.result()["policySignature"], self.record["policySignature"]);
    }

    fn assert_contract_is_reused(&self) {
        let contract = self.result.join("contract.json");
        let changes = json!({"train": {"contract": contract}, "output": {"path": "again"}});
        let trained = self.lab.run(&with(self.spec.clone(), changes));
        assert_eq!(trained.result()["contractSignature"], self.record["contractSignature"]);
    }

    fn assert_prints(&self, command: &str, part: &str) {
        let output = Command::new(BINARY).arg(command).arg(&self.result).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert!(printed.contains(part), "{command} {}", self.result.display());
    }
}

#[test]
fn each_stored_job_still_runs_and_its_result_still_gives_the_same_scores() {
    let first = ["auto", "boosted", "forest", "tree", "optimal-tree"].map(|name| ("0.1.0", name));
    let second = ["auto", "programme"].map(|name| ("0.2.0", name));
    for (release, name) in first.into_iter().chain(second) {
        let job = StoredJob::new(release, name);
        assert_whole(&job.result);
        job.assert_runs();
        job.assert_policy_gives_its_scores();
        job.assert_contract_is_reused();
        job.assert_prints("show", "Rules");
        job.assert_prints("export", "(SELECT CASE");
    }
}

#[test]
fn a_stored_comparison_still_runs_and_opens() {
    let job = StoredJob::new("0.2.0", "comparison");
    job.assert_runs();
    job.assert_prints("show", "over old by -0.904 (-1.042 to -0.766)");
}
