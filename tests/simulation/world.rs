//! A driver, workers and shuffle services in one thread, joined by messages that can be late, lost or doubled.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::{Action, Arrival, Driver, Event, RetryPolicy, ShuffleService, View, WorkerId};
use policyjob_engine::plan::layout::Tuning;
use policyjob_learn::numeric::kernel::Kernel;
use policyjob_protocol::failure::Failure;
use policyjob_protocol::id::AttemptId;
use policyjob_protocol::job::Job;
use policyjob_protocol::task::{Assignment, Report};
use policyjob_shuffle::{ShardId, Shuffle, ShuffleError};
use policyjob_worker::output::record::Published;
use policyjob_worker::tasks::{Executor, Resources};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::{Lab, with};

/// One driver's blocks, by service.
#[derive(Default)]
pub struct Services {
    pub blocks: Mutex<BTreeMap<(String, AttemptId), Vec<Bytes>>>,
    pub down: Mutex<BTreeSet<String>>,
    /// Every block that was fetched.
    pub fetched: Mutex<Vec<ShardId>>,
}

impl Services {
    fn reach(&self, service: &str) -> Result<(), ShuffleError> {
        if self.down.lock().unwrap().contains(service) {
            Err(ShuffleError::Unavailable("down".into()))
        } else {
            Ok(())
        }
    }
}

impl Shuffle for Services {
    fn put(&self, service: &str, attempt: AttemptId, blocks: &[Bytes]) -> Result<(), ShuffleError> {
        self.reach(service).map(|()| {
            drop(
                self.blocks
                    .lock()
                    .unwrap()
                    .insert((service.into(), attempt), blocks.into()),
            )
        })
    }

    fn get(&self, service: &str, ids: &[ShardId]) -> Result<Vec<Bytes>, ShuffleError> {
        self.reach(service)?;
        self.fetched.lock().unwrap().extend(ids);
        let blocks = self.blocks.lock().unwrap();
        ids.iter()
            .map(|id| {
                Ok(blocks
                    .get(&(service.into(), id.attempt))
                    .ok_or(ShuffleError::Missing(id.attempt))?[id.index as usize]
                    .clone())
            })
            .collect()
    }
}

pub struct SimulatedWorker {
    executor: Arc<Executor>,
    attempts: BTreeSet<AttemptId>,
    pub frozen_until: Time,
}

enum Due {
    /// It runs even if its worker has been given up on, as a cut-off process would.
    Run(WorkerId, Arc<Executor>, Assignment),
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

pub struct World {
    pub rng: ChaCha8Rng,
    pub now: Time,
    pub job: Arc<Job>,
    pub services: Arc<Services>,
    pub workers: BTreeMap<WorkerId, SimulatedWorker>,
    pub fate: fn(&mut ChaCha8Rng, WorkerId, &Assignment) -> Fate,
    /// Every assignment, and every report that was made.
    pub assigned: Vec<(WorkerId, Assignment)>,
    pub reports: Vec<(Assignment, Report)>,
    driver: Driver,
    settings: (Tuning, RetryPolicy),
    queue: BTreeMap<(Time, u64), Due>,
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
        let spec = policyjob::api::check::spec(with(
            spec.clone(),
            json!({"output": {"path": policyjob_protocol::id::random_name()}}),
        ))
        .unwrap();
        let (job, retry_policy) = (
            Arc::new(policyjob_engine::plan::job(spec.computation(), Some(&lab.path("")), &tuning).unwrap()),
            spec.retry_policy(),
        );
        let mut world = Self {
            rng: ChaCha8Rng::seed_from_u64(seed),
            now: Time::ZERO,
            driver: Driver::new(job.clone(), tuning, retry_policy),
            job,
            services: Arc::default(),
            workers: BTreeMap::new(),
            fate: |_, _, _| Fate {
                takes: Time::from_millis(100),
                ..Fate::default()
            },
            assigned: Vec::new(),
            reports: Vec::new(),
            settings: (tuning, retry_policy),
            queue: BTreeMap::new(),
            counter: 0,
        };
        world.tell(Event::Services(vec![service(0), service(1)]));
        world.after(Time::ZERO, Due::Second);
        world
    }

    fn after(&mut self, delay: Time, due: Due) {
        self.counter += 1;
        self.queue.insert((self.now + delay, self.counter), due);
    }

