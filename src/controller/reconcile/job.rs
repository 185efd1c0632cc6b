//! One job's life: when a run starts and ends, and when the object expires.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::{Event, View};
use policyjob_learn::Invalid;
use policyjob_learn::phrase::{list, quote};

use super::active_job::ActiveJob;
use super::command::{Command, EventType};
use super::pod_tracker::PodTracker;
use super::snapshot::{PoolVersion, Snapshot};
use super::status_writer::StatusWriter;
use super::validation::{ValidatedJob, stored_spec};
use crate::api::canonical::fingerprint;
use crate::api::job::same_run;
use crate::api::names::{BACKFILL_LABEL, SCHEDULED_TIME_LABEL, queue_labels};
use crate::api::status::{JobState, Phase, PolicyJobStatus};
use crate::api::{check, pool};

const INVALID_SPEC: &str = "InvalidSpec";

/// What a job's work and pod are built from.
#[derive(PartialEq, Eq)]
struct JobSources {
    generation: Option<i64>,
    queue_labels: BTreeMap<String, String>,
    pool: Option<PoolVersion>,
}

pub(crate) struct JobReconciler {
    pub writer: StatusWriter,
    /// Set from when the job's spec is sound until its turn has come.
    pub waiting: Option<ValidatedJob>,
    /// Set while it has a driver.
    pub active: Option<ActiveJob>,
    /// The order in which jobs were first seen, which is finer than their creation times.
    pub arrival: u64,
    /// The UID of its schedule, if it has one.
    pub schedule: Option<String>,
    /// Unset for a run by hand.
    pub scheduled_time: Option<Timestamp>,
    /// Whether it is a run for a past day.
    pub is_backfill: bool,
    pub created: Option<Timestamp>,
    /// Those that were last acted on.
    sources: Option<JobSources>,
    ttl_seconds: Option<u32>,
}

impl JobReconciler {
    /// Takes up a job from its stored status.
    pub fn new(object: &DynamicObject, arrival: u64) -> Self {
        let seconds = object
            .labels()
            .get(SCHEDULED_TIME_LABEL)
            .and_then(|text| text.parse().ok());
        Self {
            writer: StatusWriter::new(object),
            waiting: None,
            active: None,
            arrival,
            schedule: None,
            scheduled_time: seconds.and_then(|seconds| Timestamp::from_second(seconds).ok()),
            is_backfill: object.labels().contains_key(BACKFILL_LABEL),
            created: object.creation_timestamp().map(|time| time.0),
            sources: None,
            ttl_seconds: None,
        }
    }

