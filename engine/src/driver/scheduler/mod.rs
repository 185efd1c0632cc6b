//! The scheduler's state, and what each event does to it.
//!
//! It knows the tasks ([`graph`]), the [`workers`], and the blocks that they hold ([`holdings`]). [`dispatch`] pairs ready
//! tasks with free workers, and [`outcomes`] decides what each success and each kind of failure leads to.

mod dispatch;
mod garbage;
pub(crate) mod graph;
mod holdings;
mod holdups;
mod outcomes;
pub(crate) mod workers;

use std::collections::{BTreeMap, VecDeque};

use policyjob_protocol::id::{AttemptId, RunId};
use policyjob_protocol::task::{ServiceAddress, Stored};

use self::garbage::Garbage;
use self::graph::{Graph, TaskId, TaskLoad};
use self::holdings::Holdings;
pub use self::holdups::PATIENCE;
use self::holdups::{Awaited, Holdups};
use self::workers::ConnectedWorkers;
use super::event::{Action, Arrival, Event, RetryPolicy, Shortage, ShuffleService, WorkerId};
use crate::Time;
use crate::cause::Cause;

/// A worker that is silent for this long is lost, and so is an attempt that its heartbeats leave out.
const HEARTBEAT_TIMEOUT: Time = Time::from_secs(15);
/// How long a shuffle service that did not answer is offered last.
const SUSPECTED_FOR: Time = Time::from_secs(60);
/// How long there may be no shuffle service, as when the controller has just started, before that is shown.
const SERVICES_START: Time = Time::from_secs(5);
/// How many setbacks wait to be shown.
const MAX_SETBACKS: usize = 16;
/// How long the caches may be too small, as they are while workers start, before that is shown.
const RAMP_UP: Time = Time::from_secs(20);
/// How many workers are remembered beside the last one that left.
const MAX_DEPARTED: usize = 1_000;

/// Why the stages cannot go on.
pub(crate) enum Halt {
    Fail(Cause),
    StartOver(String),
    /// The shuffle services have had no room for some time.
    Crowded(String),
}

/// What a worker that left was running, in case it turns out that it crashed.
struct DepartedWorker {
    name: String,
    tasks: Vec<TaskId>,
}

pub(crate) struct Scheduler {
    pub(crate) graph: Graph,
    pub workers: ConnectedWorkers,
    pub(crate) holdings: Holdings,
    pub run: RunId,
    pub now: Time,
    pub(crate) tasks_done: u64,
    /// Whether an outage of storage is waited out. If not, it counts toward `backoffLimit`.
    pub(crate) waits_for_storage: bool,
    retry_policy: RetryPolicy,
    services: Vec<ShuffleService>,
    services_changed: Time,
    /// The services that did not answer, and when.
    suspected: BTreeMap<ServiceAddress, Time>,
    next_attempt: u64,
    /// The latest first.
    departed: VecDeque<DepartedWorker>,
    /// Crashes of workers that had no task, since a task was last done.
    idle_crashes: u32,
    holdups: Holdups,
    setbacks: Vec<Cause>,
    /// Since when the caches have been too small for the blocks.
    short_since: Option<Time>,
    peak_load: TaskLoad,
    last_speculation: Time,
    garbage: Garbage,
    actions: Vec<Action>,
}

impl Scheduler {
    pub fn new(retry_policy: RetryPolicy) -> Self {
        Self {
            graph: Graph::default(),
            workers: ConnectedWorkers::default(),
            holdings: Holdings::default(),
            run: RunId::default(),
            now: Time::ZERO,
            tasks_done: 0,
            waits_for_storage: false,
            retry_policy,
            services: Vec::new(),
            services_changed: Time::ZERO,
            suspected: BTreeMap::new(),
            next_attempt: 0,
            departed: VecDeque::new(),
            idle_crashes: 0,
            holdups: Holdups::default(),
            setbacks: Vec::new(),
            short_since: None,
            peak_load: TaskLoad::default(),
            last_speculation: Time::ZERO,
            garbage: Garbage::default(),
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
            Event::SpaceGranted { .. } => {}
            Event::Tick => self.tick(),
        }
        Ok(())
    }

    /// Steps keep all their homes busy and leave no backlog. So in training the load is what the rows can use.
    fn load(&self) -> TaskLoad {
        match self.holdings.wanted_threads() {
            Some(threads) => TaskLoad {
                waiting: threads.saturating_sub(self.workers.slots()),
                unfinished: threads,
            },
            None => self.graph.load(),
        }
    }

    /// What should be done now.
    pub(crate) fn take_actions(&mut self) -> Vec<Action> {
        let load = self.load();
        self.peak_load.waiting = self.peak_load.waiting.max(load.waiting);
        self.peak_load.unfinished = self.peak_load.unfinished.max(load.unfinished);

        self.collect_garbage();
        std::mem::take(&mut self.actions)
    }

