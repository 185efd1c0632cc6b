//! Creating and draining an active job's pods, and the state that this leaves it in.

use std::sync::Arc;

use policyjob_engine::cause::Cause;

use super::ActiveJob;
use crate::api::status::{JobState, Phase};
use crate::controller::allocation::share::WorkerAllocation;
use crate::controller::reconcile::command::{Command, EventType};
use crate::controller::reconcile::pod_health::GATED;
use crate::controller::reconcile::pod_tracker::PodTracker;
use crate::controller::reconcile::refusal::Refusal;
use crate::controller::reconcile::snapshot::Snapshot;
use crate::controller::reconcile::status_writer::StatusWriter;

/// The most pods that a job gets in one reconcile, so that it does not hold up the others.
const MAX_CREATES: u32 = 20;

/// Why a job can have no workers, however much of the quota is free.
pub struct Inadmissible {
    pub cause: Cause,
    /// Whether someone must see to it. If not, it may just pass.
    pub stalled: bool,
}

impl ActiveJob {
    pub(crate) fn release_idle(
        &mut self,
        pod_tracker: &mut PodTracker,
        writer: &StatusWriter,
        snapshot: &Snapshot,
        commands: &mut Vec<Command>,
    ) {
        let idle = self.pods.count_idle_for(self.bounds.idle_timeout);
        let surplus = self.ramp.surplus(&self.bounds, self.held(), idle);
        let why = "released as idle or above workers.max";
        self.scale_down(surplus, why, pod_tracker, writer, snapshot, commands);
    }

    /// Drains every pod, and returns the job's state.
    pub(crate) fn evict(
        &mut self,
        Inadmissible { cause, stalled }: Inadmissible,
        pod_tracker: &mut PodTracker,
        writer: &StatusWriter,
        snapshot: &Snapshot,
        commands: &mut Vec<Command>,
    ) -> JobState {
        let why = "drained, since the job must wait";
        self.scale_down(self.held(), why, pod_tracker, writer, snapshot, commands);
        JobState::Active {
            phase: Phase::Queued,
            quota: stalled.then(|| cause.clone()),
            cause,
            stalled,
        }
    }

    /// Creates and drains pods as allocated, and returns the job's state. `shortfall` says why that leaves it with
    /// fewer workers than it asks for.
    pub(crate) fn scale(
        &mut self,
        allocation: WorkerAllocation,
        mut shortfall: Option<Cause>,
        pod_tracker: &mut PodTracker,
        writer: &StatusWriter,
        snapshot: &Snapshot,
        commands: &mut Vec<Command>,
    ) -> JobState {
        let why = "drained for a job below its share";
        self.scale_down(allocation.drain, why, pod_tracker, writer, snapshot, commands);

        let creates = if self.admission.is_backing_off(snapshot.now) {
            0
        } else if self.admission.forbidden().is_some() {
            // One try shows whether the pod is still forbidden.
            u32::from(self.held() < self.target())
        } else {
            let starting = self.pods.workers.iter().filter(|worker| !worker.running).count() as u32;
            let paced = self.replacements.most_creates(snapshot.now).saturating_sub(starting);
            allocation.create.min(paced).min(MAX_CREATES)
        };
        if creates > 0 {
            let pod = match &self.exclusive_claim {
                Some(claim) => Arc::new(claim.confine(&self.validated.pod)),
                None => self.validated.pod.clone(),
            };
            let create = Command::CreatePod {
                job: writer.uid(),
                pod,
                assumed: self.expected_pod(snapshot),
            };
            commands.extend(std::iter::repeat_n(create, creates as usize));

            if let Some(Refusal::Quota(cause)) = self.admission.refusal() {
                shortfall.get_or_insert_with(|| cause.clone());
            }
        }
        self.state(shortfall)
    }

    /// Drains the `count` workers that can best be spared.
    fn scale_down(
        &mut self,
        count: u32,
        why: &str,
        pod_tracker: &mut PodTracker,
        writer: &StatusWriter,
        snapshot: &Snapshot,
        commands: &mut Vec<Command>,
    ) {
        if count == 0 {
            return;
        }
        let kept = self.held().saturating_sub(count);
        for worker in self.pods.workers.drain(kept as usize..) {
            pod_tracker.drain(&worker.pod, snapshot, commands);
        }
        let cause = Cause::new("ScaledDown", format!("{count} worker(s) {why}; the job has {kept}"));
        commands.push(writer.event(EventType::Normal, cause));
    }

    fn is_running(&self) -> bool {
        self.pods.workers.iter().any(|worker| worker.running)
    }

    fn state(&self, shortfall: Option<Cause>) -> JobState {
        if let Some(gated) = self.pods.all_unplaced().filter(|cause| cause.reason == GATED) {
            return JobState::Active {
                phase: Phase::Queued,
                cause: gated.clone(),
                stalled: false,
                quota: shortfall,
            };
        }
        let (phase, cause) = match &shortfall {
            _ if self.is_running() => (Phase::Running, Cause::new("Running", "workers are running the job")),
            Some(shortfall) if self.held() == 0 => (Phase::Queued, shortfall.clone()),
            _ => (Phase::Pending, Cause::new("Starting", "workers are starting")),
        };
        JobState::Active {
            phase,
            cause: self.trouble().unwrap_or(cause),
            stalled: !self.is_running() && self.admission.forbidden().is_some(),
            quota: shortfall,
        }
    }

    /// The most pressing of the things that hold the job back.
    fn trouble(&self) -> Option<Cause> {
        if let Some(obstacle) = self.driver.obstacle.as_ref().filter(|_| self.is_running()) {
            return Some(obstacle.clone());
        }
        // Further workers that wait in a queue are no trouble.
        let unscheduled = self.pods.unplaced.as_ref().filter(|cause| cause.reason != GATED);
        if let Some(cause) = self.pod_trouble().or(unscheduled) {
            return Some(cause.clone());
        }
        // A job that gave up its quota still has its own trouble to be mended.
        if let Some(failure) = &self.start_failure
            && self.held() == 0
        {
            return Some(failure.cause.clone());
        }
        let shortage = self.driver.shortage?;
        let message = format!("{shortage}; raise workers.max or the memory in workers.resources");
        Some(Cause::new("CacheTooSmall", message))
    }
}
