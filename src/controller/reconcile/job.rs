//! One job's life: when a run starts and ends, and when the object expires.

use kube::api::DynamicObject;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::Event;

use super::active_job::ActiveJob;
use super::command::Command;
use super::pod_tracker::PodTracker;
use super::snapshot::Snapshot;
use super::status_writer::StatusWriter;
use super::validation::{ValidatedJob, parse, validate};
use crate::api::canonical::fingerprint;
use crate::api::job::same_run;
use crate::api::status::{JobState, Phase, PolicyJobStatus};

pub(crate) struct JobReconciler {
    pub writer: StatusWriter,
    /// `None` while the job is suspended or finished.
    pub active: Option<ActiveJob>,
    /// The order in which jobs were first seen, which is finer than their creation times.
    pub arrival: u64,
    /// The generation of the spec that was last acted on.
    generation: Option<i64>,
    ttl_seconds: Option<u32>,
}

impl JobReconciler {
    /// Takes up a job from its stored status.
    pub fn new(object: &DynamicObject, arrival: u64) -> Self {
        Self {
            writer: StatusWriter::new(object),
            active: None,
            arrival,
            generation: None,
            ttl_seconds: None,
        }
    }

    pub(crate) fn is_active(&self) -> bool {
        self.active.is_some()
    }

    /// Acts on the job's spec, and then on what its driver and its pods say.
    pub(crate) fn reconcile(
        &mut self,
        object: &DynamicObject,
        pod_tracker: &mut PodTracker,
        snapshot: &Snapshot,
        commands: &mut Vec<Command>,
    ) {
        self.writer
            .job
            .resource_version
            .clone_from(&object.metadata.resource_version);

        let first_command = commands.len();
        if self.generation != object.metadata.generation {
            self.generation = object.metadata.generation;
            self.apply_spec(object, snapshot, commands);
        }
        let Some(active) = &mut self.active else { return };

        // When a driver is about to start, any view in the snapshot is of the one that it replaces.
        let starts_driver = commands[first_command..]
            .iter()
            .any(|command| matches!(command, Command::StartDriver { .. }));
        let view = if starts_driver {
            None
        } else {
            snapshot.drivers.get(&self.writer.uid())
        };

        match active.observe(view, pod_tracker, &mut self.writer, snapshot, commands) {
            Some(final_state) => self.deactivate(with_retry_hint(final_state), snapshot, commands),
            None => active.release_idle(pod_tracker, &self.writer, snapshot, commands),
        }
    }

    /// Acts on a new generation of the spec.
    fn apply_spec(&mut self, object: &DynamicObject, snapshot: &Snapshot, commands: &mut Vec<Command>) {
        let spec = parse(object);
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

        match spec.and_then(|spec| validate(object, spec, snapshot)) {
            Err(invalid) => {
                let cause = Cause::new("InvalidSpec", invalid.0);
                self.deactivate(JobState::Failed(cause), snapshot, commands);
            }
            Ok(validated) if validated.spec.suspend == Some(true) => {
                self.deactivate(JobState::Suspended, snapshot, commands);
            }
            Ok(validated) => self.activate(validated, snapshot.now, commands),
        }
    }

    /// Starts the job's driver, or updates the job in place if it has one.
    fn activate(&mut self, validated: ValidatedJob, now: Time, commands: &mut Vec<Command>) {
        let job = self.writer.uid();
        let retry_policy = validated.spec.retry_policy();
        if let Some(active) = &mut self.active {
            commands.push(Command::NotifyDriver {
                job,
                event: Event::RetryPolicy(retry_policy),
            });
            active.update(validated);
        } else {
            commands.push(Command::StartDriver {
                job,
                work: validated.work.clone(),
                retry_policy,
            });
            self.active = Some(ActiveJob::new(validated, &self.writer.status, now));
        }
    }

    fn deactivate(&mut self, state: JobState, snapshot: &Snapshot, commands: &mut Vec<Command>) {
        self.stop_driver(commands);
        self.writer.enter(state, snapshot, commands);
    }

    fn stop_driver(&mut self, commands: &mut Vec<Command>) {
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

    pub(crate) fn delete_if_expired(&self, snapshot: &Snapshot, commands: &mut Vec<Command>) {
        // The last status is written first, so that whoever watches the job sees it.
        if self.writer.is_written() && self.time_to_live(snapshot) == Some(Time::ZERO) {
            commands.push(Command::DeleteJob {
                job: self.writer.job.clone(),
            });
        }
    }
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
