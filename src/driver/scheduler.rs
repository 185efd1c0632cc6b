//! Gives ready tasks to workers, and decides what each kind of failure leads to.

use std::collections::{BTreeMap, VecDeque};

use policyjob_worker::failure::Failure;
use policyjob_worker::task::{Assignment, AttemptId, Finished, Report, RunId, Service, Stored, Task};

use super::graph::{Graph, Request, TaskId};
use super::workers::{Attempt, WorkerId, Workers};
use super::{Action, Event, Patience, ShuffleService, TaskRecord};
use crate::Time;
use crate::api::status::Cause;

/// A worker that is silent for this long is lost, and so is an attempt that its heartbeats leave out.
const SILENCE: Time = Time::from_secs(15);
/// How long a shuffle service that did not answer is offered last.
const SUSPICION: Time = Time::from_secs(60);
/// No copy is made of a task that has run for less than this.
const MIN_STRAGGLE: Time = Time::from_secs(2);
/// How often one task's blocks may be lost before the job gives up.
const MAX_LOSSES: u32 = 50;
/// How long the services may refuse a job's blocks. Jobs that have filled them would otherwise wait for each other.
const MAX_REFUSAL: Time = Time::from_secs(180);
/// How many ready tasks and free workers are compared to find the best pair.
const WINDOW: usize = 32;

/// Why the flow cannot go on.
pub enum Halt {
    Fail(Cause),
    StartOver(String),
}

pub struct Scheduler {
    pub graph: Graph,
    pub workers: Workers,
    pub run: RunId,
    pub now: Time,
    pub tasks_done: u64,
    patience: Patience,
    services: Vec<ShuffleService>,
    suspected: BTreeMap<Service, Time>,
    next_attempt: u64,
    /// What workers that left were running, in case it turns out that they crashed.
    departed: VecDeque<(String, Vec<TaskId>)>,
    /// Crashes of workers that had no task, since a task was last done.
    idle_crashes: u32,
    /// When a task's blocks were last refused, and why.
    refusal: Option<(Time, String)>,
    peak_load: (usize, usize),
    last_speculation: Time,
    actions: Vec<Action>,
}

impl Scheduler {
    pub fn new(patience: Patience) -> Self {
        Self {
            graph: Graph::default(),
            workers: Workers::default(),
            run: RunId::default(),
            now: Time::ZERO,
            tasks_done: 0,
            patience,
            services: Vec::new(),
            suspected: BTreeMap::new(),
            next_attempt: 0,
            departed: VecDeque::new(),
            idle_crashes: 0,
            refusal: None,
            peak_load: (0, 0),
            last_speculation: Time::ZERO,
            actions: Vec::new(),
        }
    }

    pub fn handle(&mut self, event: Event, now: Time) -> Result<(), Halt> {
        self.now = self.now.max(now);
        match event {
            Event::Joined { worker, arrival } => {
                self.workers.named(&arrival.name).into_iter().for_each(|earlier| self.expel(earlier));
                self.workers.join(worker, arrival, now);
            }
            Event::Reported { worker, report } => return self.report(worker, report),
            Event::Heartbeat { worker, attempts } => self.heartbeat(worker, &attempts),
            Event::Left { worker } => self.remove(worker),
            Event::Drain { name } => drop(self.workers.draining.insert(name)),
            Event::Crashed { name, cause } => return self.crashed(&name, &cause),
            Event::Services(services) => {
                if services != self.services {
                    self.graph.lose(|stored| services.iter().all(|service| service.address != stored.service));
                    self.services = services;
                }
            }
            Event::Patience(patience) => self.patience = patience,
            Event::Tick => {
                let silent = self
                    .workers
                    .connected
                    .iter()
                    .filter(|(_, worker)| worker.remote && now.saturating_sub(worker.heard) > SILENCE);
                silent.map(|(&id, _)| id).collect::<Vec<_>>().into_iter().for_each(|id| self.expel(id));
                self.suspected.retain(|_, since| now.saturating_sub(*since) < SUSPICION);
            }
        }
        Ok(())
    }

    fn expel(&mut self, id: WorkerId) {
        self.remove(id);
        self.actions.push(Action::Expel(id));
    }

    fn remove(&mut self, id: WorkerId) {
        let Some(worker) = self.workers.connected.remove(&id) else { return };
        let tasks: Vec<TaskId> = worker.attempts.values().map(|attempt| attempt.task).collect();
        tasks.iter().for_each(|&task| self.graph.retry(task, None));
        self.departed.truncate(1_000);
        self.departed.push_front((worker.name, tasks));
    }