    pub fn name(&self) -> &str {
        self.writer.job.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn is_active(&self) -> bool {
        self.active.is_some()
    }

    /// Acts on any change to the job's object, or to its pool.
    pub(crate) fn follow(&mut self, object: &DynamicObject, snapshot: &Snapshot, commands: &mut Vec<Command>) {
        self.writer
            .job
            .resource_version
            .clone_from(&object.metadata.resource_version);
        let owner = object
            .owner_references()
            .iter()
            .find(|owner| owner.kind == "PolicySchedule");
        self.schedule = owner.map(|owner| owner.uid.clone());

        let sources = JobSources {
            generation: object.metadata.generation,
            queue_labels: queue_labels(&object.metadata),
            pool: snapshot.pool_version(&object.data["spec"]),
        };
        if self.sources.as_ref() == Some(&sources) {
            return;
        }
        // A pool may be applied just after the jobs that need its defaults. A schedule's job has had its time.
        let has_other_pool = self.sources.as_ref().is_some_and(|old| old.pool != sources.pool);
        let failure = self.writer.status.holds("Failed");
        if has_other_pool && self.schedule.is_none() && failure.is_some_and(|failed| failed.reason == INVALID_SPEC) {
            self.writer.status.spec_hash = None;
        }
        self.sources = Some(sources);
        self.apply_spec(object, snapshot, commands);
    }

    /// Acts on what the job's driver and its pods say.
    pub(crate) fn observe(&mut self, pod_tracker: &mut PodTracker, snapshot: &Snapshot, commands: &mut Vec<Command>) {
        self.take_in(
            snapshot.drivers.get(&self.writer.uid()),
            pod_tracker,
            snapshot,
            commands,
        );
    }

    fn take_in(
        &mut self,
        view: Option<&View>,
        pod_tracker: &mut PodTracker,
        snapshot: &Snapshot,
        commands: &mut Vec<Command>,
    ) {
        let Some(active) = &mut self.active else { return };
        match active.observe(view, pod_tracker, &mut self.writer, snapshot, commands) {
            Some(final_state) => self.deactivate(with_retry_hint(final_state), snapshot, commands),
            None => active.release_idle(pod_tracker, &self.writer, snapshot, commands),
        }
    }

    fn apply_spec(&mut self, object: &DynamicObject, snapshot: &Snapshot, commands: &mut Vec<Command>) {
        let spec = stored_spec(object).and_then(check::spec);
        let hash = match &spec {
            Ok(spec) => spec.hash(),
            Err(_) => fingerprint(&object.data["spec"]),
        };
        if starts_new_run(&self.writer.status, &hash) {
            self.stop_driver(commands);
            self.writer.status = PolicyJobStatus::default();
        }
        self.writer.status.spec_hash = Some(hash);
        self.writer.status.observe(object.metadata.generation);
        self.ttl_seconds = spec.as_ref().ok().and_then(|spec| spec.ttl_seconds_after_finished);
        if self.writer.status.is_finished() {
            return;
        }

        let pool = spec.as_ref().ok().and_then(|spec| snapshot.pool(spec.pool()));
        let pool_fault = pool.as_ref().and_then(|pool| snapshot.validator.pool(pool).err());
        let sound_pool = pool.as_ref().filter(|_| pool_fault.is_none());
        let state = match spec.and_then(|spec| snapshot.validator.job(&object.metadata, spec, sound_pool)) {
            Err(invalid) => JobState::Failed(Cause::new(INVALID_SPEC, invalid.0)),
            Ok(validated) if validated.spec.suspend == Some(true) => JobState::Suspended,
            Ok(validated) if pool.is_none() => pool_not_found(validated.spec.pool(), snapshot),
            Ok(validated) if let Some(fault) = pool_fault => invalid_pool(validated.spec.pool(), &fault),
            Ok(validated) => return self.update(validated, commands),
        };
        self.deactivate(state, snapshot, commands);
    }

    /// Updates the job in place if it has a driver, and else has it wait for its turn.
    fn update(&mut self, validated: ValidatedJob, commands: &mut Vec<Command>) {
        let Some(active) = &mut self.active else {
            self.waiting = Some(validated);
            return;
        };
        commands.push(Command::NotifyDriver {
            job: self.writer.uid(),
            event: Event::RetryPolicy(validated.spec.retry_policy()),
        });
        active.update(validated);
    }

    /// Has a job that waits leave `latest` alone.
    pub(crate) fn close_gate(&mut self) {
        if let Some(validated) = &mut self.waiting {
            Arc::make_mut(&mut validated.work).gate.is_closed = true;
        }
    }

    /// Starts the driver of a job that waits.
    pub(crate) fn start(&mut self, pod_tracker: &mut PodTracker, snapshot: &Snapshot, commands: &mut Vec<Command>) {
        let Some(validated) = self.waiting.take() else { return };
        commands.push(Command::StartDriver {
            job: self.writer.uid(),
            work: validated.work.clone(),
            retry_policy: validated.spec.retry_policy(),
            begun: self.writer.status.run(),
        });
        if let Some(run) = &self.writer.status.run_id {
            let cause = Cause::new("Resumed", format!("the run {run} goes on from its checkpoint"));
            commands.push(self.writer.event(EventType::Normal, cause));
        }
        self.active = Some(ActiveJob::new(validated, &self.writer.status, snapshot.now));
        // Any view in the snapshot is of the driver that this one replaces.
        self.take_in(None, pod_tracker, snapshot, commands);
    }

    fn deactivate(&mut self, state: JobState, snapshot: &Snapshot, commands: &mut Vec<Command>) {
        self.stop_driver(commands);
        self.writer.enter(state, snapshot, commands);
    }

    fn stop_driver(&mut self, commands: &mut Vec<Command>) {
        self.waiting = None;
        if self.active.take().is_some() {
            commands.push(Command::StopDriver { job: self.writer.uid() });
        }
    }

    /// How long until the finished job's object is to be deleted.
    pub(crate) fn time_to_live(&self, snapshot: &Snapshot) -> Option<Time> {
        let completed = self.writer.status.completion_time.as_ref()?;
        let ttl = Time::from_secs(self.ttl_seconds?.into());
        let age = Time::try_from(snapshot.wall_clock.duration_since(completed.0)).unwrap_or_default();
        Some(ttl.saturating_sub(age))
    }

    /// The last status is written first, so that whoever watches the job sees it.
    pub(crate) fn delete_when_written(&self, commands: &mut Vec<Command>) {
        if self.writer.is_written() {
            commands.push(Command::DeleteJob {
                job: self.writer.job.clone(),
            });
        }
    }
}

fn pool_not_found(name: &str, snapshot: &Snapshot) -> JobState {
    let others = snapshot
        .pools
        .iter()
        .map(ResourceExt::name_any)
        .filter(|name| name != pool::DEFAULT);
    let known = list(others.chain([pool::DEFAULT.into()]).map(|pool| quote(&pool)));
    let message = format!("the job waits for a PolicyPool {name:?}; this namespace has {known}");
    JobState::queued(Cause::new("PoolNotFound", message), false)
}

/// The pool is someone else's to mend, so its jobs wait.
fn invalid_pool(name: &str, Invalid(fault): &Invalid) -> JobState {
    let message = format!("the job waits for PolicyPool {} to be mended: {fault}", quote(name));
    JobState::queued(Cause::new("InvalidPool", message), true)
}

/// A change to the computation or the trigger starts a new run, and so does a change to a failed job's pods or limits.
/// Any other change applies in place.
fn starts_new_run(status: &PolicyJobStatus, new_hash: &str) -> bool {
    match &status.spec_hash {
        None => true,
        Some(old_hash) if status.phase == Some(Phase::Failed) => old_hash != new_hash,
        Some(old_hash) => !same_run(old_hash, new_hash),
    }
}

/// Applying a failed job again changes nothing, which surprises whoever has just mended its files.
fn with_retry_hint(mut state: JobState) -> JobState {
    if let JobState::Failed(cause) = &mut state {
        cause.message += "\n  to run the job again as it is, change spec.trigger";
    }
    state
}
