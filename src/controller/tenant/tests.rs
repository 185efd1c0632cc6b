//! Objects go in and commands come out, with no cluster.

use clap::Parser;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, from_value, json};

use super::*;
use crate::api::status::{Phase, PolicyJobStatus};
use crate::controller::ControllerSettings;
use crate::controller::merge::merge;
use crate::controller::refusal::refusal;

pub fn settings() -> ControllerSettings {
    #[derive(Parser)]
    struct TestArguments {
        #[command(flatten)]
        settings: ControllerSettings,
    }
    TestArguments::parse_from([
        "controller",
        "--namespace=system",
        "--pod=p",
        "--name=policyjob",
        "--image=policyjob:1",
    ])
    .settings
}

pub fn spec(changes: Value) -> Value {
    let mut spec = json!({"score": {"input": {"paths": ["s3://b/in"]}, "policy": "s3://b/policy"}, "output": {"path": "s3://b/out"}});
    merge(&mut spec, &changes);
    spec
}

/// A namespace whose cache does not show the pods that are created, unless a test has it do so.
#[derive(Default)]
struct Bench {
    tenant: Tenant,
    jobs: Vec<Value>,
    quota: Option<Value>,
    created: usize,
    /// Those that it does show.
    pods: Vec<Arc<Pod>>,
}

impl Bench {
    fn apply(&mut self, name: &str, generation: i64, changes: Value) {
        self.jobs.retain(|job| job["metadata"]["name"] != name);
        self.jobs
            .push(json!({"metadata": {"name": name, "uid": name, "generation": generation}, "spec": spec(changes)}));
    }

    fn decide(&mut self, second: u64) -> Vec<Command> {
        let (settings, now) = (settings(), Time::from_secs(second));
        let seen = Snapshot {
            settings: &settings,
            authority: "CA",
            jobs: from_value(json!(self.jobs)).unwrap(),
            pools: Vec::new(),
            pods: self.pods.clone(),
            quotas: self
                .quota
                .iter()
                .map(|hard| from_value(json!({"metadata": {"name": "team"}, "spec": {"hard": hard}})).unwrap())
                .collect(),
            limit_ranges: Vec::new(),
            drivers: BTreeMap::new(),
            now,
            wall_clock: jiff::Timestamp::UNIX_EPOCH + now,
        };
        self.tenant.decide(&seen)
    }

    fn decide_and_create(&mut self, second: u64) {
        for command in self.decide(second) {
            if let Command::CreatePod { pod, .. } = command {
                let mut pod = Arc::unwrap_or_clone(pod);
                self.created += 1;
                pod.metadata.name = Some(self.created.to_string());
                self.tenant.fleet.created(pod, Time::from_secs(second));
            }
        }
    }

    fn status(&self, job: &str) -> &PolicyJobStatus {
        &self.tenant.jobs[&JobUid::new(Some(job))].ledger.status
    }

    fn state(&self, job: &str) -> (Phase, &str) {
        let ready = self
            .status(job)
            .conditions
            .iter()
            .find(|condition| condition.type_ == "Ready")
            .unwrap();
        (self.status(job).phase.unwrap(), &ready.reason)
    }
}

#[test]
fn pods_that_the_cache_has_not_shown_yet_count_against_the_quota() {
    let mut bench = Bench {
        quota: Some(json!({"requests.cpu": "3"})),
        ..Bench::default()
    };
    bench.apply("a", 1, json!({"workers": {"min": 8}}));
    (0..5).for_each(|second| bench.decide_and_create(second));
    assert_eq!(bench.created, 3);
    assert!(
        bench
            .status("a")
            .holds("QuotaLimited")
            .unwrap()
            .message
            .contains("ResourceQuota team has 0 of 3 requests.cpu")
    );
}

#[test]
fn a_job_that_cannot_run_says_why_and_stops_no_other() {
    let mut bench = Bench {
        quota: Some(json!({"requests.cpu": "1"})),
        ..Bench::default()
    };
    bench.apply("malformed", 1, json!({"score": 7}));
    bench.apply("unshared", 1, json!({"output": {"path": "/data/out"}}));
    bench.apply("poolless", 1, json!({"pool": "absent"}));
    bench.apply("large", 1, json!({"workers": {"resources": {"requests": {"cpu": 2}}}}));
    bench.apply("good", 1, json!({}));
    bench.apply("late", 1, json!({}));
    bench.decide_and_create(0);
    let expected = [
        (Phase::Failed, "InvalidSpec"),
        (Phase::Failed, "InvalidSpec"),
        (Phase::Queued, "PoolNotFound"),
        (Phase::Queued, "ExceedsQuota"),
        (Phase::Pending, "Starting"),
        (Phase::Queued, "WaitingForQuota"),
    ];
    assert_eq!(
        ["malformed", "unshared", "poolless", "large", "good", "late"].map(|job| bench.state(job)),
        expected
    );
    assert_eq!(bench.created, 1);
}

