//! A driver with a clock and with ways to reach its workers. Any thread may feed it events.
//!
//! Other processes' messages are queued for a thread of the driver's own. However many there are, they then take no time
//! from the runtime that serves other jobs.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use policyjob_protocol::id::AttemptId;
use policyjob_protocol::job::Job;
use policyjob_protocol::task::{Assignment, ServiceAddress};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{Action, Arrival, Driver, Event, TaskRecord, View, WorkerId};

/// How often a driver is told that time has passed.
const TICK_INTERVAL: Duration = Duration::from_millis(250);

/// The events that may wait for a driver. Past them, its workers' messages wait in their connections.
const QUEUED_EVENTS: usize = 1024;

/// What a driver needs from whoever runs it. Calls must not block.
pub trait DriverHooks: Send + Sync {
    /// The shards of these attempts are no longer needed.
    fn release(&self, scope: &str, service: ServiceAddress, attempts: Vec<AttemptId>);
    /// A task was done.
    fn record(&self, _task: TaskRecord) {}
    /// A worker came or went, the job began to wait for room, or it ended.
    fn changed(&self) {}
}

/// Sends a task to one worker. Dropping it ends that worker's connection.
pub(crate) type Outbox = Box<dyn Fn(WorkerId, Assignment) + Send>;

/// One mutex guards both, so that workers get their tasks in the order in which the driver gave them.
struct ConnectedDriver {
    driver: Driver,
    outboxes: HashMap<WorkerId, Outbox>,
}

pub struct DriverRuntime {
    pub job: Arc<Job>,
    /// The name of the driver's shards.
    pub scope: String,
    /// Cancelled when the job ends or this runtime is closed.
    pub ended: CancellationToken,
    hooks: Arc<dyn DriverHooks>,
    started: Instant,
    next_worker: AtomicU64,
    queue: mpsc::Sender<Event>,
    state: Mutex<ConnectedDriver>,
}

impl DriverRuntime {
    /// Starts a driver, its thread, and a tokio task that tells it the time.
    pub fn start(driver: Driver, hooks: Arc<dyn DriverHooks>) -> Arc<Self> {
        let job = driver.job.clone();
        let scope = driver.scope.clone();
        let state = ConnectedDriver {
            driver,
            outboxes: HashMap::new(),
        };
        let (queue, queued) = mpsc::channel(QUEUED_EVENTS);
        let runtime = Arc::new(Self {
            job,
            scope,
            ended: CancellationToken::new(),
            hooks,
            started: Instant::now(),
            next_worker: AtomicU64::new(0),
            queue,
            state: Mutex::new(state),
        });

        runtime.handle(Event::Tick);
        let clock = runtime.clone().tick_forever();
        tokio::spawn(runtime.ended.clone().run_until_cancelled_owned(clock));
        let events = runtime.clone().handle_queued(queued);
        let events = runtime.ended.clone().run_until_cancelled_owned(events);
        let tokio = tokio::runtime::Handle::current();
        std::thread::spawn(move || tokio.block_on(events));
        runtime
    }

    async fn handle_queued(self: Arc<Self>, mut queued: mpsc::Receiver<Event>) {
        while let Some(event) = queued.recv().await {
            self.handle(event);
        }
    }

    /// Queues an event for the driver's thread.
    pub(crate) async fn post(&self, event: Event) {
        // A driver that has ended no longer listens.
        let _ = self.queue.send(event).await;
    }

    async fn tick_forever(self: Arc<Self>) {
        loop {
            tokio::time::sleep(TICK_INTERVAL).await;
            self.post(Event::Tick).await;
        }
    }

    pub fn join(&self, arrival: Arrival, outbox: Outbox) -> WorkerId {
        let worker = WorkerId(self.next_worker.fetch_add(1, Ordering::Relaxed));
        self.state.lock().outboxes.insert(worker, outbox);
        self.handle(Event::Joined { worker, arrival });
        self.hooks.changed();
        worker
    }

    /// Tells the driver of an event, and does what it asks for.
    pub fn handle(&self, event: Event) {
        if self.ended.is_cancelled() {
            return;
        }

        let ConnectedDriver { driver, outboxes } = &mut *self.state.lock();
        let has_left = matches!(event, Event::Left { .. });
        if let Event::Left { worker } = &event {
            outboxes.remove(worker);
        }
        let waited_for_space = driver.waits_for_space();
        for action in driver.handle(event, self.started.elapsed()) {
            match action {
                Action::Assign(worker, assignment) => {
                    if let Some(send) = outboxes.get(&worker) {
                        send(worker, assignment);
                    }
                }
                Action::Expel(worker) => drop(outboxes.remove(&worker)),
                Action::Release(service, attempts) => self.hooks.release(&self.scope, service, attempts),
                Action::Record(task) => self.hooks.record(task),
            }
        }

        if driver.is_finished() {
            outboxes.clear();
            self.ended.cancel();
        }
        if driver.is_finished() || has_left || (driver.waits_for_space() && !waited_for_space) {
            self.hooks.changed();
        }
    }

    pub fn view(&self) -> View {
        self.state.lock().driver.view()
    }

    /// Stops the driver and ends its workers' connections.
    pub fn close(&self) {
        self.ended.cancel();
        self.state.lock().outboxes.clear();
    }
}
