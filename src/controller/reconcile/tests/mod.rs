//! Objects go in and commands come out, with no cluster.

mod pods;
mod schedules;

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::View;
use policyjob_worker::output::record::Published;
use serde_json::{Value, from_value, json};

use super::{Command, NamespaceReconciler, Refusal, Snapshot, Validator};
use crate::api::status::{Phase, PolicyJobStatus, WorkerUsage};
use crate::controller::ControllerSettings;
use crate::controller::fixtures::spec;
use crate::controller::resources::labels::JobUid;
use crate::controller::resources::merge::merge;

/// A namespace whose cache does not show the pods that are created, unless a test has it do so.
#[derive(Default)]
struct TestNamespace {
    reconciler: NamespaceReconciler,
    jobs: Vec<Value>,
    schedules: Vec<Value>,
    pools: Vec<Value>,
    claims: Vec<Value>,
    quota: Option<Value>,
    drivers: BTreeMap<JobUid, View>,
    /// That of the last reconcile.
    second: u64,
    created: usize,
    cached_pods: Vec<Arc<Pod>>,
}

impl TestNamespace {
    fn apply(&mut self, name: &str, generation: i64, changes: Value) {
        self.jobs.retain(|job| job["metadata"]["name"] != name);
        self.jobs
            .push(json!({"metadata": {"name": name, "uid": name, "generation": generation}, "spec": spec(changes)}));
    }

    fn reconcile(&mut self, second: u64) -> Vec<Command> {
        let settings = ControllerSettings::placeholder();
        let now = Time::from_secs(second);
        self.second = second;
        let snapshot = Snapshot {
            validator: Validator {
                settings: &settings,
                authority: "CA",
            },
            schedules: from_value(json!(self.schedules)).unwrap(),
            volume_claims: from_value(json!(self.claims)).unwrap(),
            space: BTreeMap::new(),
            jobs: from_value(json!(self.jobs)).unwrap(),
            pools: from_value(json!(self.pools)).unwrap(),
            pods: self.cached_pods.clone(),
            quotas: self
                .quota
                .iter()
                .map(|hard| from_value(json!({"metadata": {"name": "team"}, "spec": {"hard": hard}})).unwrap())
                .collect(),
            limit_ranges: Vec::new(),
            drivers: self.drivers.clone(),
            now,
            wall_clock: jiff::Timestamp::UNIX_EPOCH + now,
        };
        self.reconciler.reconcile(&snapshot)
    }

    fn reconcile_and_create(&mut self, second: u64) {
        for command in self.reconcile(second) {
            if let Command::CreatePod { pod, .. } = command {
                let mut pod = Arc::unwrap_or_clone(pod);
                self.created += 1;
                pod.metadata.name = Some(self.created.to_string());
                self.reconciler.pod_tracker.assume(pod, Time::from_secs(second));
            }
        }
    }

    fn refuse_pod(&mut self, job: &str, refusal: Refusal, second: u64) {
        let job = JobUid::new(Some(job));
        self.reconciler
            .admission_answered(&job, Err(refusal), Time::from_secs(second));
    }

    fn status(&self, job: &str) -> &PolicyJobStatus {
        &self.reconciler.jobs[&JobUid::new(Some(job))].writer.status
    }

    fn state(&self, job: &str) -> (Phase, &str) {
        let ready = self.status(job).condition("Ready").unwrap();
        (self.status(job).phase.unwrap(), &ready.reason)
    }
}

#[test]
fn pods_that_the_cache_has_not_shown_yet_count_against_the_quota() {
    let mut namespace = TestNamespace {
        quota: Some(json!({"requests.cpu": "3"})),
        ..TestNamespace::default()
    };
    namespace.apply("a", 1, json!({"workers": {"min": 8}}));
    for second in 0..5 {
        namespace.reconcile_and_create(second);
    }
    assert_eq!(namespace.created, 3);
    assert!(
        namespace
            .status("a")
            .holds("QuotaLimited")
            .unwrap()
            .message
            .contains("ResourceQuota team has 0 of 3 requests.cpu")
    );
}

#[test]
fn a_job_that_cannot_run_says_why_and_stops_no_other() {
    let mut namespace = TestNamespace {
        quota: Some(json!({"requests.cpu": "1"})),
        ..TestNamespace::default()
    };
    namespace.apply("malformed", 1, json!({"score": 7}));
    namespace.apply("unshared", 1, json!({"output": {"path": "/data/out"}}));
    namespace.apply("poolless", 1, json!({"pool": "absent"}));
    namespace.apply("large", 1, json!({"workers": {"resources": {"requests": {"cpu": 2}}}}));
    namespace.apply("good", 1, json!({}));
    namespace.apply("late", 1, json!({}));
    namespace.reconcile_and_create(0);
    let expected = [
        (Phase::Failed, "InvalidSpec"),
        (Phase::Failed, "InvalidSpec"),
        (Phase::Queued, "PoolNotFound"),
        (Phase::Queued, "ExceedsQuota"),
        (Phase::Pending, "Starting"),
        (Phase::Queued, "WaitingForQuota"),
    ];
    assert_eq!(
        ["malformed", "unshared", "poolless", "large", "good", "late"].map(|job| namespace.state(job)),
        expected
    );
    assert_eq!(namespace.created, 1);
}

