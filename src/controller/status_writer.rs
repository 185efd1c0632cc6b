//! A job's status as last decided, which may be ahead of the cache: what is announced, and when it is written.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Resource;
use kube::api::DynamicObject;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;

use super::cache::job_resource;
use super::command::{Command, JobUid, Snapshot};
use crate::api::status::{JobState, PolicyJobStatus};

/// The least time between two writes of a status whose conditions have not changed.
const STATUS_INTERVAL: Time = Time::from_secs(1);

pub struct StatusWriter {
    pub job: ObjectReference,
    pub status: PolicyJobStatus,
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

    pub fn announce(&self, warning: bool, cause: Cause) -> Command {
        Command::Announce {
            job: self.job.clone(),
            warning,
            cause,
        }
    }

    /// Enters a state, and announces it if its reason is new.
    pub fn enter(&mut self, state: JobState, seen: &Snapshot, commands: &mut Vec<Command>) {
        let before = self.status.condition("Ready").map(|ready| ready.reason.clone());
        let was_limited = self.status.holds("QuotaLimited").is_some();
        let (word, warning) = match &state {
            JobState::Active {
                cause, stalled, quota, ..
            } => {
                commands.extend(
                    quota
                        .iter()
                        .filter(|_| !was_limited)
                        .map(|quota| self.announce(false, Cause::new("QuotaLimited", &quota.message))),
                );
                (
                    cause.reason,
                    *stalled || !["Starting", "Running", "WaitingForQuota"].contains(&cause.reason),
                )
            }
            JobState::Suspended => ("Suspended", false),
            JobState::Succeeded(_) => ("Succeeded", false),
            JobState::Failed(cause) => (cause.reason, true),
        };
        let ends = !matches!(state, JobState::Active { .. } | JobState::Suspended);
        self.status.enter(state, seen.wall_clock);
        if let Some(ready) = self
            .status
            .condition("Ready")
            .filter(|ready| ends || before.as_ref() != Some(&ready.reason))
        {
            commands.push(self.announce(warning, Cause::new(word, &ready.message)));
        }
    }

    pub fn is_written(&self) -> bool {
        self.written.as_ref() == Some(&self.status)
    }

    pub fn write_failed(&mut self) {
        self.written = None;
    }

    pub fn flush(&mut self, now: Time, commands: &mut Vec<Command>) {
        let gist = |status: &PolicyJobStatus| {
            (
                status.phase,
                status.observed_generation,
                status
                    .conditions
                    .iter()
                    .map(|condition| condition.reason.clone())
                    .collect::<Vec<_>>(),
            )
        };
        let urgent = self
            .written
            .as_ref()
            .is_some_and(|written| gist(written) != gist(&self.status));
        if !self.is_written() && (urgent || now - self.written_at >= STATUS_INTERVAL) {
            (self.written, self.written_at) = (Some(self.status.clone()), now);
            commands.push(Command::WriteStatus {
                job: self.job.clone(),
                status: Box::new(self.status.clone()),
            });
        }
    }
}
