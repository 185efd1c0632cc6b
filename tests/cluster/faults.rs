//! Pods die while a job runs, and the result is that of an undisturbed local run.

use serde_json::Value;

use crate::harness::{SYSTEM, TestTenant, kubectl, leader, name, system_pods, workers};
use crate::support::Outcome;

pub fn force_delete(namespace: &str, pods: &[String]) {
    kubectl(
        &[
            &["-n", namespace, "delete", "pod", "--force", "--grace-period=0"],
            &pods.iter().map(String::as_str).collect::<Vec<_>>()[..],
        ]
        .concat(),
    );
}

pub fn names(pods: &[Value]) -> Vec<String> {
    pods.iter().map(name).collect()
}

/// Checks that a new driver finished the job from the checkpoint, with the workers that the old one had.
pub fn assert_adopted(outcome: &Outcome, mut before: Vec<String>) {
    before.sort();
    assert_eq!(outcome.tasks("Profile"), 0);
    assert_eq!(
        workers(outcome).into_iter().map(|(name, _)| name).collect::<Vec<_>>(),
        before
    );
}

#[test]
#[ignore = "needs a cluster"]
fn one_worker_is_force_deleted() {
    let tenant = TestTenant::alone("one-worker");
    let outcome = tenant.survives(|pods| {
        force_delete(&tenant.name, &names(&pods[..1]));
        tenant.assert_mid_run();
    });
    assert_eq!(workers(&outcome).len(), 3);
}

#[test]
#[ignore = "needs a cluster"]
fn all_workers_are_force_deleted() {
    let tenant = TestTenant::alone("all-workers");
    let outcome = tenant.survives(|pods| {
        force_delete(&tenant.name, &names(pods));
        tenant.assert_mid_run();
    });
    assert_eq!(workers(&outcome).len(), 4);
}

#[test]
#[ignore = "needs a cluster"]
fn a_shuffle_pod_is_force_deleted() {
    let tenant = TestTenant::alone("shuffle");
    let gathers = || {
        crate::harness::metric("policyjob_task_seconds_count{task=\"Gather\"}")
            .iter()
            .sum::<f64>()
    };
    let mut before = 0.0;
    tenant.survives(|_| {
        // The fullest node is sure to hold training rows, which must then be rebuilt.
        let stored = |pod: &Value| {
            crate::harness::metric(&format!(
                "policyjob_shuffle_stored_bytes{{node={}}}",
                pod["spec"]["nodeName"]
            ))
            .iter()
            .sum::<f64>() as u64
        };
        let victim = crate::support::eventually("stored blocks", 30, || {
            system_pods("shuffle")
                .into_iter()
                .map(|pod| (stored(&pod), name(&pod)))
                .max()
                .filter(|(bytes, _)| *bytes > 400_000)
        });
        before = gathers();
        force_delete(SYSTEM, &[victim.1]);
        tenant.assert_mid_run();
    });
    assert!(gathers() > before, "no block was rebuilt");
}

#[test]
#[ignore = "needs a cluster"]
fn the_controller_is_force_deleted() {
    let (tenant, mut before) = (TestTenant::alone("controller"), Vec::new());
    let outcome = tenant.survives(|pods| {
        before = names(pods);
        force_delete(SYSTEM, &[leader()]);
        tenant.assert_mid_run();
    });
    assert_adopted(&outcome, before);
}
