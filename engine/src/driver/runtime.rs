//! A driver with a clock and with ways to reach its workers. Any thread may feed it events.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use policyjob_protocol::id::AttemptId;
use policyjob_protocol::job::Job;
use policyjob_protocol::task::{Assignment, ServiceAddress};
use tokio_util::sync::CancellationToken;

use super::{Action, Arrival, Driver, Event, RetryPolicy, TaskRecord, View, WorkerId};
use crate::plan::layout::Tuning;

/// What a driver needs from its surroundings. Calls must not block.
pub trait DriverHooks: Send + Sync {
    fn release(&self, scope: &str, service: ServiceAddress, attempts: Vec<AttemptId>);
    fn record(&self, _task: TaskRecord) {}
    /// A worker came or went, or the job ended.
    fn changed(&self) {}
}

/// Sends a task to one worker. Dropping it ends that worker's connection.
type Outbox = Box<dyn Fn(WorkerId, Assignment) + Send>;

pub struct DriverRuntime {
    pub job: Arc<Job>,
    /// The name of this driver's blocks. It is random, so that no later driver of the job can mistake them for its own.
    pub scope: String,
    /// Cancelled when the job ends or the host is closed.
    pub ended: CancellationToken,
    surroundings: Arc<dyn DriverHooks>,
    started: Instant,
    next_worker: AtomicU64,
    state: Mutex<(Driver, HashMap<WorkerId, Outbox>)>,
}

impl DriverRuntime {
    /// Starts a driver, and a task on the current runtime that tells it the time.
    pub fn start(
        job: Arc<Job>,
        tuning: Tuning,
        retry_policy: RetryPolicy,
        surroundings: Arc<dyn DriverHooks>,
    ) -> Arc<Self> {
        let host = Arc::new(Self {
            state: Mutex::new((Driver::new(job.clone(), tuning, retry_policy), HashMap::new())),
            job,
            scope: policyjob_protocol::id::random_name(),
            ended: CancellationToken::new(),
            surroundings,
            started: Instant::now(),
            next_worker: AtomicU64::new(0),
        });
        host.handle(Event::Tick);
        let clock = host.clone();
        tokio::spawn(host.ended.clone().run_until_cancelled_owned(async move {
            loop {
                tokio::time::sleep(std::time::Duration::from_millis(250)).await;
                clock.handle(Event::Tick);
            }
        }));
        host
    }

    pub fn join(&self, arrival: Arrival, outbox: Outbox) -> WorkerId {
        let worker = WorkerId(self.next_worker.fetch_add(1, Ordering::Relaxed));
        self.state.lock().1.insert(worker, outbox);
        self.handle(Event::Joined { worker, arrival });
        self.surroundings.changed();
        worker
    }

    pub fn leave(&self, worker: WorkerId) {
        self.state.lock().1.remove(&worker);
        self.handle(Event::Left { worker });
        self.surroundings.changed();
    }

    pub fn handle(&self, event: Event) {
        if self.ended.is_cancelled() {
            return;
        }
        let (driver, outboxes) = &mut *self.state.lock();
        for action in driver.handle(event, self.started.elapsed()) {
            match action {
                Action::Assign(worker, assignment) => outboxes
                    .get(&worker)
                    .into_iter()
                    .for_each(|send| send(worker, assignment.clone())),
                Action::Expel(worker) => drop(outboxes.remove(&worker)),
                Action::Release(service, attempts) => self.surroundings.release(&self.scope, service, attempts),
                Action::Record(task) => self.surroundings.record(task),
            }
        }
        if driver.is_finished() {
            outboxes.clear();
            self.ended.cancel();
            self.surroundings.changed();
        }
    }

    pub fn view(&self) -> View {
        self.state.lock().0.view()
    }

    /// Stops the driver and ends its workers' connections.
    pub fn close(&self) {
        self.ended.cancel();
        self.state.lock().1.clear();
    }
}
