//! Tests that reach into the cluster that `tests/cluster/run` starts: its pod network, its keys and its nodes.

mod chart;
mod gitops;
pub mod helm;
pub mod minio;
mod network;
mod store;
mod tenants;
mod tokens;
mod upgrade;

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::harness::{succeeded, text};
use crate::support::repository;

/// Where the cluster keeps its keys and sockets.
fn folder() -> PathBuf {
    std::env::var("CLUSTER_DIR").unwrap().into()
}

/// Runs the script that manages the cluster.
pub fn control(arguments: &[&str]) {
    let status = Command::new(repository("tests/cluster/cluster"))
        .args(arguments)
        .status()
        .unwrap();
    assert!(status.success());
}

/// Sends a signal to a pod's first container, through its node's containerd.
pub fn signal(pod: &Value, signal: &str) {
    let socket = folder().join(text(&pod["spec"]["nodeName"])).join("containerd.sock");
    let container = text(&pod["status"]["containerStatuses"][0]["containerID"]).replace("containerd://", "");
    let mut kill = Command::new("ctr");
    kill.arg("-a").arg(socket);
    kill.args(["-n", "k8s.io", "task", "kill", "-s", signal, &container]);
    succeeded(kill.output().unwrap());
}

/// The id, on this machine, of the process in a pod's first container.
pub fn process_of(pod: &Value) -> u32 {
    let container = text(&pod["status"]["containerStatuses"][0]["containerID"]).replace("containerd://", "");
    let ids = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_in_container = |id: &u32| {
        std::fs::read_to_string(format!("/proc/{id}/cgroup")).is_ok_and(|groups| groups.contains(&container))
    };
    ids.filter(is_in_container).min().unwrap()
}
