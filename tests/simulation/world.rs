//! A driver, workers and shuffle services in one thread, joined by messages that can be late, lost or doubled.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use policyjob::api::check;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::{
    Action, Arrival, Driver, Event, RetryPolicy, ShuffleService, Supervision, View, WorkerId,
};
use policyjob_engine::plan::layout::Tuning;
use policyjob_learn::numeric::kernel::Kernel;
use policyjob_protocol::failure::Failure;
use policyjob_protocol::id::{AttemptId, RunId, random_name};
use policyjob_protocol::job::Job;
use policyjob_protocol::task::{Assignment, Report};
use policyjob_worker::output::record::Published;
use policyjob_worker::tasks::{Executor, Resources};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::services::SimulatedServices;
use crate::support::{Lab, with};

/// A job that has not ended by then never will.
const STUCK_AFTER: Time = Time::from_secs(20_000);
const AMPLE_CACHE_BYTES: usize = 1 << 30;
const TIGHT_CACHE_BYTES: usize = 9000;
/// A worker has one slot, and divides its steps among this many threads.
const THREADS: usize = 2;

pub struct SimulatedWorker {
    pub executor: Arc<Executor>,
    attempts: BTreeSet<AttemptId>,
    pub frozen_until: Time,
}

/// An assignment, and the worker that the driver gave it to.
#[derive(Clone)]
pub struct Dispatch {
    pub worker: WorkerId,
    pub assignment: Assignment,
}

/// What happens at a set time.
enum Due {
    /// It runs even if its worker has been given up on, as a cut-off process would.
    Run(Dispatch, Arc<Executor>),
    Report(WorkerId, Report),
    Second,
}

/// What becomes of one assignment.
#[derive(Clone, Debug, Default)]
pub struct Fate {
    pub takes: Time,
    pub never_arrives: bool,
    pub report_lost: bool,
    pub doubled: bool,
    pub fails: Option<Failure>,
}

impl Fate {
    /// It succeeds after this long.
    pub fn taking(takes: Time) -> Self {
        Self {
            takes,
            ..Self::default()
        }
    }

    /// It fails at once.
    pub fn failing(failure: Failure) -> Self {
        Self {
            fails: Some(failure),
            ..Self::default()
        }
    }
}

pub struct World {
    pub rng: ChaCha8Rng,
    pub now: Time,
    pub job: Arc<Job>,
    pub services: Arc<SimulatedServices>,
    pub workers: BTreeMap<WorkerId, SimulatedWorker>,
    pub fate: fn(&mut ChaCha8Rng, WorkerId, &Assignment) -> Fate,
    pub dispatched: Vec<Dispatch>,
    /// Every report that was made, lost or not.
    pub reports: Vec<(Assignment, Report)>,
    driver: Driver,
    spill_folder: PathBuf,
    tuning: Tuning,
    retry_policy: RetryPolicy,
    /// By time, and then in the order of their making.
    queue: BTreeMap<(Time, u64), Due>,
    /// Numbers the workers and the entries of the queue.
    counter: u64,
}

pub fn service(node: u64) -> ShuffleService {
    ShuffleService {
        node: format!("node{node}"),
        address: format!("service{node}").into(),
    }
}

impl World {
    pub fn new(lab: &Lab, spec: &Value, tuning: Tuning, seed: u64) -> Self {
        let spec = check::spec(with(spec.clone(), json!({"output": {"path": random_name()}}))).unwrap();
        let job = Arc::new(policyjob_engine::plan::job(spec.computation(), Some(&lab.path("")), &tuning).unwrap());
        let retry_policy = spec.retry_policy();
        let mut world = Self {
            rng: ChaCha8Rng::seed_from_u64(seed),
            now: Time::ZERO,
            driver: Driver::new(job.clone(), tuning, retry_policy),
            job,
            services: Arc::default(),
            workers: BTreeMap::new(),
            fate: |_, _, _| Fate::taking(Time::from_millis(100)),
            dispatched: Vec::new(),
            reports: Vec::new(),
            spill_folder: lab.path(""),
            tuning,
            retry_policy,
            queue: BTreeMap::new(),
            counter: 0,
        };
        world.announce_services();
        world.after(Time::ZERO, Due::Second);
        world
    }

    fn after(&mut self, delay: Time, due: Due) {
        self.counter += 1;
        self.queue.insert((self.now + delay, self.counter), due);
    }

    /// Adds a worker whose cache is ample or tight, at random.
    pub fn add_worker(&mut self, node: u64) -> WorkerId {
        let cache_bytes = if self.rng.random() {
            AMPLE_CACHE_BYTES
        } else {
            TIGHT_CACHE_BYTES
        };
        self.add_worker_with_cache(node, cache_bytes)
    }

    pub fn add_worker_with_cache(&mut self, node: u64, cache_bytes: usize) -> WorkerId {
        self.counter += 1;
        let worker = WorkerId(self.counter);
        let resources = Resources {
            kernel: Kernel::fastest(),
            threads: THREADS,
            cache_bytes,
        };
        let executor = Executor::new(
            Job::clone(&self.job),
            self.services.clone(),
            resources,
            self.spill_folder.clone(),
        );
        let executor = Arc::new(executor.unwrap());
        self.workers.insert(
            worker,
            SimulatedWorker {
                executor,
                attempts: BTreeSet::new(),
                frozen_until: Time::ZERO,
            },
        );
        self.tell(Event::Joined {
            worker,
            arrival: Arrival {
                name: worker.0.to_string(),
                node: format!("node{node}"),
                slots: 1,
                cache_bytes: cache_bytes as u64,
                remote: true,
            },
        });
        worker
    }

