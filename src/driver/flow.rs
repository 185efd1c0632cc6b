//! A job's stages, in order. Each skips what the checkpoint already holds.

use std::collections::BTreeSet;
use std::sync::Arc;

use policyjob_learn::limits;
use policyjob_worker::input::MAX_SPLITS;
use policyjob_worker::job::{Job, Train};
use policyjob_worker::output::record::Published;
use policyjob_worker::task::{Dimensions, Inspection, Output, Task};

use super::graph::{Request, TaskId};
use super::grow::Grower;
use super::link::{Link, Result, unexpected};
use super::progress::Stage;
use crate::plan::layout::{Layout, Tuning};

pub async fn run(link: Link, job: Arc<Job>, tuning: Tuning) -> Result<Published> {
    link.begin(Stage::Inspect, 1);
    let found = match link.run_one(Request::new(Task::Inspect)).await? {
        Output::Inspected(found) if found.train_splits.max(found.score_splits) as usize <= MAX_SPLITS => found,
        other => return published(other),
    };
    link.lock().scheduler.run = found.run;
    if let Some(train) = &job.train {
        learn(&link, train, &found, &tuning).await?;
    }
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

async fn learn(link: &Link, train: &Train, found: &Inspection, tuning: &Tuning) -> Result<()> {
    let evaluates = train.holdout > 0.0 && !found.evaluated;
    if found.assembled && found.dimensions.is_some() && !evaluates {
        return Ok(());
    }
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
        Grower { link, learner: &train.learner, layout: &layout, gathers: &gathers }.grow(&found.saved_trees).await?;
        link.run_one(Request::new(Task::Assemble).needs(gathers.clone())).await?;
    }
    if evaluates {
        link.begin(Stage::Evaluate, layout.blocks.into());
        let evaluate = |&gather: &TaskId| Request::new(Task::Evaluate).needs([gather].into());
        let sums = link.run(gathers.iter().map(evaluate).collect(), 1).await?.ids;
        link.run_one(Request::new(Task::Conclude).needs(sums.clone())).await?;
        link.forget(&sums);
    }
    link.forget(&gathers);
    link.forget(&scatters);
    Ok(())
}

/// Takes the profile, and takes it again if some features turn out to be categories that look like numbers.
async fn profile(link: &Link, splits: u32) -> Result<Dimensions> {
    let mut categories: Arc<[u16]> = Arc::default();
    for _ in 0..2 {
        link.begin(Stage::Profile, splits.into());
        let profile = |split| Request::new(Task::Profile { split, categories: categories.clone() });
        let profiles = link.run((0..splits).map(profile).collect(), 1).await?.ids;
        let output = link.run_one(Request::new(Task::Contract { categories }).needs(profiles.clone())).await?;
        link.forget(&profiles);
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
