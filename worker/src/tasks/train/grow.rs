//! Growing trees: count each block's rows into histograms, shuffle them by feature, and search them where they meet.

use std::ops::Range;

use bytes::Bytes;
use parking_lot::Mutex;
use policyjob_learn::boosting::GradientSearch;
use policyjob_learn::data::arms::ArmId;
use policyjob_learn::histogram::Histogram;
use policyjob_learn::histogram::encoding::HistogramReader;
use policyjob_learn::tree::growth::{GrowingNode, HistogramSource, SplitSearch};
use policyjob_learn::tree::learner::Role;
use policyjob_learn::tree::row_sample::RowSample;
use policyjob_learn::tree::split::Candidate;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::{CountedNode, GrowingTree, History, NodeBatch, Stored, TaskOutput};

use super::boost;
use crate::tasks::cache::BlockPart;
use crate::tasks::{TaskContext, TaskResult};

/// A search merges the histograms that it has fetched into one when they take more than this.
const HELD_BYTES: usize = 32 << 20;

/// A batch of nodes, and the search for their splits.
struct NodeBatchWork<'a> {
    search: &'a dyn SplitSearch,
    batch: &'a NodeBatch,
}

/// One node's search, feature by feature.
struct NodeSearch {
    features: Vec<usize>,
    moved: Option<ArmId>,
    best: Option<Candidate>,
    /// The histograms from which the next level subtracts.
    kept: Vec<u8>,
}

/// The search of a node whose histograms are its parent's less its sibling's.
struct DerivedSearch<'a> {
    node: NodeSearch,
    parent: HistogramReader<'a>,
}

fn with_work<T>(context: &TaskContext, batch: &NodeBatch, take: impl FnOnce(&NodeBatchWork) -> Result<T>) -> Result<T> {
    let Some(id) = batch.booster else {
        // The trees of one batch are all grown on the same labels.
        let tree = batch.nodes.first().map_or(0, |node| node.tree);
        return context.with_tree_finder(tree, |finder| take(&NodeBatchWork { search: &finder, batch }));
    };
    let plan = context.plan()?;
    let booster = plan.booster(id);
    context.with_finder(booster.aim.stage, |finder| {
        take(&NodeBatchWork {
            search: &GradientSearch::new(booster, finder, batch.earlier_loss),
            batch,
        })
    })
}

fn next_nodes(readers: &mut [HistogramReader]) -> Result<()> {
    Ok(readers.iter_mut().try_for_each(HistogramReader::next_node)?)
}

