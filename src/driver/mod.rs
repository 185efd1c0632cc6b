//! The driver: it turns one job into tasks and gives them to workers. It is a state machine, with time passed in.
//!
//! The job's stages are written as straight-line code in [`flow`], which submits tasks to the [`graph`] and awaits
//! them. The [`scheduler`] hands ready tasks to workers, and deals with lost workers and blocks, so that the flow
//! never sees a fault. For a tree's level over two blocks and two reducers:
//!
//! ```text
//! Gather 0 ── Count 0 ──┬── Search (features 0-15)  ──┐
//!                       ╳                             ├── best splits ── flow ── next level
//! Gather 1 ── Count 1 ──┴── Search (features 16-31) ──┘
//! ```
//!
//! If Search finds Count 1's blocks gone, Count 1 runs again, and Gather 1 before it if that is gone too.

mod boost;
mod flow;
mod forest;
mod graph;
mod grow;
pub mod host;
mod link;
mod progress;
mod scheduler;
pub mod server;
mod train;
mod workers;

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures::FutureExt;
use futures::future::BoxFuture;
use policyjob_worker::job::Job;
use policyjob_worker::output::record::Published;
use policyjob_worker::task::{Assignment, AttemptId, Report, Service};

use self::link::Link;
pub use self::progress::Stage;
use self::scheduler::Halt;
pub use self::workers::WorkerId;
use crate::Time;
use crate::api::job::PolicyJobSpec;
use crate::api::status::{Cause, PolicyJobStatus};
use crate::plan::layout::Tuning;

/// How often a run may start over because its work files went missing.
const MAX_RESTARTS: u32 = 5;

/// What a user may change while the job runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patience {
    pub backoff_limit: u32,
    pub speculation: bool,
}

impl Patience {
    pub fn of(spec: &PolicyJobSpec) -> Self {
        Self { backoff_limit: spec.backoff_limit.unwrap_or(4), speculation: spec.workers().speculation.unwrap_or(true) }
    }
}

/// A shuffle service that is ready, and the node that it is on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShuffleService {
    pub node: String,
    pub address: Service,
}

/// A worker that has connected.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub name: String,
    pub node: String,
    pub slots: u32,
    /// Whether it is another process, and so can be lost and sends heartbeats.
    pub remote: bool,
}

#[derive(Clone, Debug)]
pub enum Event {
    Joined {
        worker: WorkerId,
        arrival: Arrival,
    },
    Reported {
        worker: WorkerId,
        report: Report,
    },
    Heartbeat {
        worker: WorkerId,
        attempts: Vec<AttemptId>,
    },
    Left {
        worker: WorkerId,
    },
    /// The named worker should finish its tasks and get no more.
    Drain {
        name: String,
    },
    /// The named worker died through the job's own fault, such as running out of memory.
    Crashed {
        name: String,
        cause: String,
    },
    Services(Vec<ShuffleService>),
    Patience(Patience),
    /// Time has passed.
    Tick,
}

#[derive(Clone, Debug)]
pub enum Action {
    Assign(WorkerId, Assignment),
    /// Close the connection of a worker that has gone silent or has been replaced.
    Expel(WorkerId),
    /// The blocks of these attempts are no longer needed.
    Release(Service, Vec<AttemptId>),
    /// A task was done, for the metrics.
    Record(TaskRecord),
}

#[derive(Clone, Copy, Debug)]
pub struct TaskRecord {
    pub kind: &'static str,
    pub time: Time,
    pub shuffled_bytes: u64,
    pub rows: u64,
}

/// A connected worker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkerView {
    pub name: String,
    pub slots: u32,
    /// How long it has had no task.
    pub idle: Option<Time>,
}

/// How a job is getting on.
#[derive(Clone, Debug, Default)]
pub struct View {
    pub stage: Stage,
    /// From 0 to 1.
    pub progress: f64,
    /// The most tasks that were waiting, and that were waiting or running, since the last view.
    pub waiting: u32,
    pub unfinished: u32,
    pub workers: Vec<WorkerView>,
    /// Why tasks cannot run although workers are there.
    pub obstacle: Option<String>,
    pub outcome: Option<Result<Published, Cause>>,
}

impl PolicyJobStatus {
    pub fn set_progress(&mut self, view: &View) {
        (self.stage, self.progress) =
            (Some(view.stage.to_string()), Some(format!("{:.0}%", (view.progress * 100.0).floor())));
    }
}

pub struct Driver {
    job: Arc<Job>,
    tuning: Tuning,
    link: Link,
    flow: BoxFuture<'static, Result<Published, Cause>>,
    restarts: u32,
    outcome: Option<Result<Published, Cause>>,
}

impl Driver {
    pub fn new(job: Arc<Job>, tuning: Tuning, patience: Patience) -> Self {
        let link = Link::new(&job, patience);
        let flow = flow::run(link.clone(), job.clone(), tuning).boxed();
        Self { job, tuning, link, flow, restarts: 0, outcome: None }
    }

    /// Takes in an event, and says what should be done now.
    pub fn handle(&mut self, event: Event, now: Time) -> Vec<Action> {
        if self.outcome.is_some() {
            return Vec::new();
        }
        let handled = self.link.lock().scheduler.handle(event, now);
        match handled {
            Ok(()) => {}
            Err(Halt::StartOver(cause)) if self.restarts < MAX_RESTARTS => {
                tracing::warn!(cause, "starting over from the checkpoint");
                self.restarts += 1;
                self.link.lock().scheduler.graph.clear();
                self.flow = flow::run(self.link.clone(), self.job.clone(), self.tuning).boxed();
            }
            Err(Halt::StartOver(cause)) => self.outcome = Some(Err(Cause::new("WorkFilesLost", cause))),
            Err(Halt::Fail(cause)) => self.outcome = Some(Err(cause)),
        }
        if self.outcome.is_none() {
            self.advance();
        }
        self.link.lock().scheduler.actions(self.outcome.is_none())
    }

    /// Runs the flow until it waits for a task. It waits for nothing else, so no runtime is needed.
    fn advance(&mut self) {
        loop {
            let woken = Arc::new(link::Woken::default());
            match self.flow.poll_unpin(&mut Context::from_waker(&Waker::from(woken.clone()))) {
                Poll::Ready(outcome) => return self.outcome = Some(outcome),
                Poll::Pending if woken.happened() => {}
                Poll::Pending => return,
            }
        }
    }

    pub fn is_finished(&self) -> bool {
        self.outcome.is_some()
    }

    pub fn view(&mut self) -> View {
        let shared = &mut *self.link.lock();
        let (waiting, unfinished) = shared.scheduler.take_load();
        View {
            stage: shared.progress.stage(),
            progress: shared.progress.fraction(),
            waiting,
            unfinished,
            workers: shared.scheduler.workers.views(shared.scheduler.now),
            obstacle: shared.scheduler.obstacle(),
            outcome: self.outcome.clone(),
        }
    }
}
