//! A job while it is active: how many workers it wants, and what its driver and pods say of it.

mod scale;

use std::sync::Arc;

use k8s_openapi::api::core::v1::PodSpec;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::View;

pub use self::scale::Inadmissible;
use super::admission::PodAdmission;
use super::command::{Command, EventType};
use super::pod_health::UNSCHEDULABLE;
use super::pod_tracker::{PodSummary, PodTracker};
use super::refusal::Refusal;
use super::snapshot::Snapshot;
use super::status_writer::StatusWriter;
use super::validation::ValidatedJob;
use crate::api::status::{JobState, Phase, PolicyJobStatus, WorkerCounts};
use crate::controller::allocation::cost::apply_defaults;
use crate::controller::allocation::ramp::{Ramp, TaskBacklog, WorkerBounds};

/// How long a job with no worker waits for a pod that is refused or cannot start, before it fails.
const STUCK_TIMEOUT: Time = Time::from_secs(300);
/// How long a job may hold quota with pods that cannot start, while others wait for it.
const YIELD_AFTER: Time = Time::from_secs(30);

pub(crate) struct ActiveJob {
    pub(crate) validated: ValidatedJob,
    /// What the driver last said.
    pub driver: View,
    pub(crate) admission: PodAdmission,
    pods: PodSummary,
    bounds: WorkerBounds,
    ramp: Ramp,
    /// The time that counts toward the deadline, up to `observed_at`.
    active_time: Time,
    observed_at: Time,
    /// The slots of one worker, once one has connected.
    slots: Option<u32>,
    /// How long the latest worker took to start.
    startup: Time,
    /// Since when it has had no worker, for a cause that fails it in the end.
    stuck_since: Option<Time>,
    start_failure: Option<StartFailure>,
}

/// Why a job's pods did not start. It outlasts those pods, until a worker connects.
struct StartFailure {
    since: Time,
    cause: Cause,
}

impl ActiveJob {
    pub fn new(validated: ValidatedJob, status: &PolicyJobStatus, now: Time) -> Self {
        let bounds = WorkerBounds::of(validated.spec.workers());
        Self {
            validated,
            driver: View::default(),
            admission: PodAdmission::default(),
            pods: PodSummary::default(),
            ramp: Ramp::new(&bounds),
            bounds,
            active_time: Time::from_secs(status.active_seconds.unwrap_or(0).into()),
            observed_at: now,
            slots: None,
            startup: Time::ZERO,
            stuck_since: None,
            start_failure: None,
        }
    }

    /// Takes a changed spec that stands for the same run.
    pub(crate) fn update(&mut self, validated: ValidatedJob) {
        if validated.pod != self.validated.pod {
            self.admission.forget();
            self.stuck_since = None;
            self.start_failure = None;
        }
        self.bounds = WorkerBounds::of(validated.spec.workers());
        self.validated = validated;
    }

    /// The worker's pod as it would be admitted: as one was, or else as the LimitRanges suggest.
    pub(crate) fn expected_pod(&self, snapshot: &Snapshot) -> Arc<PodSpec> {
        if let Some(admitted) = self.admission.admitted()
            && (self.admission.was_admitted_lately(snapshot.now) || self.held() > 0)
        {
            return admitted.clone();
        }
        let mut pod = self.validated.pod.spec.clone().unwrap_or_default();
        apply_defaults(&mut pod, &snapshot.limit_ranges);
        Arc::new(pod)
    }

    pub fn held(&self) -> u32 {
        self.pods.workers.len() as u32
    }

    pub fn target(&self) -> u32 {
        self.ramp.target()
    }

    /// A job whose pods the namespace forbids claims no more quota than it has.
    pub(crate) fn demand(&self) -> u32 {
        match self.admission.forbidden() {
            Some(_) => self.target().min(self.held()),
            None => self.target(),
        }
    }

    /// Whether the job has had only pods that cannot start, for so long that others should go first.
    pub(crate) fn yields(&self, now: Time) -> bool {
        self.start_failure
            .as_ref()
            .is_some_and(|failure| now - failure.since >= YIELD_AFTER)
    }

