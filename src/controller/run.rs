//! A job while it is active: how many workers it wants, and what its driver and pods say of it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::PodSpec;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::View;

use super::allocation::cost::apply_defaults;
use super::allocation::ramp::{Load, Ramp, WorkerBounds};
use super::allocation::share::Allotment;
use super::command::{Command, Snapshot};
use super::health::UNSCHEDULABLE;
use super::pod_tracker::{PodSummary, PodTracker};
use super::prepared::Prepared;
use super::refusal::Refusal;
use super::status_writer::StatusWriter;
use crate::api::status::{JobState, Phase, PolicyJobStatus, WorkerCounts};

/// How long a job with no worker waits for a pod that is refused or cannot start, before it fails.
const RETRY_POLICY: Time = Time::from_secs(300);
/// How long an answer from the API server about a pod is relied on.
const REFUSAL_LIFETIME: Time = Time::from_secs(3);
const ADMISSION_LIFETIME: Time = Time::from_secs(60);

/// How long an error from the API server may last before the job shows it and gives up its share.
const PASSING: Time = Time::from_secs(30);
/// How long a job may hold quota with pods that cannot start, while others wait for it.
const OBSTRUCTION: Time = Time::from_secs(30);
/// The most pods that a job gets at one look, so that it does not hold up the others.
const MAX_CREATES: u32 = 20;

pub struct Run {
    pub prepared: Prepared,
    pub view: View,
    pub muster: PodSummary,
    bounds: WorkerBounds,
    ramp: Ramp,
    /// The time that counts toward the deadline, up to `updated`.
    active: Time,
    updated: Time,
    slots: Option<u32>,
    startup: Time,
    /// The pod as a dry run returned it.
    admitted: Option<(Time, Arc<PodSpec>)>,
    refusal: Option<(Time, Refusal)>,
    refused_since: Option<Time>,
    stuck_since: Option<Time>,
    /// Why its pods did not start, and since when. It outlasts those pods, until a worker connects.
    obstructed: Option<(Time, Cause)>,
}

/// What the namespace has for a job.
pub enum Offer {
    /// With the cause, if that is less than the job asks for.
    Share(Allotment, Option<Cause>),
    /// Nothing, for a cause that someone must see to (`true`) or that may just pass.
    Nothing(Cause, bool),
}

impl Run {
    pub fn new(prepared: Prepared, status: &PolicyJobStatus, now: Time) -> Self {
        let bounds = WorkerBounds::of(prepared.spec.workers());
        Self {
            prepared,
            view: View::default(),
            muster: PodSummary::default(),
            ramp: Ramp::new(&bounds),
            bounds,
            active: Time::from_secs(status.active_seconds.unwrap_or(0).into()),
            updated: now,
            slots: None,
            startup: Time::ZERO,
            admitted: None,
            refusal: None,
            refused_since: None,
            stuck_since: None,
            obstructed: None,
        }
    }

    pub fn revise(&mut self, prepared: Prepared) {
        if prepared.pod != self.prepared.pod {
            (self.admitted, self.refusal, self.stuck_since, self.obstructed) = (None, None, None, None);
        }
        (self.bounds, self.prepared) = (WorkerBounds::of(prepared.spec.workers()), prepared);
    }

    pub fn dry_run_answered(&mut self, answer: Result<PodSpec, Refusal>, now: Time) {
        self.refused_since = matches!(answer, Err(Refusal::Passing(_))).then(|| self.refused_since.unwrap_or(now));
        match answer {
            Err(Refusal::Passing(cause)) if self.refused_since.is_some_and(|since| now - since >= PASSING) => {
                self.refusal = Some((now, Refusal::Policy(cause)))
            }
            Ok(pod) => (self.admitted, self.refusal) = (Some((now, Arc::new(pod))), None),
            Err(refusal) => self.refusal = Some((now, refusal)),
        }
    }

    /// The worker's pod as it would be admitted: as one was, or else as the LimitRanges suggest.
    pub fn expected_pod(&self, seen: &Snapshot) -> Arc<PodSpec> {
        let admitted = self
            .admitted
            .as_ref()
            .filter(|(at, _)| seen.now - *at < ADMISSION_LIFETIME || !self.muster.members.is_empty());
        admitted.map(|(_, pod)| pod.clone()).unwrap_or_else(|| {
            let mut pod = self.prepared.pod.spec.clone().unwrap_or_default();
            apply_defaults(&mut pod, seen.limit_ranges.iter().map(Arc::as_ref));
            Arc::new(pod)
        })
    }

