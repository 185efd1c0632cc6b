//! The scheduler's state, and what each event does to it.
//!
//! It knows the tasks ([`graph`]), the [`workers`], and what their caches hold ([`locality`]). [`dispatch`] pairs ready
//! tasks with free workers, and [`outcomes`] decides what each success and each kind of failure leads to.

mod dispatch;
pub(crate) mod graph;
pub(crate) mod locality;
mod outcomes;
pub(crate) mod workers;

use std::collections::{BTreeMap, VecDeque};

use policyjob_protocol::id::{AttemptId, RunId};
use policyjob_protocol::task::ServiceAddress;

use self::graph::{Graph, TaskId, TaskLoad};
use self::locality::Locality;
use self::workers::ConnectedWorkers;
use super::event::{Action, Arrival, Event, RetryPolicy, Shortage, ShuffleService, WorkerId};
use crate::Time;
use crate::cause::Cause;

/// A worker that is silent for this long is lost, and so is an attempt that its heartbeats leave out.
const HEARTBEAT_TIMEOUT: Time = Time::from_secs(15);
/// How long the same tasks may fill a worker's slots before tasks on its blocks stop waiting for it.
const STUCK_TIMEOUT: Time = Time::from_secs(15);
/// How long a shuffle service that did not answer is offered last.
const SUSPECTED_FOR: Time = Time::from_secs(60);
/// How long a refusal of shards is shown as the job's obstacle.
const REFUSAL_SHOWN_FOR: Time = Time::from_secs(15);
/// How long the caches may be too small, as they are while workers start, before that is shown.
const RAMP_UP: Time = Time::from_secs(20);
/// How many workers are remembered beside the last one that left.
const MAX_DEPARTED: usize = 1_000;

/// Why the stages cannot go on.
pub(crate) enum Halt {
    Fail(Cause),
    StartOver(String),
}

/// What a worker that left was running, in case it turns out that it crashed.
struct DepartedWorker {
    name: String,
    tasks: Vec<TaskId>,
}

/// No shuffle service would take a task's shards.
struct ShardRefusal {
    at: Time,
    cause: String,
}

pub(crate) struct Scheduler {
    pub(crate) graph: Graph,
    pub workers: ConnectedWorkers,
    pub(crate) locality: Locality,
    pub run: RunId,
    pub now: Time,
    pub(crate) tasks_done: u64,
    retry_policy: RetryPolicy,
    services: Vec<ShuffleService>,
    /// The services that did not answer, and when.
    suspected: BTreeMap<ServiceAddress, Time>,
    next_attempt: u64,
    /// The latest first.
    departed: VecDeque<DepartedWorker>,
    /// Crashes of workers that had no task, since a task was last done.
    idle_crashes: u32,
    last_refusal: Option<ShardRefusal>,
    /// Since when the caches have been too small for the blocks.
    short_since: Option<Time>,
    peak_load: TaskLoad,
    last_speculation: Time,
    actions: Vec<Action>,
}

impl Scheduler {
    pub fn new(retry_policy: RetryPolicy) -> Self {
        Self {
            graph: Graph::default(),
            workers: ConnectedWorkers::default(),
            locality: Locality::default(),
            run: RunId::default(),
            now: Time::ZERO,
            tasks_done: 0,
            retry_policy,
            services: Vec::new(),
            suspected: BTreeMap::new(),
            next_attempt: 0,
            departed: VecDeque::new(),
            idle_crashes: 0,
            last_refusal: None,
            short_since: None,
            peak_load: TaskLoad::default(),
            last_speculation: Time::ZERO,
            actions: Vec::new(),
        }
    }

    pub fn handle(&mut self, event: Event, now: Time) -> Result<(), Halt> {
        self.now = self.now.max(now);
        match event {
            Event::Joined { worker, arrival } => self.join(worker, arrival, now),
            Event::Reported { worker, report } => self.report(worker, report)?,
            Event::Heartbeat { worker, attempts } => self.heartbeat(worker, &attempts),
            Event::Left { worker } => self.remove(worker),
            Event::Drain { name } => self.drain(name),
            Event::Crashed { name, cause } => self.crashed(&name, &cause)?,
            Event::Services(services) => self.set_services(services),
            Event::RetryPolicy(retry_policy) => self.retry_policy = retry_policy,
            Event::Tick => self.tick(),
        }
        Ok(())
    }

