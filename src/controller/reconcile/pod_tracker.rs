//! A namespace's worker pods: what is remembered of each, and when each is drained or deleted.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::{Event, WorkerView};

use super::command::Command;
use super::pod_health::PodHealth;
use super::snapshot::Snapshot;
use crate::controller::resources::labels::{JobUid, REVISION_LABEL, job_of};

/// How long a pod that was created is counted although the cache does not show it.
const CACHE_LAG: Time = Time::from_secs(20);
/// How long a running pod may be out of touch: once it has been in touch, and before.
const LOST_AFTER: Time = Time::from_secs(20);
const UNREACHABLE_AFTER: Time = Time::from_secs(90);
/// How long a pod may take to start before that is shown, and before it fails the job.
const SLOW_START: Time = Time::from_secs(60);
/// How long a draining worker may go on with its tasks.
const DRAIN_LIMIT: Time = Time::from_secs(60);
/// How long past its grace period a deleted pod may stay.
const OVERDUE: SignedDuration = SignedDuration::from_secs(5);
/// The least time between two deletes of one pod.
const DELETE_INTERVAL: Time = Time::from_secs(5);

/// What is remembered of a pod from one reconcile to the next.
#[derive(Clone, Debug, Default)]
struct PodRecord {
    /// When it was first seen, or else last seen waiting for a node.
    starting_since: Time,
    /// When it was last connected, or else first seen running.
    last_contact: Option<Time>,
    has_connected: bool,
    draining_since: Option<Time>,
    deleted_at: Option<Time>,
}

impl PodRecord {
    /// Why a running pod is given up on, if it has been out of touch for too long.
    fn check_contact(&mut self, name: &str, now: Time) -> Option<Cause> {
        let silence = now - *self.last_contact.get_or_insert(now);
        let limit = if self.has_connected {
            LOST_AFTER
        } else {
            UNREACHABLE_AFTER
        };
        if silence <= limit {
            return None;
        }
        let seconds = silence.as_secs();
        let message = format!("pod {name} was out of touch with the controller for {seconds} s");
        Some(Cause::new("WorkerUnreachable", message))
    }
}

/// A pod that was created, and that the cache has not shown yet.
struct AssumedPod {
    pod: Arc<Pod>,
    created_at: Time,
}

/// A pod that counts as one of its job's workers.
pub(crate) struct WorkerPod {
    pub pod: Arc<Pod>,
    pub running: bool,
    /// How long it has had no task; `None` while it has one.
    pub idle: Option<Time>,
}

/// One job's pods.
#[derive(Default)]
pub(crate) struct PodSummary {
    /// Those that can best be spared come last: the ones that have not started, and then the longest idle.
    pub workers: Vec<WorkerPod>,
    /// Why a pod is not working, while that lasts.
    pub trouble: Option<Cause>,
    /// Why a pod can never start.
    pub(crate) fatal: Option<Cause>,
    /// Why a pod has no node, while that lasts.
    pub unplaced: Option<Cause>,
    unplaced_pods: usize,
    /// What happened to pods that crashed or hung, and are now being replaced.
    pub(crate) losses: Vec<Cause>,
    /// The same for those that ended, or never connected, through no fault of the job's.
    pub(crate) endings: Vec<Cause>,
    /// The same for those that someone else has deleted.
    pub(crate) removals: Vec<Cause>,
    /// How long a worker that has just connected took to start.
    pub startup: Option<Time>,
}

impl PodSummary {
    /// Why no pod has a node, if there are pods and none has.
    pub(crate) fn all_unplaced(&self) -> Option<&Cause> {
        self.unplaced
            .as_ref()
            .filter(|_| self.unplaced_pods >= self.workers.len())
    }

