//! What a job printed and wrote, and the checks that tests make of it.

use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::{Value, json};

use super::BINARY;
use super::result_files::read_json;
use super::specs::with;
use super::table::Table;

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
        assert!(!errors.contains("panicked"), "{errors}");
        assert!(!errors.contains("internal error"), "{errors}");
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

    /// The same, without what tells how the rows were kept.
    #[track_caller]
    pub fn bits_of_rows(&self) -> Value {
        with(self.bits(), json!({"joins": null, "deltaTables": null}))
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

    /// The findings' codes, in order.
    pub fn codes(&self) -> Vec<String> {
        let findings = self.record()["findings"].as_array().unwrap().clone();
        findings
            .iter()
            .map(|finding| finding["code"].as_str().unwrap().into())
            .collect()
    }

    /// The message of the first finding with a code.
    #[track_caller]
    pub fn finding(&self, code: &str) -> String {
        let record = self.record();
        let findings = record["findings"].as_array().unwrap();
        let finding = findings.iter().find(|finding| finding["code"] == code);
        let finding = finding.unwrap_or_else(|| panic!("no {code} in {findings:#?}"));
        finding["message"].as_str().unwrap().into()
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
        assert_eq!(self.code, Some(1), "{}", self.errors);
        assert_eq!(self.status["phase"], "Failed", "{}", self.errors);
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

/// A number of an evaluation.
pub struct Estimate {
    pub value: f64,
    pub standard_error: f64,
}

impl Estimate {
    #[track_caller]
    pub fn of(json: &Value) -> Self {
        Self {
            value: json["value"].as_f64().unwrap(),
            standard_error: json["standardError"].as_f64().unwrap(),
        }
    }
}

/// Checks that an estimate is within three standard errors of the truth, and that its error is small enough to tell.
#[track_caller]
pub fn assert_near(estimate: &Value, truth: f64, largest_error: f64) {
    let Estimate { value, standard_error } = Estimate::of(estimate);
    assert!(
        (value - truth).abs() < 3.0 * standard_error,
        "{estimate} against {truth}"
    );
    assert!(standard_error < largest_error, "{estimate} is too uncertain");
}
