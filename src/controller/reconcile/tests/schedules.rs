//! Schedules and `after`, with an API server that stores what it is told and a controller that may restart at any time.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::controller::fixtures::schedule_spec;

impl TestNamespace {
    fn schedule(&mut self, generation: i64, changes: Value) {
        let status = self.schedules.pop().map(|old| old["status"].clone());
        let metadata = json!({"name": "nightly", "uid": "s", "generation": generation, "creationTimestamp": "1970-01-01T00:00:00Z"});
        let mut spec = schedule_spec(json!({"schedule": "* * * * *"}));
        merge(&mut spec, &changes);
        self.schedules
            .push(json!({"metadata": metadata, "spec": spec, "status": status}));
    }

    /// Reconciles, and carries out the commands for which `arrives` holds. Returns the names of the jobs that it made.
    fn serve(&mut self, second: u64, mut arrives: impl FnMut() -> bool) -> Vec<String> {
        let mut created = Vec::new();
        for command in self.reconcile(second) {
            match command {
                Command::CreateJob { job, .. } if arrives() => {
                    let mut job = Value::clone(&job);
                    let name = job["metadata"]["name"].clone();
                    if self.jobs.iter().all(|other| other["metadata"]["name"] != name) {
                        let now = jiff::Timestamp::from_second(second as i64).unwrap().to_string();
                        let metadata = json!({"uid": name, "generation": 1, "creationTimestamp": now});
                        merge(&mut job, &json!({"metadata": metadata}));
                        self.jobs.push(job);
                        created.push(from_value(name).unwrap());
                    }
                }
                Command::WriteScheduleStatus { status, .. } if arrives() => self.schedules[0]["status"] = json!(status),
                Command::WriteScheduleStatus { .. } => self.reconciler.status_write_failed("s"),
                Command::WriteJobStatus { job, status } => {
                    if let Some(stored) = self.stored_job(job.name.as_deref()) {
                        stored["status"] = json!(status);
                    }
                }
                Command::DeleteJob { job } if arrives() => {
                    self.jobs.retain(|other| other["metadata"]["name"] != json!(job.name))
                }
                Command::StopDriver { job } => drop(self.drivers.remove(&job)),
                _ => {}
            }
        }
        created
    }

    fn stored_job(&mut self, name: Option<&str>) -> Option<&mut Value> {
        self.jobs
            .iter_mut()
            .find(|job| job["metadata"]["name"].as_str() == name)
    }

    fn end(&mut self, job: &str, outcome: Result<Published, Cause>) {
        let view = View {
            outcome: Some(outcome),
            ..View::default()
        };
        self.drivers.insert(JobUid::new(Some(job)), view);
    }

    /// Adds a run for a past day, from the schedule's first job.
    fn backfill(&mut self) {
        let mut job = self.jobs[0].clone();
        let metadata = json!({"name": "past", "uid": "past", "labels": {"policyjob.dev/backfill": "1969-01-01"}});
        merge(&mut job, &json!({"metadata": metadata, "status": null}));
        self.jobs.push(job);
    }

    fn ready(&self) -> String {
        let conditions = self.schedules[0]["status"]["conditions"].as_array().unwrap();
        let ready = conditions
            .iter()
            .find(|condition| condition["type"] == "Ready")
            .unwrap();
        format!(
            "{} {}",
            ready["status"].as_str().unwrap(),
            ready["reason"].as_str().unwrap()
        )
    }
}

#[test]
fn each_time_gets_one_job_through_restarts_and_lost_writes_though_jobs_are_deleted_at_once() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut namespace = TestNamespace::default();
    let template = json!({"spec": {"ttlSecondsAfterFinished": 0}});
    namespace.schedule(1, json!({"successfulJobsHistoryLimit": 0, "jobTemplate": template}));
    let mut created = Vec::new();
    for second in (0..31 * 60).step_by(3) {
        if rng.random_bool(0.1) {
            namespace.reconciler = NamespaceReconciler::default();
        }
        for job in namespace.serve(second, || rng.random_bool(0.5)) {
            namespace.end(&job, Ok(Published::default()));
            created.push(job);
        }
    }
    assert_eq!(
        created,
        Vec::from_iter((1..=30).map(|minute| format!("nightly-{minute}")))
    );
    assert!(namespace.jobs.len() < 3);
}

#[test]
fn a_bad_spec_stalls_a_schedule_only_until_it_is_mended_and_an_edit_counts_at_once() {
    let mut namespace = TestNamespace::default();
    namespace.schedule(1, json!({"jobTemplate": {"spec": {"output": {"path": "relative"}}}}));
    assert!(namespace.serve(61, || true).is_empty());
    assert_eq!(namespace.ready(), "False InvalidSpec");

    namespace.schedule(2, json!({"schedule": "@yearly"}));
    assert!(namespace.serve(62, || true).is_empty());
    assert_eq!(namespace.ready(), "True Scheduled");
    assert_eq!(
        namespace.schedules[0]["status"]["nextScheduleTime"],
        "1971-01-01T00:00:00Z"
    );

    namespace.schedule(3, json!({"schedule": "*/2 * * * *"}));
    assert_eq!(namespace.serve(120, || true), ["nightly-2"]);
}

