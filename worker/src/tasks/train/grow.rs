//! Growing trees: count each worker's rows into histograms, shuffle them by feature, and search them where they meet.

use std::ops::Range;

use bytes::Bytes;
use policyjob_learn::boosting::{GradientSearch, Loss};
use policyjob_learn::data::arms::ArmId;
use policyjob_learn::histogram::Histogram;
use policyjob_learn::histogram::counts::NodeCounts;
use policyjob_learn::histogram::encoding::HistogramReader;
use policyjob_learn::tree::growth::SplitSearch;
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

    /// The features that the batch covers.
    fn features(&self) -> Range<usize> {
        let reducers = &self.batch.reducers;
        reducers.first().map_or(0, |first| first.start)..reducers.last().map_or(0, |last| last.end)
    }

    /// Counts the task's portion. `count_block` adds one block's rows, and gives their loss.
    fn count_portion(
        &self,
        context: &TaskContext,
        count_block: impl Fn(&TaskContext, &mut [NodeCounts]) -> Result<Loss> + Sync,
    ) -> Result<(Vec<NodeCounts>, Loss)> {
        let nodes = &self.batch.nodes;
        let features: Vec<Vec<usize>> = nodes
            .iter()
            .map(|counted| self.counted_features(counted, &self.features()))
            .collect();
        let start = || {
            let node = |(counted, features): (&CountedNode, &Vec<usize>)| self.search.counts(counted.moved, features);
            (
                nodes.iter().zip(&features).map(node).collect::<Vec<_>>(),
                Loss::default(),
            )
        };
        context.fold_blocks(
            start,
            |(counts, loss), block| {
                *loss += count_block(block, counts)?;
                Ok(())
            },
            |(counts, loss), (other_counts, other_loss)| {
                merge_nodes(counts, other_counts);
                *loss += other_loss;
            },
        )
    }

    /// Adds a tree's sample to the counts of its nodes, among those of the whole batch.
    fn count(&self, tree: &GrowingTree, sample: &mut RowSample, counts: &mut [NodeCounts]) {
        sample.advance(&tree.structure);
        for (counted, counts) in self.batch.nodes.iter().zip(counts) {
            if counted.tree == tree.number {
                sample.count(counted.node, counts);
            }
        }
    }

    /// Searches a shard for each reducer, which are of all the blocks, on the worker's own threads.
    fn search_here(&self, context: &TaskContext, shards: Vec<Vec<u8>>) -> Result<Vec<Option<Candidate>>> {
        let search = |(shard, features): (Vec<u8>, &Range<usize>)| self.search_nodes(&[shard.into()], &[], features);
        let shards = shards.into_iter().zip(&self.batch.reducers).collect();
        let mut best = vec![None; self.batch.nodes.len()];
        for nodes in context.executor.cores.map(shards, search) {
            for (best, node) in best.iter_mut().zip(nodes?) {
                if let Some(found) = node.best {
                    found.offer(best);
                }
            }
        }
        Ok(best)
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

    /// One reducer's shard from each portion, or fewer shards with the same sum.
    fn fetch(&self, context: &TaskContext, counts: &[Stored], reducer: u32) -> Result<Vec<Bytes>> {
        let mut shards = Vec::new();
        let mut held_bytes = 0;
        context.for_each_shard(counts, reducer, |shard| {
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

/// Adds the counts of the same nodes over other rows.
pub(super) fn merge_nodes(nodes: &mut [NodeCounts], others: Vec<NodeCounts>) {
    for (counts, other) in nodes.iter_mut().zip(others) {
        counts.merge(other);
    }
}

pub(crate) fn build_histograms(
    context: &TaskContext,
    batch: &NodeBatch,
    trees: &[GrowingTree],
    history: &History,
) -> Result<TaskResult> {
    with_work(context, batch, |work| {
        let (counts, loss) = match batch.booster {
            None => work.count_portion(context, |block, counts| {
                for tree in trees {
                    let draw = || block.tree_sample(tree.number);
                    block.change_part(BlockPart::RowSample(tree.number), draw, |sample| {
                        work.count(tree, sample, counts);
                        Ok(())
                    })?;
                }
                Ok(Loss::default())
            }),
            Some(id) => boost::with_round(context, id, history, |round| {
                work.count_portion(context, |block, counts| {
                    round.with_state(block, |state| {
                        for tree in trees {
                            work.count(tree, state.sample(tree.number), counts);
                        }
                    })
                })
            }),
        }?;

        let mut shards = vec![Vec::new(); batch.reducers.len()];
        for counts in counts {
            counts.write(&batch.reducers, &mut shards);
        }
        let portion = &context.block_use()?.portion;
        if portion.blocks.len() == portion.out_of && !batch.subtracts {
            let splits = Some(work.search_here(context, shards)?);
            return Ok(TaskOutput::Counted { loss, splits }.into());
        }
        Ok(TaskResult {
            output: TaskOutput::Counted { loss, splits: None },
            ..TaskResult::shards(shards)
        })
    })
}

pub(crate) fn find_splits(context: &TaskContext, batch: &NodeBatch, reducer: u32, portions: u32) -> Result<TaskResult> {
    let (counts, earlier_searches) = context.assignment.inputs.split_at(portions as usize);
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
