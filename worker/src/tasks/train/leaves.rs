//! Filling trees' leaves, and saving the finished trees.

use policyjob_learn::labels::stats::LabelStats;
use policyjob_learn::tree::leaves::{LeafEstimator, LeafSums};
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::{GrowingTree, TaskOutput};
use policyjob_protocol::wire::encode;

use crate::output::work::WorkFile;
use crate::tasks::cache::BlockPart;
use crate::tasks::{TaskContext, TaskResult};

fn estimator<'a>(context: &'a TaskContext, label_stats: &'a LabelStats) -> Result<LeafEstimator<'a>> {
    Ok(LeafEstimator {
        learner: &context.train()?.learner,
        label_stats,
        kernel: context.executor.kernel,
    })
}

/// Makes one shard for each tree.
pub(crate) fn sum_leaves(context: &TaskContext, trees: &[GrowingTree]) -> Result<TaskResult> {
    let label_stats = context.learner_label_stats()?;
    let estimator = estimator(context, &label_stats)?;
    let block = context.training_rows()?;
    let labels = context.learner_labels()?;
    let quantized = context.quantized()?;

    let mut shards = Vec::new();
    for tree in trees {
        context.drop_part(BlockPart::RowSample(tree.number))?;
        shards.push(encode(&estimator.sum(
            tree.number,
            &tree.structure,
            &block,
            &labels,
            &quantized,
        ))?);
    }
    Ok(TaskResult::shards(shards))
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
