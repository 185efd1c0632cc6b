//! How the stages talk to the scheduler: they submit tasks, await their outputs, and say which shards they are done with.

use std::sync::Arc;
use std::task::Poll;

use futures::stream::{FuturesOrdered, StreamExt};
use parking_lot::{Mutex, MutexGuard};
use policyjob_protocol::blocks::BlockSet;
use policyjob_protocol::job::Job;
use policyjob_protocol::task::{Scope, Task, TaskOutput};
use policyjob_protocol::timings::Timings;

use super::event::RetryPolicy;
use super::progress::{Progress, Stage};
use super::scheduler::Scheduler;
use super::scheduler::graph::{BlockWork, SubmittedTask, TaskId, TaskRequest};
use super::space::Reservation;
use crate::cause::Cause;
use crate::plan::layout::{BlockLayout, Homes};

pub type Result<T> = std::result::Result<T, Cause>;

/// A worker sent what its task cannot produce.
pub(crate) fn unexpected_report() -> Cause {
    Cause::new("WorkerFault", "a worker's report does not fit its task")
}

/// What the driver and its stages share.
pub(crate) struct DriverState {
    pub(crate) scheduler: Scheduler,
    pub progress: Progress,
    pub space: Reservation,
}

#[derive(Clone)]
pub(crate) struct SchedulerHandle {
    state: Arc<Mutex<DriverState>>,
    /// That of the tasks which it submits. Only the main one counts progress.
    pub scope: Scope,
}

/// Finished tasks, in the order in which they were submitted.
pub(crate) struct Done {
    pub ids: Arc<[TaskId]>,
    pub(crate) outputs: Vec<TaskOutput>,
}

impl SchedulerHandle {
    pub fn new(job: &Job, retry_policy: RetryPolicy) -> Self {
        let state = DriverState {
            scheduler: Scheduler::new(retry_policy),
            progress: Progress::new(job),
            space: Reservation::default(),
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            scope: Scope::Main,
        }
    }

    pub fn within(&self, scope: Scope) -> Self {
        Self {
            state: self.state.clone(),
            scope,
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, DriverState> {
        self.state.lock()
    }

    /// Runs tasks side by side. Each that ends adds `steps` to the stage's progress.
    pub async fn run(&self, requests: Vec<TaskRequest>, steps: u64) -> Result<Done> {
        let submitted = self.submit(requests);
        let ids = submitted.iter().map(|task| task.id).collect();

        let mut pending = FuturesOrdered::new();
        for task in submitted {
            pending.push_back(async move {
                let output = task.output.await;
                self.advance(steps);
                output.map_err(|_| unexpected_report())
            });
        }
        let results: Vec<Result<TaskOutput>> = pending.collect().await;
        let outputs = results.into_iter().collect::<Result<_>>()?;
        Ok(Done { ids, outputs })
    }

    fn submit(&self, mut requests: Vec<TaskRequest>) -> Vec<SubmittedTask> {
        for request in &mut requests {
            request.scope = self.scope;
        }
        self.lock().scheduler.graph.submit(requests)
    }

    /// Waits until the job has room for so many bytes of shards. It must hold none meanwhile.
    pub(crate) async fn reserve(&self, bytes: u64) {
        self.lock().space.want_at_least(bytes);
        // The stages are polled after every event, so no waker is needed.
        let poll = || match self.lock().space.is_granted() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        };
        std::future::poll_fn(|_| poll()).await;
    }

    /// Starts on new blocks.
    pub(crate) fn open_blocks(&self, layout: BlockLayout) {
        let scheduler = &mut self.lock().scheduler;
        scheduler.holdings.open(layout, scheduler.now);
    }

    /// How the blocks are shared out now.
    pub(crate) fn homes(&self) -> Homes {
        let scheduler = &mut self.lock().scheduler;
        scheduler.holdings.rebalance(scheduler.now);
        Homes {
            workers: scheduler.holdings.portions().len(),
            threads: scheduler.holdings.threads(),
        }
    }

    /// A request once for each portion of the blocks.
    pub(crate) fn on_portions(&self, request: TaskRequest) -> Vec<TaskRequest> {
        let scheduler = &mut self.lock().scheduler;
        scheduler.holdings.rebalance(scheduler.now);
        let on_portion = |portion: &BlockSet| request.clone().with(BlockWork::Step(portion.clone()));
        scheduler.holdings.portions().iter().map(on_portion).collect()
    }

    /// Runs a task on each portion, and then one that merges their sums.
    pub(crate) async fn sum(&self, request: TaskRequest, merge: Task) -> Result<TaskOutput> {
        self.reduce(self.on_portions(request), 0, merge).await
    }

    /// Runs a task whose shards no other needs.
    pub(crate) async fn run_one(&self, request: TaskRequest) -> Result<TaskOutput> {
        let mut done = self.run(vec![request], 0).await?;
        self.forget(&done.ids);
        done.outputs.pop().ok_or_else(unexpected_report)
    }

    /// Runs tasks side by side, and then one that merges their shards.
    pub(crate) async fn reduce(&self, requests: Vec<TaskRequest>, steps: u64, merge: Task) -> Result<TaskOutput> {
        let tree_batch = requests.first().map_or(0, |request| request.tree_batch);
        let parts = self.run(requests, steps).await?.ids;
        let merge = TaskRequest::new(merge).needs(parts.clone()).in_tree_batch(tree_batch);
        let output = self.run_one(merge).await?;
        self.forget(&parts);
        Ok(output)
    }

    /// Drops these tasks' shards, but remembers how to make them again.
    pub fn release(&self, ids: &[TaskId]) {
        self.lock().scheduler.graph.release(ids);
    }

    /// Drops these tasks and their shards. No task that is remembered may need them.
    pub fn forget(&self, ids: &[TaskId]) {
        self.lock().scheduler.graph.forget(ids);
    }

    /// Starts a stage that has this many steps of progress.
    pub(crate) fn begin(&self, stage: Stage, steps: u64) {
        if self.scope == Scope::Main {
            let DriverState {
                scheduler, progress, ..
            } = &mut *self.lock();
            progress.begin(stage, steps, scheduler.now, scheduler.tasks_done);
        }
    }

    pub(crate) fn advance(&self, steps: u64) {
        if self.scope == Scope::Main {
            self.lock().progress.advance(steps);
        }
    }

    pub(crate) fn timings(&self) -> Timings {
        let state = self.lock();
        Timings {
            stages: state.progress.past().into(),
            workers: state.scheduler.workers.times(),
        }
    }
}
