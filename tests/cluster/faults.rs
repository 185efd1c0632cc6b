//! Pods die while a job runs, and the result is that of an undisturbed local run.

use std::cell::Cell;

use serde_json::Value;

use crate::harness::{
    SYSTEM, TestTenant, assert_adopted, force_delete, leader, metric_sum, name, names, system_pods, text, workers,
};
use crate::support::eventually;

#[test]
#[ignore = "needs a cluster"]
fn one_worker_is_force_deleted() {
    let tenant = TestTenant::alone("one-worker");
    let outcome = tenant.survives(|pods| {
        force_delete(&tenant.name, &names(&pods[..1]));
        tenant.assert_mid_run();
    });
    assert_eq!(workers(&outcome).len(), 3);
    assert_eq!(tenant.events("job", "WorkerLost").len(), 1);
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

/// The name of the shuffle pod that stores the most, once that is enough to be a block.
fn fullest_shuffle_pod() -> Option<String> {
    const ENOUGH_BYTES: u64 = 400_000;
    let stored = |pod: &Value| {
        let node = &pod["spec"]["nodeName"];
        metric_sum(&format!("policyjob_shuffle_stored_bytes{{node={node}}}")) as u64
    };
    let (bytes, fullest) = system_pods("shuffle")
        .iter()
        .map(|pod| (stored(pod), name(pod)))
        .max()?;
    (bytes > ENOUGH_BYTES).then_some(fullest)
}

#[test]
#[ignore = "needs a cluster"]
fn a_shuffle_pod_is_force_deleted_and_the_input_is_not_read_again() {
    let tenant = TestTenant::alone("shuffle");
    let done = |task: &str| metric_sum(&format!("policyjob_task_seconds_count{{task={task:?}}}"));
    let (mut gathers, mut scatters) = (0.0, 0.0);
    tenant.survives(|_| {
        // The fullest node is sure to hold training rows, which their workers must then put again.
        let victim = eventually("stored blocks", 30, fullest_shuffle_pod);
        (gathers, scatters) = (done("Gather"), done("Scatter"));
        force_delete(SYSTEM, &[victim]);
        tenant.assert_mid_run();
    });
    assert!(done("Gather") > gathers, "no block was put again");
    assert_eq!(done("Scatter"), scatters);
    assert!(!tenant.events("job", "BlocksLost").is_empty());
    assert!(tenant.events("job", "WaitingForShuffle").is_empty());
}

#[test]
#[ignore = "needs a cluster"]
fn the_controller_is_force_deleted_and_the_job_resumes_on_its_pinned_files_and_loses_no_progress() {
    let tenant = TestTenant::alone("controller");
    let mut before = Vec::new();
    let mut run = Value::Null;
    let outcome = tenant.survives(|pods| {
        before = names(pods);
        run = tenant.status("job")["runId"].clone();
        std::fs::copy(
            tenant.folder.join("data/first.csv"),
            tenant.folder.join("data/second.csv"),
        )
        .unwrap();
        force_delete(SYSTEM, &[leader()]);
        tenant.assert_mid_run();

        let reached = Cell::new(0);
        tenant.await_status("job", "the end", |status| {
            let percent = text(&status["progress"]).trim_end_matches('%').parse().unwrap();
            assert!(reached.replace(percent) <= percent, "{status}");
            percent == 100
        });
    });
    assert_adopted(&outcome, before);
    assert_eq!(outcome.status["runId"], run);
    assert_eq!(tenant.events("job", "Resumed").len(), 1);
    assert!(tenant.events("job", "WaitingForShuffle").is_empty());
}
