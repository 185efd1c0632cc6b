//! Running a job on this machine, with the same driver and tasks as on a cluster.

mod processes;
mod scratch;
mod threads;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
pub use policyjob_learn::numeric::kernel::Kernel;
use policyjob_protocol::job::Job;
use policyjob_worker::meter::Meter;
use policyjob_worker::output::record::Published;
pub use policyjob_worker::tasks::Resources;

use self::processes::ProcessWorkers;
pub use self::processes::set_own_command;
pub use self::scratch::ScratchFolder;
use self::threads::ThreadWorker;
use crate::cause::Cause;
use crate::driver::runtime::DriverRuntime;
use crate::driver::{RetryPolicy, View};
use crate::plan::layout::Tuning;

/// How often a run is shown, and its workers are looked after.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The name of the only node, and of whatever else a local run has one of.
const LOCAL: &str = "local";

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Worker processes; without any, the job runs in this one.
    pub workers: Option<usize>,
    /// Of each worker.
    pub resources: Resources,
    pub tuning: Tuning,
}

/// How a run ended.
pub struct LocalRun {
    pub outcome: Result<Published, Cause>,
    /// The most workers that were connected at one time.
    pub peak_workers: u32,
}

/// A driver, and whatever runs its tasks.
trait LocalWorkers {
    fn runtime(&self) -> &Arc<DriverRuntime>;
    /// Called a few times a second, to keep the workers going.
    fn supervise(&mut self) -> anyhow::Result<()>;
}

/// Runs a job to its end, or until `interrupted`, and shows each view of it to `watch`.
pub async fn run(
    job: Job,
    retry_policy: RetryPolicy,
    options: Options,
    meter: Arc<Meter>,
    interrupted: impl Future<Output = ()>,
    mut watch: impl FnMut(&View),
) -> anyhow::Result<LocalRun> {
    let folder = ScratchFolder::new().context("cannot make a temporary folder")?;
    let job = Arc::new(job);
    let mut workers: Box<dyn LocalWorkers> = match options.workers {
        None => Box::new(ThreadWorker::start(job, retry_policy, options, meter, folder.path())?),
        Some(count) => Box::new(ProcessWorkers::start(job, retry_policy, options, count, folder.path()).await?),
    };
    let runtime = workers.runtime().clone();

    let mut interrupted = std::pin::pin!(interrupted);
    let mut peak_workers = 0;
    let outcome = loop {
        let view = runtime.view();
        watch(&view);
        peak_workers = peak_workers.max(view.workers.len() as u32);
        if let Some(outcome) = view.outcome {
            break outcome;
        }
        // With one disk and no other job, nothing will make room.
        if let Some(obstacle) = view.obstacle {
            let message = format!("{}; TMPDIR chooses the folder for blocks", obstacle.message);
            break Err(Cause::new("ShuffleFailed", message));
        }

        workers.supervise()?;
        tokio::select! {
            () = runtime.ended.cancelled() => {}
            () = tokio::time::sleep(POLL_INTERVAL) => {}
            () = &mut interrupted => {
                let message = "interrupted; run the job again to go on from its checkpoint";
                break Err(Cause::new("Interrupted", message));
            }
        }
    };
    runtime.close();
    Ok(LocalRun { outcome, peak_workers })
}