    pub fn drain(&mut self, worker: WorkerId) {
        self.tell(Event::Drain {
            name: worker.0.to_string(),
        });
    }

    /// Tells the driver that nodes 0 and 1 have a shuffle service.
    pub fn announce_services(&mut self) {
        self.tell(Event::Services(vec![service(0), service(1)]));
    }

    /// A new driver knows nothing but what the output path holds. The old one's tasks still run.
    pub fn restart_driver(&mut self) {
        self.replace_driver(Driver::new(self.job.clone(), self.tuning, self.retry_policy));
    }

    /// The same as a controller does it, which knows the run that was `begun`.
    pub fn restart_supervised(&mut self, begun: Option<RunId>) {
        let namespace = "crm".into();
        let driver = Driver::new(self.job.clone(), self.tuning, self.retry_policy);
        self.replace_driver(driver.supervised(&Supervision { namespace, begun }));
    }

    fn replace_driver(&mut self, driver: Driver) {
        self.driver = driver;
        self.services = Arc::default();
        self.workers.clear();
        self.announce_services();
    }

    pub fn tell(&mut self, event: Event) {
        for action in self.driver.handle(event, self.now) {
            match action {
                Action::Assign(worker, assignment) => self.deliver(Dispatch { worker, assignment }),
                Action::Expel(worker) => {
                    self.workers.remove(&worker);
                }
                Action::Release(service, attempts) => {
                    for attempt in attempts {
                        self.services.release(&service, attempt);
                    }
                }
                Action::Record(_) => {}
            }
        }
    }

    fn deliver(&mut self, dispatch: Dispatch) {
        self.dispatched.push(dispatch.clone());
        let fate = (self.fate)(&mut self.rng, dispatch.worker, &dispatch.assignment);
        if fate.never_arrives {
            return;
        }
        let Some(worker) = self.workers.get_mut(&dispatch.worker) else {
            return;
        };
        worker.attempts.insert(dispatch.assignment.attempt);
        let executor = worker.executor.clone();
        self.after(fate.takes, Due::Run(dispatch, executor));
    }

    fn execute(&mut self, dispatch: Dispatch, executor: Arc<Executor>) {
        let id = dispatch.worker;
        if let Some(worker) = self.workers.get(&id)
            && worker.frozen_until > self.now
        {
            self.after(worker.frozen_until - self.now, Due::Run(dispatch, executor));
            return;
        }

        let attempt = dispatch.assignment.attempt;
        let fate = (self.fate)(&mut self.rng, id, &dispatch.assignment);
        let outcome = match fate.fails {
            Some(failure) => Err(failure),
            None => executor.run(&dispatch.assignment),
        };
        let report = Report { attempt, outcome };
        if let Some(worker) = self.workers.get_mut(&id) {
            worker.attempts.remove(&attempt);
        }

        if !fate.report_lost {
            self.after(Time::ZERO, Due::Report(id, report.clone()));
        }
        if fate.doubled {
            self.after(fate.takes, Due::Report(id, report.clone()));
            self.after(fate.takes, Due::Run(dispatch.clone(), executor));
        }
        self.reports.push((dispatch.assignment, report));
    }

    fn send_heartbeats(&mut self) {
        let heartbeats: Vec<Event> = self
            .workers
            .iter()
            .filter(|(_, worker)| worker.frozen_until <= self.now)
            .map(|(&id, worker)| Event::Heartbeat {
                worker: id,
                attempts: worker.attempts.iter().copied().collect(),
            })
            .collect();
        for heartbeat in heartbeats {
            self.tell(heartbeat);
        }
    }

    /// Runs to the job's end, and calls `each_second` as time passes.
    pub fn run(&mut self, mut each_second: impl FnMut(&mut Self)) -> Result<Published, Cause> {
        while !self.driver.is_finished() {
            let ((now, _), due) = self.queue.pop_first().unwrap();
            self.now = now;
            assert!(now < STUCK_AFTER, "the job is stuck: {:?}", self.driver.view());
            match due {
                Due::Run(dispatch, executor) => self.execute(dispatch, executor),
                Due::Report(worker, report) => self.tell(Event::Reported { worker, report }),
                Due::Second => {
                    self.send_heartbeats();
                    self.tell(Event::Tick);
                    each_second(self);
                    self.after(Time::from_secs(1), Due::Second);
                }
            }
        }
        self.driver.view().outcome.unwrap()
    }

    pub fn view(&mut self) -> View {
        self.driver.view()
    }

    /// The dispatches of tasks of one kind, in order.
    pub fn dispatches(&self, kind: &str) -> impl Iterator<Item = &Dispatch> {
        self.dispatched
            .iter()
            .filter(move |dispatch| dispatch.assignment.task.kind() == kind)
    }

    pub fn count(&self, kind: &str) -> usize {
        self.dispatches(kind).count()
    }
}
