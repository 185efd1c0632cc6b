//! Growing a tree level by level, from samples of rows and a search for splits.
//!
//! [`grow`] does it in one place. A job does the same across processes: workers hold the [`RowSample`]s and run the
//! [`SplitSearch`], and the driver holds the [`GrownTree`].

use serde::{Deserialize, Serialize};

use super::learner::Learner;
use super::row_sample::RowSample;
use super::split::{Candidate, Sides};
use super::{ROOT, TreeStructure};
use crate::data::arms::ArmId;
use crate::data::contract::Contract;
use crate::histogram::Histogram;
use crate::histogram::counts::NodeCounts;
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

/// How a learner picks splits from histograms.
pub trait SplitSearch: Sync {
    fn contract(&self) -> &Contract;

    fn learner(&self) -> &Learner;

    /// The cells in each bin of a node's histograms.
    fn columns(&self, moved: Option<ArmId>) -> usize;

    /// An arm's place among those cells.
    fn column_of(&self, moved: Option<ArmId>, arm: ArmId) -> usize;

    /// A node's histograms of some features, before any row.
    fn counts(&self, moved: Option<ArmId>, features: &[usize]) -> NodeCounts {
        let column_of = |arm: usize| self.column_of(moved, ArmId(arm as u8));
        NodeCounts::new(self.contract(), features, self.columns(moved), column_of)
    }

    /// Offers each valid split of `feature` to `best`. `moved` is the arm that the tree's root chose, if it has.
    fn search(&self, moved: Option<ArmId>, feature: usize, histogram: &Histogram, best: &mut Option<Candidate>);
}

fn best_split(
    search: &impl SplitSearch,
    grown: &GrownTree,
    tree: u32,
    node: u32,
    samples: &[RowSample],
) -> Result<Option<Candidate>, Misshapen> {
    let contract = search.contract();
    let all_features = 0..contract.features.len();
    let features = search
        .learner()
        .searched(tree, node, all_features.len(), all_features.clone());

    let mut counts = search.counts(grown.moved, &features);
    for sample in samples {
        sample.count(node, &mut counts);
    }
    let mut shards = [Vec::new()];
    counts.write(&[all_features], &mut shards);
    let mut reader = HistogramReader::new(&shards[0]);
    reader.next_node()?;

    let mut histogram = Histogram::default();
    let mut best = None;
    for feature in features {
        histogram.reshape(search.columns(grown.moved), contract.features[feature].bins());
        reader.add_to(&mut histogram)?;
        search.search(grown.moved, feature, &histogram, &mut best);
    }
    Ok(best)
}

/// Grows the tree with this number on the rows of all `samples`.
pub fn grow(search: &impl SplitSearch, tree: u32, samples: &mut [RowSample]) -> Result<GrownTree, Misshapen> {
    let mut grown = GrownTree::default();
    let mut open = vec![ROOT];
    for _ in 0..search.learner().max_depth {
        for sample in &mut *samples {
            sample.advance(&grown.structure);
        }
        for node in std::mem::take(&mut open) {
            if let Some(candidate) = best_split(search, &grown, tree, node, samples)? {
                let children = grown.split(node, &candidate);
                open.extend(candidate.divisible_among(children));
            }
        }
    }
    Ok(grown)
}
