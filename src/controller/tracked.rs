//! One job's life: when a run starts and ends, and what its status says.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::Resource;
use kube::api::DynamicObject;
use policyjob_learn::{Invalid, refuse};
use policyjob_worker::job::Job;

use super::cache::{MAX_SPEC_BYTES, job_resource};
use super::command::{Command, Snapshot};
use super::pods;
use super::run::Run;
use crate::Time;
use crate::api::check;
use crate::api::job::{PolicyJobSpec, fingerprint, same_run};
use crate::api::status::{Cause, Phase, PolicyJobStatus, State};
use crate::driver::{Event, Patience};

/// The least time between two writes of a status whose conditions have not changed.
const STATUS_INTERVAL: Time = Time::from_secs(1);

/// A spec that has passed every check, and what is built from it.
pub struct Prepared {
    pub spec: PolicyJobSpec,
    pub work: Arc<Job>,
    pub pod: Arc<Pod>,
}

fn prepare(object: &DynamicObject, spec: PolicyJobSpec, seen: &Snapshot) -> Result<Prepared, Invalid> {
    let work = crate::plan::job(&spec, None, &seen.settings.tuning)?;
    let pod = pods::worker(&object.metadata, &spec, seen.settings, seen.authority)?;
    pod.spec.iter().try_for_each(|pod| pods::check_paths(&work, pod))?;
    Ok(Prepared { spec, work: Arc::new(work), pod: Arc::new(pod) })
}

fn parse(object: &DynamicObject) -> Result<PolicyJobSpec, Invalid> {
    match &object.data["spec"] {
        serde_json::Value::Null => {
            refuse!("spec: it is missing, or larger than {} KiB; name features by pattern", MAX_SPEC_BYTES >> 10)
        }
        spec => check::spec(spec.clone()),
    }
}

/// The status as last decided, which may be ahead of the cache.
pub struct Ledger {
    pub job: ObjectReference,
    pub status: PolicyJobStatus,
    written: Option<PolicyJobStatus>,
    written_at: Time,
}

impl Ledger {
    pub fn announce(&self, warning: bool, cause: Cause) -> Command {
        Command::Announce { job: self.job.clone(), warning, cause }
    }

    /// Enters a state, and announces it if its reason is new.
    pub fn enter(&mut self, state: State, seen: &Snapshot, commands: &mut Vec<Command>) {
        let reason = |status: &PolicyJobStatus, type_: &str| {
            status
                .conditions
                .iter()
                .find(|condition| condition.type_ == type_)
                .map(|condition| (condition.reason.clone(), condition.message.clone()))
        };
        let (before, was_limited) = (reason(&self.status, "Ready"), self.status.holds("QuotaLimited").is_some());
        let (word, warning) = match &state {
            State::Active { cause, stalled, quota, .. } => {
                commands.extend(
                    quota
                        .iter()
                        .filter(|_| !was_limited)
                        .map(|quota| self.announce(false, Cause::new("QuotaLimited", &quota.message))),
                );
                (cause.reason, *stalled || !["Starting", "Running", "WaitingForQuota"].contains(&cause.reason))
            }
            State::Suspended => ("Suspended", false),
            State::Succeeded(_) => ("Succeeded", false),
            State::Failed(cause) => (cause.reason, true),
        };
        let ends = !matches!(state, State::Active { .. } | State::Suspended);
        self.status.enter(state, seen.wall_clock);
        if let Some((_, message)) =
            reason(&self.status, "Ready").filter(|(now, _)| ends || before.is_none_or(|(before, _)| before != *now))
        {
            commands.push(self.announce(warning, Cause::new(word, message)));
        }
    }

    pub fn is_written(&self) -> bool {
        self.written.as_ref() == Some(&self.status)
    }

    pub fn write_failed(&mut self) {
        self.written = None;
    }

