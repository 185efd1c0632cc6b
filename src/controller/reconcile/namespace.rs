//! One reconcile of a namespace, and what is remembered from one to the next.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ObjectReference, Pod, PodSpec};
use policyjob_engine::Time;

use super::command::Command;
use super::job::JobReconciler;
use super::pod_tracker::PodTracker;
use super::quota_share::share_quota;
use super::refusal::Refusal;
use super::snapshot::Snapshot;
use crate::api::status::Phase;
use crate::controller::allocation::share::QuotaAllocator;
use crate::controller::resources::labels::JobUid;

/// How often a busy namespace is reconciled, when nothing in it changes.
const BUSY_REQUEUE: Time = Time::from_millis(250);
/// An idle namespace is reconciled when a job's time to live ends, within these bounds.
const MIN_IDLE_REQUEUE: Time = Time::from_secs(1);
const MAX_IDLE_REQUEUE: Time = Time::from_secs(60);

#[derive(Default)]
pub struct NamespaceReconciler {
    pub(super) jobs: BTreeMap<JobUid, JobReconciler>,
    pub(super) pod_tracker: PodTracker,
    allocator: QuotaAllocator,
    /// How many jobs have been seen so far.
    arrivals: u64,
}

/// One namespace's jobs, in numbers.
#[derive(Clone, Debug, Default)]
pub struct NamespaceStats {
    pub(crate) phases: BTreeMap<Phase, i64>,
    pub(crate) running_workers: i64,
    pub(crate) target_workers: i64,
    pub(crate) backlog: i64,
    pub(crate) quota_limited: i64,
}

impl NamespaceReconciler {
    pub(crate) fn reconcile(&mut self, snapshot: &Snapshot) -> Vec<Command> {
        let mut commands = Vec::new();
        self.pod_tracker.observe(snapshot);
        self.reconcile_jobs(snapshot, &mut commands);

        let is_active = |job: &JobUid| self.jobs.get(job).is_some_and(JobReconciler::is_active);
        self.pod_tracker.delete_orphans(is_active, snapshot, &mut commands);

        share_quota(
            self.jobs.values_mut(),
            &mut self.allocator,
            &mut self.pod_tracker,
            snapshot,
            &mut commands,
        );

        for job in self.jobs.values_mut() {
            job.delete_if_expired(snapshot, &mut commands);
            job.writer.flush(snapshot.now, &mut commands);
        }
        commands
    }

    /// Takes up new jobs, reconciles each, and forgets those that were deleted.
    fn reconcile_jobs(&mut self, snapshot: &Snapshot, commands: &mut Vec<Command>) {
        let mut previous = std::mem::take(&mut self.jobs);
        for object in &snapshot.jobs {
            if object.metadata.deletion_timestamp.is_some() {
                continue;
            }
            let uid = JobUid::new(object.metadata.uid.as_deref());
            let mut job = previous.remove(&uid).unwrap_or_else(|| {
                self.arrivals += 1;
                JobReconciler::new(object, self.arrivals)
            });
            job.reconcile(object, &mut self.pod_tracker, snapshot, commands);
            self.jobs.insert(uid, job);
        }

        for (uid, deleted) in previous {
            if deleted.is_active() {
                commands.push(Command::StopDriver { job: uid });
            }
        }
    }

    /// How long the namespace can be left alone if nothing in it changes.
    pub(crate) fn requeue_after(&self, snapshot: &Snapshot) -> Time {
        let has_busy_job = self
            .jobs
            .values()
            .any(|job| job.is_active() || !job.writer.is_written());
        if self.has_pods() || has_busy_job {
            return BUSY_REQUEUE;
        }

        let next_expiry = self.jobs.values().filter_map(|job| job.time_to_live(snapshot)).min();
        next_expiry
            .unwrap_or(MAX_IDLE_REQUEUE)
            .clamp(MIN_IDLE_REQUEUE, MAX_IDLE_REQUEUE)
    }

    pub(crate) fn has_pods(&self) -> bool {
        !self.pod_tracker.pods().is_empty()
    }

    pub(crate) fn job_reference(&self, job: &JobUid) -> Option<ObjectReference> {
        Some(self.jobs.get(job)?.writer.job.clone())
    }

    /// Takes in the API server's answer to a [`Command::CreatePod`].
    pub(crate) fn admission_answered(&mut self, job: &JobUid, answer: Result<PodSpec, Refusal>, now: Time) {
        if let Some(job) = self.jobs.get_mut(job)
            && let Some(active) = &mut job.active
        {
            active.admission.record(answer, now);
        }
    }

    /// Counts a pod before the cache shows it, and returns how many the job now has.
    pub(crate) fn pod_created(&mut self, job: &JobUid, pod: Pod, now: Time) -> usize {
        self.pod_tracker.assume(pod, now);
        self.pod_tracker.held_by(job)
    }

    /// Has a later reconcile repeat a [`Command::WriteJobStatus`].
    pub(crate) fn status_write_failed(&mut self, job: &JobUid) {
        if let Some(job) = self.jobs.get_mut(job) {
            job.writer.write_failed();
        }
    }

    pub(crate) fn stats(&self) -> NamespaceStats {
        let mut stats = NamespaceStats::default();
        for job in self.jobs.values() {
            let status = &job.writer.status;
            if let Some(phase) = status.phase {
                *stats.phases.entry(phase).or_default() += 1;
            }
            if status.holds("QuotaLimited").is_some() {
                stats.quota_limited += 1;
            }
            if let Some(active) = &job.active {
                stats.running_workers += active.driver.workers.len() as i64;
                stats.target_workers += i64::from(active.target());
                stats.backlog += i64::from(active.driver.waiting);
            }
        }
        stats
    }
}
