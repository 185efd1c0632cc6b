//! Grow: count each block's rows into histograms, shuffle them by feature, and search them where they meet.

use parking_lot::Mutex;
use std::ops::Range;

use bytes::Bytes;
use policyjob_learn::boosting::{Booster, Target};
use policyjob_learn::data::arms::ArmId;
use policyjob_learn::data::contract::Contract;
use policyjob_learn::histogram::Histogram;
use policyjob_learn::histogram::packed::HistogramReader;
use policyjob_learn::tree::learner::Role;
use policyjob_learn::tree::row_sample::RowSample;
use policyjob_learn::tree::split::Candidate;
use policyjob_learn::tree::splitting::SplitFinder;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::{Counted, Growing, History, NodeBatch, TaskOutput};

use super::boost;
use crate::tasks::cache::BlockPart;
use crate::tasks::{TaskContext, TaskResult};

/// A search folds the histograms that it has fetched into one when they take more than this.
const HELD_BYTES: usize = 32 << 20;

struct NodeBatchWork<'a> {
    finder: SplitFinder<'a>,
    booster: Option<&'a Booster>,
    node_batch: &'a NodeBatch,
}

fn with_grower<T>(
    context: &TaskContext,
    node_batch: &NodeBatch,
    work: impl FnOnce(&NodeBatchWork) -> Result<T>,
) -> Result<T> {
    let method = context.method()?;
    let booster = node_batch.booster.map(|id| &method.boosters[usize::from(id)]);
    let target = booster.map_or(Target::Effects, |booster| booster.target);
    context.with_finder(target, |finder| {
        work(&NodeBatchWork {
            finder,
            booster,
            node_batch,
        })
    })
}

impl NodeBatchWork<'_> {
    fn searched(&self, tree: u32, node: u32, within: &Range<usize>) -> Vec<usize> {
        let learner = self.booster.map_or(self.finder.learner, |booster| &booster.learner);
        learner.searched(tree, node, self.finder.contract.features.len(), within.clone())
    }

    /// Each node of the wave in one tree, with the features to count there for each reducer.
    fn nodes(&self, tree: u32) -> impl Iterator<Item = (&Counted, Vec<Vec<usize>>)> {
        let groups = |counted| {
            self.node_batch
                .reducers
                .iter()
                .map(|features| self.counted(counted, features))
                .collect()
        };
        self.node_batch
            .nodes
            .iter()
            .filter(move |counted| counted.tree == tree)
            .map(move |counted| (counted, groups(counted)))
    }

    /// The features among `within` that have histograms at a node.
    fn counted(&self, counted: &Counted, within: &Range<usize>) -> Vec<usize> {
        if self.node_batch.subtracts {
            within.clone().collect()
        } else {
            self.searched(counted.tree, counted.node, within)
        }
    }

    /// Merges the next feature of every reader.
    fn merge(
        &self,
        readers: &mut [HistogramReader],
        counted: &Counted,
        feature: usize,
        histogram: &mut Histogram,
    ) -> Result<()> {
        let Contract { arms, features, .. } = self.finder.contract;
        let columns = self
            .booster
            .map_or(arms.len(), |booster| booster.columns(counted.moved, arms.len()));
        histogram.reshape(columns, features[feature].bins());
        Ok(readers.iter_mut().try_for_each(|reader| reader.add_to(histogram))?)
    }

    fn fold(&self, parts: &[Bytes], features: &Range<usize>) -> Result<Bytes> {
        let mut readers: Vec<HistogramReader> = parts.iter().map(|part| HistogramReader::new(part)).collect();
        let (mut folded, mut histogram) = (Vec::new(), Histogram::default());
        for counted in &self.node_batch.nodes {
            readers.iter_mut().try_for_each(HistogramReader::next_node)?;
            Histogram::write_header(&mut folded);
            for feature in self.counted(counted, features) {
                self.merge(&mut readers, counted, feature, &mut histogram)?;
                histogram.write(&mut folded);
            }
        }
        Ok(folded.into())
    }

    fn start(&self, Counted { tree, moved, .. }: Counted, node: u32, features: &Range<usize>) -> NodeSearch {
        let mut kept = Vec::new();
        Histogram::write_header(&mut kept);
        NodeSearch {
            searched: self.searched(tree, node, features),
            moved,
            best: None,
            kept,
        }
    }

    fn visit(&self, node: &mut NodeSearch, feature: usize, histogram: &Histogram) {
        if node.searched.binary_search(&feature).is_ok() {
            match self.booster {
                Some(booster) => booster.search(self.finder, node.moved, feature, histogram, &mut node.best),
                None => self.finder.search(feature, histogram, &mut node.best),
            }
        }
        if self.node_batch.keeps {
            histogram.write(&mut node.kept);
        }
    }
}

