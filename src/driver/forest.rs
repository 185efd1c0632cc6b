//! The learner's own trees: grown or searched for, filled, and saved.
//!
//! Lanes of trees grow independently, so workers never wait at a barrier and finished trees are saved as they come.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use policyjob_learn::learner::Learner;
use policyjob_learn::optimal::{self, Choice};
use policyjob_learn::tree::Shape;
use policyjob_worker::job::Dimensions;
use policyjob_worker::task::{Growing, History, Output, Task};

use super::graph::Request;
use super::grow::Grower;
use super::link::{Result, unexpected};

/// The steps of progress that a learner's trees count for.
pub fn steps(learner: &Learner, dimensions: Dimensions) -> u64 {
    if learner.pairs() {
        u64::from(dimensions.features) + 1
    } else {
        u64::from(learner.trees) * u64::from(learner.max_depth + 1)
    }
}

/// Grows and saves every tree that is not among `saved`.
pub async fn grow(grower: &Grower<'_>, saved: &[u32]) -> Result<()> {
    let Grower { link, learner, layout, .. } = grower;
    let trees: Vec<u32> = (0..learner.trees).filter(|tree| saved.binary_search(tree).is_err()).collect();
    link.advance((u64::from(learner.trees) - trees.len() as u64) * u64::from(learner.max_depth + 1));
    let lanes: Vec<_> = trees.chunks(layout.trees_per_lane).map(|trees| lane(grower, trees).boxed()).collect();
    stream::iter(lanes).buffer_unordered(layout.lanes).try_collect().await
}

async fn lane(grower: &Grower<'_>, trees: &[u32]) -> Result<()> {
    let (grown, _) = grower.grow(trees[0], trees, &History::default(), trees.len() as u64).await?;
    finish(grower, trees.iter().copied().zip(grown.into_iter().map(|step| Arc::new(step.shape))).collect()).await
}

async fn finish(Grower { link, gathers, .. }: &Grower<'_>, trees: Vec<Growing>) -> Result<()> {
    let (lane, count) = (trees.first().map_or(0, |(tree, _)| *tree), trees.len() as u64);
    let fills = Request::new(Task::Fill { trees: trees.clone() }).in_lane(lane).on_each(gathers);
    link.reduce(fills, 0, Task::Finish { trees }).await?;
    link.lock().scheduler.caches.forget_lane(lane);
    link.advance(count);
    Ok(())
}

async fn with_root(Grower { link, gathers, .. }: &Grower<'_>, root: u16) -> Result<Choice> {
    let counts = Request::new(Task::CountPairs { root }).in_lane(root.into()).on_each(gathers);
    let Output::Splits(choice) = link.reduce(counts, 0, Task::SearchPairs { root }).await? else {
        return Err(unexpected());
    };
    link.lock().scheduler.caches.forget_lane(root.into());
    link.advance(1);
    choice.try_into().map_err(|_| unexpected())
}

/// Finds and saves the best tree of depth 2, unless it is among `saved`.
pub async fn optimal(grower: &Grower<'_>, dimensions: Dimensions, saved: &[u32]) -> Result<()> {
    if !saved.is_empty() {
        return Ok(());
    }
    let roots: Vec<_> = (0..dimensions.features).map(|root| with_root(grower, root).boxed()).collect();
    let at_once = (64 / grower.gathers.len()).max(1);
    let choices: Vec<Choice> = stream::iter(roots).buffer_unordered(at_once).try_collect().await?;
    let mut shape = Shape::default();
    for (node, candidate) in (0..).zip(optimal::preferred(choices)).filter_map(|(node, found)| Some((node, found?))) {
        shape.split(node, candidate.split, candidate.score);
    }
    finish(grower, vec![(0, Arc::new(shape))]).await
}
