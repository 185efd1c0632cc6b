//! Grow: count each block's rows into histograms, shuffle them by feature, and search them where they meet.

use std::ops::Range;

use bytes::Bytes;
use policyjob_learn::block::Block;
use policyjob_learn::contract::Contract;
use policyjob_learn::histogram::{self, Histogram, Reader};
use policyjob_learn::learner::{Learner, Role};
use policyjob_learn::partition::Partition;
use policyjob_learn::scale::Scale;
use policyjob_learn::search;
use policyjob_learn::split::Candidate;

use super::exchange::FAN_IN;
use super::{Context, Made};
use crate::failure::Result;
use crate::lock;
use crate::task::{Counted, Growing, Output, Wave};

/// A search folds the histograms that it has fetched into one when they take more than this.
const HELD_BYTES: usize = 32 << 20;

struct Grower<'a> {
    contract: &'a Contract,
    scale: Scale,
    learner: &'a Learner,
    wave: &'a Wave,
}

impl Grower<'_> {
    fn searched(&self, tree: u32, node: u32, within: &Range<usize>) -> Vec<usize> {
        self.learner.searched(tree, node, self.contract.features.len(), within.clone())
    }

    /// The features among `within` that have histograms at a node.
    fn counted(&self, counted: &Counted, within: &Range<usize>) -> Vec<usize> {
        if self.wave.subtracts { within.clone().collect() } else { self.searched(counted.tree, counted.node, within) }
    }

    /// Merges the next feature of every reader.
    fn merge(&self, readers: &mut [Reader], feature: usize, histogram: &mut Histogram) -> Result<()> {
        histogram.reset(self.contract, feature);
        Ok(readers.iter_mut().try_for_each(|reader| reader.add_to(histogram))?)
    }

    fn fold(&self, parts: &[Bytes], features: &Range<usize>) -> Result<Bytes> {
        let mut readers: Vec<Reader> = parts.iter().map(|part| Reader::new(part)).collect();
        let (mut folded, mut histogram) = (Vec::new(), Histogram::default());
        for counted in &self.wave.nodes {
            readers.iter_mut().try_for_each(Reader::next_node)?;
            Histogram::write_header(&mut folded);
            for feature in self.counted(counted, features) {
                self.merge(&mut readers, feature, &mut histogram)?;
                histogram.write(&mut folded);
            }
        }
        Ok(folded.into())
    }

    fn start(&self, tree: u32, node: u32, features: &Range<usize>) -> NodeSearch {
        let mut kept = Vec::new();
        Histogram::write_header(&mut kept);
        NodeSearch { searched: self.searched(tree, node, features), best: None, kept }
    }

    fn visit(&self, node: &mut NodeSearch, feature: usize, histogram: &Histogram) {
        if node.searched.binary_search(&feature).is_ok() {
            search::search(self.contract, self.scale, self.learner, feature, histogram, &mut node.best);
        }
        if self.wave.keeps {
            histogram.write(&mut node.kept);
        }
    }
}

/// One node's search, feature by feature.
struct NodeSearch {
    searched: Vec<usize>,
    best: Option<Candidate>,
    /// The histograms from which the next level subtracts.
    kept: Vec<u8>,
}

pub fn count(context: &Context, wave: &Wave, trees: &[Growing]) -> Result<Made> {
    let (experiment, learner) = (context.experiment()?, &context.train()?.learner);
    let grower = Grower { contract: &experiment.contract, scale: experiment.scale, learner, wave };
    let (key, rows) = context.training_rows()?;
    let block = Block::new(&rows, grower.contract.features.len());
    let mut parts = vec![Vec::new(); wave.reducers.len()];
    for (tree, shape) in trees {
        let cached = lock(&context.executor.partitions).take(&(key, *tree));
        let mut partition = cached.unwrap_or_else(|| Partition::new(block, learner.uses(*tree, Role::ChoosesSplits)));
        partition.advance(block, shape);
        for counted in wave.nodes.iter().filter(|counted| counted.tree == *tree) {
            let groups: Vec<_> = wave.reducers.iter().map(|features| grower.counted(counted, features)).collect();
            histogram::count(grower.contract, grower.scale, block, partition.rows(counted.node), &groups, &mut parts);
        }
        let bytes = partition.bytes();
        lock(&context.executor.partitions).insert((key, *tree), partition, bytes);
    }
    Ok(Made::blocks(parts))
}

pub fn search(context: &Context, wave: &Wave, reducer: u32, blocks: u32) -> Result<Made> {
    let (experiment, learner) = (context.experiment()?, &context.train()?.learner);
    let grower = Grower { contract: &experiment.contract, scale: experiment.scale, learner, wave };
    let features = &wave.reducers[reducer as usize];
    let (counts, searches) = context.assignment.inputs.split_at(blocks as usize);
    let mut parts: Vec<Bytes> = Vec::new();
    for counts in counts.chunks(FAN_IN) {
        if parts.iter().skip(1).map(Bytes::len).sum::<usize>() > HELD_BYTES {
            parts = vec![grower.fold(&parts, features)?];
        }
        parts.extend(context.get(counts.iter().map(|count| (count, reducer)))?);
    }
    let siblings = wave.nodes.iter().filter_map(|counted| counted.sibling);
    let parents =
        context.get(siblings.map(|sibling| (&searches[sibling.parent_input as usize], sibling.parent_block)))?;
    let mut parents = parents.iter().map(|parent| [Reader::new(parent)]);

    let mut readers: Vec<Reader> = parts.iter().map(|part| Reader::new(part)).collect();
    let (mut histogram, mut derived) = (Histogram::default(), Histogram::default());
    let mut nodes = Vec::new();
    for counted in &wave.nodes {
        let mut node = grower.start(counted.tree, counted.node, features);
        let mut sibling = counted
            .sibling
            .and_then(|sibling| Some((grower.start(counted.tree, sibling.node, features), parents.next()?)));
        readers.iter_mut().chain(sibling.iter_mut().flat_map(|(_, parent)| parent)).try_for_each(Reader::next_node)?;
        for feature in grower.counted(counted, features) {
            grower.merge(&mut readers, feature, &mut histogram)?;
            grower.visit(&mut node, feature, &histogram);
            if let Some((sibling, parent)) = &mut sibling {
                grower.merge(parent, feature, &mut derived)?;
                derived.subtract(&histogram);
                grower.visit(sibling, feature, &derived);
            }
        }
        nodes.push(node);
        nodes.extend(sibling.map(|(sibling, _)| sibling));
    }
    let (best, kept): (Vec<_>, Vec<_>) = nodes.into_iter().map(|node| (node.best, node.kept)).unzip();
    Ok(Made { blocks: if wave.keeps { kept } else { Vec::new() }, ..Output::Splits(best).into() })
}
