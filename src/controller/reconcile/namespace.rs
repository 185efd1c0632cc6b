//! One reconcile of a namespace, and what is remembered from one to the next.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ObjectReference, Pod, PodSpec};
use kube::ResourceExt;
use policyjob_engine::Time;

use super::command::Command;
use super::job::JobReconciler;
use super::pod_tracker::PodTracker;
use super::quota_share::share_quota;
use super::refusal::Refusal;
use super::schedule::{ScheduleReconciler, ScheduleStats};
use super::snapshot::Snapshot;
use super::turn::Neighbours;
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
    /// By UID.
    pub(super) schedules: BTreeMap<String, ScheduleReconciler>,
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
    pub(crate) waiting_for_space: i64,
    /// By name.
    pub(crate) schedules: BTreeMap<String, ScheduleStats>,
}

impl NamespaceReconciler {
    pub(crate) fn reconcile(&mut self, snapshot: &Snapshot) -> Vec<Command> {
        let mut commands = Vec::new();
        self.pod_tracker.observe(snapshot);
        self.follow_jobs(snapshot, &mut commands);
        self.follow_schedules(snapshot);
        for job in self.jobs.values_mut() {
            job.observe(&mut self.pod_tracker, snapshot, &mut commands);
        }
        self.reconcile_schedules(snapshot, &mut commands);
        self.start_waiting_jobs(snapshot, &mut commands);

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
            let schedule = job.schedule.as_ref().and_then(|uid| self.schedules.get(uid));
            if job.time_to_live(snapshot) == Some(Time::ZERO) && schedule.is_none_or(ScheduleReconciler::is_stored) {
                job.delete_when_written(&mut commands);
            }
            job.writer.flush(snapshot.now, &mut commands);
        }
        commands
    }

    /// Takes up new jobs, acts on changed ones, and forgets those that were deleted.
    fn follow_jobs(&mut self, snapshot: &Snapshot, commands: &mut Vec<Command>) {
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
            job.follow(object, snapshot, commands);
            self.jobs.insert(uid, job);
        }

        for (uid, deleted) in previous {
            if deleted.is_active() {
                commands.push(Command::StopDriver { job: uid });
            }
        }
    }

    fn follow_schedules(&mut self, snapshot: &Snapshot) {
        let mut previous = std::mem::take(&mut self.schedules);
        let live = snapshot
            .schedules
            .iter()
            .filter(|object| object.metadata.deletion_timestamp.is_none());
        for object in live {
            let uid = object.uid().unwrap_or_default();
            let mut schedule = previous.remove(&uid).unwrap_or_else(|| ScheduleReconciler::new(object));
            schedule.follow(object, snapshot);
            self.schedules.insert(uid, schedule);
        }
    }

    fn reconcile_schedules(&mut self, snapshot: &Snapshot, commands: &mut Vec<Command>) {
        for object in &snapshot.schedules {
            let uid = &object.metadata.uid;
            if let Some(schedule) = uid.as_ref().and_then(|uid| self.schedules.get_mut(uid)) {
                let mut jobs: Vec<_> = self.jobs.values().filter(|job| job.schedule == *uid).collect();
                jobs.sort_by_key(|job| job.arrival);
                schedule.reconcile(object, &jobs, snapshot, commands);
            }
        }
    }

    fn start_waiting_jobs(&mut self, snapshot: &Snapshot, commands: &mut Vec<Command>) {
        let neighbours = Neighbours {
            jobs: &self.jobs,
            schedules: &self.schedules,
        };
        let waiting = self.jobs.values().filter(|job| job.waiting.is_some());
        let waits: Vec<_> = waiting.map(|job| neighbours.wait_of(job)).collect();
        for (job, wait) in self.jobs.values_mut().filter(|job| job.waiting.is_some()).zip(waits) {
            let schedule = job.schedule.as_ref().and_then(|uid| self.schedules.get(uid));
            if schedule.is_some_and(|schedule| schedule.has_newer_success(job)) {
                job.close_gate();
            }
            match wait {
                Some(state) => job.writer.enter(state, snapshot, commands),
                None => job.start(&mut self.pod_tracker, snapshot, commands),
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
        let for_jobs = next_expiry
            .unwrap_or(MAX_IDLE_REQUEUE)
            .clamp(MIN_IDLE_REQUEUE, MAX_IDLE_REQUEUE);
        let for_schedules = self
            .schedules
            .values()
            .filter_map(|schedule| schedule.rest(snapshot.wall_clock));
        for_schedules.fold(for_jobs, Time::min)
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

    /// Takes in the API server's answer to a [`Command::CreateJob`] of the schedule with this UID.
    pub(crate) fn create_answered(&mut self, uid: &str, time: Timestamp, answer: Result<(), String>, now: Time) {
        if let Some(schedule) = self.schedules.get_mut(uid) {
            schedule.create_answered(time, answer, now);
        }
    }

    /// Has a later reconcile write the status of the job or the schedule with this UID again.
    pub(crate) fn status_write_failed(&mut self, uid: &str) {
        if let Some(job) = self.jobs.get_mut(&JobUid::new(Some(uid))) {
            job.writer.write_failed();
        }
        if let Some(schedule) = self.schedules.get_mut(uid) {
            schedule.write_failed();
        }
    }

    pub(crate) fn stats(&self, now: Timestamp) -> NamespaceStats {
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
                stats.waiting_for_space += i64::from(active.awaited_space().is_some());
            }
        }
        for schedule in self.schedules.values() {
            stats.schedules.insert(schedule.name().into(), schedule.stats(now));
        }
        stats
    }
}
