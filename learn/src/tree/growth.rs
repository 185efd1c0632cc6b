//! Growing a tree level by level, from a source of histograms and a search for splits.
//!
//! [`grow`] does it in one place. A job does the same across processes: workers hold the [`HistogramSource`]s and run the
//! [`SplitSearch`], and the driver holds the [`GrownTree`].

use serde::{Deserialize, Serialize};

use super::learner::Learner;
use super::split::{Candidate, Sides};
use super::{ROOT, TreeStructure};
use crate::data::arms::ArmId;
use crate::data::contract::Contract;
use crate::histogram::Histogram;
use crate::histogram::encoding::{HistogramReader, Misshapen};

/// A tree's splits so far, and in boosting its steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GrownTree {
    pub structure: TreeStructure,
    /// The arm that is moved against the others; none if all move together.
    pub moved: Option<ArmId>,
    /// For each node but the root.
    steps: Vec<f32>,
}

impl GrownTree {
    /// Splits a leaf, and returns its children. Leaves must be split in order, so that children are numbered alike
    /// however the work was divided.
    pub fn split(&mut self, node: u32, candidate: &Candidate) -> Sides<u32> {
        let left = self.structure.split(node, candidate.split, candidate.score);
        if let Some(update) = candidate.update {
            self.moved = update.moved;
            let inherited = if update.adds_to_node {
                self.step(node as usize) as f32
            } else {
                0.0
            };
            self.steps
                .extend([inherited + update.steps.left, inherited + update.steps.right]);
        }
        Sides { left, right: left + 1 }
    }

    pub(crate) fn has_steps(&self) -> bool {
        !self.steps.is_empty()
    }

    /// What a node adds to a boosted model.
    pub(crate) fn step(&self, node: usize) -> f64 {
        node.checked_sub(1)
            .and_then(|place| self.steps.get(place))
            .map_or(0.0, |&step| step.into())
    }
}

/// A leaf of a tree that is being grown.
#[derive(Clone, Copy, Debug)]
pub struct GrowingNode<'a> {
    /// The tree's number, which decides its draws.
    pub tree: u32,
    pub structure: &'a TreeStructure,
    pub node: u32,
    pub moved: Option<ArmId>,
}

/// Some rows, which can be counted into histograms.
pub trait HistogramSource {
    /// Appends the node's encoded histograms of the features in `groups[i]` to `shards[i]`.
    fn build(&mut self, contract: &Contract, node: GrowingNode, groups: &[Vec<usize>], shards: &mut [Vec<u8>]);
}

/// How a learner picks splits from histograms.
pub trait SplitSearch {
    fn contract(&self) -> &Contract;

    fn learner(&self) -> &Learner;

    /// The cells in each bin of a node's histograms.
    fn columns(&self, moved: Option<ArmId>) -> usize;

    /// Offers each valid split of `feature` to `best`. `moved` is the arm that the tree's root chose, if it has.
    fn search(&self, moved: Option<ArmId>, feature: usize, histogram: &Histogram, best: &mut Option<Candidate>);
}

fn best_split(
    search: &impl SplitSearch,
    node: GrowingNode,
    sources: &mut [impl HistogramSource],
) -> Result<Option<Candidate>, Misshapen> {
    let contract = search.contract();
    let all_features = contract.features.len();
    let features = search
        .learner()
        .searched(node.tree, node.node, all_features, 0..all_features);

    let mut shard = Vec::new();
    let mut starts = Vec::new();
    for source in sources {
        starts.push(shard.len());
        source.build(
            contract,
            node,
            std::slice::from_ref(&features),
            std::slice::from_mut(&mut shard),
        );
    }
    let mut readers: Vec<_> = starts
        .into_iter()
        .map(|start| HistogramReader::new(&shard[start..]))
        .collect();
    for reader in &mut readers {
        reader.next_node()?;
    }

    let mut histogram = Histogram::default();
    let mut best = None;
    for feature in features {
        histogram.reshape(search.columns(node.moved), contract.features[feature].bins());
        for reader in &mut readers {
            reader.add_to(&mut histogram)?;
        }
        search.search(node.moved, feature, &histogram, &mut best);
    }
    Ok(best)
}

/// Grows the tree with this number on the rows of all `sources`.
pub fn grow(
    search: &impl SplitSearch,
    tree: u32,
    sources: &mut [impl HistogramSource],
) -> Result<GrownTree, Misshapen> {
    let mut grown = GrownTree::default();
    let mut open = vec![ROOT];
    for _ in 0..search.learner().max_depth {
        for node in std::mem::take(&mut open) {
            let leaf = GrowingNode {
                tree,
                structure: &grown.structure,
                node,
                moved: grown.moved,
            };
            if let Some(candidate) = best_split(search, leaf, sources)? {
                let children = grown.split(node, &candidate);
                open.extend(candidate.divisible_among(children));
            }
        }
    }
    Ok(grown)
}