    fn heartbeat(&mut self, id: WorkerId, held: &[AttemptId]) {
        let Some(worker) = self.workers.connected.get_mut(&id) else { return };
        worker.heard = self.now;
        worker.attempts.retain(|id, attempt| {
            if held.contains(id) {
                attempt.confirmed = self.now;
            }
            let lost = self.now - attempt.confirmed > SILENCE;
            if lost {
                self.graph.retry(attempt.task, None);
            }
            !lost
        });
    }

    fn crashed(&mut self, name: &str, cause: &str) -> Result<(), Halt> {
        self.workers.named(name).into_iter().for_each(|id| self.expel(id));
        let tasks = self
            .departed
            .iter_mut()
            .find(|(departed, _)| departed == name)
            .map(|(_, tasks)| std::mem::take(tasks))
            .unwrap_or_default();
        if tasks.is_empty() {
            self.idle_crashes += 1;
            if self.idle_crashes > self.patience.backoff_limit {
                return Err(Halt::Fail(Cause::new(
                    "BackoffLimitExceeded",
                    format!("workers crashed {} times; the last: {cause}", self.idle_crashes),
                )));
            }
        }
        tasks.into_iter().try_for_each(|task| self.blame(task, cause).map(drop))
    }

    /// Counts a fault of the job's own against a task, and returns how many it has had.
    fn blame(&mut self, id: TaskId, cause: &str) -> Result<u32, Halt> {
        let Some(entry) = self.graph.get_mut(id) else { return Ok(0) };
        entry.faults += 1;
        if entry.faults > self.patience.backoff_limit {
            let message =
                format!("one {} task failed {} times; the last: {cause}", entry.request.task.kind(), entry.faults);
            return Err(Halt::Fail(Cause::new("BackoffLimitExceeded", message)));
        }
        Ok(entry.faults)
    }

    fn report(&mut self, worker: WorkerId, Report { attempt: id, outcome }: Report) -> Result<(), Halt> {
        self.workers.connected.entry(worker).and_modify(|worker| worker.heard = self.now);
        // A late or second report finds no attempt. Any blocks that it made go with the job.
        let Some(attempt) = self.workers.end(worker, id, self.now) else { return Ok(()) };
        match outcome {
            Ok(finished) => self.succeed(id, attempt, finished),
            Err(failure) if self.graph.is_unfinished(attempt.task) => return self.fail(attempt.task, failure),
            Err(_) => {}
        }
        Ok(())
    }

    fn succeed(
        &mut self,
        id: AttemptId,
        attempt: Attempt,
        Finished { output, service, shuffled_bytes, rows }: Finished,
    ) {
        let time = self.now - attempt.started;
        if let Some(entry) = self.graph.get(attempt.task) {
            self.actions.push(Action::Record(TaskRecord {
                kind: entry.request.task.kind(),
                time,
                shuffled_bytes,
                rows,
            }));
        }
        // The controller calls this address and gives it to other workers, so it must be one of its own.
        let known = service.as_ref().and_then(|service| self.known(service));
        if service.is_some() && known.is_none() {
            return self.graph.retry(attempt.task, None);
        }
        (self.tasks_done, self.idle_crashes) = (self.tasks_done + 1, 0);
        self.graph.finish(attempt.task, output, known.map(|service| Stored { service, attempt: id }), time);
    }

    fn known(&self, address: &str) -> Option<Service> {
        self.services.iter().find(|service| *service.address == *address).map(|service| service.address.clone())
    }

    fn fail(&mut self, task: TaskId, failure: Failure) -> Result<(), Halt> {
        let (mut losses, mut pause) = (0, None);
        match &failure {
            Failure::Invalid(message) => return Err(Halt::Fail(Cause::new("InvalidInput", message))),
            Failure::StartOver(cause) => return Err(Halt::StartOver(cause.clone())),
            Failure::Fault(cause) => pause = Some(Time::from_millis(250) * (1 << self.blame(task, cause)?.min(7))),
            Failure::BlockLost(attempt) => losses = self.graph.lose(|stored| stored.attempt == *attempt),
            Failure::ServiceLost(address) => {
                losses = self.graph.lose(|stored| *stored.service == **address);
                self.suspected.extend(self.known(address).map(|service| (service, self.now)));
            }
            Failure::NoShuffle(cause) => {
                (self.refusal, pause) = (Some((self.now, cause.clone())), Some(Time::from_secs(1)));
                if self
                    .graph
                    .get_mut(task)
                    .is_some_and(|entry| self.now - *entry.first_refused.get_or_insert(self.now) > MAX_REFUSAL)
                {
                    let message =
                        format!("{cause}; raise the chart's shuffle.size, or trigger the job when others have ended");
                    return Err(Halt::Fail(Cause::new("ShuffleFailed", message)));
                }
            }
        }
        tracing::debug!(%failure, "a task will run again");
        if losses > MAX_LOSSES {
            return Err(Halt::Fail(Cause::new(
                "ShuffleFailed",
                format!("one task's blocks were lost {losses} times; the last: {failure}"),
            )));
        }
        self.graph.retry(task, pause.map(|pause| self.now + pause));
        Ok(())
    }