    pub fn add_worker(&mut self, node: u64) -> WorkerId {
        let cache_bytes = if self.rng.random() { 1 << 30 } else { 9000 };
        self.add_worker_with_cache(node, cache_bytes)
    }

    pub fn add_worker_with_cache(&mut self, node: u64, cache_bytes: usize) -> WorkerId {
        self.counter += 1;
        let (worker, resources) = (
            WorkerId(self.counter),
            Resources {
                kernel: Kernel::Vector,
                cache_bytes,
            },
        );
        let executor = Arc::new(Executor::new(Job::clone(&self.job), self.services.clone(), resources));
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
                cache_bytes: resources.block_bytes() as u64,
                remote: true,
            },
        });
        worker
    }

    /// A new driver knows nothing but what the output path holds. The old one's tasks still run.
    pub fn restart_driver(&mut self) {
        (self.driver, self.services) = (
            Driver::new(self.job.clone(), self.settings.0, self.settings.1),
            Arc::default(),
        );
        self.workers.clear();
        self.tell(Event::Services(vec![service(0), service(1)]));
    }

    pub fn tell(&mut self, event: Event) {
        for action in self.driver.handle(event, self.now) {
            match action {
                Action::Assign(id, assignment) => {
                    self.assigned.push((id, assignment.clone()));
                    let fate = (self.fate)(&mut self.rng, id, &assignment);
                    let Some(worker) = self.workers.get_mut(&id).filter(|_| !fate.never_arrives) else {
                        continue;
                    };
                    worker.attempts.insert(assignment.attempt);
                    let executor = worker.executor.clone();
                    self.after(fate.takes, Due::Run(id, executor, assignment));
                }
                Action::Expel(id) => drop(self.workers.remove(&id)),
                Action::Release(service, attempts) => {
                    attempts.into_iter().for_each(|attempt| {
                        drop(
                            self.services
                                .blocks
                                .lock()
                                .unwrap()
                                .remove(&(service.to_string(), attempt)),
                        )
                    });
                }
                Action::Record(_) => {}
            }
        }
    }

    fn execute(&mut self, id: WorkerId, executor: Arc<Executor>, assignment: Assignment) {
        if let Some(frozen) = self
            .workers
            .get(&id)
            .and_then(|worker| worker.frozen_until.checked_sub(self.now))
            .filter(|time| !time.is_zero())
        {
            return self.after(frozen, Due::Run(id, executor, assignment));
        }
        let fate = (self.fate)(&mut self.rng, id, &assignment);
        let report = Report {
            attempt: assignment.attempt,
            outcome: fate.fails.map_or_else(|| executor.run(&assignment), Err),
        };
        self.workers
            .entry(id)
            .and_modify(|worker| worker.attempts.retain(|&held| held != assignment.attempt));
        if !fate.report_lost {
            self.after(Time::ZERO, Due::Report(id, report.clone()));
        }
        if fate.doubled {
            self.after(fate.takes, Due::Report(id, report.clone()));
            self.after(fate.takes, Due::Run(id, executor, assignment.clone()));
        }
        self.reports.push((assignment, report));
    }

    /// Runs to the job's end, and calls `each_second` as time passes.
    pub fn run(&mut self, mut each_second: impl FnMut(&mut Self)) -> Result<Published, Cause> {
        while !self.driver.is_finished() {
            let ((now, _), due) = self.queue.pop_first().unwrap();
            self.now = now;
            assert!(
                now < Time::from_secs(20_000),
                "the job is stuck: {:?}",
                self.driver.view()
            );
            match due {
                Due::Run(id, executor, assignment) => self.execute(id, executor, assignment),
                Due::Report(worker, report) => self.tell(Event::Reported { worker, report }),
                Due::Second => {
                    let awake = self.workers.iter().filter(|(_, worker)| worker.frozen_until <= now);
                    let beats: Vec<_> = awake
                        .map(|(&worker, held)| Event::Heartbeat {
                            worker,
                            attempts: held.attempts.iter().copied().collect(),
                        })
                        .collect();
                    beats
                        .into_iter()
                        .chain([Event::Tick])
                        .for_each(|event| self.tell(event));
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

    pub fn count(&self, kind: &str) -> usize {
        self.assigned
            .iter()
            .filter(|(_, assignment)| assignment.task.kind() == kind)
            .count()
    }
}
