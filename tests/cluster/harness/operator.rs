//! The operator as kubectl sees it: its pods, its leader and its metrics.

use serde_json::Value;

use super::kubectl::{get, items, text, try_kubectl};
use crate::support::wait_until;

/// The operator's namespace.
pub const SYSTEM: &str = "policyjob-system";

pub fn system_pods(component: &str) -> Vec<Value> {
    items(get(
        SYSTEM,
        &["pods", "-l", &format!("app.kubernetes.io/component={component}")],
    ))
}

pub fn leader() -> String {
    text(&get(SYSTEM, &["lease", "policyjob"])["spec"]["holderIdentity"])
}

/// The values of the leader's series that start with `prefix`.
pub fn metric(prefix: &str) -> Vec<f64> {
    let url = format!("/api/v1/namespaces/{SYSTEM}/pods/{}:8080/proxy/metrics", leader());
    let output = try_kubectl(&["get", "--raw", &url, "--request-timeout=5s"], "");
    let page = String::from_utf8_lossy(&output.stdout);
    page.lines()
        .filter(|line| line.starts_with(prefix))
        .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
        .collect()
}

/// The sum of the leader's series that start with `prefix`.
pub fn metric_sum(prefix: &str) -> f64 {
    metric(prefix).iter().sum()
}

/// Waits until a controller leads and has heard from a shuffle service on every node.
pub fn await_operator() {
    let nodes = items(get(SYSTEM, &["nodes"])).len();
    wait_until("the operator", 180, || {
        let settled = get(SYSTEM, &["daemonsets"])["items"][0]["status"]["updatedNumberScheduled"] == nodes;
        settled && metric("policyjob_shuffle_stored_bytes").len() == nodes
    });
}