    pub fn flush(&mut self, now: Time, commands: &mut Vec<Command>) {
        let gist = |status: &PolicyJobStatus| {
            (
                status.phase,
                status.observed_generation,
                status.conditions.iter().map(|condition| condition.reason.clone()).collect::<Vec<_>>(),
            )
        };
        let urgent = self.written.as_ref().is_some_and(|written| gist(written) != gist(&self.status));
        if !self.is_written() && (urgent || now - self.written_at >= STATUS_INTERVAL) {
            (self.written, self.written_at) = (Some(self.status.clone()), now);
            commands.push(Command::WriteStatus { job: self.job.clone(), status: Box::new(self.status.clone()) });
        }
    }
}

pub struct Tracked {
    pub ledger: Ledger,
    pub run: Option<Run>,
    /// The order in which jobs were first seen, which is finer than their creation times.
    pub arrival: u64,
    generation: Option<i64>,
    ttl: Option<u32>,
}

impl Tracked {
    /// Takes up a job from its stored status.
    pub fn new(object: &DynamicObject, arrival: u64) -> Self {
        let status: PolicyJobStatus = serde_json::from_value(object.data["status"].clone()).unwrap_or_default();
        let ledger = Ledger {
            job: object.object_ref(&job_resource()),
            written: Some(status.clone()),
            status,
            written_at: Time::ZERO,
        };
        Self { ledger, run: None, arrival, generation: None, ttl: None }
    }

    pub fn uid(&self) -> String {
        self.ledger.job.uid.clone().unwrap_or_default()
    }

    fn stop(&mut self, commands: &mut Vec<Command>) {
        commands.extend(self.run.take().map(|_| Command::StopDriver { job: self.uid() }));
    }

    pub fn finish(&mut self, state: State, seen: &Snapshot, commands: &mut Vec<Command>) {
        self.stop(commands);
        self.ledger.enter(state, seen, commands);
    }

    /// Acts on a new generation of the spec.
    ///
    /// A change to the computation or the trigger starts a new run, and so does a change to a failed job's pods.
    /// Any other change applies in place.
    pub fn observe(&mut self, object: &DynamicObject, seen: &Snapshot, commands: &mut Vec<Command>) {
        self.ledger.job.resource_version.clone_from(&object.metadata.resource_version);
        if std::mem::replace(&mut self.generation, object.metadata.generation) == object.metadata.generation {
            return;
        }
        let spec = parse(object);
        let hash = spec.as_ref().map_or_else(|_| fingerprint(&object.data["spec"]), PolicyJobSpec::hash);
        let old = &self.ledger.status;
        let is_same =
            |before: &str| if old.phase == Some(Phase::Failed) { before == hash } else { same_run(before, &hash) };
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
        match (spec.and_then(|spec| prepare(object, spec, seen)), self.uid(), &mut self.run) {
            (Err(invalid), ..) => self.finish(State::Failed(Cause::new("InvalidSpec", invalid.0)), seen, commands),
            (Ok(prepared), ..) if prepared.spec.suspend == Some(true) => self.finish(State::Suspended, seen, commands),
            (Ok(prepared), job, Some(run)) => {
                commands.push(Command::Tell { job, event: Event::Patience(Patience::of(&prepared.spec)) });
                run.revise(prepared);
            }
            (Ok(prepared), job, run) => {
                commands.push(Command::StartDriver {
                    job,
                    work: prepared.work.clone(),
                    patience: Patience::of(&prepared.spec),
                });
                *run = Some(Run::new(prepared, &self.ledger.status, seen.now));
            }
        }
    }

    /// How long until the finished job's object is to be deleted.
    pub fn time_to_live(&self, seen: &Snapshot) -> Option<Time> {
        let age = seen.wall_clock.duration_since(self.ledger.status.completion_time.as_ref()?.0);
        Some(Time::from_secs(self.ttl?.into()).saturating_sub(age.try_into().unwrap_or_default()))
    }
}
