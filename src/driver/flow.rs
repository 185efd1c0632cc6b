//! A job's stages, in order. Each skips what the checkpoint already holds.

use std::collections::BTreeSet;
use std::sync::Arc;

use policyjob_learn::budget::Window;
use policyjob_learn::limits;
use policyjob_worker::input::MAX_SPLITS;
use policyjob_worker::job::{Dimensions, Job, Train};
use policyjob_worker::output::record::Published;
use policyjob_worker::task::{Inspection, Output, Task};

use super::graph::{Request, TaskId};
use super::link::{Link, Result, unexpected};
use super::progress::Stage;
use super::train::Trainer;
use crate::plan::layout::{Layout, Tuning};

pub async fn run(link: Link, job: Arc<Job>, tuning: Tuning) -> Result<Published> {
    link.begin(Stage::Inspect, 1);
    let found = match link.run_one(Request::new(Task::Inspect)).await? {
        Output::Inspected(found) if found.train_splits.max(found.score_splits) as usize <= MAX_SPLITS => found,
        other => return published(other),
    };
    link.lock().scheduler.run = found.run;
    let evaluates = job.train.as_ref().is_some_and(|train| train.holdout > 0.0 && !found.evaluated);
    let (scatters, gathers) = match &job.train {
        Some(train) if evaluates || !found.assembled || found.dimensions.is_none() => {
            learn(&link, train, &found, &tuning).await?
        }
        _ => Default::default(),
    };
    if job.prices.budget.is_some() && !found.allocated {
        allocate(&link, found.score_splits).await?;
    }
    if evaluates {
        link.begin(Stage::Evaluate, gathers.len() as u64);
        link.reduce(Request::new(Task::Evaluate).on_each(&gathers), 1, Task::Conclude).await?;
    }
    link.forget(&gathers);
    link.forget(&scatters);
    if job.score.is_some() {
        let scored: BTreeSet<u32> = found.scored_splits.iter().copied().collect();
        link.begin(Stage::Score, found.score_splits.into());
        link.advance(scored.len() as u64);
        let splits = (0..found.score_splits).filter(|split| !scored.contains(split));
        link.forget(&link.run(splits.map(|split| Request::new(Task::Score { split })).collect(), 1).await?.ids);
    }
    link.begin(Stage::Commit, 1);
    published(link.run_one(Request::new(Task::Commit { timings: link.timings() })).await?)
}

fn published(output: Output) -> Result<Published> {
    let Output::Published(json) = output else { return Err(unexpected()) };
    serde_json::from_str(&json).map_err(|_| unexpected())
}

/// Locks the rows and trains on them. Returns the tasks that scattered and gathered them, which are still known.
async fn learn(
    link: &Link,
    train: &Train,
    found: &Inspection,
    tuning: &Tuning,
) -> Result<(Arc<[TaskId]>, Arc<[TaskId]>)> {
    let dimensions = match found.dimensions {
        Some(dimensions) => dimensions,
        None => profile(link, found.train_splits).await?,
    };
    let layout = Layout::new(dimensions, &train.learner, tuning);

    link.begin(Stage::Lock, (found.train_splits + layout.blocks).into());
    let scatter = |split| Request::new(Task::Scatter { split, blocks: layout.blocks });
    let scatters = link.run((0..found.train_splits).map(scatter).collect(), 1).await?.ids;
    let gather = |block| Request::new(Task::Gather { block }).needs(scatters.clone());
    let gathers = link.run((0..layout.blocks).map(gather).collect(), 1).await?.ids;
    link.release(&scatters);

    if !found.assembled {
        Trainer { link, train, dimensions, layout: &layout, gathers: &gathers, found }.train().await?;
    }
    Ok((scatters, gathers))
}

/// Prices every scored row's upgrades once, and narrows down to the first that the budget does not reach.
async fn allocate(link: &Link, splits: u32) -> Result<()> {
    link.begin(Stage::Allocate, splits.into());
    let prices = link.run((0..splits).map(|split| Request::new(Task::Price { split })).collect(), 1).await?.ids;
    let mut window = Window::default();
    for _ in 0..Window::PASSES {
        let bid = Request::new(Task::Bid { window: window.clone() });
        let bids = prices.iter().map(|&price| bid.clone().needs([price].into())).collect();
        match link.reduce(bids, 0, Task::Narrow { window }).await? {
            Output::Window(narrower) => window = narrower,
            _ => {
                link.forget(&prices);
                return Ok(());
            }
        }
    }
    Err(unexpected())
}

/// Takes the profile, and takes it again if some features turn out to be categories that look like numbers.
async fn profile(link: &Link, splits: u32) -> Result<Dimensions> {
    let mut categories: Arc<[u16]> = Arc::default();
    for _ in 0..2 {
        link.begin(Stage::Profile, splits.into());
        let profile = |split| Request::new(Task::Profile { split, categories: categories.clone() });
        let profiles = (0..splits).map(profile).collect();
        let output = link.reduce(profiles, 1, Task::Contract { categories }).await?;
        match output {
            Output::Contract(dimensions) if usize::from(dimensions.features) <= limits::FEATURES => {
                return Ok(dimensions);
            }
            Output::Declare(features) if features.len() <= limits::FEATURES => categories = features.into(),
            _ => break,
        }
    }
    Err(unexpected())
}
