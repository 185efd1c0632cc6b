//! The search for an `OptimalTree` of depth 2, one root feature to a task.

use policyjob_learn::data::block::Block;
use policyjob_learn::data::contract::Contract;
use policyjob_learn::histogram::Histogram;
use policyjob_learn::histogram::encoding::HistogramReader;
use policyjob_learn::labels::QuantizedLabels;
use policyjob_learn::tree::ROOT;
use policyjob_learn::tree::optimal::RootSearch;
use policyjob_learn::tree::row_sample::RowSample;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;

use crate::tasks::{TaskContext, TaskResult};

/// Makes one shard for each feature, which has a node for each bin of the root.
pub(crate) fn build_pair_histograms(context: &TaskContext, tree: u32, root: usize) -> Result<TaskResult> {
    let contract = &context.experiment()?.contract;
    let shards = context.with_tree_rows(tree, |block, labels| pair_histograms(contract, root, block, labels))?;
    Ok(TaskResult::shards(shards))
}

fn pair_histograms(contract: &Contract, root: usize, block: &Block, labels: &QuantizedLabels) -> Vec<Vec<u8>> {
    let mut rows_by_bin = vec![Vec::new(); contract.features[root].bins()];
    for (row, &bin) in (0..).zip(block.columns().column(root)) {
        rows_by_bin[usize::from(bin)].push(row);
    }

    let groups: Vec<Vec<usize>> = (0..contract.features.len()).map(|feature| vec![feature]).collect();
    let mut shards = vec![Vec::new(); groups.len()];
    // One bin's rows at a time, so that the copy stays in the processor's cache.
    for rows in &rows_by_bin {
        RowSample::new(block, labels, rows).build_node(contract, ROOT, &groups, &mut shards);
    }
    shards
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