    /// Takes in what the driver and the pods say, and returns the job's last state if it has ended.
    pub fn observe(
        &mut self,
        view: Option<&View>,
        pod_tracker: &mut PodTracker,
        writer: &mut StatusWriter,
        snapshot: &Snapshot,
        commands: &mut Vec<Command>,
    ) -> Option<JobState> {
        let now = snapshot.now;
        self.driver = view.cloned().unwrap_or_default();
        if matches!(writer.status.phase, Some(Phase::Pending | Phase::Running)) {
            self.active_time += now - self.observed_at;
        }
        self.observed_at = now;

        self.pods = pod_tracker.reconcile_job(&self.validated.pod, &self.driver.workers, snapshot, commands);
        self.track_startup(now);
        for loss in &self.pods.losses {
            writer.status.warn(&loss.message);
            commands.push(writer.event(EventType::Warning, loss.clone()));
        }

        if let Some(change) = self.update_target(now) {
            commands.push(writer.event(EventType::Normal, change));
        }
        self.update_status(&mut writer.status);
        self.final_state(now)
    }

    fn track_startup(&mut self, now: Time) {
        if let Some(worker) = self.driver.workers.first() {
            self.slots = Some(worker.slots);
            self.start_failure = None;
        } else if let Some(cause) = &self.pods.trouble {
            let since = self.start_failure.as_ref().map_or(now, |failure| failure.since);
            self.start_failure = Some(StartFailure {
                since,
                cause: cause.clone(),
            });
        }
        self.startup = self.pods.startup.unwrap_or(self.startup);
    }

    /// Moves the ramp, and describes the change if there is one.
    fn update_target(&mut self, now: Time) -> Option<Cause> {
        let load = TaskBacklog {
            waiting: self.driver.waiting,
            unfinished: self.driver.unfinished,
            slots: self.slots,
            progress: self.driver.progress,
            startup: self.startup,
        };
        let before = self.target();
        self.ramp.observe(&self.bounds, &load, now);
        let after = self.target();
        if after == before {
            return None;
        }

        let reason = if after > before {
            "TargetRaised"
        } else {
            "TargetLowered"
        };
        let tasks = load.unfinished;
        let message = format!("the target goes from {before} to {after} workers, for {tasks} task(s)");
        Some(Cause::new(reason, message))
    }

    fn update_status(&self, status: &mut PolicyJobStatus) {
        let running = self.driver.workers.len() as u32;
        let peak = running.max(status.workers.unwrap_or_default().peak);
        status.workers = Some(WorkerCounts {
            target: self.target(),
            running,
            peak,
        });
        status.active_seconds = Some(self.active_time.as_secs() as u32);
        // A driver that has not seen the checkpoint yet knows less than the status does.
        if self.driver.progress > 0.0 || status.stage.is_none() {
            status.set_progress(&self.driver);
        }
    }

    fn final_state(&mut self, now: Time) -> Option<JobState> {
        if let Some(outcome) = self.driver.outcome.clone() {
            return Some(outcome.into());
        }
        if let Some(limit) = self.validated.spec.active_deadline_seconds
            && self.active_time.as_secs() >= limit.into()
        {
            let message = format!("the job was active for longer than activeDeadlineSeconds, {limit}");
            return Some(JobState::Failed(Cause::new("DeadlineExceeded", message)));
        }
        if let Some(cause) = &self.pods.fatal {
            return Some(JobState::Failed(cause.clone()));
        }
        if let Some(Refusal::Invalid(cause)) = self.admission.refusal() {
            return Some(JobState::Failed(cause.clone()));
        }

        match self.pod_trouble().cloned() {
            // An unschedulable pod may be waiting for a node to be added, so it never fails the job.
            Some(cause) if cause.reason != UNSCHEDULABLE && self.driver.workers.is_empty() => {
                let since = *self.stuck_since.get_or_insert(now);
                (now - since >= STUCK_TIMEOUT).then_some(JobState::Failed(cause))
            }
            _ => {
                self.stuck_since = None;
                None
            }
        }
    }

    /// Why a pod is not created, or does not start.
    fn pod_trouble(&self) -> Option<&Cause> {
        self.admission.forbidden().or(self.pods.trouble.as_ref())
    }
}