#[test]
fn time_queued_or_suspended_does_not_count_toward_the_deadline() {
    let mut namespace = TestNamespace {
        quota: Some(json!({"pods": "0"})),
        ..TestNamespace::default()
    };
    let deadline = |suspend: bool| json!({"activeDeadlineSeconds": 10, "suspend": suspend});
    namespace.apply("a", 1, deadline(false));
    namespace.reconcile(0);
    namespace.quota = None;
    namespace.reconcile(100);
    namespace.reconcile(106);
    namespace.apply("a", 2, deadline(true));
    namespace.reconcile(106);
    namespace.apply("a", 3, deadline(false));
    namespace.reconcile(200);
    namespace.reconcile(203);
    assert_eq!(namespace.state("a").0, Phase::Pending);
    namespace.reconcile(204);
    assert_eq!(namespace.state("a"), (Phase::Failed, "DeadlineExceeded"));
}

#[test]
fn only_the_computation_and_the_trigger_start_a_new_run() {
    let mut namespace = TestNamespace::default();
    let edits = [
        json!({}),
        json!({"workers": {"max": 3}, "pool": "default"}),
        json!({"trigger": "again"}),
        json!({"decision": {"outcomeValue": 2}}),
    ];
    let starts = |(generation, changes)| {
        namespace.apply("a", generation, changes);
        namespace
            .reconcile(0)
            .iter()
            .any(|command| matches!(command, Command::StartDriver { .. }))
    };
    assert_eq!(
        (1..).zip(edits).map(starts).collect::<Vec<_>>(),
        [true, false, true, true]
    );
}

#[test]
fn a_pod_that_the_namespace_keeps_refusing_stalls_the_job_and_then_fails_it() {
    let mut namespace = TestNamespace::default();
    namespace.apply("a", 1, json!({}));
    namespace.reconcile(0);
    namespace.refuse_pod("a", Refusal::classify(403, "violates PodSecurity"), 0);
    namespace.reconcile(1);
    assert!(
        namespace
            .status("a")
            .holds("Stalled")
            .unwrap()
            .message
            .ends_with("violates PodSecurity; set workers.template")
    );
    namespace.reconcile(3600);
    assert_eq!(namespace.state("a"), (Phase::Pending, "WorkerRefused"));
    namespace.reconcile(3601);
    assert_eq!(namespace.state("a"), (Phase::Failed, "WorkerRefused"));
}

#[test]
fn an_api_error_that_does_not_pass_is_shown() {
    let mut namespace = TestNamespace::default();
    namespace.apply("a", 1, json!({"workers": {"initial": 1000}}));
    assert_eq!(
        namespace
            .reconcile(0)
            .iter()
            .filter(|command| matches!(command, Command::CreatePod { .. }))
            .count(),
        20
    );
    for (second, reason) in [(1, "Starting"), (31, "WorkerRefused")] {
        namespace.refuse_pod("a", Refusal::classify(500, "failed calling webhook"), second);
        namespace.reconcile(second);
        assert_eq!(namespace.state("a").1, reason);
    }
}

#[test]
fn a_job_whose_pod_cannot_start_gives_its_quota_to_one_that_waits() {
    let mut namespace = TestNamespace {
        quota: Some(json!({"pods": "1"})),
        ..TestNamespace::default()
    };
    namespace.apply("broken", 1, json!({}));
    namespace.reconcile_and_create(0);
    namespace.apply("good", 1, json!({}));
    namespace.reconcile(1);
    let mut pod = Pod::clone(&namespace.reconciler.pod_tracker.pods()[0]);
    pod.status = from_value(json!({"conditions": [{"type": "PodScheduled", "status": "False"}]})).unwrap();
    namespace.cached_pods.push(Arc::new(pod));
    let mut deletes = |second| {
        namespace
            .reconcile(second)
            .iter()
            .any(|command| matches!(command, Command::DeletePod { .. }))
    };
    assert_eq!((2..100).find(|&second| deletes(second)), Some(35));
    namespace.cached_pods.clear();
    namespace.reconcile_and_create(36);
    assert_eq!(
        [namespace.state("broken"), namespace.state("good")],
        [(Phase::Queued, "Unschedulable"), (Phase::Pending, "Starting")]
    );
}

#[test]
fn a_later_deadline_gives_a_failed_job_another_try() {
    let mut namespace = TestNamespace::default();
    namespace.apply("a", 1, json!({"activeDeadlineSeconds": 1}));
    for second in 0..2 {
        namespace.reconcile_and_create(second);
    }
    assert!(
        namespace
            .status("a")
            .holds("Failed")
            .unwrap()
            .message
            .ends_with("change spec.trigger")
    );
    namespace.apply("a", 2, json!({"activeDeadlineSeconds": 100}));
    namespace.reconcile(2);
    assert_eq!(namespace.state("a").0, Phase::Pending);
}
