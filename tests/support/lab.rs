//! Running the binary in a temporary folder.

use std::path::{Path, PathBuf};
use std::process::Command;

use policyjob_protocol::id::random_name;
use serde_json::{Value, json};

use super::BINARY;
use super::outcome::Outcome;
use super::specs::{manifest, with};

/// How a command ended, and all that it printed on either stream.
pub struct Printed {
    pub code: Option<i32>,
    pub text: String,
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
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Writes a job file. Unless the spec names one, it gets an output path that no other run has.
    pub fn job_file(&self, spec: &Value) -> PathBuf {
        let name = random_name();
        let spec = with(json!({"output": {"path": name}}), spec.clone());
        self.write(&format!("{name}.yaml"), manifest("test", &spec))
    }

    /// The command that runs a job file and prints its status as JSON.
    pub fn command(&self, file: &Path) -> Command {
        let mut command = Command::new(BINARY);
        command.arg("run").arg(file).arg("--json").env("TMPDIR", self.0.path());
        command
    }

    /// Runs another command than `run` on a spec.
    pub fn call(&self, arguments: &[&str], spec: &Value) -> Printed {
        let output = Command::new(BINARY)
            .args(arguments)
            .arg(self.job_file(spec))
            .env("TMPDIR", self.0.path())
            .output()
            .unwrap();
        Printed {
            code: output.status.code(),
            text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        }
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
