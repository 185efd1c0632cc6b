//! Calling kubectl on the test cluster, and reading the objects that it prints.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

pub fn kubeconfig() -> String {
    std::env::var("POLICYJOB_TEST_KUBECONFIG").expect("run these tests with tests/cluster/run")
}

pub fn try_kubectl(arguments: &[&str], input: &str) -> Output {
    let mut command = Command::new("kubectl");
    command
        .args(["--kubeconfig", &kubeconfig()])
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

#[track_caller]
pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn kubectl(arguments: &[&str]) -> String {
    succeeded(try_kubectl(arguments, ""))
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

#[track_caller]
pub fn get(namespace: &str, what: &[&str]) -> Value {
    serde_json::from_str(&kubectl(&[&["-n", namespace, "get", "-o", "json"], what].concat())).unwrap()
}

pub fn items(list: Value) -> Vec<Value> {
    list["items"].as_array().unwrap().clone()
}

pub fn name(object: &Value) -> String {
    text(&object["metadata"]["name"])
}

pub fn names(objects: &[Value]) -> Vec<String> {
    objects.iter().map(name).collect()
}

pub fn force_delete(namespace: &str, pods: &[String]) {
    let mut arguments = vec!["-n", namespace, "delete", "pod", "--force", "--grace-period=0"];
    arguments.extend(pods.iter().map(String::as_str));
    kubectl(&arguments);
}

/// Whether kubectl ends well with these arguments.
pub fn kubectl_succeeds(arguments: &[&str]) -> bool {
    try_kubectl(arguments, "").status.success()
}
