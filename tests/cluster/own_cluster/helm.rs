//! Calling Helm on the test cluster.

use std::process::{Command, Output};

use serde_json::Value;

use crate::harness::{SYSTEM, await_operator, kubeconfig, succeeded, system_pods};
use crate::support::{Lab, repository, wait_until};

pub fn chart() -> String {
    repository("charts/policyjob").to_str().unwrap().into()
}

pub fn helm_in(namespace: &str, arguments: &[&str]) -> Output {
    Command::new("helm")
        .args(["--kubeconfig", &kubeconfig(), "--namespace", namespace])
        .args(arguments)
        .output()
        .unwrap()
}

pub fn helm(arguments: &[&str]) -> Output {
    helm_in(SYSTEM, arguments)
}

pub fn with_chart(command: &str, more: &[&str]) -> Output {
    helm(&[&[command, "policyjob", &chart()], more].concat())
}

/// Those that the release was given.
pub fn values() -> Value {
    serde_json::from_str(&succeeded(helm(&["get", "values", "policyjob", "--output=json"]))).unwrap()
}

/// The release with some other values, until this is dropped.
pub struct ChangedRelease {
    earlier: Value,
}

fn upgrade(flags: &[&str]) {
    succeeded(with_chart("upgrade", &[flags, &["--wait"]].concat()));
    let is_staying = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_null();
    wait_until("the old controller to go", 120, || {
        system_pods("controller").iter().all(is_staying)
    });
    await_operator();
}

impl ChangedRelease {
    pub fn new(settings: &str) -> Self {
        let earlier = values();
        upgrade(&["--reuse-values", "--set", settings]);
        Self { earlier }
    }
}

impl Drop for ChangedRelease {
    fn drop(&mut self) {
        let lab = Lab::new();
        let file = lab.write("values.json", self.earlier.to_string());
        upgrade(&["--values", file.to_str().unwrap()]);
    }
}
