//! The driver: it turns one job into tasks and gives them to workers. It is a state machine, with time passed in.
//!
//! The job's [`stages`] are written as straight-line code, which submits tasks through a [`handle`] and awaits them. The
//! scheduler hands ready tasks to workers, and deals with lost workers and shards, so that the stages never see a fault.
//! For a tree's level over two workers, with two blocks each, and two reducers:
//!
//! ```text
//! Gathers 0, 1 ── BuildHistograms on worker A ──┬── FindSplits (features 0-15)  ──┐
//!                                               ╳                                 ├── best splits ── next level
//! Gathers 2, 3 ── BuildHistograms on worker B ──┴── FindSplits (features 16-31) ──┘
//! ```
//!
//! If FindSplits finds the shards of B gone, that task runs again. If B is gone too, A fetches blocks 2 and 3 for it.
//!
//! A [`runtime`] gives a driver a clock and its workers, and the [`server`] lets other processes join as workers.

mod event;
pub(crate) mod handle;
mod progress;
pub mod runtime;
mod scheduler;
pub mod server;
pub(crate) mod stages;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures::FutureExt;
use futures::future::BoxFuture;
use policyjob_protocol::job::Job;
use policyjob_worker::output::record::Published;

pub use self::event::{
    Action, Arrival, Event, RetryPolicy, Shortage, ShuffleService, TaskRecord, View, WorkerId, WorkerView,
};
use self::handle::{DriverState, SchedulerHandle};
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
    stages: BoxFuture<'static, Result<Published, Cause>>,
    restarts: u32,
    outcome: Option<Result<Published, Cause>>,
}

impl Driver {
    pub fn new(job: Arc<Job>, tuning: Tuning, retry_policy: RetryPolicy) -> Self {
        let handle = SchedulerHandle::new(&job, retry_policy);
        let stages = stages::run(handle.clone(), job.clone(), tuning).boxed();
        Self {
            job,
            tuning,
            handle,
            stages,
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
            Err(Halt::StartOver(cause)) if self.restarts < MAX_RESTARTS => self.start_over(&cause),
            Err(Halt::StartOver(cause)) => self.outcome = Some(Err(Cause::new("WorkFilesLost", cause))),
            Err(Halt::Fail(cause)) => self.outcome = Some(Err(cause)),
        }
        if self.outcome.is_none() {
            self.outcome = self.poll_stages();
        }

        let scheduler = &mut self.handle.lock().scheduler;
        if self.outcome.is_none() {
            scheduler.dispatch();
        } else {
            scheduler.release_all_garbage();
        }
        scheduler.take_actions()
    }

    pub fn is_finished(&self) -> bool {
        self.outcome.is_some()
    }

    pub fn view(&mut self) -> View {
        let DriverState { scheduler, progress } = &mut *self.handle.lock();
        let load = scheduler.take_peak_load();
        View {
            stage: progress.stage(),
            progress: progress.fraction(),
            waiting: load.waiting as u32,
            unfinished: load.unfinished as u32,
            workers: scheduler.workers.views(scheduler.now),
            obstacle: scheduler.obstacle(),
            shortage: scheduler.shortage(),
            outcome: self.outcome.clone(),
        }
    }

    fn start_over(&mut self, cause: &str) {
        tracing::warn!(cause, "starting over from the checkpoint");
        self.restarts += 1;
        self.handle.lock().scheduler.graph.clear();
        self.handle.lock().scheduler.holdings.close();
        self.stages = stages::run(self.handle.clone(), self.job.clone(), self.tuning).boxed();
    }

    /// Runs the stages until they end or wait for a task. They wait for nothing else, so no runtime is needed.
    fn poll_stages(&mut self) -> Option<Result<Published, Cause>> {
        loop {
            let flag = Arc::new(WakeFlag::default());
            let waker = Waker::from(flag.clone());
            match self.stages.poll_unpin(&mut Context::from_waker(&waker)) {
                Poll::Ready(outcome) => return Some(outcome),
                Poll::Pending if flag.is_set() => {}
                Poll::Pending => return None,
            }
        }
    }
}

/// Notes whether a future asked to be polled again.
#[derive(Default)]
struct WakeFlag(AtomicBool);

impl WakeFlag {
    fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}
