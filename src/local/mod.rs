//! Running a job on this machine, with the same driver and tasks as on a cluster.

mod processes;
mod threads;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use policyjob_worker::job::Job;
use policyjob_worker::meter::Meter;
use policyjob_worker::shuffle::store::Limits;
use policyjob_worker::tasks::Resources;

use crate::api::job::PolicyJobSpec;
use crate::api::status::{Cause, Phase, PolicyJobStatus, State, WorkerCounts};
use crate::driver::host::Host;
use crate::driver::{Patience, Stage, View};
use crate::plan::layout::Tuning;

/// A local run's blocks spill to disk past this much memory, and only the disk limits them.
const LIMITS: Limits = Limits { memory_bytes: 1 << 30, node_bytes: u64::MAX, job_bytes: u64::MAX };

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Threads of each worker.
    pub threads: usize,
    /// Worker processes; without any, the job runs in this one.
    pub workers: Option<usize>,
    pub resources: Resources,
    pub tuning: Tuning,
}

/// Whatever runs a host's tasks.
trait Crew {
    fn host(&self) -> &Arc<Host>;
    /// Called a few times a second, to keep the workers going.
    fn tend(&mut self) -> anyhow::Result<()>;
}

/// Runs a job to its end, or until `interrupted`, and shows each view of it to `watch`.
pub async fn run(
    spec: &PolicyJobSpec,
    job: Job,
    options: Options,
    meter: Arc<Meter>,
    interrupted: impl Future<Output = ()>,
    mut watch: impl FnMut(&View),
) -> anyhow::Result<PolicyJobStatus> {
    let mut status = PolicyJobStatus { observed_generation: Some(1), ..PolicyJobStatus::default() };
    status.enter(
        State::Active { phase: Phase::Running, cause: Cause::new("Running", ""), stalled: false, quota: None },
        Timestamp::now(),
    );
    let folder = tempfile::Builder::new().prefix("policyjob-").tempdir().context("cannot make a temporary folder")?;
    let (job, patience) = (Arc::new(job), Patience::of(spec));
    let mut crew: Box<dyn Crew> = match options.workers {
        None => Box::new(threads::Threads::start(job, patience, options, meter, folder.path())?),
        Some(workers) => Box::new(processes::Processes::start(job, patience, options, workers, folder.path()).await?),
    };
    let (host, mut interrupted, mut counts) =
        (crew.host().clone(), std::pin::pin!(interrupted), WorkerCounts::default());
    let outcome = loop {
        let view = host.view();
        watch(&view);
        counts.peak = counts.peak.max(view.workers.len() as u32);
        status.set_progress(&view);
        if let Some(outcome) = view.outcome {
            break outcome;
        }
        // With one disk and no other job, nothing will make room.
        if let Some(obstacle) = view.obstacle.filter(|_| view.stage != Stage::Inspect) {
            break Err(Cause::new("ShuffleFailed", format!("{obstacle}; TMPDIR chooses the folder for blocks")));
        }
        crew.tend()?;
        tokio::select! {
            () = host.ended.cancelled() => {}
            () = tokio::time::sleep(Duration::from_millis(100)) => {}
            () = &mut interrupted => break Err(Cause::new("Interrupted", "interrupted; run the job again to go on from its checkpoint")),
        }
    };
    host.close();
    status.workers = Some(counts);
    status.enter(outcome.into(), Timestamp::now());
    Ok(status)
}
