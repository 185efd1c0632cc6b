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

mod event;
pub mod handle;
mod progress;
pub mod runtime;
mod scheduler;
pub mod server;
pub mod stages;

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures::FutureExt;
use futures::future::BoxFuture;
use policyjob_protocol::job::Job;
use policyjob_worker::output::record::Published;

pub use self::event::{
    Action, Arrival, Event, RetryPolicy, Shortage, ShuffleService, TaskRecord, View, WorkerId, WorkerView,
};
use self::handle::SchedulerHandle;
pub use self::progress::Stage;
use self::scheduler::Halt;
use crate::Time;
use crate::cause::Cause;
use crate::plan::layout::Tuning;

/// How often a run may start over because its work files went missing.
const MAX_RESTARTS: u32 = 5;

pub struct Driver {
    job: Arc<Job>,
    tuning: Tuning,
    handle: SchedulerHandle,
    flow: BoxFuture<'static, Result<Published, Cause>>,
    restarts: u32,
    outcome: Option<Result<Published, Cause>>,
}

impl Driver {
    pub fn new(job: Arc<Job>, tuning: Tuning, retry_policy: RetryPolicy) -> Self {
        let handle = SchedulerHandle::new(&job, retry_policy);
        let flow = stages::run(handle.clone(), job.clone(), tuning).boxed();
        Self {
            job,
            tuning,
            handle,
            flow,
            restarts: 0,
            outcome: None,
        }
    }

    /// Takes in an event, and says what should be done now.
    pub fn handle(&mut self, event: Event, now: Time) -> Vec<Action> {
        if self.outcome.is_some() {
            return Vec::new();
        }
        let handled = self.handle.lock().scheduler.handle(event, now);
        match handled {
            Ok(()) => {}
            Err(Halt::StartOver(cause)) if self.restarts < MAX_RESTARTS => {
                tracing::warn!(cause, "starting over from the checkpoint");
                self.restarts += 1;
                self.handle.lock().scheduler.graph.clear();
                self.flow = stages::run(self.handle.clone(), self.job.clone(), self.tuning).boxed();
            }
            Err(Halt::StartOver(cause)) => self.outcome = Some(Err(Cause::new("WorkFilesLost", cause))),
            Err(Halt::Fail(cause)) => self.outcome = Some(Err(cause)),
        }
        if self.outcome.is_none() {
            self.advance();
        }
        self.handle.lock().scheduler.actions(self.outcome.is_none())
    }

    /// Runs the flow until it waits for a task. It waits for nothing else, so no runtime is needed.
    fn advance(&mut self) {
        loop {
            let woken = Arc::new(handle::Woken::default());
            match self
                .flow
                .poll_unpin(&mut Context::from_waker(&Waker::from(woken.clone())))
            {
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
        let shared = &mut *self.handle.lock();
        let (waiting, unfinished) = shared.scheduler.take_load();
        View {
            stage: shared.progress.stage(),
            progress: shared.progress.fraction(),
            waiting,
            unfinished,
            workers: shared.scheduler.workers.views(shared.scheduler.now),
            obstacle: shared.scheduler.obstacle(),
            shortage: shared.scheduler.shortage(),
            outcome: self.outcome.clone(),
        }
    }
}