    /// What should be done now. Tasks are handed out only while the job is `active`.
    pub fn actions(&mut self, active: bool) -> Vec<Action> {
        if active {
            self.graph.wake(self.now);
            while let Some((worker, task)) = self.best_pair() {
                self.assign(worker, task);
            }
            self.speculate();
        }
        let (waiting, running) = self.graph.load();
        self.peak_load = (self.peak_load.0.max(waiting), self.peak_load.1.max(waiting + running));
        let mut garbage: BTreeMap<Service, Vec<AttemptId>> = BTreeMap::new();
        self.graph.garbage.drain(..).for_each(|stored| garbage.entry(stored.service).or_default().push(stored.attempt));
        self.actions.extend(garbage.into_iter().map(|(service, attempts)| Action::Release(service, attempts)));
        std::mem::take(&mut self.actions)
    }

    /// The free worker and ready task that fit best: by what the worker has cached, and then by its node.
    fn best_pair(&self) -> Option<(WorkerId, TaskId)> {
        let free: Vec<_> = self.workers.free().take(WINDOW).collect();
        let can_run = |request: &Request| {
            !self.services.is_empty()
                || matches!(*request.task, Task::Inspect | Task::Score { .. } | Task::Commit { .. })
        };
        let mut best = None;
        for (task, request) in
            self.graph.ready().take(if free.is_empty() { 0 } else { WINDOW }).filter(|(_, request)| can_run(request))
        {
            let source = request.needs.first().and_then(|&need| self.graph.stored(need));
            let node = source
                .and_then(|stored| self.services.iter().find(|service| service.address == stored.service))
                .map(|service| &service.node);
            for &(id, worker) in &free {
                let suitability = self.workers.suitability(id, request);
                // Among tasks that suit fully, the earliest goes first wherever its input is, or blocks would pile up.
                let urgency = (suitability == 4).then_some(std::cmp::Reverse((request.lane, task)));
                let rank = (suitability, urgency, node == Some(&worker.node));
                if best.is_none_or(|(best, _)| rank > best) {
                    best = Some((rank, (id, task)));
                }
            }
        }
        best.map(|(_, pair)| pair)
    }

    fn assign(&mut self, worker: WorkerId, task: TaskId) {
        let (Some(inputs), Some(entry)) = (self.graph.start(task), self.graph.get(task)) else { return };
        let attempt = AttemptId(self.next_attempt);
        self.next_attempt += 1;
        self.workers.start(worker, attempt, task, &entry.request, self.now);
        let put_to = self.services_for(&self.workers.connected[&worker].node, attempt);
        self.actions.push(Action::Assign(
            worker,
            Assignment { attempt, run: self.run, task: entry.request.task.clone(), inputs, put_to },
        ));
    }

    /// The node's own service, and two others in case that is missing, full or down.
    fn services_for(&self, node: &str, attempt: AttemptId) -> Vec<Service> {
        let mut services: Vec<&ShuffleService> = self.services.iter().collect();
        services.rotate_left(attempt.0 as usize % self.services.len().max(1));
        services.sort_by_key(|service| (self.suspected.contains_key(&service.address), service.node != node));
        services.into_iter().take(3).map(|service| service.address.clone()).collect()
    }

    /// Copies stragglers to other workers' idle slots.
    fn speculate(&mut self) {
        if !self.patience.speculation || self.now - self.last_speculation < Time::from_millis(250) {
            return;
        }
        self.last_speculation = self.now;
        let attempts = self
            .workers
            .connected
            .iter()
            .flat_map(|(&id, worker)| worker.attempts.values().map(move |attempt| (id, *attempt)));
        for (slow, attempt) in
            attempts.filter(|(_, attempt)| self.now - attempt.started >= MIN_STRAGGLE).collect::<Vec<_>>()
        {
            let spare = self.workers.free().map(|(id, _)| id).find(|&id| id != slow);
            if let Some(spare) = spare.filter(|_| self.graph.straggles(attempt.task, self.now - attempt.started)) {
                self.assign(spare, attempt.task);
            }
        }
    }

    /// The most tasks that were waiting, and waiting or running, since the last call.
    pub fn take_load(&mut self) -> (u32, u32) {
        let (waiting, running) = self.graph.load();
        let peak = std::mem::replace(&mut self.peak_load, (waiting, waiting + running));
        (peak.0 as u32, peak.1 as u32)
    }

    pub fn obstacle(&self) -> Option<String> {
        if self.services.is_empty() {
            Some("no shuffle service is ready".into())
        } else {
            self.refusal.clone().filter(|(at, _)| self.now - *at < SILENCE).map(|(_, cause)| cause)
        }
    }
}
