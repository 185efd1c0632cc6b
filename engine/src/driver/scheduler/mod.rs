//! Keeps track of workers and their attempts, and decides what each kind of failure leads to.

mod dispatch;
pub mod graph;
pub mod locality;
pub mod workers;

use std::collections::{BTreeMap, VecDeque};

use policyjob_protocol::failure::Failure;
use policyjob_protocol::id::{AttemptId, RunId};
use policyjob_protocol::task::{Finished, Report, ServiceAddress, Stored};

use self::graph::{Graph, TaskId};
use self::locality::Locality;
use self::workers::{Attempt, ConnectedWorkers};
use super::{Action, Event, RetryPolicy, Shortage, ShuffleService, TaskRecord, WorkerId};
use crate::Time;
use crate::cause::Cause;

/// A worker that is silent for this long is lost, and so is an attempt that its heartbeats leave out.
const SILENCE: Time = Time::from_secs(15);
/// How long a shuffle service that did not answer is offered last.
const SUSPICION: Time = Time::from_secs(60);
/// How often one task's blocks may be lost before the job gives up.
const MAX_LOSSES: u32 = 50;
/// How long the services may refuse a job's blocks. Jobs that have filled them would otherwise wait for each other.
const MAX_REFUSAL: Time = Time::from_secs(180);

/// How long the caches may be too small, as they are while workers start, before that is shown.
const RAMP_UP: Time = Time::from_secs(20);

/// Why the flow cannot go on.
pub enum Halt {
    Fail(Cause),
    StartOver(String),
}

pub struct Scheduler {
    pub graph: Graph,
    pub workers: ConnectedWorkers,
    pub caches: Locality,
    pub run: RunId,
    pub now: Time,
    pub tasks_done: u64,
    retry_policy: RetryPolicy,
    services: Vec<ShuffleService>,
    suspected: BTreeMap<ServiceAddress, Time>,
    next_attempt: u64,
    /// What workers that left were running, in case it turns out that they crashed.
    departed: VecDeque<(String, Vec<TaskId>)>,
    /// Crashes of workers that had no task, since a task was last done.
    idle_crashes: u32,
    /// When a task's blocks were last refused, and why.
    refusal: Option<(Time, String)>,
    /// Since when the caches have been too small for the blocks.
    short_since: Option<Time>,
    peak_load: (usize, usize),
    last_speculation: Time,
    actions: Vec<Action>,
}

impl Scheduler {
    pub fn new(retry_policy: RetryPolicy) -> Self {
        Self {
            graph: Graph::default(),
            workers: ConnectedWorkers::default(),
            caches: Locality::default(),
            run: RunId::default(),
            now: Time::ZERO,
            tasks_done: 0,
            retry_policy,
            services: Vec::new(),
            suspected: BTreeMap::new(),
            next_attempt: 0,
            departed: VecDeque::new(),
            idle_crashes: 0,
            refusal: None,
            short_since: None,
            peak_load: (0, 0),
            last_speculation: Time::ZERO,
            actions: Vec::new(),
        }
    }

    pub fn handle(&mut self, event: Event, now: Time) -> Result<(), Halt> {
        self.now = self.now.max(now);
        match event {
            Event::Joined { worker, arrival } => {
                self.workers
                    .named(&arrival.name)
                    .into_iter()
                    .for_each(|earlier| self.expel(earlier));
                self.caches.join(worker, arrival.cache_bytes);
                self.workers.join(worker, arrival, now);
            }
            Event::Reported { worker, report } => return self.report(worker, report),
            Event::Heartbeat { worker, attempts } => self.heartbeat(worker, &attempts),
            Event::Left { worker } => self.remove(worker),
            Event::Drain { name } => {
                self.workers
                    .named(&name)
                    .into_iter()
                    .for_each(|id| self.caches.leave(id));
                self.workers.draining.insert(name);
            }
            Event::Crashed { name, cause } => return self.crashed(&name, &cause),
            Event::Services(services) => {
                if services != self.services {
                    self.graph
                        .lose(|stored| services.iter().all(|service| service.address != stored.service));
                    self.services = services;
                }
            }
            Event::RetryPolicy(retry_policy) => self.retry_policy = retry_policy,
            Event::Tick => self.tick(),
        }
        Ok(())
    }