    pub fn held(&self) -> u32 {
        self.muster.members.len() as u32
    }

    pub fn target(&self) -> u32 {
        self.ramp.target()
    }

    /// A job whose pods the namespace forbids claims no more room than it has.
    pub fn demand(&self) -> u32 {
        if matches!(self.refusal, Some((_, Refusal::Policy(_)))) {
            self.target().min(self.held())
        } else {
            self.target()
        }
    }

    /// Whether the job has had only pods that cannot start, for so long that others should go first.
    pub fn yields(&self, now: Time) -> bool {
        self.obstructed
            .as_ref()
            .is_some_and(|(since, _)| now - *since >= OBSTRUCTION)
    }

    /// Takes in what the driver and the pods say, and returns the job's last state if it has ended.
    pub fn observe(
        &mut self,
        view: Option<&View>,
        fleet: &mut PodTracker,
        ledger: &mut StatusWriter,
        seen: &Snapshot,
        commands: &mut Vec<Command>,
    ) -> Option<JobState> {
        self.view = view.cloned().unwrap_or_default();
        if matches!(ledger.status.phase, Some(Phase::Pending | Phase::Running)) {
            self.active += seen.now - self.updated;
        }
        self.updated = seen.now;
        self.muster = fleet.muster(&self.prepared.pod, &self.view.workers, seen, commands);
        if !self.view.workers.is_empty() {
            self.obstructed = None;
        } else if let Some(cause) = &self.muster.trouble {
            self.obstructed = Some((
                self.obstructed.take().map_or(seen.now, |(since, _)| since),
                cause.clone(),
            ));
        }
        for loss in &self.muster.losses {
            ledger.status.warn(&loss.message);
            commands.push(ledger.announce(true, loss.clone()));
        }
        (self.slots, self.startup) = (
            self.view.workers.first().map(|worker| worker.slots).or(self.slots),
            self.muster.startup.unwrap_or(self.startup),
        );

        let (before, view) = (self.target(), &self.view);
        let load = Load {
            waiting: view.waiting,
            unfinished: view.unfinished,
            slots: self.slots,
            progress: view.progress,
            startup: self.startup,
        };
        self.ramp.observe(&self.bounds, &load, seen.now);
        if self.target() != before {
            let message = format!(
                "the target goes from {before} to {} workers, for {} task(s)",
                self.target(),
                view.unfinished
            );
            commands.push(ledger.announce(
                false,
                Cause::new(
                    if self.target() > before {
                        "TargetRaised"
                    } else {
                        "TargetLowered"
                    },
                    message,
                ),
            ));
        }
        let (status, running) = (&mut ledger.status, view.workers.len() as u32);
        status.workers = Some(WorkerCounts {
            target: self.target(),
            running,
            peak: running.max(status.workers.unwrap_or_default().peak),
        });
        status.active_seconds = Some(self.active.as_secs() as u32);
        // A driver that has not seen the checkpoint yet knows less than the status does.
        if view.progress > 0.0 || status.stage.is_none() {
            status.set_progress(view);
        }
        self.ending(seen.now)
    }

    fn ending(&mut self, now: Time) -> Option<JobState> {
        if let Some(outcome) = self.view.outcome.clone() {
            return Some(outcome.into());
        }
        if let Some(limit) = self
            .prepared
            .spec
            .active_deadline_seconds
            .filter(|&limit| self.active.as_secs() >= limit.into())
        {
            return Some(JobState::Failed(Cause::new(
                "DeadlineExceeded",
                format!("the job was active for longer than activeDeadlineSeconds, {limit}"),
            )));
        }
        if let (Some(cause), _) | (_, Some((_, Refusal::Invalid(cause)))) = (&self.muster.hopeless, &self.refusal) {
            return Some(JobState::Failed(cause.clone()));
        }
        // An unschedulable pod may be waiting for a node to be added, so it never fails the job.
        let stuck = self
            .forbidden()
            .or(self.muster.trouble.as_ref())
            .filter(|cause| cause.reason != UNSCHEDULABLE && self.view.workers.is_empty())
            .cloned();
        self.stuck_since = stuck.as_ref().map(|_| self.stuck_since.unwrap_or(now));
        stuck
            .filter(|_| self.stuck_since.is_some_and(|since| now - since >= RETRY_POLICY))
            .map(JobState::Failed)
    }