#[test]
fn time_queued_or_suspended_does_not_count_toward_the_deadline() {
    let mut bench = Bench {
        quota: Some(json!({"pods": "0"})),
        ..Bench::default()
    };
    let deadline = |suspend: bool| json!({"activeDeadlineSeconds": 10, "suspend": suspend});
    bench.apply("a", 1, deadline(false));
    bench.decide(0);
    bench.quota = None;
    bench.decide(100);
    bench.decide(106);
    bench.apply("a", 2, deadline(true));
    bench.decide(106);
    bench.apply("a", 3, deadline(false));
    bench.decide(200);
    bench.decide(203);
    assert_eq!(bench.state("a").0, Phase::Pending);
    bench.decide(204);
    assert_eq!(bench.state("a"), (Phase::Failed, "DeadlineExceeded"));
}

#[test]
fn only_the_computation_and_the_trigger_start_a_new_run() {
    let mut bench = Bench::default();
    let edits = [
        json!({}),
        json!({"workers": {"max": 3}, "pool": "default"}),
        json!({"trigger": "again"}),
        json!({"decision": {"outcomeValue": 2}}),
    ];
    let starts = |(generation, changes)| {
        bench.apply("a", generation, changes);
        bench
            .decide(0)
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
    let mut bench = Bench::default();
    bench.apply("a", 1, json!({}));
    bench.decide(0);
    bench
        .tenant
        .jobs
        .get_mut(&JobUid::new(Some("a")))
        .unwrap()
        .run
        .as_mut()
        .unwrap()
        .dry_run_answered(Err(refusal(403, "violates PodSecurity")), Time::ZERO);
    bench.decide(1);
    assert!(
        bench
            .status("a")
            .holds("Stalled")
            .unwrap()
            .message
            .ends_with("violates PodSecurity; set workers.template")
    );
    bench.decide(301);
    assert_eq!(bench.state("a"), (Phase::Failed, "WorkerRefused"));
}

#[test]
fn an_api_error_that_does_not_pass_is_shown() {
    let mut bench = Bench::default();
    bench.apply("a", 1, json!({"workers": {"initial": 1000}}));
    assert_eq!(
        bench
            .decide(0)
            .iter()
            .filter(|command| matches!(command, Command::CreatePod { .. }))
            .count(),
        20
    );
    for (second, reason) in [(1, "Starting"), (31, "WorkerRefused")] {
        let run = bench
            .tenant
            .jobs
            .get_mut(&JobUid::new(Some("a")))
            .unwrap()
            .run
            .as_mut()
            .unwrap();
        run.dry_run_answered(Err(refusal(500, "failed calling webhook")), Time::from_secs(second));
        bench.decide(second);
        assert_eq!(bench.state("a").1, reason);
    }
}

#[test]
fn a_job_whose_pod_cannot_start_gives_its_room_to_one_that_waits() {
    let mut bench = Bench {
        quota: Some(json!({"pods": "1"})),
        ..Bench::default()
    };
    bench.apply("broken", 1, json!({}));
    bench.decide_and_create(0);
    bench.apply("good", 1, json!({}));
    bench.decide(1);
    let mut pod = Pod::clone(&bench.tenant.fleet.pods[0]);
    pod.status = from_value(json!({"conditions": [{"type": "PodScheduled", "status": "False"}]})).unwrap();
    bench.pods.push(Arc::new(pod));
    let mut deletes = |second| {
        bench
            .decide(second)
            .iter()
            .any(|command| matches!(command, Command::DeletePod { .. }))
    };
    assert_eq!((2..100).find(|&second| deletes(second)), Some(35));
    bench.pods.clear();
    bench.decide_and_create(36);
    assert_eq!(
        [bench.state("broken"), bench.state("good")],
        [(Phase::Queued, "Unschedulable"), (Phase::Pending, "Starting")]
    );
}

#[test]
fn a_later_deadline_gives_a_failed_job_another_try() {
    let mut bench = Bench::default();
    bench.apply("a", 1, json!({"activeDeadlineSeconds": 1}));
    (0..2).for_each(|second| bench.decide_and_create(second));
    assert!(
        bench
            .status("a")
            .holds("Failed")
            .unwrap()
            .message
            .ends_with("change spec.trigger")
    );
    bench.apply("a", 2, json!({"activeDeadlineSeconds": 100}));
    bench.decide(2);
    assert_eq!(bench.state("a").0, Phase::Pending);
}
