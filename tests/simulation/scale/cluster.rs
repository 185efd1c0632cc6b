//! The real driver, with workers, shuffle services and a network that only keep time.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use policyjob::api::check;
use policyjob_engine::Time;
use policyjob_engine::driver::{Action, Arrival, Driver, Event, Stage, WorkerId};
use policyjob_learn::tree::ROOT;
use policyjob_protocol::id::AttemptId;
use policyjob_protocol::task::{Assignment, Finished, Report, Task};
use policyjob_protocol::wire::encode;
use serde::Serialize;
use serde_json::json;

use super::costs::{self, Seconds};
use super::script::{Scenario, Script, Work};
use crate::support::{auto_spec, with};
use crate::world::service;

/// As for workers with 1 GiB for each thread.
const CACHE_BYTES_PER_THREAD: u64 = 768 << 20;
const TICK: Seconds = 0.25;

/// What the growing of one kind of booster came to.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Growth {
    /// Summed over the boosters.
    pub rounds: u32,
    pub tasks: u64,
    /// The waves of tasks that the driver waited for.
    pub round_trips: u64,
    /// To the controller and from it.
    pub controller_bytes: u64,
    pub shuffled_bytes: u64,
    /// Of all threads, in counting and searching. Their time on messages is not in it.
    pub busy_seconds: Seconds,
    pub controller_seconds: Seconds,
    pub seconds: Seconds,
    #[serde(skip)]
    began: Option<Seconds>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub seconds: Seconds,
    pub tasks: BTreeMap<&'static str, u64>,
    pub shards: BTreeMap<&'static str, u64>,
    pub controller_bytes: u64,
    /// Processor time.
    pub controller_seconds: Seconds,
    pub shuffle_seconds: Seconds,
    pub worker_seconds: Seconds,
    pub baseline: Growth,
    pub effects: Growth,
    /// The most threads that the driver asked for while it grew trees.
    pub wanted_threads: u32,
}

/// A part of a task's time.
enum Phase {
    Wait(Seconds),
    /// On the task's own thread, which the system runs at once, at the cost of whatever waits for the cores.
    Alone(Seconds),
    OnCores(Vec<Seconds>),
    /// A call to each of some nodes' services, with its bytes.
    Calls(BTreeMap<usize, f64>),
}

struct RunningTask {
    worker: usize,
    phases: VecDeque<Phase>,
    report: Report,
    /// Whether it grows effects or the baseline, if either.
    grows_effects: Option<bool>,
}

enum Due {
    NextPhase(Box<RunningTask>),
    Tick,
}

/// Processors or a link, each of which is taken until some time.
#[derive(Clone)]
struct Servers(Vec<Seconds>);

impl Servers {
    /// Gives work to the one that is free first, and returns when it is done.
    fn serve(&mut self, now: Seconds, work: Seconds) -> Seconds {
        let free = self.0.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap();
        *free = free.max(now) + work;
        *free
    }
}

struct Cluster {
    scenario: Scenario,
    script: Script,
    driver: Driver,
    now: Seconds,
    /// By time, and then in the order of their making.
    queue: BTreeMap<(Time, u64), Due>,
    queued: u64,
    /// Each worker's.
    attempts: Vec<Vec<AttemptId>>,
    controller: Servers,
    cores: Vec<Servers>,
    services: Vec<Servers>,
    /// By node.
    links: Vec<Servers>,
    totals: Totals,
}

impl Totals {
    fn growth(&mut self, grows_effects: Option<bool>) -> Option<&mut Growth> {
        Some(if grows_effects? {
            &mut self.effects
        } else {
            &mut self.baseline
        })
    }
}

impl Cluster {
    fn new(scenario: &Scenario) -> Self {
        let train = json!({"id": "id", "learner": {"trees": scenario.most_rounds}});
        let changes = json!({"train": train, "score": null, "output": {"path": "/out"}});
        let spec = check::spec(with(auto_spec("/rows"), changes)).unwrap();
        let job = policyjob_engine::plan::job(spec.computation(), None, &scenario.tuning()).unwrap();
        let servers = |count: usize| Servers(vec![0.0; count]);
        Self {
            scenario: scenario.clone(),
            script: Script::new(scenario, job.train.as_ref().unwrap()),
            driver: Driver::new(Arc::new(job), scenario.tuning(), spec.retry_policy()),
            now: 0.0,
            queue: BTreeMap::new(),
            queued: 0,
            attempts: vec![Vec::new(); scenario.workers],
            controller: servers(1),
            cores: vec![servers(scenario.threads); scenario.workers],
            services: vec![servers(costs::SERVICE_THREADS); scenario.nodes],
            links: vec![servers(1); scenario.nodes],
            totals: Totals::default(),
        }
    }

