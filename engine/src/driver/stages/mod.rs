//! A job's stages, in order. Each skips what the checkpoint already holds.

mod allocate;
mod boost;
mod evaluate;
mod forest;
mod grow;
mod join;
mod lock;
mod profile;
mod study;
mod train;

use std::collections::BTreeSet;
use std::sync::Arc;

use policyjob_protocol::input::InputRole;
use policyjob_protocol::job::Job;
use policyjob_protocol::task::{Inspection, Scope, Task, TaskOutput};
use policyjob_worker::input::MAX_SPLITS;
use policyjob_worker::output::record::Published;

use self::study::{BlockTasks, Study};
use super::handle::{Result, SchedulerHandle, unexpected_report};
use super::progress::Stage;
use super::scheduler::graph::TaskRequest;
use crate::cause::Cause;
use crate::plan::layout::Tuning;
use crate::plan::space;

pub async fn run(handle: SchedulerHandle, job: Arc<Job>, tuning: Tuning) -> Result<Published> {
    let found = match inspect(&handle).await? {
        TaskOutput::Inspected(found) if found.input_splits.values().all(|&splits| splits as usize <= MAX_SPLITS) => {
            found
        }
        other => return published(other),
    };
    handle.lock().scheduler.begin_run(found.run);
    handle.reserve(space::by_files(&job, &found)).await;
    join::join(&handle, &found).await?;

    // Both are profiled first, so that a mistake in the log does not wait for the end of training.
    let mut training = None;
    if let Some(train) = &job.train {
        training = Some(Study::open(&handle, &job, train, &found, &tuning).await?);
    }
    let mut log = None;
    if let Some(evaluate) = &job.evaluate
        && found.input_splits.contains_key(&InputRole::Evaluate)
    {
        log = Some(Study::open(&handle, &job, &evaluate.log, &found, &tuning).await?);
    }
    let for_blocks = |study: &Study| space::by_blocks(&study.layout, &tuning);
    let most_bytes = training.iter().chain(&log).map(for_blocks).max();
    handle.reserve(most_bytes.unwrap_or(0)).await;

    let blocks = match &training {
        Some(study) => learn(study, &found).await?,
        None => None,
    };
    let checkpoint = found.checkpoint(Scope::Main);
    if job.limits.any() && !checkpoint.allocated {
        allocate::allocate(&handle, &checkpoint, found.splits(InputRole::Score)).await?;
    }
    if training.is_some() || log.is_some() {
        handle.begin(Stage::Evaluate, evaluate::steps(&job));
    }
    if let (Some(study), Some(blocks)) = (&training, blocks) {
        evaluate::training(study, blocks, &found).await?;
    }
    if let Some(study) = &log {
        evaluate::log(&handle, study, &found).await?;
    }
    handle.lock().space.release();
    if job.score.is_some() {
        score(&handle, &found).await?;
    }

    handle.begin(Stage::Commit, 1);
    let commit = Task::Commit {
        timings: handle.timings(),
    };
    published(handle.run_one(TaskRequest::new(commit)).await?)
}

/// Has a worker leave the cause of a failure where it outlives the job.
pub async fn record_failure(handle: SchedulerHandle, cause: Cause) -> Result<Published> {
    let record = Task::RecordFailure {
        reason: cause.reason.into(),
        message: cause.message.clone(),
    };
    handle.run_one(TaskRequest::new(record)).await?;
    Err(cause)
}

/// Inspects the inputs, with all workers' help where there is much text.
async fn inspect(handle: &SchedulerHandle) -> Result<TaskOutput> {
    handle.begin(Stage::Inspect, 1);
    let mut first = handle.run(vec![TaskRequest::new(Task::Inspect)], 0).await?;
    let mut output = first.outputs.pop().ok_or_else(unexpected_report)?;
    if let TaskOutput::ScanFirst(parts) = output
        && (1..=MAX_SPLITS).contains(&(parts as usize))
    {
        handle.begin(Stage::Inspect, parts.into());
        let scan = |part| TaskRequest::new(Task::ScanText { part }).needs(first.ids.clone());
        output = handle.reduce((0..parts).map(scan).collect(), 1, Task::Inspect).await?;
    }
    handle.forget(&first.ids);
    Ok(output)
}

fn published(output: TaskOutput) -> Result<Published> {
    let TaskOutput::Published(json) = output else {
        return Err(unexpected_report());
    };
    serde_json::from_str(&json).map_err(|_| unexpected_report())
}

/// Makes the blocks and trains on them, unless nothing is left to do with them.
async fn learn(study: &Study<'_>, inspection: &Inspection) -> Result<Option<BlockTasks>> {
    let found = &study.found;
    if found.assembled && found.has_effects && (found.evaluated || !study.train.is_evaluated()) {
        return Ok(None);
    }
    if study.job.previews_scoring() && !found.assembled {
        preview(&study.handle, inspection.splits(InputRole::Score)).await?;
    }
    let blocks = study.make_blocks().await?;
    study.fit().await?;
    Ok(Some(blocks))
}

async fn preview(handle: &SchedulerHandle, input_splits: u32) -> Result<()> {
    let preview = |input_split| TaskRequest::new(Task::Preview { input_split });
    handle
        .reduce((0..input_splits).map(preview).collect(), 0, Task::MergePreviews)
        .await?;
    Ok(())
}

async fn score(handle: &SchedulerHandle, found: &Inspection) -> Result<()> {
    let scored: BTreeSet<u32> = found.scored_splits.iter().copied().collect();
    let input_splits = found.splits(InputRole::Score);
    handle.begin(Stage::Score, input_splits.into());
    handle.advance(scored.len() as u64);

    let missing = (0..input_splits).filter(|input_split| !scored.contains(input_split));
    let requests = missing
        .map(|input_split| TaskRequest::new(Task::Score { input_split }))
        .collect();
    let done = handle.run(requests, 1).await?;
    handle.forget(&done.ids);
    Ok(())
}
