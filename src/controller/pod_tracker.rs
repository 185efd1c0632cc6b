//! A namespace's worker pods: what is remembered of each, and when each is let go.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::{Event, WorkerView};

use super::command::{Command, JobUid, Snapshot};
use super::health::{Health, assess};
use super::pods::{REVISION_LABEL, job_of};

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
const OVERDUE: jiff::SignedDuration = jiff::SignedDuration::from_secs(5);

#[derive(Clone, Debug, Default)]
struct Memory {
    first_seen: Time,
    /// When it was last connected, or else first seen running.
    in_touch: Option<Time>,
    has_connected: bool,
    draining_since: Option<Time>,
    deleted_at: Option<Time>,
}

/// A pod that counts as one of its job's workers.
pub struct Member {
    pub pod: Arc<Pod>,
    pub running: bool,
    /// How long it has had no task; `None` while it has one.
    pub idle: Option<Time>,
}

/// One job's pods.
#[derive(Default)]
pub struct PodSummary {
    pub members: Vec<Member>,
    /// Why a pod is not working, while that lasts.
    pub trouble: Option<Cause>,
    pub hopeless: Option<Cause>,
    /// What happened to pods that are now being replaced.
    pub losses: Vec<Cause>,
    /// How long a worker that has just connected took to start.
    pub startup: Option<Time>,
}

#[derive(Default)]
pub struct PodTracker {
    pub pods: Vec<Arc<Pod>>,
    memory: BTreeMap<String, Memory>,
    /// Pods that were created and that the cache has not shown yet.
    unseen: Vec<(Time, Arc<Pod>)>,
}

impl PodTracker {
    pub fn created(&mut self, pod: Pod, now: Time) {
        self.unseen.push((now, Arc::new(pod)));
    }

    pub fn observe(&mut self, seen: &Snapshot) {
        self.unseen.retain(|(at, pod)| {
            seen.now - *at < CACHE_LAG && seen.pods.iter().all(|cached| cached.metadata.name != pod.metadata.name)
        });
        self.pods = seen
            .pods
            .iter()
            .chain(self.unseen.iter().map(|(_, pod)| pod))
            .cloned()
            .collect();
        let mut old = std::mem::take(&mut self.memory);
        for name in self.pods.iter().map(|pod| pod.name_any()) {
            let memory = old.remove(&name).unwrap_or(Memory {
                first_seen: seen.now,
                ..Memory::default()
            });
            self.memory.insert(name, memory);
        }
    }

    /// Whether a pod is on its way out, so that its room will come back.
    pub fn is_leaving(&self, pod: &Pod) -> bool {
        let memory = self.memory.get(&pod.name_any());
        pod.metadata.deletion_timestamp.is_some()
            || memory.is_some_and(|memory| memory.draining_since.or(memory.deleted_at).is_some())
    }

    pub fn held_by(&self, job: &JobUid) -> usize {
        let new = self
            .unseen
            .iter()
            .map(|(_, pod)| pod)
            .filter(|pod| !self.memory.contains_key(&pod.name_any()));
        self.pods
            .iter()
            .chain(new)
            .filter(|pod| job_of(pod) == *job && !self.is_leaving(pod))
            .count()
    }

    fn delete(&mut self, pod: &Pod, force: bool, seen: &Snapshot, commands: &mut Vec<Command>) {
        let overdue = pod
            .metadata
            .deletion_timestamp
            .as_ref()
            .map(|deadline| seen.wall_clock.duration_since(deadline.0) > OVERDUE);
        let memory = self.memory.entry(pod.name_any()).or_default();
        if overdue != Some(false) && memory.deleted_at.is_none_or(|at| seen.now - at > Time::from_secs(5)) {
            memory.deleted_at = Some(seen.now);
            commands.push(Command::DeletePod {
                name: pod.name_any(),
                force: force || overdue.is_some(),
            });
        }
    }

    /// Lets a worker finish its tasks; a later muster deletes its pod.
    pub fn drain(&mut self, pod: &Pod, seen: &Snapshot, commands: &mut Vec<Command>) {
        self.memory
            .entry(pod.name_any())
            .or_default()
            .draining_since
            .get_or_insert(seen.now);
        commands.push(Command::Tell {
            job: job_of(pod),
            event: Event::Drain { name: pod.name_any() },
        });
    }

