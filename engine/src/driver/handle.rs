//! How the flow talks to the scheduler: it submits tasks, awaits their outputs, and says which blocks it is done with.

use parking_lot::{Mutex, MutexGuard};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::stream::{FuturesOrdered, StreamExt};
use policyjob_protocol::job::Job;
use policyjob_protocol::task::{Task, TaskOutput};
use policyjob_protocol::timings::Timings;

use super::RetryPolicy;
use super::progress::{Progress, Stage};
use super::scheduler::Scheduler;
use super::scheduler::graph::{TaskId, TaskRequest};
use crate::cause::Cause;

/// The most tasks that the driver remembers for one job. It bounds what a job can take of the controller's memory.
const MAX_TASKS: usize = 150_000;

pub type Result<T> = std::result::Result<T, Cause>;

/// A worker sent what its task cannot produce.
pub fn unexpected() -> Cause {
    Cause::new("WorkerFault", "a worker's report does not fit its task")
}

pub struct Shared {
    pub scheduler: Scheduler,
    pub progress: Progress,
}

#[derive(Clone)]
pub struct SchedulerHandle(Arc<Mutex<Shared>>);

/// Finished tasks, in the order in which they were submitted.
pub struct Done {
    pub ids: Arc<[TaskId]>,
    pub outputs: Vec<TaskOutput>,
}

impl SchedulerHandle {
    pub fn new(job: &Job, retry_policy: RetryPolicy) -> Self {
        Self(Arc::new(Mutex::new(Shared {
            scheduler: Scheduler::new(retry_policy),
            progress: Progress::new(job),
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock()
    }

    /// Runs tasks side by side. Each that ends adds `steps` to the stage's progress.
    pub async fn run(&self, requests: Vec<TaskRequest>, steps: u64) -> Result<Done> {
        let (ids, replies) = {
            let graph = &mut self.lock().scheduler.graph;
            if graph.len() + requests.len() > MAX_TASKS {
                return Err(Cause::new(
                    "TooLarge",
                    format!("the job needs more than {MAX_TASKS} tasks at one time; lower maxDepth or maxBins"),
                ));
            }
            graph.submit(requests)
        };
        let counted = |reply| async move {
            let output = std::future::IntoFuture::into_future(reply).await;
            self.lock().progress.advance(steps);
            output
        };
        let outputs: Vec<std::result::Result<TaskOutput, _>> = replies
            .into_iter()
            .map(counted)
            .collect::<FuturesOrdered<_>>()
            .collect()
            .await;
        Ok(Done {
            ids,
            outputs: outputs
                .into_iter()
                .collect::<std::result::Result<_, _>>()
                .map_err(|_| unexpected())?,
        })
    }

    pub async fn run_one(&self, request: TaskRequest) -> Result<TaskOutput> {
        let mut done = self.run(vec![request], 0).await?;
        self.forget(&done.ids);
        done.outputs.pop().ok_or_else(unexpected)
    }

    /// Runs tasks side by side, and then one that merges their blocks.
    pub async fn reduce(&self, requests: Vec<TaskRequest>, steps: u64, merge: Task) -> Result<TaskOutput> {
        let tree_batch = requests.first().map_or(0, |request| request.tree_batch);
        let parts = self.run(requests, steps).await?.ids;
        let output = self
            .run_one(TaskRequest::new(merge).needs(parts.clone()).in_tree_batch(tree_batch))
            .await?;
        self.forget(&parts);
        Ok(output)
    }

    /// Drops these tasks' blocks, but remembers how to make them again.
    pub fn release(&self, ids: &[TaskId]) {
        self.lock().scheduler.graph.release(ids);
    }

    /// Drops these tasks and their blocks. No task that is remembered may need them.
    pub fn forget(&self, ids: &[TaskId]) {
        self.lock().scheduler.graph.forget(ids);
    }

    pub fn begin(&self, stage: Stage, steps: u64) {
        let Shared { scheduler, progress } = &mut *self.lock();
        progress.begin(stage, steps, scheduler.now, scheduler.tasks_done);
    }

    pub fn advance(&self, steps: u64) {
        self.lock().progress.advance(steps);
    }

    pub fn timings(&self) -> Timings {
        let shared = self.lock();
        Timings {
            stages: shared.progress.past().into(),
            workers: shared.scheduler.workers.times(),
        }
    }
}

/// Notes whether a future asked to be polled again.
#[derive(Default)]
pub struct Woken(AtomicBool);

impl Woken {
    pub fn happened(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl std::task::Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}