    /// What should be done now.
    pub(crate) fn take_actions(&mut self) -> Vec<Action> {
        let load = self.graph.load();
        self.peak_load.waiting = self.peak_load.waiting.max(load.waiting);
        self.peak_load.unfinished = self.peak_load.unfinished.max(load.unfinished);

        let mut garbage: BTreeMap<ServiceAddress, Vec<AttemptId>> = BTreeMap::new();
        for stored in self.graph.garbage.drain(..) {
            garbage.entry(stored.service).or_default().push(stored.attempt);
        }
        for (service, attempts) in garbage {
            self.actions.push(Action::Release(service, attempts));
        }
        std::mem::take(&mut self.actions)
    }

    /// The highest load since the last call.
    pub(crate) fn take_peak_load(&mut self) -> TaskLoad {
        std::mem::replace(&mut self.peak_load, self.graph.load())
    }

    /// A shortage of cache that has outlasted the workers' start.
    pub fn shortage(&self) -> Option<Shortage> {
        if self.now - self.short_since? < RAMP_UP {
            return None;
        }
        self.locality.shortage()
    }

    /// Why tasks cannot run although workers are there.
    pub fn obstacle(&self) -> Option<String> {
        if self.services.is_empty() {
            return Some("no shuffle service is ready".into());
        }
        let refusal = self.last_refusal.as_ref()?;
        (self.now - refusal.at < REFUSAL_SHOWN_FOR).then(|| refusal.cause.clone())
    }

    fn join(&mut self, id: WorkerId, arrival: Arrival, now: Time) {
        if let Some(earlier) = self.workers.named(&arrival.name) {
            self.expel(earlier);
        }
        self.locality.join(id, arrival.cache_bytes);
        self.workers.join(id, arrival, now);
    }

    fn heartbeat(&mut self, id: WorkerId, held: &[AttemptId]) {
        let Some(worker) = self.workers.connected.get_mut(&id) else {
            return;
        };
        worker.last_heard = self.now;

        for attempt_id in held {
            if let Some(attempt) = worker.attempts.get_mut(attempt_id) {
                attempt.confirmed = self.now;
            }
        }
        let lost = worker
            .attempts
            .extract_if(.., |_, attempt| self.now - attempt.confirmed > HEARTBEAT_TIMEOUT);
        for (_, attempt) in lost {
            self.graph.retry(attempt.task, None);
        }
    }

    fn drain(&mut self, name: String) {
        if let Some(id) = self.workers.named(&name) {
            self.locality.leave(id);
        }
        self.workers.draining.insert(name);
    }

    /// Takes a new list of shuffle services. The shards on any that is not in it are lost.
    fn set_services(&mut self, services: Vec<ShuffleService>) {
        if services == self.services {
            return;
        }
        self.graph
            .lose(|stored| services.iter().all(|service| service.address != stored.service));
        self.services = services;
    }

    fn service_at(&self, address: &str) -> Option<&ShuffleService> {
        self.services.iter().find(|service| *service.address == *address)
    }

    fn tick(&mut self) {
        let now = self.now;

        let mut silent = Vec::new();
        for (&id, worker) in &self.workers.connected {
            if worker.remote && now - worker.last_heard > HEARTBEAT_TIMEOUT {
                silent.push(id);
            } else if worker.full_since().is_some_and(|since| now - since > STUCK_TIMEOUT) {
                self.locality.vacate(id);
            }
        }
        for id in silent {
            self.expel(id);
        }

        self.suspected.retain(|_, since| now - *since < SUSPECTED_FOR);

        if self.locality.shortage().is_some_and(|shortage| shortage.held > 0) {
            self.short_since.get_or_insert(now);
        } else {
            self.short_since = None;
        }
    }

    /// Removes a worker, and has its connection closed.
    fn expel(&mut self, id: WorkerId) {
        self.remove(id);
        self.actions.push(Action::Expel(id));
    }

    /// Removes a worker, and hands back its tasks.
    fn remove(&mut self, id: WorkerId) {
        let Some(worker) = self.workers.connected.remove(&id) else {
            return;
        };
        self.locality.leave(id);

        let tasks: Vec<TaskId> = worker.attempts.values().map(|attempt| attempt.task).collect();
        for &task in &tasks {
            self.graph.retry(task, None);
        }
        self.departed.truncate(MAX_DEPARTED);
        self.departed.push_front(DepartedWorker {
            name: worker.name,
            tasks,
        });
    }
}