#[test]
fn under_forbid_neither_a_time_nor_a_run_by_hand_overlaps_a_job() {
    let mut namespace = TestNamespace::default();
    namespace.schedule(1, json!({"concurrencyPolicy": "Forbid"}));
    namespace.serve(60, || true);
    let mut by_hand = namespace.jobs[0].clone();
    merge(
        &mut by_hand,
        &json!({"metadata": {"name": "by-hand", "uid": "by-hand"}}),
    );
    namespace.jobs.push(by_hand);
    assert!(namespace.serve(125, || true).is_empty());
    assert_eq!(namespace.state("by-hand"), (Phase::Queued, "WaitingForJob"));
    assert_eq!(namespace.ready(), "True WaitingForJob");

    namespace.end("nightly-1", Ok(Published::default()));
    assert!(namespace.serve(130, || true).is_empty());
    assert_eq!(namespace.state("by-hand").0, Phase::Pending);
    namespace.end("by-hand", Err(Cause::new("InvalidInput", "no such file")));
    assert_eq!(namespace.serve(135, || true), ["nightly-2"]);
    let last_job = &namespace.schedules[0]["status"]["lastJob"];
    assert_eq!([&last_job["name"], &last_job["outcome"]], ["by-hand", "Failed"]);
}

#[test]
fn under_replace_the_new_job_is_made_once_the_old_one_has_gone() {
    let mut namespace = TestNamespace::default();
    namespace.schedule(1, json!({"concurrencyPolicy": "Replace"}));
    namespace.serve(60, || true);
    namespace.serve(61, || true);
    assert!(namespace.serve(120, || true).is_empty() && namespace.jobs.is_empty());
    assert_eq!(namespace.serve(121, || true), ["nightly-2"]);
}

#[test]
fn a_run_for_a_past_day_is_not_replaced_and_mends_no_failure() {
    let mut namespace = TestNamespace::default();
    namespace.schedule(1, json!({"concurrencyPolicy": "Replace"}));
    namespace.serve(60, || true);
    namespace.backfill();
    namespace.apply("score", 1, json!({"after": ["nightly"]}));
    namespace.serve(61, || true);
    namespace.end("nightly-1", Err(Cause::new("InvalidInput", "no such file")));
    assert_eq!(namespace.serve(120, || true), ["nightly-2"]);

    namespace.end("past", Ok(Published::default()));
    namespace.serve(121, || true);
    assert_eq!(namespace.status("past").phase, Some(Phase::Succeeded));
    assert_eq!(namespace.schedules[0]["status"]["lastJob"]["outcome"], "Failed");
    assert!(namespace.status("score").holds("Stalled").is_some());
}

#[test]
fn an_old_job_that_runs_again_moves_latest_only_if_no_later_one_has_succeeded() {
    for later_succeeds in [false, true] {
        let mut namespace = TestNamespace::default();
        namespace.schedule(1, json!({}));
        for second in [60, 61, 120, 121] {
            namespace.serve(second, || true);
        }
        namespace.end("nightly-1", Err(Cause::new("InvalidInput", "no such file")));
        if later_succeeds {
            namespace.end("nightly-2", Ok(Published::default()));
        }
        namespace.serve(122, || true);

        let again = json!({"metadata": {"generation": 2}, "spec": {"trigger": "again"}});
        merge(namespace.stored_job(Some("nightly-1")).unwrap(), &again);
        let is_closed = namespace.reconcile(123).into_iter().find_map(|command| match command {
            Command::StartDriver { work, .. } => Some(work.gate.is_closed),
            _ => None,
        });
        assert_eq!(is_closed, Some(later_succeeds));
    }
}

#[test]
fn a_job_starts_once_all_that_it_comes_after_have_been_complete() {
    let mut namespace = TestNamespace::default();
    namespace.schedule(1, json!({}));
    namespace.apply("score", 1, json!({"after": ["train", "nightly"]}));
    namespace.apply("hen", 1, json!({"after": ["egg"]}));
    namespace.apply("egg", 1, json!({"after": ["hen"]}));
    let wait = |namespace: &mut TestNamespace, second| {
        namespace.serve(second, || true);
        namespace.status("score").condition("Ready").unwrap().message.clone()
    };
    assert!(wait(&mut namespace, 0).contains("not there yet"));
    assert!(namespace.status("hen").holds("Stalled").is_some());

    namespace.apply("train", 1, json!({}));
    assert!(wait(&mut namespace, 1).contains("\"train\" to be Complete"));
    namespace.end("train", Err(Cause::new("InvalidInput", "")));
    assert!(wait(&mut namespace, 2).contains("which has failed"));
    namespace.apply("train", 2, json!({"trigger": "again"}));
    wait(&mut namespace, 3);
    namespace.end("train", Ok(Published::default()));
    assert!(wait(&mut namespace, 60).contains("PolicySchedule \"nightly\""));

    wait(&mut namespace, 61);
    namespace.end("nightly-1", Ok(Published::default()));
    assert_eq!(wait(&mut namespace, 62), "workers are starting");
}