    fn at(&mut self, time: Seconds, due: Due) {
        self.queued += 1;
        self.queue.insert((Time::from_secs_f64(time), self.queued), due);
    }

    fn node_of(&self, worker: usize) -> usize {
        worker % self.scenario.nodes
    }

    /// The controller's work for one message, and when it is done.
    fn pass_message(&mut self, message: &impl Serialize, grows_effects: Option<bool>) -> Seconds {
        let bytes = encode(message).unwrap().len() as u64;
        self.totals.controller_bytes += bytes;
        self.totals.controller_seconds += costs::CONTROLLER_MESSAGE;
        if let Some(growth) = self.totals.growth(grows_effects) {
            growth.controller_bytes += bytes;
            growth.controller_seconds += costs::CONTROLLER_MESSAGE;
        }
        self.controller.serve(self.now, costs::CONTROLLER_MESSAGE)
    }

    fn tell(&mut self, event: Event) {
        for action in self.driver.handle(event, Time::from_secs_f64(self.now)) {
            match action {
                Action::Assign(worker, assignment) => self.start(worker.0 as usize, &assignment),
                Action::Release(..) => {
                    self.totals.controller_seconds += costs::CLIENT_CALL;
                    self.totals.shuffle_seconds += costs::SERVICE_CALL;
                    self.controller.serve(self.now, costs::CLIENT_CALL);
                }
                Action::Expel(_) | Action::Record(_) => {}
            }
        }
    }

    fn start(&mut self, worker: usize, assignment: &Assignment) {
        let work = self.script.work(assignment);
        let grows_effects = match &*assignment.task {
            Task::BuildHistograms { node_batch, .. } | Task::FindSplits { node_batch, .. } => {
                node_batch.booster.map(|booster| self.script.grows_effects(booster))
            }
            _ => None,
        };
        self.count(assignment, &work, grows_effects);

        let mut phases = VecDeque::from([Phase::Alone(costs::WORKER_TASK)]);
        phases.push_back(Phase::Calls(fetches(assignment)));
        phases.push_back(Phase::Wait(f64::from(work.storage_calls) * costs::STORAGE_LATENCY));
        phases.extend([Phase::OnCores(work.on_cores), Phase::Alone(work.alone)]);
        let service = assignment.put_to.first().filter(|_| work.shards > 0);
        if let Some(service) = service {
            phases.push_back(Phase::Calls(BTreeMap::from([(node_at(service), work.shard_bytes)])));
        }
        phases.push_back(Phase::Wait(costs::NETWORK_LATENCY));

        let finished = Finished {
            output: self.script.output(assignment),
            service: service.cloned(),
            shuffled_bytes: work.shard_bytes as u64,
            shards: work.shards,
            rows: 0,
        };
        let task = RunningTask {
            worker,
            phases,
            report: Report {
                attempt: assignment.attempt,
                outcome: Ok(finished),
            },
            grows_effects,
        };
        self.attempts[worker].push(assignment.attempt);
        let sent = self.pass_message(assignment, grows_effects);
        self.at(sent + costs::NETWORK_LATENCY, Due::NextPhase(Box::new(task)));
    }

    fn count(&mut self, assignment: &Assignment, work: &Work, grows_effects: Option<bool>) {
        let kind = assignment.task.kind();
        *self.totals.tasks.entry(kind).or_default() += 1;
        *self.totals.shards.entry(kind).or_default() += u64::from(work.shards);
        let Some(growth) = self.totals.growth(grows_effects) else {
            return;
        };
        growth.began.get_or_insert(self.now);
        growth.tasks += 1;
        growth.shuffled_bytes += work.shard_bytes as u64;
        growth.busy_seconds += work.on_cores.iter().sum::<Seconds>() + work.alone;

        // Each wave has one task on the first block, or for the first reducer.
        let has_first_block = assignment
            .blocks
            .as_ref()
            .is_some_and(|used| used.portion.blocks.contains(0));
        match &*assignment.task {
            Task::BuildHistograms { node_batch, .. } if has_first_block => {
                growth.round_trips += 1;
                growth.rounds += u32::from(node_batch.nodes[0].node == ROOT);
            }
            Task::FindSplits { reducer: 0, .. } => growth.round_trips += 1,
            _ => {}
        }
    }

