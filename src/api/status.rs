//! A PolicyJob's status, and the conditions that follow from each state. Its size has a fixed bound.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::View;
use policyjob_learn::phrase::shorten;
use policyjob_worker::output::record::{Published, Summary};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_WARNINGS: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Pending,
    Queued,
    Running,
    Suspended,
    Succeeded,
    Failed,
}

/// What the job is doing, and its result. `policyjob run --json` prints the same object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyJobStatus {
    /// The generation that this status describes; -1 until the controller has seen the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// Complete, Failed, Suspended, Ready, Reconciling, Stalled and QuotaLimited.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Inspect, Profile, Lock, Grow, Allocate, Evaluate, Score or Commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<WorkerCounts>,
    /// When the job first left the queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When the job succeeded or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    /// The time that counts toward `activeDeadlineSeconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_seconds: Option<u32>,
    /// A hash of the spec that this status describes, by which the controller tells when to start a new run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec_hash: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Summary>,
}

/// Worker counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WorkerCounts {
    /// How many the job asks for.
    pub target: u32,
    /// How many are connected.
    pub running: u32,
    /// The most that were connected at one time.
    pub peak: u32,
}

/// A job's state, from which its phase and conditions follow.
#[derive(Clone, Debug, PartialEq)]
pub enum JobState {
    /// `stalled` says that the job cannot go on until someone changes something.
    Active {
        phase: Phase,
        cause: Cause,
        stalled: bool,
        quota: Option<Cause>,
    },
    Suspended,
    Succeeded(Box<Published>),
    Failed(Cause),
}

impl From<Result<Published, Cause>> for JobState {
    fn from(outcome: Result<Published, Cause>) -> Self {
        outcome.map_or_else(Self::Failed, |published| Self::Succeeded(Box::new(published)))
    }
}

impl PolicyJobStatus {
    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Some(Phase::Succeeded | Phase::Failed))
    }

    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }

    /// The condition of this type, if it holds.
    pub fn holds(&self, type_: &str) -> Option<&Condition> {
        self.condition(type_).filter(|condition| condition.status == "True")
    }

    /// Adds a warning unless it is there, in place of the oldest if there are many.
    pub fn warn(&mut self, warning: &str) {
        let warning = shorten(warning, 1_000);
        if !self.warnings.contains(&warning) {
            self.warnings
                .drain(..self.warnings.len().saturating_sub(MAX_WARNINGS - 1));
            self.warnings.push(warning);
        }
    }

    /// Marks the status as being about `generation`.
    pub fn observe(&mut self, generation: Option<i64>) {
        self.observed_generation = generation;
        self.conditions
            .iter_mut()
            .for_each(|condition| condition.observed_generation = generation);
    }

    pub fn enter(&mut self, state: JobState, now: Timestamp) {
        let now = Time(Timestamp::from_second(now.as_second()).unwrap_or(now));
        let (phase, cause, holding, quota): (_, _, &[&str], _) = match state {
            JobState::Active {
                phase,
                cause,
                stalled: false,
                quota,
            } => (phase, cause, &["Reconciling"], quota),
            JobState::Active {
                phase,
                cause,
                stalled: true,
                quota,
            } => (phase, cause, &["Stalled"], quota),
            JobState::Suspended => (
                Phase::Suspended,
                Cause::new("Suspended", "spec.suspend is true"),
                &["Suspended"],
                None,
            ),
            JobState::Failed(cause) => (Phase::Failed, cause, &["Failed", "Stalled"], None),
            JobState::Succeeded(published) => {
                let Published { summary, warnings } = *published;
                let cause = Cause::new(
                    if summary.reused { "Reused" } else { "Committed" },
                    format!("the result is in {}", summary.path),
                );
                warnings.iter().for_each(|warning| self.warn(warning));
                (self.result, self.progress) = (Some(summary), Some("100%".into()));
                (Phase::Succeeded, cause, &["Complete", "Ready"], None)
            }
        };
        self.phase = Some(phase);
        for type_ in ["Complete", "Failed", "Suspended", "Ready", "Reconciling", "Stalled"] {
            self.set(type_, holding.contains(&type_), &cause, &now);
        }
        self.set("QuotaLimited", quota.is_some(), quota.as_ref().unwrap_or(&cause), &now);
        if !matches!(phase, Phase::Queued | Phase::Suspended) {
            self.start_time.get_or_insert_with(|| now.clone());
        }
        self.completion_time = self.is_finished().then_some(now);
        if self.is_finished() || phase == Phase::Suspended {
            self.workers = Some(WorkerCounts {
                target: 0,
                running: 0,
                ..self.workers.unwrap_or_default()
            });
        }
    }

    /// `Ready` is always listed, and any other condition from the first time that it holds.
    fn set(&mut self, type_: &str, holds: bool, cause: &Cause, now: &Time) {
        let explained = holds || type_ == "Ready";
        let mut condition = Condition {
            type_: type_.into(),
            status: if holds { "True" } else { "False" }.into(),
            reason: cause.reason.into(),
            message: if explained {
                cause.message.clone()
            } else {
                String::new()
            },
            last_transition_time: now.clone(),
            observed_generation: self.observed_generation,
        };
        match self.conditions.iter_mut().find(|old| old.type_ == type_) {
            Some(old) => {
                if old.status == condition.status {
                    condition.last_transition_time = old.last_transition_time.clone();
                }
                *old = condition;
            }
            None if explained => self.conditions.push(condition),
            None => {}
        }
    }
}

impl PolicyJobStatus {
    pub fn set_progress(&mut self, view: &View) {
        (self.stage, self.progress) = (
            Some(view.stage.to_string()),
            Some(format!("{:.0}%", (view.progress * 100.0).floor())),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(status: &PolicyJobStatus) -> Vec<&str> {
        status
            .conditions
            .iter()
            .filter(|condition| condition.status == "True")
            .map(|condition| condition.type_.as_str())
            .collect()
    }

    #[test]
    fn each_state_has_the_conditions_that_flux_reads() {
        let (mut status, cause) = (PolicyJobStatus::default(), Cause::new("Why", "because"));
        let mut enter = |state| {
            status.enter(state, Timestamp::UNIX_EPOCH);
            holding(&status).join(" ")
        };
        let queued = JobState::Active {
            phase: Phase::Queued,
            cause: cause.clone(),
            stalled: false,
            quota: Some(cause.clone()),
        };
        assert_eq!(enter(queued), "Reconciling QuotaLimited");
        assert_eq!(enter(JobState::Suspended), "Suspended");
        assert_eq!(enter(JobState::Failed(cause)), "Failed Stalled");
        assert_eq!(enter(JobState::Succeeded(Box::default())), "Ready Complete");
    }

    #[test]
    fn warnings_are_bounded() {
        let mut status = PolicyJobStatus::default();
        (0..100).for_each(|number| status.warn(&number.to_string()));
        assert_eq!(
            (status.warnings.len(), status.warnings.last().unwrap().as_str()),
            (MAX_WARNINGS, "99")
        );
    }
}