    /// Deletes the pods of all jobs that `is_active` does not accept.
    pub fn dismiss_others(
        &mut self,
        is_active: impl Fn(&JobUid) -> bool,
        seen: &Snapshot,
        commands: &mut Vec<Command>,
    ) {
        for pod in self.pods.clone().iter().filter(|pod| !is_active(&job_of(pod))) {
            self.delete(pod, false, seen, commands);
        }
    }

    /// Goes through one job's pods, and lets go of those that have ended, hang, or were built from another template.
    pub fn muster(
        &mut self,
        template: &Pod,
        connected: &[WorkerView],
        seen: &Snapshot,
        commands: &mut Vec<Command>,
    ) -> PodSummary {
        let (job, now, mut muster) = (job_of(template), seen.now, PodSummary::default());
        for pod in self
            .pods
            .iter()
            .filter(|pod| job_of(pod) == job)
            .cloned()
            .collect::<Vec<_>>()
        {
            let (name, is_leaving) = (pod.name_any(), self.is_leaving(&pod));
            let (worker, memory) = (
                connected.iter().find(|worker| worker.name == name),
                self.memory.entry(name.clone()).or_default(),
            );
            if worker.is_some() {
                memory.in_touch = Some(now);
                if !std::mem::replace(&mut memory.has_connected, true) {
                    muster.startup = Some(now - memory.first_seen);
                }
            }
            if is_leaving {
                let is_finishing = worker.is_some_and(|worker| worker.idle.is_none())
                    && memory.draining_since.is_some_and(|since| now - since < DRAIN_LIMIT);
                if !is_finishing {
                    self.delete(&pod, false, seen, commands);
                }
                continue;
            }
            if pod.labels().get(REVISION_LABEL) != template.labels().get(REVISION_LABEL) {
                self.drain(&pod, seen, commands);
                continue;
            }
            let (health, age) = (assess(&pod), now - memory.first_seen);
            match &health {
                Health::Crashed(cause) => {
                    commands.push(Command::Tell {
                        job: job.clone(),
                        event: Event::Crashed {
                            name,
                            cause: cause.message.clone(),
                        },
                    });
                    muster.losses.push(cause.clone());
                }
                Health::Running => {
                    let silence = now - *memory.in_touch.get_or_insert(now);
                    if silence
                        > if memory.has_connected {
                            LOST_AFTER
                        } else {
                            UNREACHABLE_AFTER
                        }
                    {
                        let cause = Cause::new(
                            "WorkerUnreachable",
                            format!(
                                "pod {name} was out of touch with the controller for {} s",
                                silence.as_secs()
                            ),
                        );
                        if !memory.has_connected {
                            commands.push(Command::Tell {
                                job: job.clone(),
                                event: Event::Crashed {
                                    name,
                                    cause: cause.message.clone(),
                                },
                            });
                        }
                        muster.losses.push(cause);
                        self.delete(&pod, true, seen, commands);
                        continue;
                    }
                }
                Health::Starting if age > SLOW_START => {
                    muster.trouble.get_or_insert(Cause::new(
                        "SlowStart",
                        format!("pod {name} has not started; its events may name a volume that cannot be mounted"),
                    ));
                }
                Health::Stuck(cause) => muster.trouble = Some(cause.clone()),
                Health::Hopeless(cause) => muster.hopeless = Some(cause.clone()),
                Health::Starting | Health::Gone => {}
            }
            if matches!(health, Health::Crashed(_) | Health::Gone) {
                self.delete(&pod, false, seen, commands);
            } else {
                let running = worker.is_some() || health == Health::Running;
                muster.members.push(Member {
                    pod,
                    running,
                    idle: worker.map_or(Some(age), |worker| worker.idle),
                });
            }
        }
        // Those that can best be spared come last: the ones that have not started, and then the longest idle.
        muster.members.sort_by_key(|member| (!member.running, member.idle));
        muster
    }
}