    /// How many workers have had no task for `time` or longer.
    pub(crate) fn count_idle_for(&self, time: Time) -> u32 {
        let idle_times = self.workers.iter().filter_map(|worker| worker.idle);
        idle_times.filter(|&idle| idle >= time).count() as u32
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PodDeletion {
    Graceful,
    /// Does not wait for the pod's node.
    Forced,
}

#[derive(Default)]
pub(crate) struct PodTracker {
    /// The cached and the assumed pods, as of the latest snapshot.
    pods: Vec<Arc<Pod>>,
    /// By the pod's name.
    records: BTreeMap<String, PodRecord>,
    assumed: Vec<AssumedPod>,
    /// The workers that someone else has deleted since the snapshot before.
    removed: Vec<Arc<Pod>>,
}

impl PodTracker {
    pub fn pods(&self) -> &[Arc<Pod>] {
        &self.pods
    }

    /// Counts a pod that was just created, until the cache shows it.
    pub(crate) fn assume(&mut self, pod: Pod, now: Time) {
        self.assumed.push(AssumedPod {
            pod: Arc::new(pod),
            created_at: now,
        });
    }

    pub fn observe(&mut self, snapshot: &Snapshot) {
        let is_cached = |pod: &Pod| {
            snapshot
                .pods
                .iter()
                .any(|cached| cached.metadata.name == pod.metadata.name)
        };
        self.assumed
            .retain(|assumed| snapshot.now - assumed.created_at < CACHE_LAG && !is_cached(&assumed.pod));

        let is_there = |pod: &Pod| {
            let mut cached = snapshot.pods.iter();
            cached
                .any(|cached| cached.metadata.name == pod.metadata.name && cached.metadata.deletion_timestamp.is_none())
        };
        let was_working = |pod: &Pod| !self.is_leaving(pod) && self.records[&pod.name_any()].has_connected;
        self.removed = self
            .pods
            .iter()
            .filter(|pod| was_working(pod) && !is_there(pod))
            .cloned()
            .collect();

        self.pods.clone_from(&snapshot.pods);
        self.pods.extend(self.assumed.iter().map(|assumed| assumed.pod.clone()));

        let mut previous = std::mem::take(&mut self.records);
        for pod in &self.pods {
            let name = pod.name_any();
            let new = PodRecord {
                starting_since: snapshot.now,
                ..PodRecord::default()
            };
            let record = previous.remove(&name).unwrap_or(new);
            self.records.insert(name, record);
        }
    }

    fn record(&mut self, pod: &Pod) -> &mut PodRecord {
        self.records.entry(pod.name_any()).or_default()
    }

    /// Whether a pod is on its way out, so that its quota will come back.
    pub(crate) fn is_leaving(&self, pod: &Pod) -> bool {
        let record = self.records.get(&pod.name_any());
        pod.metadata.deletion_timestamp.is_some()
            || record.is_some_and(|record| record.draining_since.is_some() || record.deleted_at.is_some())
    }

    pub(crate) fn pods_of<'a>(&'a self, job: &'a JobUid) -> impl Iterator<Item = &'a Pod> {
        self.pods.iter().map(Arc::as_ref).filter(|pod| job_of(pod) == *job)
    }

    pub(crate) fn held_by(&self, job: &JobUid) -> usize {
        let created_since_snapshot = self
            .assumed
            .iter()
            .map(|assumed| &assumed.pod)
            .filter(|pod| !self.records.contains_key(&pod.name_any()));
        let all = self.pods.iter().chain(created_since_snapshot);
        all.filter(|pod| job_of(pod) == *job && !self.is_leaving(pod)).count()
    }

    fn delete(&mut self, pod: &Pod, deletion: PodDeletion, snapshot: &Snapshot, commands: &mut Vec<Command>) {
        let mut force = deletion == PodDeletion::Forced;
        if let Some(deadline) = &pod.metadata.deletion_timestamp {
            if snapshot.wall_clock.duration_since(deadline.0) <= OVERDUE {
                return;
            }
            force = true;
        }

        let record = self.record(pod);
        if record.deleted_at.is_none_or(|at| snapshot.now - at > DELETE_INTERVAL) {
            record.deleted_at = Some(snapshot.now);
            commands.push(Command::DeletePod {
                name: pod.name_any(),
                force,
            });
        }
    }

    /// Lets a worker finish its tasks; a later reconcile deletes its pod.
    pub fn drain(&mut self, pod: &Pod, snapshot: &Snapshot, commands: &mut Vec<Command>) {
        self.record(pod).draining_since.get_or_insert(snapshot.now);
        commands.push(Command::NotifyDriver {
            job: job_of(pod),
            event: Event::Drain { name: pod.name_any() },
        });
    }

    /// Deletes the pods of all jobs that `is_active` does not accept.
    pub(crate) fn delete_orphans(
        &mut self,
        is_active: impl Fn(&JobUid) -> bool,
        snapshot: &Snapshot,
        commands: &mut Vec<Command>,
    ) {
        for pod in self.pods.clone() {
            if !is_active(&job_of(&pod)) {
                self.delete(&pod, PodDeletion::Graceful, snapshot, commands);
            }
        }
    }

    /// Goes through one job's pods, and removes those that have ended, hang, or were built from another template.
    pub(crate) fn reconcile_job(
        &mut self,
        template: &Pod,
        connected: &[WorkerView],
        snapshot: &Snapshot,
        commands: &mut Vec<Command>,
    ) -> PodSummary {
        let job = job_of(template);
        let now = snapshot.now;
        let pods: Vec<Arc<Pod>> = self.pods.iter().filter(|pod| job_of(pod) == job).cloned().collect();

        let mut summary = PodSummary::default();
        for pod in self.removed.iter().filter(|pod| job_of(pod) == job) {
            let message = format!("pod {} was deleted or evicted; its tasks run again", pod.name_any());
            summary.removals.push(Cause::new("WorkerLost", message));
        }
        for pod in pods {
            let name = pod.name_any();
            let connection = connected.iter().find(|worker| worker.name == name);
            let record = self.record(&pod);
            if connection.is_some() {
                record.last_contact = Some(now);
                if !record.has_connected {
                    record.has_connected = true;
                    summary.startup = Some(now - record.starting_since);
                }
            }

            let has_task = connection.is_some_and(|worker| worker.idle.is_none());
            let is_finishing = has_task && record.draining_since.is_some_and(|since| now - since < DRAIN_LIMIT);
            if self.is_leaving(&pod) {
                if !is_finishing {
                    self.delete(&pod, PodDeletion::Graceful, snapshot, commands);
                }
            } else if pod.labels().get(REVISION_LABEL) != template.labels().get(REVISION_LABEL) {
                self.drain(&pod, snapshot, commands);
            } else {
                self.check_health(pod, connection, &mut summary, snapshot, commands);
            }
        }

        summary.workers.sort_by_key(|worker| (!worker.running, worker.idle));
        summary
    }

    /// Deletes a pod that has ended or hangs, and adds any other to the summary's workers.
    fn check_health(
        &mut self,
        pod: Arc<Pod>,
        connection: Option<&WorkerView>,
        summary: &mut PodSummary,
        snapshot: &Snapshot,
        commands: &mut Vec<Command>,
    ) {
        let name = pod.name_any();
        let record = self.record(&pod);
        let age = snapshot.now - record.starting_since;
        let health = PodHealth::of(&pod);
        let is_unplaced = matches!(health, PodHealth::Unplaced(_));
        let running = connection.is_some() || health == PodHealth::Running;

        match health {
            PodHealth::Gone(cause) => {
                summary.endings.push(cause);
                return self.delete(&pod, PodDeletion::Graceful, snapshot, commands);
            }
            PodHealth::Crashed(cause) => {
                commands.push(report_crash(&pod, &cause));
                summary.losses.push(cause);
                return self.delete(&pod, PodDeletion::Graceful, snapshot, commands);
            }
            PodHealth::Running => {
                if let Some(cause) = record.check_contact(&name, snapshot.now) {
                    if record.has_connected {
                        summary.losses.push(cause);
                    } else {
                        summary.endings.push(cause);
                    }
                    return self.delete(&pod, PodDeletion::Forced, snapshot, commands);
                }
            }
            PodHealth::Starting if age > SLOW_START => {
                let message =
                    format!("pod {name} has not started; its events may name a volume that cannot be mounted");
                summary.trouble.get_or_insert(Cause::new("SlowStart", message));
            }
            PodHealth::Starting => {}
            PodHealth::Unplaced(cause) => {
                record.starting_since = snapshot.now;
                summary.unplaced = Some(cause);
                summary.unplaced_pods += 1;
            }
            PodHealth::Stuck(cause) => summary.trouble = Some(cause),
            PodHealth::Fatal(cause) => summary.fatal = Some(cause),
        }

        let idle = match connection {
            Some(worker) => worker.idle,
            None if is_unplaced => Some(Time::MAX),
            None => Some(age),
        };
        summary.workers.push(WorkerPod { pod, running, idle });
    }
}

fn report_crash(pod: &Pod, cause: &Cause) -> Command {
    let event = Event::Crashed {
        name: pod.name_any(),
        cause: cause.message.clone(),
    };
    Command::NotifyDriver {
        job: job_of(pod),
        event,
    }
}
