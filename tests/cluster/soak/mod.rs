//! The slow faults, which need the cluster that `tests/cluster/run --soak` starts.

mod first_release;
mod hour;

use serde_json::Value;

use crate::harness::{
    SYSTEM, TestTenant, assert_adopted, force_delete, get, kubectl, leader, name, names, system_pods, text, workers,
};
use crate::own_cluster::{control, signal};
use crate::support::wait_until;

/// Runs a job with two replicas of the controller, and strikes the leader.
fn with_two_controllers(tenant: &TestTenant, strike: impl FnOnce(&Value)) {
    let scale = |replicas: usize| {
        kubectl(&[
            "-n",
            SYSTEM,
            "scale",
            "deployment",
            "policyjob",
            &format!("--replicas={replicas}"),
        ]);
        kubectl(&["-n", SYSTEM, "rollout", "status", "deployment/policyjob"]);
        wait_until("the replicas", 60, || system_pods("controller").len() == replicas);
    };
    scale(2);
    let mut before = Vec::new();
    let outcome = tenant.survives(|pods| {
        before = names(pods);
        strike(&get(SYSTEM, &["pod", &leader()]));
    });
    assert_adopted(&outcome, before);
    scale(1);
}

#[test]
#[ignore = "needs a cluster"]
fn the_leader_of_two_is_killed() {
    let tenant = TestTenant::alone("leader");
    with_two_controllers(&tenant, |old| {
        // With no chance to release the lease, which must then expire.
        signal(old, "STOP");
        force_delete(SYSTEM, &[name(old)]);
        tenant.assert_mid_run();
    });
}

#[test]
#[ignore = "needs a cluster"]
fn a_leader_that_wakes_up_deposed_exits() {
    let tenant = TestTenant::alone("deposed");
    with_two_controllers(&tenant, |old| {
        signal(old, "STOP");
        tenant.assert_mid_run();
        wait_until("a new leader", 60, || leader() != name(old));
        signal(old, "CONT");
        let last_words = || {
            get(SYSTEM, &["pod", &name(old)])["status"]["containerStatuses"][0]["lastState"]["terminated"]["message"]
                .clone()
        };
        wait_until("the old leader to exit", 60, || {
            text(&last_words()).contains("the lease was not renewed in time")
        });
    });
}

#[test]
#[ignore = "needs a cluster"]
fn a_worker_is_frozen() {
    let tenant = TestTenant::alone("frozen");
    let outcome = tenant.survives(|pods| {
        for pod in pods {
            signal(pod, "STOP");
        }
        tenant.assert_mid_run();
    });
    assert_eq!(workers(&outcome).len(), 4);
    assert!(outcome.errors.contains("was out of touch with the controller"));
}

#[test]
#[ignore = "needs a cluster"]
fn a_node_is_powered_off() {
    let tenant = TestTenant::alone("node");
    let node = if get(SYSTEM, &["pod", &leader()])["spec"]["nodeName"] == "node1" {
        "2"
    } else {
        "1"
    };
    tenant.survives(|pods| {
        assert!(pods.iter().any(|pod| pod["spec"]["nodeName"] == format!("node{node}")));
        control(&["stop-node", node]);
        tenant.assert_mid_run();
    });
    control(&["start-node", node]);
}
