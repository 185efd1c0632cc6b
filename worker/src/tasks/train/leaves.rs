//! Filling trees' leaves, and saving the finished trees.

use policyjob_learn::histogram::{self, BinStats};
use policyjob_learn::labels::stats::LabelStats;
use policyjob_learn::tree::leaves::LeafEstimator;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::{Growing, TaskOutput};
use policyjob_protocol::wire::encode;

use crate::output::work::WorkFile;
use crate::tasks::cache::BlockPart;
use crate::tasks::{TaskContext, TaskResult};

fn filler<'a>(context: &'a TaskContext, label_stats: &'a LabelStats) -> Result<LeafEstimator<'a>> {
    Ok(LeafEstimator {
        learner: &context.train()?.learner,
        label_stats,
        kernel: context.executor.kernel,
    })
}

pub fn fill(context: &TaskContext, trees: &[Growing]) -> Result<TaskResult> {
    let label_stats = context.learner_label_stats()?;
    let filler = filler(context, &label_stats)?;
    let (block, labels, quantized) = (
        context.training_rows()?,
        context.learner_labels()?,
        context.quantized()?,
    );
    let totals = |(tree, shape): &Growing| {
        context.drop_part(BlockPart::RowSample(*tree))?;
        encode(&filler.totals(*tree, shape, &block, &labels, &quantized))
    };
    Ok(TaskResult::shards(trees.iter().map(totals).collect::<Result<_>>()?))
}

pub fn finish(context: &TaskContext, trees: &[Growing]) -> Result<TaskResult> {
    let label_stats = context.learner_label_stats()?;
    let filler = filler(context, &label_stats)?;
    for (index, (tree, shape)) in (0..).zip(trees) {
        let mut totals = Vec::new();
        context.merge(index, |cells: Vec<BinStats>| {
            totals.resize(cells.len(), BinStats::default());
            histogram::add(&mut totals, &cells);
        })?;
        context
            .work()
            .save(WorkFile::Tree(*tree), &filler.fill(shape, totals))?;
    }
    Ok(TaskOutput::Done.into())
}
