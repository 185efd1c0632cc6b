//! A job's stages, in order. Each skips what the checkpoint already holds.

mod allocate;
mod boost;
mod forest;
mod grow;
mod join;
mod train;

use std::collections::BTreeSet;
use std::sync::Arc;

use policyjob_learn::limits;
use policyjob_protocol::input::ArmSpelling;
use policyjob_protocol::job::{Dimensions, Job, Train};
use policyjob_protocol::task::{Inspection, ProfileReading, Task, TaskOutput};
use policyjob_worker::input::MAX_SPLITS;
use policyjob_worker::output::record::Published;

use self::train::Trainer;
use super::handle::{Result, SchedulerHandle, unexpected_report};
use super::progress::Stage;
use super::scheduler::graph::{TaskId, TaskRequest};
use crate::plan::layout::{TaskLayout, Tuning};

/// One profile may settle the arms' spelling and the next every feature's type, so there is never a fourth.
const MAX_PROFILES: usize = 3;

/// The tasks that made the blocks. They stay known while blocks may have to be made again.
#[derive(Default)]
struct BlockTasks {
    scatters: Arc<[TaskId]>,
    gathers: Arc<[TaskId]>,
}

pub async fn run(handle: SchedulerHandle, job: Arc<Job>, tuning: Tuning) -> Result<Published> {
    handle.begin(Stage::Inspect, 1);
    let found = match handle.run_one(TaskRequest::new(Task::Inspect)).await? {
        TaskOutput::Inspected(found) if found.train_splits.max(found.score_splits) as usize <= MAX_SPLITS => found,
        other => return published(other),
    };
    handle.lock().scheduler.run = found.run;
    join::join(&handle, &found).await?;

    let evaluates = job
        .train
        .as_ref()
        .is_some_and(|train| train.holdout > 0.0 && !found.evaluated);
    let needs_blocks = evaluates || !found.assembled || found.dimensions.is_none();
    let blocks = match &job.train {
        Some(train) if needs_blocks => learn(&handle, &job, train, &found, &tuning).await?,
        _ => BlockTasks::default(),
    };
    if job.limits.any() && !found.allocated {
        allocate::allocate(&handle, &job.limits, found.score_splits).await?;
    }
    if evaluates {
        evaluate(&handle, &blocks.gathers).await?;
    }
    handle.forget(&blocks.gathers);
    handle.forget(&blocks.scatters);
    if job.score.is_some() {
        score(&handle, &found).await?;
    }

    handle.begin(Stage::Commit, 1);
    let commit = Task::Commit {
        timings: handle.timings(),
    };
    published(handle.run_one(TaskRequest::new(commit)).await?)
}

fn published(output: TaskOutput) -> Result<Published> {
    let TaskOutput::Published(json) = output else {
        return Err(unexpected_report());
    };
    serde_json::from_str(&json).map_err(|_| unexpected_report())
}

/// Makes the blocks, and trains on them.
async fn learn(
    handle: &SchedulerHandle,
    job: &Job,
    train: &Train,
    found: &Inspection,
    tuning: &Tuning,
) -> Result<BlockTasks> {
    let dimensions = match found.dimensions {
        Some(dimensions) => dimensions,
        None => profile(handle, found.train_splits).await?,
    };
    if job.previews_scoring() && !found.assembled {
        preview(handle, found.score_splits).await?;
    }
    let layout = TaskLayout::new(dimensions, &train.learner, tuning);
    let blocks = make_blocks(handle, found.train_splits, layout.blocks).await?;
    if !found.assembled {
        let trainer = Trainer {
            handle,
            job,
            train,
            dimensions,
            layout: &layout,
            gathers: &blocks.gathers,
            found,
        };
        trainer.train().await?;
    }
    Ok(blocks)
}

/// Takes the profile, and takes it again if it shows that the rows must be read otherwise.
async fn profile(handle: &SchedulerHandle, input_splits: u32) -> Result<Dimensions> {
    let mut reading = ProfileReading::default();
    for _ in 0..MAX_PROFILES {
        handle.begin(Stage::Profile, input_splits.into());
        let profile = |input_split| {
            TaskRequest::new(Task::Profile {
                input_split,
                reading: reading.clone(),
            })
        };
        let profiles = (0..input_splits).map(profile).collect();
        match handle
            .reduce(
                profiles,
                1,
                Task::Contract {
                    reading: reading.clone(),
                },
            )
            .await?
        {
            TaskOutput::Contract(dimensions) if usize::from(dimensions.features) <= limits::FEATURES => {
                return Ok(dimensions);
            }
            TaskOutput::Declare(features) if features.len() <= limits::FEATURES => reading.categories = features.into(),
            TaskOutput::MergeArms => reading.arm_spelling = ArmSpelling::Whole,
            _ => break,
        }
    }
    Err(unexpected_report())
}

async fn preview(handle: &SchedulerHandle, input_splits: u32) -> Result<()> {
    let preview = |input_split| TaskRequest::new(Task::Preview { input_split });
    handle
        .reduce((0..input_splits).map(preview).collect(), 0, Task::MergePreviews)
        .await?;
    Ok(())
}

async fn make_blocks(handle: &SchedulerHandle, input_splits: u32, blocks: u32) -> Result<BlockTasks> {
    handle.begin(Stage::Lock, (input_splits + blocks).into());
    let scatter = |input_split| TaskRequest::new(Task::Scatter { input_split, blocks });
    let scatters = handle.run((0..input_splits).map(scatter).collect(), 1).await?.ids;
    let gather = |block| TaskRequest::new(Task::Gather { block }).needs(scatters.clone());
    let gathers = handle.run((0..blocks).map(gather).collect(), 1).await?.ids;
    handle.release(&scatters);
    Ok(BlockTasks { scatters, gathers })
}

async fn evaluate(handle: &SchedulerHandle, gathers: &[TaskId]) -> Result<()> {
    handle.begin(Stage::Evaluate, gathers.len() as u64);
    let sums = TaskRequest::new(Task::Evaluate).on_each(gathers);
    handle.reduce(sums, 1, Task::ConcludeEvaluation).await?;
    Ok(())
}

async fn score(handle: &SchedulerHandle, found: &Inspection) -> Result<()> {
    let scored: BTreeSet<u32> = found.scored_splits.iter().copied().collect();
    handle.begin(Stage::Score, found.score_splits.into());
    handle.advance(scored.len() as u64);

    let missing = (0..found.score_splits).filter(|input_split| !scored.contains(input_split));
    let requests = missing
        .map(|input_split| TaskRequest::new(Task::Score { input_split }))
        .collect();
    let done = handle.run(requests, 1).await?;
    handle.forget(&done.ids);
    Ok(())
}
