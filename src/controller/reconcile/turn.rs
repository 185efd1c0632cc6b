//! What a job waits for before it starts: the jobs that it comes `after`, and under `Forbid` the others of its schedule.

use std::collections::{BTreeMap, BTreeSet};

use policyjob_engine::cause::Cause;
use policyjob_learn::phrase::quote;

use super::job::JobReconciler;
use super::schedule::ScheduleReconciler;
use crate::api::status::{JobState, Phase};
use crate::controller::resources::labels::JobUid;

const REASON: &str = "WaitingForJob";

/// A namespace's jobs, and its schedules by their UIDs.
#[derive(Clone, Copy)]
pub(crate) struct Neighbours<'a> {
    pub jobs: &'a BTreeMap<JobUid, JobReconciler>,
    pub schedules: &'a BTreeMap<String, ScheduleReconciler>,
}

fn awaited_names(job: &JobReconciler) -> &[String] {
    job.waiting.as_ref().map_or(&[], |validated| validated.spec.after())
}

fn has_started(job: &JobReconciler) -> bool {
    job.is_active() || job.writer.status.start_time.is_some()
}

impl Neighbours<'_> {
    /// The state in which a job waits, unless its turn has come. One that has started never waits again.
    pub fn wait_of(&self, job: &JobReconciler) -> Option<JobState> {
        if has_started(job) {
            return None;
        }
        let for_earlier = awaited_names(job).iter().find_map(|name| self.wait_for(name, job));
        for_earlier.or_else(|| self.wait_for_sibling(job))
    }

    fn job(&self, name: &str) -> Option<&JobReconciler> {
        self.jobs.values().find(|job| job.name() == name)
    }

    fn wait_for(&self, name: &str, waiting: &JobReconciler) -> Option<JobState> {
        let schedule = self.schedules.values().find(|schedule| schedule.name() == name);
        let quoted = quote(name);
        let mut stalled = false;
        let message = match (self.job(name), schedule) {
            (Some(job), _) => match job.writer.status.phase {
                Some(Phase::Succeeded) => return None,
                Some(Phase::Failed) => {
                    stalled = true;
                    format!("the job waits for PolicyJob {quoted}, which has failed")
                }
                _ if self.waits_for(job, waiting.name()) => {
                    stalled = true;
                    format!("the job waits for PolicyJob {quoted}, which in turn waits for it; mend spec.after")
                }
                _ if job.writer.status.holds("Stalled").is_some() => {
                    stalled = true;
                    format!("the job waits for PolicyJob {quoted}, which is Stalled")
                }
                _ => format!("the job waits for PolicyJob {quoted} to be Complete"),
            },
            (None, Some(schedule)) if schedule.status.last_successful_time.is_some() => return None,
            (None, Some(schedule)) if let Some(trouble) = schedule.trouble() => {
                stalled = true;
                format!("the job waits for PolicySchedule {quoted}, {trouble}")
            }
            (None, Some(_)) => format!("the job waits for a job of PolicySchedule {quoted} to be Complete"),
            (None, None) => {
                format!(
                    "the job waits for a PolicyJob or a PolicySchedule {quoted}, which is not there yet, or has been deleted"
                )
            }
        };
        Some(JobState::queued(Cause::new(REASON, message), stalled))
    }

    /// Whether `job` waits for the one with this name, directly or through others.
    fn waits_for(&self, job: &JobReconciler, name: &str) -> bool {
        let mut seen = BTreeSet::new();
        let mut pending: Vec<&String> = awaited_names(job).iter().collect();
        while let Some(next) = pending.pop() {
            if next == name {
                return true;
            }
            if seen.insert(next) {
                pending.extend(self.job(next).map(awaited_names).unwrap_or_default());
            }
        }
        false
    }

    /// A schedule makes no job while it has one. This holds back those that are made by hand, or just as it does.
    fn wait_for_sibling(&self, job: &JobReconciler) -> Option<JobState> {
        self.schedules
            .get(job.schedule.as_ref()?)
            .filter(|schedule| schedule.forbids_overlap())?;
        let is_ahead = |other: &&JobReconciler| {
            let is_unfinished_sibling = other.schedule == job.schedule && !other.writer.status.is_finished();
            is_unfinished_sibling && (has_started(other) || other.arrival < job.arrival)
        };
        let ahead = self.jobs.values().filter(is_ahead).min_by_key(|other| other.arrival)?;
        let message = format!(
            "the job waits for PolicyJob {} to end, since their schedule's concurrencyPolicy is Forbid",
            quote(ahead.name())
        );
        Some(JobState::queued(Cause::new(REASON, message), false))
    }
}
