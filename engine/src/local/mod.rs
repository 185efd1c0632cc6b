//! Running a job on this machine, with the same driver and tasks as on a cluster.

mod processes;
mod threads;

use policyjob_worker::output::record::Published;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use policyjob_protocol::job::Job;
use policyjob_shuffle::store::Limits;
use policyjob_worker::meter::Meter;
use policyjob_worker::tasks::Resources;

use crate::cause::Cause;
use crate::driver::runtime::DriverRuntime;
use crate::driver::{RetryPolicy, Stage, View};
use crate::plan::layout::Tuning;

/// A local run's blocks spill to disk past this much memory, and only the disk limits them.
const LIMITS: Limits = Limits {
    memory_bytes: 1 << 30,
    node_bytes: u64::MAX,
    job_bytes: u64::MAX,
};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Threads of each worker.
    pub threads: usize,
    /// Worker processes; without any, the job runs in this one.
    pub workers: Option<usize>,
    pub resources: Resources,
    pub tuning: Tuning,
}

/// How a run ended.
pub struct LocalRun {
    pub outcome: Result<Published, Cause>,
    /// The most workers that were connected at one time.
    pub peak_workers: u32,
}

/// Whatever runs a host's tasks.
trait Crew {
    fn host(&self) -> &Arc<DriverRuntime>;
    /// Called a few times a second, to keep the workers going.
    fn tend(&mut self) -> anyhow::Result<()>;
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
    let folder = tempfile::Builder::new()
        .prefix("policyjob-")
        .tempdir()
        .context("cannot make a temporary folder")?;
    let job = Arc::new(job);
    let mut crew: Box<dyn Crew> = match options.workers {
        None => Box::new(threads::Threads::start(
            job,
            retry_policy,
            options,
            meter,
            folder.path(),
        )?),
        Some(workers) => {
            Box::new(processes::Processes::start(job, retry_policy, options, workers, folder.path()).await?)
        }
    };
    let host = crew.host().clone();
    let mut interrupted = std::pin::pin!(interrupted);
    let mut peak_workers = 0;
    let outcome = loop {
        let view = host.view();
        watch(&view);
        peak_workers = peak_workers.max(view.workers.len() as u32);
        if let Some(outcome) = view.outcome {
            break outcome;
        }
        // With one disk and no other job, nothing will make room.
        if let Some(obstacle) = view.obstacle.filter(|_| view.stage != Stage::Inspect) {
            break Err(Cause::new(
                "ShuffleFailed",
                format!("{obstacle}; TMPDIR chooses the folder for blocks"),
            ));
        }
        crew.tend()?;
        tokio::select! {
            () = host.ended.cancelled() => {}
            () = tokio::time::sleep(Duration::from_millis(100)) => {}
            () = &mut interrupted => break Err(Cause::new("Interrupted", "interrupted; run the job again to go on from its checkpoint")),
        }
    };
    host.close();
    Ok(LocalRun { outcome, peak_workers })
}
