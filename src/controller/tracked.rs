//! One job's life: when a run starts and ends, and what its status says.

use kube::api::DynamicObject;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::Event;

use super::command::{Command, Snapshot};
use super::prepared::{parse, prepare};
use super::run::Run;
use super::status_writer::StatusWriter;
use crate::api::canonical::fingerprint;
use crate::api::job::{PolicyJobSpec, same_run};
use crate::api::status::{JobState, Phase, PolicyJobStatus};

pub struct Tracked {
    pub ledger: StatusWriter,
    pub run: Option<Run>,
    /// The order in which jobs were first seen, which is finer than their creation times.
    pub arrival: u64,
    generation: Option<i64>,
    ttl: Option<u32>,
}

impl Tracked {
    /// Takes up a job from its stored status.
    pub fn new(object: &DynamicObject, arrival: u64) -> Self {
        Self {
            ledger: StatusWriter::new(object),
            run: None,
            arrival,
            generation: None,
            ttl: None,
        }
    }

    fn stop(&mut self, commands: &mut Vec<Command>) {
        commands.extend(self.run.take().map(|_| Command::StopDriver { job: self.ledger.uid() }));
    }

    pub fn finish(&mut self, state: JobState, seen: &Snapshot, commands: &mut Vec<Command>) {
        self.stop(commands);
        self.ledger.enter(state, seen, commands);
    }

    /// Acts on a new generation of the spec.
    ///
    /// A change to the computation or the trigger starts a new run, and so does a change to a failed job's pods or limits.
    /// Any other change applies in place.
    pub fn observe(&mut self, object: &DynamicObject, seen: &Snapshot, commands: &mut Vec<Command>) {
        self.ledger
            .job
            .resource_version
            .clone_from(&object.metadata.resource_version);
        if std::mem::replace(&mut self.generation, object.metadata.generation) == object.metadata.generation {
            return;
        }
        let spec = parse(object);
        let hash = spec
            .as_ref()
            .map_or_else(|_| fingerprint(&object.data["spec"]), PolicyJobSpec::hash);
        let old = &self.ledger.status;
        let is_same = |before: &str| {
            if old.phase == Some(Phase::Failed) {
                before == hash
            } else {
                same_run(before, &hash)
            }
        };
        if !old.spec_hash.as_deref().is_some_and(is_same) {
            self.stop(commands);
            self.ledger.status = PolicyJobStatus::default();
        }
        self.ledger.status.spec_hash = Some(hash);
        self.ledger.status.observe(object.metadata.generation);
        self.ttl = spec.as_ref().ok().and_then(|spec| spec.ttl_seconds_after_finished);
        if self.ledger.status.is_finished() {
            return;
        }
        match (
            spec.and_then(|spec| prepare(object, spec, seen)),
            self.ledger.uid(),
            &mut self.run,
        ) {
            (Err(invalid), ..) => self.finish(JobState::Failed(Cause::new("InvalidSpec", invalid.0)), seen, commands),
            (Ok(prepared), ..) if prepared.spec.suspend == Some(true) => {
                self.finish(JobState::Suspended, seen, commands)
            }
            (Ok(prepared), job, Some(run)) => {
                commands.push(Command::Tell {
                    job,
                    event: Event::RetryPolicy(prepared.spec.retry_policy()),
                });
                run.revise(prepared);
            }
            (Ok(prepared), job, run) => {
                commands.push(Command::StartDriver {
                    job,
                    work: prepared.work.clone(),
                    retry_policy: prepared.spec.retry_policy(),
                });
                *run = Some(Run::new(prepared, &self.ledger.status, seen.now));
            }
        }
    }

    /// How long until the finished job's object is to be deleted.
    pub fn time_to_live(&self, seen: &Snapshot) -> Option<Time> {
        let age = seen
            .wall_clock
            .duration_since(self.ledger.status.completion_time.as_ref()?.0);
        Some(Time::from_secs(self.ttl?.into()).saturating_sub(age.try_into().unwrap_or_default()))
    }
}