    fn forbidden(&self) -> Option<&Cause> {
        if let Some((_, Refusal::Policy(cause))) = &self.refusal {
            Some(cause)
        } else {
            None
        }
    }

    fn let_go(
        &mut self,
        count: u32,
        why: &str,
        fleet: &mut PodTracker,
        ledger: &StatusWriter,
        seen: &Snapshot,
        commands: &mut Vec<Command>,
    ) {
        if count > 0 {
            let kept = self.held().saturating_sub(count);
            self.muster
                .members
                .drain(kept as usize..)
                .for_each(|member| fleet.drain(&member.pod, seen, commands));
            commands.push(ledger.announce(
                false,
                Cause::new("ScaledDown", format!("{count} worker(s) {why}; the job has {kept}")),
            ));
        }
    }

    pub fn release_idle(
        &mut self,
        fleet: &mut PodTracker,
        ledger: &StatusWriter,
        seen: &Snapshot,
        commands: &mut Vec<Command>,
    ) {
        let idle = self
            .muster
            .members
            .iter()
            .filter(|member| member.idle.is_some_and(|idle| idle >= self.bounds.idle_timeout))
            .count();
        let surplus = self.ramp.surplus(&self.bounds, self.held(), idle as u32);
        self.let_go(
            surplus,
            "released as idle or above workers.max",
            fleet,
            ledger,
            seen,
            commands,
        );
    }

    /// Creates and drains pods as the offer allows, and returns the job's state.
    pub fn accept(
        &mut self,
        offer: Offer,
        fleet: &mut PodTracker,
        ledger: &StatusWriter,
        seen: &Snapshot,
        commands: &mut Vec<Command>,
    ) -> JobState {
        let (allotment, mut quota) = match offer {
            Offer::Share(allotment, quota) => (allotment, quota),
            Offer::Nothing(cause, stalled) => {
                self.let_go(
                    self.held(),
                    "drained, since the job has no share",
                    fleet,
                    ledger,
                    seen,
                    commands,
                );
                return JobState::Active {
                    phase: Phase::Queued,
                    quota: stalled.then(|| cause.clone()),
                    cause,
                    stalled,
                };
            }
        };
        self.let_go(
            allotment.drain,
            "drained for a job below its share",
            fleet,
            ledger,
            seen,
            commands,
        );
        let creates = match &self.refusal {
            Some((at, Refusal::Policy(_) | Refusal::Passing(_))) if seen.now - *at < REFUSAL_LIFETIME => 0,
            Some((_, Refusal::Policy(_))) => u32::from(self.held() < self.target()),
            Some((_, Refusal::Quota(cause))) if allotment.create > 0 => {
                quota.get_or_insert(cause.clone());
                allotment.create
            }
            _ => allotment.create,
        };
        if creates > 0 {
            let (job, pod) = (ledger.uid(), self.prepared.pod.clone());
            commands.extend(std::iter::repeat_n(
                Command::CreatePod {
                    job,
                    pod,
                    assumed: self.expected_pod(seen),
                },
                creates.min(MAX_CREATES) as usize,
            ));
        }
        self.state(quota)
    }

    /// `quota` says why the job has fewer workers than it asks for.
    fn state(&self, quota: Option<Cause>) -> JobState {
        let is_running = self.muster.members.iter().any(|member| member.running);
        let obstacle = self
            .view
            .obstacle
            .as_ref()
            .filter(|_| is_running)
            .map(|cause| Cause::new("WaitingForShuffle", cause));
        let shortage = self.view.shortage.map(|shortage| {
            Cause::new(
                "CacheTooSmall",
                format!("{shortage}; raise workers.max or the memory in workers.resources"),
            )
        });
        // A job that gave up its room still has its own trouble to be mended.
        let earlier = self
            .obstructed
            .as_ref()
            .filter(|_| self.held() == 0)
            .map(|(_, cause)| cause);
        let trouble = self
            .forbidden()
            .or(self.muster.trouble.as_ref())
            .or(earlier)
            .cloned()
            .or(obstacle)
            .or(shortage);
        let (phase, cause) = match &quota {
            _ if is_running => (Phase::Running, Cause::new("Running", "workers are running the job")),
            Some(quota) if self.held() == 0 => (Phase::Queued, quota.clone()),
            _ => (Phase::Pending, Cause::new("Starting", "workers are starting")),
        };
        let stalled = !is_running && self.forbidden().is_some();
        JobState::Active {
            phase,
            cause: trouble.unwrap_or(cause),
            stalled,
            quota,
        }
    }
}
