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
const MAX_WARNING_LENGTH: usize = 1_000;

/// The conditions that follow from a job's state alone, in the order in which they are first listed.
const STATE_CONDITIONS: [&str; 6] = ["Complete", "Failed", "Suspended", "Ready", "Reconciling", "Stalled"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Pending,
    Queued,
    Running,
    Suspended,
    Succeeded,
    Failed,
}

impl Phase {
    pub(crate) const ALL: [Self; 6] = [
        Self::Pending,
        Self::Queued,
        Self::Running,
        Self::Suspended,
        Self::Succeeded,
        Self::Failed,
    ];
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
    /// Inspect, Join, Profile, Lock, Grow, Allocate, Evaluate, Score or Commit.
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
    Active {
        phase: Phase,
        cause: Cause,
        /// Whether the job cannot go on until someone changes something.
        stalled: bool,
        /// Why a quota holds the job below the workers that it asks for.
        quota: Option<Cause>,
    },
    Suspended,
    Succeeded(Box<Published>),
    Failed(Cause),
}

impl JobState {
    fn phase(&self) -> Phase {
        match self {
            Self::Active { phase, .. } => *phase,
            Self::Suspended => Phase::Suspended,
            Self::Succeeded(_) => Phase::Succeeded,
            Self::Failed(_) => Phase::Failed,
        }
    }

    fn cause(&self) -> Cause {
        match self {
            Self::Active { cause, .. } | Self::Failed(cause) => cause.clone(),
            Self::Suspended => Cause::new("Suspended", "spec.suspend is true"),
            Self::Succeeded(published) => {
                let summary = &published.summary;
                let reason = if summary.reused { "Reused" } else { "Committed" };
                Cause::new(reason, format!("the result is in {}", summary.path))
            }
        }
    }

    /// Those of the [`STATE_CONDITIONS`] that hold.
    fn true_conditions(&self) -> &'static [&'static str] {
        match self {
            Self::Active { stalled: false, .. } => &["Reconciling"],
            Self::Active { stalled: true, .. } => &["Stalled"],
            Self::Suspended => &["Suspended"],
            Self::Succeeded(_) => &["Complete", "Ready"],
            Self::Failed(_) => &["Failed", "Stalled"],
        }
    }
}

impl From<Result<Published, Cause>> for JobState {
    fn from(outcome: Result<Published, Cause>) -> Self {
        match outcome {
            Ok(published) => Self::Succeeded(Box::new(published)),
            Err(cause) => Self::Failed(cause),
        }
    }
}

impl PolicyJobStatus {
    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Some(Phase::Succeeded | Phase::Failed))
    }

    pub(crate) fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }

    /// The condition of this type, if it holds.
    pub(crate) fn holds(&self, type_: &str) -> Option<&Condition> {
        self.condition(type_).filter(|condition| condition.status == "True")
    }

    /// Adds a warning unless it is there, in place of the oldest if there are many.
    pub(crate) fn warn(&mut self, warning: &str) {
        let warning = shorten(warning, MAX_WARNING_LENGTH);
        if !self.warnings.contains(&warning) {
            let excess = (self.warnings.len() + 1).saturating_sub(MAX_WARNINGS);
            self.warnings.drain(..excess);
            self.warnings.push(warning);
        }
    }

    /// Marks the status as being about `generation`.
    pub fn observe(&mut self, generation: Option<i64>) {
        self.observed_generation = generation;
        for condition in &mut self.conditions {
            condition.observed_generation = generation;
        }
    }

    pub(crate) fn set_progress(&mut self, view: &View) {
        let percent = (view.progress * 100.0).floor();
        self.stage = Some(view.stage.to_string());
        self.progress = Some(format!("{percent:.0}%"));
    }

    pub fn enter(&mut self, state: JobState, now: Timestamp) {
        // The API server keeps only whole seconds.
        let now = Time(Timestamp::from_second(now.as_second()).unwrap_or(now));
        let phase = state.phase();
        self.phase = Some(phase);
        self.set_conditions(&state, &now);

        if !matches!(phase, Phase::Queued | Phase::Suspended) {
            self.start_time.get_or_insert_with(|| now.clone());
        }
        self.completion_time = self.is_finished().then_some(now);
        if self.is_finished() || phase == Phase::Suspended {
            let workers = self.workers.get_or_insert_default();
            workers.target = 0;
            workers.running = 0;
        }

        if let JobState::Succeeded(published) = state {
            for warning in &published.warnings {
                self.warn(warning);
            }
            self.result = Some(published.summary);
            self.progress = Some("100%".into());
        }
    }

    fn set_conditions(&mut self, state: &JobState, now: &Time) {
        let cause = state.cause();
        for type_ in STATE_CONDITIONS {
            let holds = state.true_conditions().contains(&type_);
            self.set_condition(type_, holds, &cause, now);
        }

        let quota = match state {
            JobState::Active { quota, .. } => quota.as_ref(),
            _ => None,
        };
        self.set_condition("QuotaLimited", quota.is_some(), quota.unwrap_or(&cause), now);
    }

    /// `Ready` is always listed, and any other condition from the first time that it holds.
    fn set_condition(&mut self, type_: &str, holds: bool, cause: &Cause, now: &Time) {
        let is_explained = holds || type_ == "Ready";
        let status = if holds { "True" } else { "False" };
        let message = if is_explained { &cause.message } else { "" };
        let mut condition = Condition {
            type_: type_.into(),
            status: status.into(),
            reason: cause.reason.into(),
            message: message.into(),
            last_transition_time: now.clone(),
            observed_generation: self.observed_generation,
        };

        if let Some(old) = self.conditions.iter_mut().find(|old| old.type_ == type_) {
            if old.status == condition.status {
                condition.last_transition_time = old.last_transition_time.clone();
            }
            *old = condition;
        } else if is_explained {
            self.conditions.push(condition);
        }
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
        let mut status = PolicyJobStatus::default();
        let cause = Cause::new("Why", "because");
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
        for number in 0..100 {
            status.warn(&number.to_string());
        }
        assert_eq!(status.warnings.len(), MAX_WARNINGS);
        assert_eq!(status.warnings.last().unwrap(), "99");
    }
}
