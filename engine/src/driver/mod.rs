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
mod space;
pub(crate) mod stages;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures::FutureExt;
use futures::future::BoxFuture;
use policyjob_protocol::id::{RunId, random_name};
use policyjob_protocol::job::Job;
use policyjob_shuffle::store::scope_in;
use policyjob_worker::output::record::Published;

pub use self::event::{
    Action, Arrival, Event, RetryPolicy, Shortage, ShuffleService, SpaceRequest, Supervision, TaskRecord, View,
    WorkerId, WorkerView,
};
use self::handle::{DriverState, SchedulerHandle};
pub use self::progress::Stage;
use self::scheduler::Halt;
pub use self::scheduler::PATIENCE;
use crate::Time;
use crate::cause::Cause;
use crate::plan::layout::Tuning;

/// How often a run may start over because its work files went missing.
const MAX_RESTARTS: u32 = 5;

/// How long a job that has failed waits for a worker to record that.
const RECORDING_TIME: Time = Time::from_secs(3);

/// A failure that a worker is recording.
struct FailureInRecording {
    cause: Cause,
    since: Time,
}

pub struct Driver {
    job: Arc<Job>,
    /// The name of this driver's shards. It is random, so that no later driver of the job can mistake them for its own.
    scope: String,
    tuning: Tuning,
    handle: SchedulerHandle,
    stages: BoxFuture<'static, Result<Published, Cause>>,
    restarts: u32,
    failing: Option<FailureInRecording>,
    outcome: Option<Result<Published, Cause>>,
}

impl Driver {
    pub fn new(job: Arc<Job>, tuning: Tuning, retry_policy: RetryPolicy) -> Self {
        let handle = SchedulerHandle::new(&job, retry_policy);
        let stages = stages::run(handle.clone(), job.clone(), tuning).boxed();
        Self {
            job,
            scope: random_name(),
            tuning,
            handle,
            stages,
            restarts: 0,
            failing: None,
            outcome: None,
        }
    }

    pub fn supervised(mut self, supervision: &Supervision) -> Self {
        self.scope = scope_in(&supervision.namespace, &self.scope);
        {
            let DriverState { scheduler, space, .. } = &mut *self.handle.lock();
            scheduler.run = supervision.begun.unwrap_or_default();
            scheduler.waits_for_storage = true;
            space.is_needed = true;
        }
        self
    }

    /// Takes in an event, and says what should be done now.
    pub fn handle(&mut self, event: Event, now: Time) -> Vec<Action> {
        if self.outcome.is_some() {
            return Vec::new();
        }
        if let Event::SpaceGranted { wanted, bytes } = event {
            self.handle.lock().space.grant(wanted, bytes);
        }

        let handled = self.handle.lock().scheduler.handle(event, now);
        let ended = match handled.or_else(|halt| self.recover(halt)) {
            Ok(()) => self.poll_stages(),
            Err(cause) => Some(Err(cause)),
        };
        self.outcome = self.conclude(ended, now);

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

    fn waits_for_space(&self) -> bool {
        !self.handle.lock().space.is_granted()
    }

    pub fn view(&mut self) -> View {
        let DriverState {
            scheduler,
            progress,
            space,
        } = &mut *self.handle.lock();
        let load = scheduler.take_peak_load();
        View {
            run: Some(scheduler.run).filter(|&run| run != RunId::default()),
            stage: progress.stage(),
            progress: progress.fraction(),
            waiting: load.waiting as u32,
            unfinished: load.unfinished as u32,
            workers: scheduler.workers.views(scheduler.now),
            obstacle: scheduler.obstacle(),
            space: space.request(),
            setbacks: scheduler.take_setbacks(),
            shortage: scheduler.shortage(),
            outcome: self.outcome.clone(),
        }
    }

    /// Goes on from the checkpoint, if that can help.
    fn recover(&mut self, halt: Halt) -> Result<(), Cause> {
        let setback = match halt {
            Halt::Fail(cause) => return Err(cause),
            Halt::StartOver(cause) if self.restarts == MAX_RESTARTS => return Err(Cause::new("WorkFilesLost", cause)),
            Halt::StartOver(cause) => {
                self.restarts += 1;
                Cause::new("StartedOver", cause)
            }
            Halt::Crowded(cause) if self.handle.lock().space.grow() => Cause::new(
                "StartedOver",
                format!("the job drops its blocks and reserves more room: {cause}"),
            ),
            Halt::Crowded(_) => return Ok(()),
        };
        if self.failing.is_none() {
            tracing::warn!(cause = setback.message, "starting over from the checkpoint");
            self.handle.lock().scheduler.note_setback(setback);
            self.replace_stages(stages::run(self.handle.clone(), self.job.clone(), self.tuning).boxed());
        }
        Ok(())
    }

    /// The job's outcome, given how its stages have `ended`. A run's failure is recorded first, if a worker is there.
    fn conclude(&mut self, ended: Option<Result<Published, Cause>>, now: Time) -> Option<Result<Published, Cause>> {
        if let Some(failing) = &self.failing {
            let is_over = ended.is_some() || now.saturating_sub(failing.since) >= RECORDING_TIME;
            return is_over.then(|| Err(failing.cause.clone()));
        }
        let can_record = self.handle.lock().scheduler.can_record_failure();
        match ended {
            Some(Err(cause)) if can_record => {
                self.replace_stages(stages::record_failure(self.handle.clone(), cause.clone()).boxed());
                self.failing = Some(FailureInRecording { cause, since: now });
                self.poll_stages()
            }
            other => other,
        }
    }

    fn replace_stages(&mut self, stages: BoxFuture<'static, Result<Published, Cause>>) {
        self.handle.lock().scheduler.graph.clear();
        self.handle.lock().scheduler.holdings.close();
        self.stages = stages;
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
