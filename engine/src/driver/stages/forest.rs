//! The learner's own trees: grown or searched for, filled, and saved.
//!
//! Batches of trees grow independently, so workers never wait at a barrier and finished trees are saved as they come.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use policyjob_learn::tree::learner::Learner;
use policyjob_learn::tree::optimal::DepthTwoTree;
use policyjob_protocol::job::Dimensions;
use policyjob_protocol::task::{GrowingTree, History, Task, TaskOutput};

use super::grow::DistributedGrower;
use crate::driver::handle::{Result, unexpected_report};
use crate::driver::scheduler::graph::{BlockWork, TaskRequest};

/// The root features that are tried side by side. Their shards are large.
const ROOTS_AT_ONCE: usize = 8;

/// One step of progress for each level, and one for the leaves.
fn steps_per_tree(learner: &Learner) -> u64 {
    u64::from(learner.max_depth) + 1
}

/// The steps of progress that a learner's trees count for.
pub(crate) fn steps(learner: &Learner, dimensions: Dimensions) -> u64 {
    if learner.searches_pairs() {
        u64::from(dimensions.features) + 1
    } else {
        u64::from(learner.trees) * steps_per_tree(learner)
    }
}

/// Grows and saves the trees that are `missing`, on so many blocks.
pub async fn grow(grower: &DistributedGrower<'_>, missing: &[u32], blocks: u32) -> Result<()> {
    let DistributedGrower {
        handle,
        learner,
        layout,
        ..
    } = grower;
    handle.advance((u64::from(learner.trees) - missing.len() as u64) * steps_per_tree(learner));

    let batches: Vec<_> = missing
        .chunks(layout.trees_per_batch)
        .map(|numbers| match layout.is_whole {
            true => grow_whole(grower, numbers, blocks).boxed(),
            false => grow_batch(grower, numbers).boxed(),
        })
        .collect();
    stream::iter(batches)
        .buffer_unordered(layout.tree_batches)
        .try_collect()
        .await
}

async fn grow_whole(grower: &DistributedGrower<'_>, numbers: &[u32], blocks: u32) -> Result<()> {
    let handle = grower.handle;
    let grow = TaskRequest::new(Task::GrowTrees {
        numbers: numbers.into(),
    });
    handle.run_one(grow.with(BlockWork::Reads((0..blocks).into()))).await?;
    handle.advance(numbers.len() as u64 * steps_per_tree(grower.learner));
    Ok(())
}

/// A batch goes by the number of its first tree.
async fn grow_batch(grower: &DistributedGrower<'_>, numbers: &[u32]) -> Result<()> {
    let tree_batch = numbers[0];
    let grown = grower
        .grow(tree_batch, numbers, &History::default(), numbers.len() as u64)
        .await?;
    let trees = numbers.iter().zip(grown.trees).map(|(&number, tree)| GrowingTree {
        number,
        structure: Arc::new(tree.structure),
    });
    fill_and_save(grower, tree_batch, trees.collect()).await
}

async fn fill_and_save(grower: &DistributedGrower<'_>, tree_batch: u32, trees: Vec<GrowingTree>) -> Result<()> {
    let handle = grower.handle;
    let steps = trees.len() as u64;
    let sums = TaskRequest::new(Task::SumLeaves { trees: trees.clone() }).in_tree_batch(tree_batch);
    handle.sum(sums, Task::SaveTrees { trees }).await?;
    handle.advance(steps);
    Ok(())
}

async fn best_with_root(grower: &DistributedGrower<'_>, tree: u32, root: u16) -> Result<Option<DepthTwoTree>> {
    let handle = grower.handle;
    let counts = TaskRequest::new(Task::BuildPairHistograms { tree, root }).in_tree_batch(root.into());
    let output = handle.sum(counts, Task::FindOptimalTree { tree, root }).await?;
    let TaskOutput::OptimalTree(best) = output else {
        return Err(unexpected_report());
    };
    handle.advance(1);
    Ok(best.map(|tree| *tree))
}

/// Finds and saves the best tree of depth 2.
pub(crate) async fn optimal(grower: &DistributedGrower<'_>, dimensions: Dimensions, number: u32) -> Result<()> {
    let roots: Vec<_> = (0..dimensions.features)
        .map(|root| best_with_root(grower, number, root).boxed())
        .collect();
    let by_root: Vec<Option<DepthTwoTree>> = stream::iter(roots)
        .buffer_unordered(ROOTS_AT_ONCE)
        .try_collect()
        .await?;

    let best = DepthTwoTree::preferred(by_root.into_iter().flatten());
    let structure = Arc::new(best.map(|tree| tree.structure()).unwrap_or_default());
    fill_and_save(grower, 0, vec![GrowingTree { number, structure }]).await
}
