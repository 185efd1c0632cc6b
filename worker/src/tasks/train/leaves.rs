//! Filling trees' leaves, and saving the finished trees.

use policyjob_learn::labels::stats::LabelStats;
use policyjob_learn::tree::TreeStructure;
use policyjob_learn::tree::leaves::{LeafEstimator, LeafSums};
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::{GrowingTree, TaskOutput};

use crate::output::work::WorkFile;
use crate::tasks::cache::BlockPart;
use crate::tasks::{TaskContext, TaskResult};

pub(super) fn estimator<'a>(context: &'a TaskContext, label_stats: &'a LabelStats) -> Result<LeafEstimator<'a>> {
    Ok(LeafEstimator {
        learner: &context.train()?.learner,
        label_stats,
        kernel: context.executor.kernel,
    })
}

pub(super) fn sum_block(
    block: &TaskContext,
    estimator: &LeafEstimator,
    tree: u32,
    structure: &TreeStructure,
) -> Result<LeafSums> {
    let rows = block.training_rows()?;
    Ok(estimator.sum(tree, structure, &rows, &*block.learner_labels()?, &*block.quantized()?))
}

/// Makes one shard for each tree.
pub(crate) fn sum_leaves(context: &TaskContext, trees: &[GrowingTree]) -> Result<TaskResult> {
    let label_stats = context.learner_label_stats()?;
    let estimator = estimator(context, &label_stats)?;
    let of_block = |block: &TaskContext| {
        let of_tree = |tree: &GrowingTree| {
            block.drop_part(BlockPart::RowSample(tree.number))?;
            sum_block(block, &estimator, tree.number, &tree.structure)
        };
        trees.iter().map(of_tree).collect()
    };
    context.sum_into_shards(of_block, LeafSums::merge)
}

pub(crate) fn save_trees(context: &TaskContext, trees: &[GrowingTree]) -> Result<TaskResult> {
    let label_stats = context.learner_label_stats()?;
    let estimator = estimator(context, &label_stats)?;
    for (shard, tree) in (0..).zip(trees) {
        let mut sums = LeafSums::new(&tree.structure, label_stats.shares.len());
        context.merge_shards(shard, |part| sums.merge(&part))?;
        context
            .work()
            .save(WorkFile::Tree(tree.number), &estimator.fill(&tree.structure, sums))?;
    }
    Ok(TaskOutput::Done.into())
}
