//! The search for an `OptimalTree` of depth 2, one root feature to a task.

use policyjob_learn::boosting::Target;
use policyjob_learn::histogram::Histogram;
use policyjob_learn::histogram::packed::HistogramReader;
use policyjob_learn::tree::optimal::Rooted;
use policyjob_learn::tree::row_sample::RowSample;
use policyjob_learn::tree::splitting::SplitFinder;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;

use crate::tasks::{TaskContext, TaskResult};

/// Makes one block for each feature, which has a node for each bin of the root.
pub fn count(context: &TaskContext, root: usize) -> Result<TaskResult> {
    let (contract, block, labels) = (
        &context.experiment()?.contract,
        &*context.training_rows()?,
        context.quantized()?,
    );
    let mut by_bin = vec![Vec::new(); contract.features[root].bins()];
    (0..)
        .zip(block.columns().column(root))
        .for_each(|(row, &bin)| by_bin[usize::from(bin)].push(row));
    let groups: Vec<Vec<usize>> = (0..contract.features.len()).map(|feature| vec![feature]).collect();
    let mut parts = vec![Vec::new(); groups.len()];
    // One bin's rows at a time, so that the copy stays in the processor's cache.
    by_bin
        .iter()
        .for_each(|rows| RowSample::new(block, &labels, rows).count(contract, 0, &groups, &mut parts));
    Ok(TaskResult::shards(parts))
}

/// A feature's histogram in each bin of the root.
fn merged(
    context: &TaskContext,
    SplitFinder { contract, .. }: SplitFinder,
    root: usize,
    feature: usize,
) -> Result<Vec<Histogram>> {
    let mut by_bin = vec![Histogram::default(); contract.features[root].bins()];
    by_bin
        .iter_mut()
        .for_each(|histogram| histogram.reset(contract, feature));
    context.each(&context.assignment.inputs, feature as u32, |part| {
        let mut reader = HistogramReader::new(&part);
        Ok(by_bin
            .iter_mut()
            .try_for_each(|histogram| reader.next_node().and_then(|()| reader.add_to(histogram)))?)
    })?;
    Ok(by_bin)
}

pub fn search(context: &TaskContext, root: usize) -> Result<TaskResult> {
    context.with_finder(Target::Effects, |finder| {
        let mut whole = Histogram::default();
        whole.reset(finder.contract, root);
        merged(context, finder, root, root)?
            .iter()
            .for_each(|histogram| whole.add(histogram));
        let mut rooted = Rooted::new(finder, root, &whole);
        for feature in 0..finder.contract.features.len() {
            rooted.try_children(feature, &merged(context, finder, root, feature)?);
        }
        Ok(TaskOutput::Splits(rooted.best().into()).into())
    })
}
