//! The learner's own trees: grown or searched for, filled, and saved.
//!
//! Lanes of trees grow independently, so workers never wait at a barrier and finished trees are saved as they come.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use policyjob_learn::tree::TreeStructure;
use policyjob_learn::tree::learner::Learner;
use policyjob_learn::tree::optimal::{self, Choice};
use policyjob_protocol::job::Dimensions;
use policyjob_protocol::task::{Growing, History, Task, TaskOutput};

use super::grow::DistributedGrower;
use crate::driver::handle::{Result, unexpected};
use crate::driver::scheduler::graph::TaskRequest;

/// The steps of progress that a learner's trees count for.
pub fn steps(learner: &Learner, dimensions: Dimensions) -> u64 {
    if learner.pairs() {
        u64::from(dimensions.features) + 1
    } else {
        u64::from(learner.trees) * u64::from(learner.max_depth + 1)
    }
}

/// Grows and saves every tree that is not among `saved`.
pub async fn grow(grower: &DistributedGrower<'_>, saved: &[u32]) -> Result<()> {
    let DistributedGrower {
        handle,
        learner,
        layout,
        ..
    } = grower;
    let trees: Vec<u32> = (0..learner.trees)
        .filter(|tree| saved.binary_search(tree).is_err())
        .collect();
    handle.advance((u64::from(learner.trees) - trees.len() as u64) * u64::from(learner.max_depth + 1));
    let tree_batches: Vec<_> = trees
        .chunks(layout.trees_per_tree_batch)
        .map(|trees| tree_batch(grower, trees).boxed())
        .collect();
    stream::iter(tree_batches)
        .buffer_unordered(layout.tree_batches)
        .try_collect()
        .await
}

async fn tree_batch(grower: &DistributedGrower<'_>, trees: &[u32]) -> Result<()> {
    let (grown, _) = grower
        .grow(trees[0], trees, &History::default(), trees.len() as u64)
        .await?;
    finish(
        grower,
        trees
            .iter()
            .copied()
            .zip(grown.into_iter().map(|step| Arc::new(step.shape)))
            .collect(),
    )
    .await
}

async fn finish(DistributedGrower { handle, gathers, .. }: &DistributedGrower<'_>, trees: Vec<Growing>) -> Result<()> {
    let (tree_batch, count) = (trees.first().map_or(0, |(tree, _)| *tree), trees.len() as u64);
    let fills = TaskRequest::new(Task::SumLeaves { trees: trees.clone() })
        .in_tree_batch(tree_batch)
        .on_each(gathers);
    handle.reduce(fills, 0, Task::SaveTrees { trees }).await?;
    handle.lock().scheduler.caches.forget_tree_batch(tree_batch);
    handle.advance(count);
    Ok(())
}

async fn with_root(DistributedGrower { handle, gathers, .. }: &DistributedGrower<'_>, root: u16) -> Result<Choice> {
    let counts = TaskRequest::new(Task::BuildPairHistograms { root })
        .in_tree_batch(root.into())
        .on_each(gathers);
    let TaskOutput::Splits(choice) = handle.reduce(counts, 0, Task::FindOptimalTree { root }).await? else {
        return Err(unexpected());
    };
    handle.lock().scheduler.caches.forget_tree_batch(root.into());
    handle.advance(1);
    choice.try_into().map_err(|_| unexpected())
}

/// Finds and saves the best tree of depth 2, unless it is among `saved`.
pub async fn optimal(grower: &DistributedGrower<'_>, dimensions: Dimensions, saved: &[u32]) -> Result<()> {
    if !saved.is_empty() {
        return Ok(());
    }
    let roots: Vec<_> = (0..dimensions.features)
        .map(|root| with_root(grower, root).boxed())
        .collect();
    let at_once = (64 / grower.gathers.len()).max(1);
    let choices: Vec<Choice> = stream::iter(roots).buffer_unordered(at_once).try_collect().await?;
    let mut shape = TreeStructure::default();
    for (node, candidate) in (0..)
        .zip(optimal::preferred(choices))
        .filter_map(|(node, found)| Some((node, found?)))
    {
        shape.split(node, candidate.split, candidate.score);
    }
    finish(grower, vec![(0, Arc::new(shape))]).await
}