    /// Starts a phase, and returns when it ends.
    fn enter(&mut self, worker: usize, phase: Phase) -> Seconds {
        let now = self.now;
        match phase {
            Phase::Wait(time) => now + time,
            Phase::Alone(work) => self.interrupt(worker, work, 1),
            Phase::OnCores(pieces) => {
                self.totals.worker_seconds += pieces.iter().sum::<Seconds>();
                let ends = pieces.into_iter().map(|work| self.cores[worker].serve(now, work));
                ends.fold(now, Seconds::max)
            }
            Phase::Calls(calls) => {
                let own_node = self.node_of(worker);
                let threads = calls.len().min(self.scenario.threads).clamp(1, costs::RUNTIME_THREADS);
                let of_call = |bytes: &f64| costs::CLIENT_CALL + bytes * costs::CLIENT_BYTE;
                let mut end = self.interrupt(worker, calls.values().map(of_call).sum(), threads);
                let asked = end;
                for (node, bytes) in calls {
                    let work = costs::SERVICE_CALL + bytes * costs::SERVICE_BYTE;
                    self.totals.shuffle_seconds += work;
                    let mut answered = self.services[node].serve(now, work);
                    if node != own_node {
                        let on_wire = bytes / costs::NETWORK_BYTES_PER_SECOND;
                        let sent = self.links[node].serve(now, on_wire);
                        answered = answered.max(sent).max(self.links[own_node].serve(now, on_wire));
                        answered += 2.0 * costs::NETWORK_LATENCY;
                    }
                    end = end.max(asked + answered - now);
                }
                end
            }
        }
    }

    /// Work that some threads beside the cores' own do at once, and when they end.
    fn interrupt(&mut self, worker: usize, work: Seconds, threads: usize) -> Seconds {
        self.totals.worker_seconds += work;
        let each = work / threads as f64;
        for _ in 0..threads {
            self.cores[worker].serve(self.now, each);
        }
        self.now + each
    }

    fn go_on(&mut self, mut task: Box<RunningTask>) {
        if let Some(phase) = task.phases.pop_front() {
            let end = self.enter(task.worker, phase);
            return self.at(end, Due::NextPhase(task));
        }
        self.attempts[task.worker].retain(|&attempt| attempt != task.report.attempt);
        self.pass_message(&task.report, task.grows_effects);
        if let Some(growth) = self.totals.growth(task.grows_effects) {
            growth.seconds = self.now - growth.began.unwrap();
        }
        self.tell(Event::Reported {
            worker: WorkerId(task.worker as u64),
            report: task.report,
        });
    }

    fn tick(&mut self) {
        for (worker, attempts) in self.attempts.clone().into_iter().enumerate() {
            let worker = WorkerId(worker as u64);
            self.tell(Event::Heartbeat { worker, attempts });
        }
        self.tell(Event::Tick);
        let view = self.driver.view();
        if self.totals.effects.began.is_some() && view.stage == Stage::Grow {
            self.totals.wanted_threads = self.totals.wanted_threads.max(view.unfinished);
        }
        self.at(self.now + TICK, Due::Tick);
    }
}

fn node_at(service: &str) -> usize {
    service.trim_start_matches("service").parse().unwrap()
}

/// The bytes that a task gets from each node.
fn fetches(assignment: &Assignment) -> BTreeMap<usize, f64> {
    let mut fetches = BTreeMap::new();
    let sources = assignment.blocks.iter().flat_map(|blocks| blocks.sources.values());
    let of_inputs = assignment.inputs.iter().map(|input| (input, input.shards));
    for (stored, shards) in of_inputs.chain(sources.map(|source| (source, 1))) {
        *fetches.entry(node_at(&stored.service)).or_default() += stored.bytes as f64 / f64::from(shards);
    }
    fetches
}

/// Runs a scenario's job to its end.
pub fn simulate(scenario: &Scenario) -> Totals {
    let mut cluster = Cluster::new(scenario);
    cluster.tell(Event::Services((0..scenario.nodes as u64).map(service).collect()));
    for worker in 0..scenario.workers {
        let arrival = Arrival {
            name: worker.to_string(),
            node: service(cluster.node_of(worker) as u64).node,
            slots: scenario.threads as u32,
            cache_bytes: scenario.threads as u64 * CACHE_BYTES_PER_THREAD,
            remote: false,
        };
        let worker = WorkerId(worker as u64);
        cluster.tell(Event::Joined { worker, arrival });
    }

    cluster.tick();
    while !cluster.driver.is_finished() {
        let ((time, _), due) = cluster.queue.pop_first().unwrap();
        cluster.now = time.as_secs_f64();
        match due {
            Due::NextPhase(task) => cluster.go_on(task),
            Due::Tick => cluster.tick(),
        }
    }
    cluster.driver.view().outcome.unwrap().unwrap();
    Totals {
        seconds: cluster.now,
        ..cluster.totals
    }
}
