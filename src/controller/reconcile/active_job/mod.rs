//! A job while it is active: how many workers it wants, and what its driver and pods say of it.

mod replacement;
mod scale;
mod usage;

use std::sync::Arc;

use k8s_openapi::api::core::v1::PodSpec;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::{Event, PATIENCE, View};

use self::replacement::ReplacementPace;
pub use self::scale::Inadmissible;
use super::admission::PodAdmission;
use super::command::{Command, EventType};
use super::pod_tracker::{PodSummary, PodTracker};
use super::refusal::Refusal;
use super::snapshot::Snapshot;
use super::status_writer::StatusWriter;
use super::validation::ValidatedJob;
use crate::api::status::{JobState, Phase, PolicyJobStatus, WorkerCounts, WorkerUsage};
use crate::controller::allocation::cost::apply_defaults;
use crate::controller::allocation::ramp::{Ramp, TaskBacklog, WorkerBounds};
use crate::controller::allocation::space::SpaceAnswer;
use crate::controller::resources::volumes::ExclusiveClaim;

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
    replacements: ReplacementPace,
    exclusive_claim: Option<ExclusiveClaim>,
    /// What it waits for, if that is room in the shuffle services.
    awaited_space: Option<String>,
    usage: WorkerUsage,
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
            replacements: ReplacementPace::default(),
            exclusive_claim: None,
            awaited_space: None,
            usage: status.usage.unwrap_or_default(),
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
            self.replacements = ReplacementPace::default();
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

    pub(crate) fn awaited_space(&self) -> Option<&str> {
        self.awaited_space.as_deref()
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
        self.count_time(pod_tracker, writer, now, commands);
        self.follow_space(writer, snapshot, commands);
        self.follow_claim(writer, snapshot);

        self.pods = pod_tracker.reconcile_job(&self.validated.pod, &self.driver.workers, snapshot, commands);
        self.track_startup(now);
        let pods = &self.pods;
        for loss in &pods.losses {
            writer.status.warn(&loss.message);
        }
        for setback in [&pods.losses, &pods.endings, &pods.removals, &self.driver.setbacks]
            .into_iter()
            .flatten()
        {
            commands.push(writer.event(EventType::Warning, setback.clone()));
        }

        if let Some(change) = self.update_target(now) {
            commands.push(writer.event(EventType::Normal, change));
        }
        self.update_status(&mut writer.status);
        self.final_state(now)
    }

    /// Counts the time since the last call, for the deadline and for the usage.
    fn count_time(&mut self, pod_tracker: &PodTracker, writer: &StatusWriter, now: Time, commands: &mut Vec<Command>) {
        let elapsed = now - std::mem::replace(&mut self.observed_at, now);
        let has_left_queue = matches!(writer.status.phase, Some(Phase::Pending | Phase::Running));
        if has_left_queue && self.pods.all_unplaced().is_none() {
            self.active_time += elapsed;
        }

        let usage = usage::usage_of(pod_tracker.pods_of(&writer.uid()), elapsed);
        self.usage.cpu_seconds += usage.cpu_seconds;
        self.usage.memory_gib_seconds += usage.memory_gib_seconds;
        let pool = self.validated.spec.pool().into();
        commands.push(Command::CountUsage { pool, usage });
    }

    fn follow_space(&mut self, writer: &StatusWriter, snapshot: &Snapshot, commands: &mut Vec<Command>) {
        let request = self.driver.space;
        self.awaited_space = None;
        match snapshot
            .space
            .get(&writer.uid())
            .filter(|_| request.bytes > 0 && !request.is_granted)
        {
            Some(&SpaceAnswer::Granted(bytes)) => commands.push(Command::NotifyDriver {
                job: writer.uid(),
                event: Event::SpaceGranted {
                    wanted: request.bytes,
                    bytes,
                },
            }),
            Some(SpaceAnswer::Waiting(message)) => self.awaited_space = Some(message.clone()),
            None => {}
        }
    }

    fn follow_claim(&mut self, writer: &mut StatusWriter, snapshot: &Snapshot) {
        self.exclusive_claim = ExclusiveClaim::of(&self.validated.pod, &snapshot.volume_claims);
        self.bounds = WorkerBounds::of(self.validated.spec.workers());
        if let Some(claim) = self.exclusive_claim.as_ref().filter(|_| self.bounds.max > 1) {
            writer.status.warn(&claim.warning());
            if claim.is_for_one_pod {
                self.bounds.max = 1;
                self.bounds.min = self.bounds.min.min(1);
            }
        }
    }

    fn track_startup(&mut self, now: Time) {
        if self.pods.startup.is_some() {
            self.replacements.note_connection();
        }
        if let Some(cause) = self.pods.endings.last() {
            self.replacements.note_loss(cause, now);
        }
        if let Some(worker) = self.driver.workers.first() {
            self.slots = Some(worker.slots);
            self.start_failure = None;
        } else if let Some(cause) = self
            .pods
            .trouble
            .as_ref()
            .or(self.pods.unplaced.as_ref())
            .or(self.replacements.trouble())
        {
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
        status.usage = Some(usage::rounded(self.usage));
        // A driver that has not seen the checkpoint yet knows less than the status does.
        if self.driver.run != status.run() && self.driver.run.is_some()
            || self.driver.progress > 0.0
            || status.stage.is_none()
        {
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
            Some(cause) if self.driver.workers.is_empty() && self.pods.all_unplaced().is_none() => {
                let since = *self.stuck_since.get_or_insert(now);
                (now - since >= PATIENCE).then_some(JobState::Failed(cause))
            }
            _ => {
                self.stuck_since = None;
                None
            }
        }
    }

    /// Why a pod is not created, or does not start on its node. One that has no node may be waiting for one to be added.
    fn pod_trouble(&self) -> Option<&Cause> {
        let repeated_loss = self.replacements.trouble().filter(|_| self.driver.workers.is_empty());
        self.admission
            .forbidden()
            .or(self.pods.trouble.as_ref())
            .or(repeated_loss)
    }
}