    fn collect_garbage(&mut self) {
        for stored in self.graph.garbage.drain(..) {
            self.actions.extend(self.garbage.add(stored));
        }
    }

    pub(crate) fn release_all_garbage(&mut self) {
        self.collect_garbage();
        self.actions.extend(self.garbage.take_all());
    }

    /// The highest load since the last call.
    pub(crate) fn take_peak_load(&mut self) -> TaskLoad {
        let load = self.load();
        std::mem::replace(&mut self.peak_load, load)
    }

    /// A shortage of cache that has outlasted the workers' start.
    pub fn shortage(&self) -> Option<Shortage> {
        if self.now - self.short_since? < RAMP_UP {
            return None;
        }
        self.holdings.shortage()
    }

    /// Why tasks cannot run although workers are there.
    pub fn obstacle(&self) -> Option<Cause> {
        if self.services.is_empty() && self.now - self.services_changed >= SERVICES_START {
            return Some(Awaited::Shuffle.obstacle("no shuffle service is ready"));
        }
        self.holdups.obstacle()
    }

    pub(crate) fn begin_run(&mut self, run: RunId) {
        let earlier = std::mem::replace(&mut self.run, run);
        if earlier != run && earlier != RunId::default() {
            let message =
                format!("the run {earlier} has lost its input files or its checkpoint, so {run} takes its place");
            self.note_setback(Cause::new("NewRun", message));
        }
    }

    pub(crate) fn note_setback(&mut self, setback: Cause) {
        if self.setbacks.len() < MAX_SETBACKS && !self.setbacks.contains(&setback) {
            self.setbacks.push(setback);
        }
    }

    pub(crate) fn take_setbacks(&mut self) -> Vec<Cause> {
        std::mem::take(&mut self.setbacks)
    }

    /// Whether the run has a work folder, and a worker to write to it.
    pub(crate) fn can_record_failure(&self) -> bool {
        self.run != RunId::default() && !self.workers.connected.is_empty()
    }

    fn join(&mut self, id: WorkerId, arrival: Arrival, now: Time) {
        if let Some(earlier) = self.workers.named(&arrival.name) {
            self.expel(earlier);
        }
        self.holdings.join(id, &arrival);
        self.workers.join(id, arrival, now);
        self.update_availability(id);
    }

    fn update_availability(&mut self, id: WorkerId) {
        if let Some(worker) = self.workers.connected.get(&id) {
            self.holdings.set_available(id, self.workers.is_available(worker));
        }
    }

    fn set_stuck(&mut self, id: WorkerId, is_stuck: bool) {
        if let Some(worker) = self.workers.connected.get_mut(&id) {
            worker.is_stuck = is_stuck;
        }
        self.update_availability(id);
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
        let id = self.workers.named(&name);
        self.workers.draining.insert(name);
        if let Some(id) = id {
            self.update_availability(id);
        }
    }

    /// Takes a new list of shuffle services. The shards on any that is not in it are lost.
    fn set_services(&mut self, services: Vec<ShuffleService>) {
        if services == self.services {
            return;
        }
        self.lose(|stored| services.iter().all(|service| service.address != stored.service));
        self.services = services;
        self.services_changed = self.now;
    }

    /// Marks the matching shards as gone, and returns the most losses that one of their tasks has had.
    ///
    /// Lost blocks are put again by the workers that hold them, before those can be lost too.
    fn lose(&mut self, is_lost: impl Fn(&Stored) -> bool) -> u32 {
        let losses = self.graph.lose(is_lost);
        if losses > 0 {
            let message = "a shuffle service has lost some of the job's blocks, which are made again";
            self.note_setback(Cause::new("BlocksLost", message));
        }
        for (block, &gather) in (0..).zip(&*self.holdings.gathers()) {
            if self.graph.stored(gather).is_none() && self.holdings.holder(block).is_some() {
                self.graph.redo_if_gone(gather);
            }
        }
        losses
    }

    fn service_at(&self, address: &str) -> Option<&ShuffleService> {
        self.services.iter().find(|service| *service.address == *address)
    }

    fn tick(&mut self) {
        let now = self.now;

        let mut silent = Vec::new();
        let mut recovered = Vec::new();
        for (&id, worker) in &self.workers.connected {
            if worker.remote && now - worker.last_heard > HEARTBEAT_TIMEOUT {
                silent.push(id);
            } else if worker.is_stuck && worker.steps() == 0 {
                recovered.push(id);
            }
        }
        for id in silent {
            self.expel(id);
        }
        for id in recovered {
            self.set_stuck(id, false);
        }

        self.release_all_garbage();
        self.holdups.retain(|task| self.graph.is_unfinished(task));
        self.suspected.retain(|_, since| now - *since < SUSPECTED_FOR);

        if self.holdings.shortage().is_some_and(|shortage| shortage.held > 0) {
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
        self.holdings.leave(id);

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
