//! A job's stages, in order. Each skips what the checkpoint already holds.

pub mod boost;
pub mod forest;
pub mod grow;
pub mod train;

use std::collections::BTreeSet;
use std::sync::Arc;

use policyjob_learn::decision::budget::Window;
use policyjob_learn::limits;
use policyjob_protocol::job::{Dimensions, Job, Train};
use policyjob_protocol::task::{Inspection, Task, TaskOutput};
use policyjob_worker::input::MAX_SPLITS;
use policyjob_worker::output::record::Published;

use self::train::Trainer;
use super::handle::{Result, SchedulerHandle, unexpected};
use super::progress::Stage;
use super::scheduler::graph::{TaskId, TaskRequest};
use crate::plan::layout::{TaskLayout, Tuning};

pub async fn run(handle: SchedulerHandle, job: Arc<Job>, tuning: Tuning) -> Result<Published> {
    handle.begin(Stage::Inspect, 1);
    let found = match handle.run_one(TaskRequest::new(Task::Inspect)).await? {
        TaskOutput::Inspected(found) if found.train_splits.max(found.score_splits) as usize <= MAX_SPLITS => found,
        other => return published(other),
    };
    handle.lock().scheduler.run = found.run;
    let evaluates = job
        .train
        .as_ref()
        .is_some_and(|train| train.holdout > 0.0 && !found.evaluated);
    let (scatters, gathers) = match &job.train {
        Some(train) if evaluates || !found.assembled || found.dimensions.is_none() => {
            learn(&handle, train, &found, &tuning).await?
        }
        _ => Default::default(),
    };
    if job.prices.budget.is_some() && !found.allocated {
        allocate(&handle, found.score_splits).await?;
    }
    if evaluates {
        handle.begin(Stage::Evaluate, gathers.len() as u64);
        handle
            .reduce(
                TaskRequest::new(Task::Evaluate).on_each(&gathers),
                1,
                Task::ConcludeEvaluation,
            )
            .await?;
    }
    handle.forget(&gathers);
    handle.forget(&scatters);
    if job.score.is_some() {
        let scored: BTreeSet<u32> = found.scored_splits.iter().copied().collect();
        handle.begin(Stage::Score, found.score_splits.into());
        handle.advance(scored.len() as u64);
        let splits = (0..found.score_splits).filter(|split| !scored.contains(split));
        handle.forget(
            &handle
                .run(
                    splits
                        .map(|split| TaskRequest::new(Task::Score { input_split: split }))
                        .collect(),
                    1,
                )
                .await?
                .ids,
        );
    }
    handle.begin(Stage::Commit, 1);
    published(
        handle
            .run_one(TaskRequest::new(Task::Commit {
                timings: handle.timings(),
            }))
            .await?,
    )
}

fn published(output: TaskOutput) -> Result<Published> {
    let TaskOutput::Published(json) = output else {
        return Err(unexpected());
    };
    serde_json::from_str(&json).map_err(|_| unexpected())
}

/// Locks the rows and trains on them. Returns the tasks that scattered and gathered them, which are still known.
async fn learn(
    handle: &SchedulerHandle,
    train: &Train,
    found: &Inspection,
    tuning: &Tuning,
) -> Result<(Arc<[TaskId]>, Arc<[TaskId]>)> {
    let dimensions = match found.dimensions {
        Some(dimensions) => dimensions,
        None => profile(handle, found.train_splits).await?,
    };
    let layout = TaskLayout::new(dimensions, &train.learner, tuning);

    handle.begin(Stage::Lock, (found.train_splits + layout.blocks).into());
    let scatter = |split| {
        TaskRequest::new(Task::Scatter {
            input_split: split,
            blocks: layout.blocks,
        })
    };
    let scatters = handle.run((0..found.train_splits).map(scatter).collect(), 1).await?.ids;
    let gather = |block| TaskRequest::new(Task::Gather { block }).needs(scatters.clone());
    let gathers = handle.run((0..layout.blocks).map(gather).collect(), 1).await?.ids;
    handle.release(&scatters);

    if !found.assembled {
        Trainer {
            handle,
            train,
            dimensions,
            layout: &layout,
            gathers: &gathers,
            found,
        }
        .train()
        .await?;
    }
    Ok((scatters, gathers))
}

/// Prices every scored row's upgrades once, and narrows down to the first that the budget does not reach.
async fn allocate(handle: &SchedulerHandle, splits: u32) -> Result<()> {
    handle.begin(Stage::Allocate, splits.into());
    let prices = handle
        .run(
            (0..splits)
                .map(|split| TaskRequest::new(Task::ListIncrements { input_split: split }))
                .collect(),
            1,
        )
        .await?
        .ids;
    let mut window = Window::default();
    for _ in 0..Window::PASSES {
        let bid = TaskRequest::new(Task::SumCosts { window: window.clone() });
        let bids = prices.iter().map(|&price| bid.clone().needs([price].into())).collect();
        match handle.reduce(bids, 0, Task::NarrowWindow { window }).await? {
            TaskOutput::Window(narrower) => window = narrower,
            _ => {
                handle.forget(&prices);
                return Ok(());
            }
        }
    }
    Err(unexpected())
}

/// Takes the profile, and takes it again if some features turn out to be categories that look like numbers.
async fn profile(handle: &SchedulerHandle, splits: u32) -> Result<Dimensions> {
    let mut categories: Arc<[u16]> = Arc::default();
    for _ in 0..2 {
        handle.begin(Stage::Profile, splits.into());
        let profile = |split| {
            TaskRequest::new(Task::Profile {
                input_split: split,
                categories: categories.clone(),
            })
        };
        let profiles = (0..splits).map(profile).collect();
        let output = handle.reduce(profiles, 1, Task::Contract { categories }).await?;
        match output {
            TaskOutput::Contract(dimensions) if usize::from(dimensions.features) <= limits::FEATURES => {
                return Ok(dimensions);
            }
            TaskOutput::Declare(features) if features.len() <= limits::FEATURES => categories = features.into(),
            _ => break,
        }
    }
    Err(unexpected())
}
