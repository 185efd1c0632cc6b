//! The search for an `OptimalTree` of depth 2, one root feature to a task.

use policyjob_learn::data::block::Block;
use policyjob_learn::data::contract::Contract;
use policyjob_learn::histogram::Histogram;
use policyjob_learn::histogram::counts::NodeCounts;
use policyjob_learn::histogram::encoding::HistogramReader;
use policyjob_learn::labels::QuantizedLabels;
use policyjob_learn::tree::ROOT;
use policyjob_learn::tree::optimal::RootSearch;
use policyjob_learn::tree::row_sample::RowSample;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;

use super::grow::merge_nodes;
use crate::tasks::{TaskContext, TaskResult};

/// Makes one shard for each feature, which has a node for each bin of the root.
pub(crate) fn build_pair_histograms(context: &TaskContext, tree: u32, root: usize) -> Result<TaskResult> {
    let contract = &context.experiment()?.contract;
    let features: Vec<usize> = (0..contract.features.len()).collect();
    let node = |_| NodeCounts::new(contract, &features, contract.arms.len(), |arm| arm);
    let by_bin = context.fold_blocks(
        || (0..contract.features[root].bins()).map(node).collect::<Vec<_>>(),
        |by_bin, block| block.with_tree_rows(tree, |block, labels| count_pairs(root, block, labels, by_bin)),
        |nodes, others| merge_nodes(nodes, others),
    )?;

    let ranges: Vec<_> = features.iter().map(|&feature| feature..feature + 1).collect();
    let mut shards = vec![Vec::new(); ranges.len()];
    for counts in by_bin {
        counts.write(&ranges, &mut shards);
    }
    Ok(TaskResult::shards(shards))
}

fn count_pairs(root: usize, block: &Block, labels: &QuantizedLabels, by_bin: &mut [NodeCounts]) {
    let mut rows_by_bin = vec![Vec::new(); by_bin.len()];
    for (row, &bin) in (0..).zip(block.columns().column(root)) {
        rows_by_bin[usize::from(bin)].push(row);
    }
    // One bin's rows at a time, so that the copy stays in the processor's cache.
    for (rows, counts) in rows_by_bin.iter().zip(by_bin) {
        RowSample::new(block, labels, rows).count(ROOT, counts);
    }
}

/// A feature's histogram in each bin of the root.
fn merged(context: &TaskContext, contract: &Contract, root: usize, feature: usize) -> Result<Vec<Histogram>> {
    let mut by_bin = vec![Histogram::empty(contract, feature); contract.features[root].bins()];
    context.for_each_shard(&context.assignment.inputs, feature as u32, |shard| {
        let mut reader = HistogramReader::new(&shard);
        for histogram in &mut by_bin {
            reader.next_node()?;
            reader.add_to(histogram)?;
        }
        Ok(())
    })?;
    Ok(by_bin)
}

pub(crate) fn find_optimal_tree(context: &TaskContext, tree: u32, root: usize) -> Result<TaskResult> {
    context.with_tree_finder(tree, |finder| {
        let contract = finder.contract;
        let mut whole = Histogram::empty(contract, root);
        for histogram in &merged(context, contract, root, root)? {
            whole.add(histogram);
        }
        let mut search = RootSearch::new(finder, root, &whole);
        for feature in 0..contract.features.len() {
            search.try_children(feature, &merged(context, contract, root, feature)?);
        }
        Ok(TaskOutput::OptimalTree(search.best().map(Box::new)).into())
    })
}
