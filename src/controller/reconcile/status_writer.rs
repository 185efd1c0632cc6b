//! A job's status as last decided, which may be ahead of the cache: which events it causes, and when it is written.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Resource;
use kube::api::DynamicObject;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;

use super::command::{Command, EventType};
use super::pod_health::GATED;
use super::snapshot::Snapshot;
use crate::api::job::job_resource;
use crate::api::status::{JobOutcome, JobState, PolicyJobStatus};
use crate::controller::resources::labels::JobUid;

/// The least time between two writes of a status whose conditions have not changed.
const STATUS_INTERVAL: Time = Time::from_secs(1);
/// The reasons that an active job has when nothing is amiss.
const NORMAL_REASONS: [&str; 6] = [
    "Starting",
    "Running",
    "WaitingForQuota",
    "WaitingForJob",
    "WaitingForShuffleSpace",
    GATED,
];

pub(crate) struct StatusWriter {
    pub job: ObjectReference,
    pub status: PolicyJobStatus,
    /// What the API server has; `None` after a write that failed.
    written: Option<PolicyJobStatus>,
    written_at: Time,
}

impl StatusWriter {
    /// Starts from the stored status.
    pub fn new(object: &DynamicObject) -> Self {
        let status: PolicyJobStatus = serde_json::from_value(object.data["status"].clone()).unwrap_or_default();
        Self {
            job: object.object_ref(&job_resource()),
            written: Some(status.clone()),
            status,
            written_at: Time::ZERO,
        }
    }

    pub fn uid(&self) -> JobUid {
        JobUid::new(self.job.uid.as_deref())
    }

    /// The command that records an event about the job.
    pub(crate) fn event(&self, type_: EventType, cause: Cause) -> Command {
        Command::RecordEvent {
            about: self.job.clone(),
            type_,
            cause,
        }
    }

    /// Enters a state, and records an event if it is the last or its reason is new.
    pub fn enter(&mut self, state: JobState, snapshot: &Snapshot, commands: &mut Vec<Command>) {
        if let JobState::Active { quota: Some(quota), .. } = &state
            && self.status.holds("QuotaLimited").is_none()
        {
            commands.push(self.event(EventType::Normal, Cause::new("QuotaLimited", &quota.message)));
        }

        let old_reason = self.status.condition("Ready").map(|ready| ready.reason.clone());
        let is_last = matches!(state, JobState::Succeeded(_) | JobState::Failed(_));
        let type_ = event_type(&state);
        let reason = event_reason(&state);
        self.status.enter(state, snapshot.wall_clock);

        if let Some(ready) = self.status.condition("Ready")
            && (is_last || old_reason.as_ref() != Some(&ready.reason))
        {
            commands.push(self.event(type_, Cause::new(reason, &ready.message)));
        }
        if let Some((outcome, condition)) = self.status.outcome() {
            commands.push(Command::CountOutcome(outcome));
            if outcome == JobOutcome::HeldBack {
                commands.push(self.event(EventType::Warning, Cause::new("HeldBack", &condition.message)));
            }
        }
    }

    pub(crate) fn is_written(&self) -> bool {
        self.written.as_ref() == Some(&self.status)
    }

    pub(crate) fn write_failed(&mut self) {
        self.written = None;
    }

    /// Asks for a changed status to be written: at once after a transition, and otherwise when it is due.
    pub(crate) fn flush(&mut self, now: Time, commands: &mut Vec<Command>) {
        if self.is_written() {
            return;
        }
        let is_urgent = self
            .written
            .as_ref()
            .is_some_and(|written| is_transition(written, &self.status));
        if is_urgent || now - self.written_at >= STATUS_INTERVAL {
            self.written = Some(self.status.clone());
            self.written_at = now;
            commands.push(Command::WriteJobStatus {
                job: self.job.clone(),
                status: Box::new(self.status.clone()),
            });
        }
    }
}

/// Whether more has changed than numbers and messages.
fn is_transition(old: &PolicyJobStatus, new: &PolicyJobStatus) -> bool {
    let old_reasons = old.conditions.iter().map(|condition| &condition.reason);
    let new_reasons = new.conditions.iter().map(|condition| &condition.reason);
    let is_other_run = old.run_id != new.run_id;
    is_other_run
        || old.phase != new.phase
        || old.observed_generation != new.observed_generation
        || old_reasons.ne(new_reasons)
}

fn event_type(state: &JobState) -> EventType {
    match state {
        JobState::Active {
            cause, stalled: false, ..
        } if NORMAL_REASONS.contains(&cause.reason) => EventType::Normal,
        JobState::Suspended | JobState::Succeeded(_) => EventType::Normal,
        JobState::Active { .. } | JobState::Failed(_) => EventType::Warning,
    }
}

fn event_reason(state: &JobState) -> &'static str {
    match state {
        JobState::Active { cause, .. } | JobState::Failed(cause) => cause.reason,
        JobState::Suspended => "Suspended",
        JobState::Succeeded(_) => "Succeeded",
    }
}