    fn tick(&mut self) {
        let (now, mut silent) = (self.now, Vec::new());
        for (&id, worker) in &self.workers.connected {
            if worker.remote && now - worker.heard > SILENCE {
                silent.push(id);
            } else if worker.full_since().is_some_and(|since| now - since > SILENCE) {
                self.caches.vacate(id);
            }
        }
        silent.into_iter().for_each(|id| self.expel(id));
        self.suspected.retain(|_, since| now - *since < SUSPICION);
        let (needed, held) = self.caches.sizes();
        self.short_since = (1..needed).contains(&held).then(|| self.short_since.unwrap_or(now));
    }

    fn expel(&mut self, id: WorkerId) {
        self.remove(id);
        self.actions.push(Action::Expel(id));
    }

    fn remove(&mut self, id: WorkerId) {
        let Some(worker) = self.workers.connected.remove(&id) else {
            return;
        };
        self.caches.leave(id);
        let tasks: Vec<TaskId> = worker.attempts.values().map(|attempt| attempt.task).collect();
        tasks.iter().for_each(|&task| self.graph.retry(task, None));
        self.departed.truncate(1_000);
        self.departed.push_front((worker.name, tasks));
    }

    fn heartbeat(&mut self, id: WorkerId, held: &[AttemptId]) {
        let Some(worker) = self.workers.connected.get_mut(&id) else {
            return;
        };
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
            if self.idle_crashes > self.retry_policy.backoff_limit {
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
        let Some(entry) = self.graph.get_mut(id) else {
            return Ok(0);
        };
        entry.faults += 1;
        if entry.faults > self.retry_policy.backoff_limit {
            let message = format!(
                "one {} task failed {} times; the last: {cause}",
                entry.request.task.kind(),
                entry.faults
            );
            return Err(Halt::Fail(Cause::new("BackoffLimitExceeded", message)));
        }
        Ok(entry.faults)
    }

    fn report(&mut self, worker: WorkerId, Report { attempt: id, outcome }: Report) -> Result<(), Halt> {
        self.workers
            .connected
            .entry(worker)
            .and_modify(|worker| worker.heard = self.now);
        // A late or second report finds no attempt. Any blocks that it made go with the job.
        let Some(attempt) = self.workers.end(worker, id, self.now) else {
            return Ok(());
        };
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
        Finished {
            output,
            service,
            shuffled_bytes,
            rows,
        }: Finished,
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
        self.graph.finish(
            attempt.task,
            output,
            known.map(|service| Stored { service, attempt: id }),
            time,
        );
    }

    fn known(&self, address: &str) -> Option<ServiceAddress> {
        self.services
            .iter()
            .find(|service| *service.address == *address)
            .map(|service| service.address.clone())
    }

    fn fail(&mut self, task: TaskId, failure: Failure) -> Result<(), Halt> {
        let (mut losses, mut pause) = (0, None);
        match &failure {
            Failure::Invalid(message) => return Err(Halt::Fail(Cause::new("InvalidInput", message))),
            Failure::StartOver(cause) => return Err(Halt::StartOver(cause.clone())),
            Failure::Fault(cause) => pause = Some(Time::from_millis(250) * (1 << self.blame(task, cause)?.min(7))),
            Failure::ShardsLost(attempt) => losses = self.graph.lose(|stored| stored.attempt == *attempt),
            Failure::ServiceLost(address) => {
                losses = self.graph.lose(|stored| *stored.service == **address);
                self.suspected
                    .extend(self.known(address).map(|service| (service, self.now)));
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

    /// The most tasks that were waiting, and waiting or running, since the last call.
    pub fn take_load(&mut self) -> (u32, u32) {
        let (waiting, running) = self.graph.load();
        let peak = std::mem::replace(&mut self.peak_load, (waiting, waiting + running));
        (peak.0 as u32, peak.1 as u32)
    }

    pub fn shortage(&self) -> Option<Shortage> {
        let (needed, held) = self.caches.sizes();
        self.short_since
            .filter(|&since| self.now - since >= RAMP_UP && held < needed)
            .map(|_| Shortage { needed, held })
    }

    pub fn obstacle(&self) -> Option<String> {
        if self.services.is_empty() {
            Some("no shuffle service is ready".into())
        } else {
            self.refusal
                .clone()
                .filter(|(at, _)| self.now - *at < SILENCE)
                .map(|(_, cause)| cause)
        }
    }
}