impl NodeBatchWork<'_> {
    /// The features among `within` that a node may split on.
    fn searched_features(&self, tree: u32, node: u32, within: &Range<usize>) -> Vec<usize> {
        self.search
            .learner()
            .searched(tree, node, self.search.contract().features.len(), within.clone())
    }

    /// The features among `within` that have histograms at a node.
    fn counted_features(&self, counted: &CountedNode, within: &Range<usize>) -> Vec<usize> {
        if self.batch.subtracts {
            within.clone().collect()
        } else {
            self.searched_features(counted.tree, counted.node, within)
        }
    }

    /// Appends the histograms of one tree's nodes in the batch to each reducer's shard.
    fn build(&self, tree: &GrowingTree, source: &mut impl HistogramSource, shards: &mut [Vec<u8>]) {
        for counted in self.batch.nodes.iter().filter(|counted| counted.tree == tree.number) {
            let groups: Vec<_> = self
                .batch
                .reducers
                .iter()
                .map(|features| self.counted_features(counted, features))
                .collect();
            let node = GrowingNode {
                tree: tree.number,
                structure: &tree.structure,
                node: counted.node,
                moved: counted.moved,
            };
            source.build(self.search.contract(), node, &groups, shards);
        }
    }

    /// Makes `histogram` the sum of every reader's next feature.
    fn merge_feature(
        &self,
        readers: &mut [HistogramReader],
        counted: &CountedNode,
        feature: usize,
        histogram: &mut Histogram,
    ) -> Result<()> {
        histogram.reshape(
            self.search.columns(counted.moved),
            self.search.contract().features[feature].bins(),
        );
        for reader in readers {
            reader.add_to(histogram)?;
        }
        Ok(())
    }

    fn merge_shards(&self, shards: &[Bytes], features: &Range<usize>) -> Result<Bytes> {
        let mut readers: Vec<_> = shards.iter().map(|shard| HistogramReader::new(shard)).collect();
        let mut merged = Vec::new();
        let mut histogram = Histogram::default();
        for counted in &self.batch.nodes {
            next_nodes(&mut readers)?;
            Histogram::write_header(&mut merged);
            for feature in self.counted_features(counted, features) {
                self.merge_feature(&mut readers, counted, feature, &mut histogram)?;
                histogram.write(&mut merged);
            }
        }
        Ok(merged.into())
    }

    /// One reducer's shard from each block, or fewer shards with the same sum.
    fn fetch(&self, context: &TaskContext, blocks: &[Stored], reducer: u32) -> Result<Vec<Bytes>> {
        let mut shards = Vec::new();
        let mut held_bytes = 0;
        context.for_each_shard(blocks, reducer, |shard| {
            if held_bytes > HELD_BYTES {
                shards = vec![self.merge_shards(&shards, &self.batch.reducers[reducer as usize])?];
                held_bytes = 0;
            }
            held_bytes += shard.len();
            shards.push(shard);
            Ok(())
        })?;
        Ok(shards)
    }

    /// Starts the search of `node`, which is the one that was `counted` or its sibling.
    fn start(&self, counted: &CountedNode, node: u32, features: &Range<usize>) -> NodeSearch {
        let mut kept = Vec::new();
        Histogram::write_header(&mut kept);
        NodeSearch {
            features: self.searched_features(counted.tree, node, features),
            moved: counted.moved,
            best: None,
            kept,
        }
    }

    fn visit(&self, node: &mut NodeSearch, feature: usize, histogram: &Histogram) {
        if node.features.binary_search(&feature).is_ok() {
            self.search.search(node.moved, feature, histogram, &mut node.best);
        }
        if self.batch.keeps_histograms {
            histogram.write(&mut node.kept);
        }
    }

    /// Searches every node of the batch. `parents` are the histograms of each derived node's parent.
    fn search_nodes(&self, shards: &[Bytes], parents: &[Bytes], features: &Range<usize>) -> Result<Vec<NodeSearch>> {
        let mut readers: Vec<_> = shards.iter().map(|shard| HistogramReader::new(shard)).collect();
        let mut parents = parents.iter();
        let mut histogram = Histogram::default();
        let mut derived = Histogram::default();
        let mut nodes = Vec::new();
        for counted in &self.batch.nodes {
            next_nodes(&mut readers)?;
            let mut node = self.start(counted, counted.node, features);
            let mut sibling = None;
            if let Some(derived_node) = counted.sibling
                && let Some(parent) = parents.next()
            {
                let mut parent = HistogramReader::new(parent);
                parent.next_node()?;
                sibling = Some(DerivedSearch {
                    node: self.start(counted, derived_node.node, features),
                    parent,
                });
            }

            for feature in self.counted_features(counted, features) {
                self.merge_feature(&mut readers, counted, feature, &mut histogram)?;
                self.visit(&mut node, feature, &histogram);
                if let Some(sibling) = &mut sibling {
                    self.merge_feature(
                        std::slice::from_mut(&mut sibling.parent),
                        counted,
                        feature,
                        &mut derived,
                    )?;
                    derived.subtract(&histogram);
                    self.visit(&mut sibling.node, feature, &derived);
                }
            }
            nodes.push(node);
            nodes.extend(sibling.map(|sibling| sibling.node));
        }
        Ok(nodes)
    }
}

fn draw_sample(context: &TaskContext, tree: u32) -> Result<(Mutex<RowSample>, usize)> {
    let learner = &context.train()?.learner;
    let sample = context.with_tree_rows(tree, |block, labels| {
        RowSample::new(block, labels, &learner.rows(tree, Role::ChoosesSplits, block))
    })?;
    let bytes = sample.bytes();
    Ok((Mutex::new(sample), bytes))
}

pub(crate) fn build_histograms(
    context: &TaskContext,
    batch: &NodeBatch,
    trees: &[GrowingTree],
    history: &History,
) -> Result<TaskResult> {
    let mut shards = vec![Vec::new(); batch.reducers.len()];
    let output = with_work(context, batch, |work| match batch.booster {
        None => {
            for tree in trees {
                let sample = context.part(BlockPart::RowSample(tree.number), || draw_sample(context, tree.number))?;
                work.build(tree, &mut *sample.lock(), &mut shards);
            }
            Ok(TaskOutput::Done)
        }
        Some(id) => boost::with_state(context, id, history, |state| {
            for tree in trees {
                work.build(tree, state, &mut shards);
            }
            TaskOutput::Loss(state.loss())
        }),
    })?;
    Ok(TaskResult {
        output,
        ..TaskResult::shards(shards)
    })
}

pub(crate) fn find_splits(context: &TaskContext, batch: &NodeBatch, reducer: u32, blocks: u32) -> Result<TaskResult> {
    let (counts, earlier_searches) = context.assignment.inputs.split_at(blocks as usize);
    let nodes = with_work(context, batch, |work| {
        let shards = work.fetch(context, counts, reducer)?;
        let derived = batch.nodes.iter().filter_map(|counted| counted.sibling);
        let parents = context
            .get_shards(derived.map(|node| (&earlier_searches[node.parent_input as usize], node.parent_shard)))?;
        work.search_nodes(&shards, &parents, &batch.reducers[reducer as usize])
    })?;
    let output = TaskOutput::Splits(nodes.iter().map(|node| node.best).collect());
    let kept = nodes
        .into_iter()
        .filter(|_| batch.keeps_histograms)
        .map(|node| node.kept)
        .collect();
    Ok(TaskResult {
        output,
        ..TaskResult::shards(kept)
    })
}