/// One node's search, feature by feature.
struct NodeSearch {
    searched: Vec<usize>,
    moved: Option<ArmId>,
    best: Option<Candidate>,
    /// The histograms from which the next level subtracts.
    kept: Vec<u8>,
}

pub fn count(
    context: &TaskContext,
    node_batch: &NodeBatch,
    trees: &[Growing],
    history: &History,
) -> Result<TaskResult> {
    let mut parts = vec![Vec::new(); node_batch.reducers.len()];
    let output = with_grower(context, node_batch, |grower| match node_batch.booster {
        None => count_trees(context, grower, trees, &mut parts).map(|()| TaskOutput::Done),
        Some(id) => boost::with_state(context, id, history, |state| {
            for (tree, shape) in trees {
                for (counted, groups) in grower.nodes(*tree) {
                    state.count(
                        grower.finder.contract,
                        (*tree, shape, counted.node),
                        counted.moved,
                        &groups,
                        &mut parts,
                    );
                }
            }
            TaskOutput::Loss(state.loss())
        }),
    })?;
    Ok(TaskResult {
        output,
        ..TaskResult::shards(parts)
    })
}

fn count_trees(context: &TaskContext, grower: &NodeBatchWork, trees: &[Growing], parts: &mut [Vec<u8>]) -> Result<()> {
    let SplitFinder { contract, learner, .. } = grower.finder;
    for (tree, shape) in trees {
        let drawn = context.part(BlockPart::RowSample(*tree), || {
            let block = context.training_rows()?;
            let drawn = RowSample::new(
                &block,
                &*context.quantized()?,
                &learner.rows(*tree, Role::ChoosesSplits, &block),
            );
            let bytes = drawn.bytes();
            Ok((Mutex::new(drawn), bytes))
        })?;
        let mut drawn = drawn.lock();
        drawn.advance(shape);
        grower
            .nodes(*tree)
            .for_each(|(counted, groups)| drawn.count(contract, counted.node, &groups, parts));
    }
    Ok(())
}

pub fn search(context: &TaskContext, node_batch: &NodeBatch, reducer: u32, blocks: u32) -> Result<TaskResult> {
    with_grower(context, node_batch, |grower| {
        search_features(context, grower, reducer, blocks)
    })
}

fn search_features(context: &TaskContext, grower: &NodeBatchWork, reducer: u32, blocks: u32) -> Result<TaskResult> {
    let node_batch = grower.node_batch;
    let features = &node_batch.reducers[reducer as usize];
    let (counts, searches) = context.assignment.inputs.split_at(blocks as usize);
    let (mut parts, mut held) = (Vec::new(), 0);
    context.each(counts, reducer, |part| {
        if held > HELD_BYTES {
            (parts, held) = (vec![grower.fold(&parts, features)?], 0);
        }
        held += part.len();
        parts.push(part);
        Ok(())
    })?;
    let siblings = node_batch.nodes.iter().filter_map(|counted| counted.sibling);
    let parents =
        context.get(siblings.map(|sibling| (&searches[sibling.parent_input as usize], sibling.parent_block)))?;
    let mut parents = parents.iter().map(|parent| [HistogramReader::new(parent)]);

    let mut readers: Vec<HistogramReader> = parts.iter().map(|part| HistogramReader::new(part)).collect();
    let (mut histogram, mut derived) = (Histogram::default(), Histogram::default());
    let mut nodes = Vec::new();
    for counted in &node_batch.nodes {
        let mut node = grower.start(*counted, counted.node, features);
        let mut sibling = counted
            .sibling
            .and_then(|sibling| Some((grower.start(*counted, sibling.node, features), parents.next()?)));
        readers
            .iter_mut()
            .chain(sibling.iter_mut().flat_map(|(_, parent)| parent))
            .try_for_each(HistogramReader::next_node)?;
        for feature in grower.counted(counted, features) {
            grower.merge(&mut readers, counted, feature, &mut histogram)?;
            grower.visit(&mut node, feature, &histogram);
            if let Some((sibling, parent)) = &mut sibling {
                grower.merge(parent, counted, feature, &mut derived)?;
                derived.subtract(&histogram);
                grower.visit(sibling, feature, &derived);
            }
        }
        nodes.push(node);
        nodes.extend(sibling.map(|(sibling, _)| sibling));
    }
    let (best, kept): (Vec<_>, Vec<_>) = nodes.into_iter().map(|node| (node.best, node.kept)).unzip();
    Ok(TaskResult {
        blocks: if node_batch.keeps { kept } else { Vec::new() },
        ..TaskOutput::Splits(best).into()
    })
}
