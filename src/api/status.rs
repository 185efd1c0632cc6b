//! A PolicyJob's status, and the conditions that follow from each state. Its size has a fixed bound.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::View;
use policyjob_learn::phrase::shorten;
use policyjob_protocol::id::RunId;
use policyjob_worker::output::promotion::PromotionReason;
use policyjob_worker::output::record::{Published, Summary};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::conditions::{ConditionWriter, stored_time};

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
    /// Complete, Failed, Suspended, Ready, Reconciling, Stalled, QuotaLimited and Promoted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The name of the run's folder, once its inputs are pinned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// Inspect, Join, Profile, Lock, Grow, Allocate, Evaluate, Score or Commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<WorkerCounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<WorkerUsage>,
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

/// What the job's pods requested, over the time that they were on a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerUsage {
    pub cpu_seconds: f64,
    pub memory_gib_seconds: f64,
}

/// A job that is `HeldBack` has succeeded, and has missed `output.promoteIf`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum JobOutcome {
    Succeeded,
    HeldBack,
    Failed,
}

impl JobOutcome {
    pub(crate) const ALL: [Self; 3] = [Self::Succeeded, Self::HeldBack, Self::Failed];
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
    /// That of a job which waits, and not for quota.
    pub(crate) fn queued(cause: Cause, stalled: bool) -> Self {
        Self::Active {
            phase: Phase::Queued,
            cause,
            stalled,
            quota: None,
        }
    }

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
            // It is as its spec asks, so whatever waits for it to be ready may go on.
            Self::Suspended => &["Suspended", "Ready"],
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

    /// How the job ended, with the condition that says why.
    pub(crate) fn outcome(&self) -> Option<(JobOutcome, &Condition)> {
        if let Some(failed) = self.holds("Failed") {
            return Some((JobOutcome::Failed, failed));
        }
        let complete = self.holds("Complete")?;
        let not_wanted: &str = PromotionReason::NotWanted.into();
        Some(match self.condition("Promoted") {
            Some(gate) if gate.status == "False" && gate.reason != not_wanted => (JobOutcome::HeldBack, gate),
            _ => (JobOutcome::Succeeded, complete),
        })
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

    pub(crate) fn run(&self) -> Option<RunId> {
        RunId::parse(self.run_id.as_ref()?)
    }

    /// Within one run progress never falls, though a driver that resumes makes the blocks again.
    pub(crate) fn set_progress(&mut self, view: &View) {
        let shown = self.progress.as_ref().filter(|_| view.run == self.run());
        let reached = shown.and_then(|text| text.trim_end_matches('%').parse().ok());
        let percent = (view.progress * 100.0).floor().max(reached.unwrap_or(0.0));
        self.run_id = view.run.map(|run| run.to_string());
        self.stage = Some(view.stage.to_string());
        self.progress = Some(format!("{percent:.0}%"));
    }

    pub fn enter(&mut self, state: JobState, now: Timestamp) {
        let phase = state.phase();
        self.phase = Some(phase);
        self.set_conditions(&state, now);

        let now = stored_time(now);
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
            self.run_id = Some(published.run.to_string());
            self.result = Some(published.summary);
            self.progress = Some("100%".into());
        }
    }

    fn set_conditions(&mut self, state: &JobState, now: Timestamp) {
        let mut writer = ConditionWriter {
            conditions: &mut self.conditions,
            generation: self.observed_generation,
            now,
        };
        let cause = state.cause();
        for type_ in STATE_CONDITIONS {
            let holds = state.true_conditions().contains(&type_);
            match type_ {
                "Ready" => writer.set(type_, holds, &cause),
                _ => writer.set_flag(type_, holds, &cause),
            }
        }

        let quota = match state {
            JobState::Active { quota, .. } => quota.as_ref(),
            _ => None,
        };
        writer.set_flag("QuotaLimited", quota.is_some(), quota.unwrap_or(&cause));

        if let JobState::Succeeded(published) = state
            && let Some(promotion) = &published.promotion
        {
            let cause = Cause::new(promotion.reason.into(), &promotion.message);
            writer.set("Promoted", promotion.is_granted(), &cause);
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
        assert_eq!(enter(JobState::Suspended), "Ready Suspended");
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
