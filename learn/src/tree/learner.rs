//! The settings of a learner, and the draws that they make. A single tree is a forest of one that draws everything.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ROOT;
use super::criterion::Criterion;
use crate::data::block::Block;
use crate::data::contract::{Contract, Feature};
use crate::numeric::bits::pick;
use crate::numeric::hash::{Draw, Purpose};
use crate::phrase::count;
use crate::{Invalid, limits, refuse};

/// An arm with this many times `minArmRows` is not shrunk at all.
const SHRINKAGE_FADES_AT: f64 = 10.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LearnerKind {
    #[default]
    Auto,
    Boosted,
    Forest,
    Tree,
    OptimalTree,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Learner {
    pub kind: LearnerKind,
    pub criterion: Criterion,
    pub trees: u32,
    pub max_depth: u32,
    pub min_leaf_rows: u64,
    pub min_arm_rows: u64,
    /// Whether the job left those two unset, so that boosting may fit them to the rows.
    pub leaf_rows_are_default: bool,
    pub arm_rows_are_default: bool,
    pub row_share: f64,
    pub feature_share: f64,
    /// Whether a root takes one feature at random and cuts it near its middle. Its children can then find what two
    /// features do only together.
    pub random_roots: bool,
    pub honest: bool,
    pub seed: u64,
}

/// What a tree uses a row for. An honest tree never uses one row for both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    ChoosesSplits,
    FillsLeaves,
}

impl Learner {
    /// A kind with its defaults.
    pub fn new(kind: LearnerKind) -> Self {
        let forest = Self {
            kind,
            criterion: Criterion::Effect,
            trees: 50,
            max_depth: 7,
            min_leaf_rows: 100,
            min_arm_rows: 10,
            leaf_rows_are_default: true,
            arm_rows_are_default: true,
            row_share: 0.5,
            feature_share: 0.5,
            random_roots: false,
            honest: true,
            seed: 0,
        };
        let tree = Self {
            trees: 1,
            max_depth: 4,
            row_share: 1.0,
            feature_share: 1.0,
            ..forest.clone()
        };
        match kind {
            LearnerKind::Auto | LearnerKind::Boosted => Self {
                trees: 1000,
                max_depth: 3,
                honest: false,
                ..forest
            },
            LearnerKind::Forest => forest,
            LearnerKind::Tree => tree,
            LearnerKind::OptimalTree => Self {
                criterion: Criterion::PolicyValue,
                max_depth: 2,
                honest: false,
                ..tree
            },
        }
    }

    pub fn boosts(&self) -> bool {
        matches!(self.kind, LearnerKind::Auto | LearnerKind::Boosted)
    }

    /// Whether it is a single tree whose splits can follow a job's limits.
    pub fn fits_limits(&self) -> bool {
        matches!(self.kind, LearnerKind::Tree | LearnerKind::OptimalTree) && self.criterion.takes_baseline()
    }

    /// Whether it searches pairs of features.
    pub fn searches_pairs(&self) -> bool {
        self.kind == LearnerKind::OptimalTree && self.max_depth > 1
    }

    /// How many rows of a parent's estimate join an arm's own `rows`: `minArmRows`, fading as it has more.
    pub(crate) fn shrinkage(&self, rows: u64) -> f64 {
        (self.min_arm_rows as f64 - rows as f64 / SHRINKAGE_FADES_AT).max(0.0)
    }

    /// Whether `tree` uses the row with a given key in `role`.
    fn uses(&self, tree: u32, role: Role) -> impl Fn(u64) -> bool + use<> {
        let draw = Draw::new(self.seed, Purpose::Subsample).within(tree.into());
        let drawn = Draw::cutoff(self.row_share);
        let draws = match (self.honest, role) {
            (false, _) => 0..drawn,
            (true, Role::ChoosesSplits) => 0..drawn / 2,
            (true, Role::FillsLeaves) => drawn / 2..drawn,
        };
        // One comparison, so that there is no branch.
        move |key| draw.of(key).wrapping_sub(draws.start) < draws.end - draws.start
    }

    /// The rows of a block that `tree` uses in `role`.
    pub fn rows(&self, tree: u32, role: Role, block: &Block) -> Vec<u32> {
        pick(block.keys().map(self.uses(tree, role)))
    }

    /// The features among `within` that a node may split on, out of `features` in all.
    pub fn searched(&self, tree: u32, node: u32, features: usize, within: Range<usize>) -> Vec<usize> {
        let share = if self.random_roots && node == ROOT {
            0.0
        } else {
            self.feature_share
        };
        let wanted = ((features as f64 * share).ceil() as usize).max(1);
        if wanted >= features {
            return within.collect();
        }
        let draw = Draw::new(self.seed, Purpose::Features)
            .within(tree.into())
            .within(node.into());
        let rank = |feature: usize| (draw.of(feature as u64), feature);
        let mut ranks: Vec<_> = (0..features).map(rank).collect();
        let (_, &mut first_unwanted, _) = ranks.select_nth_unstable(wanted);
        within.filter(|&feature| rank(feature) < first_unwanted).collect()
    }

    /// How many of `rows` choose one tree's splits.
    pub fn choosing_rows(&self, rows: f64) -> f64 {
        rows * self.row_share / if self.honest { 2.0 } else { 1.0 }
    }

    /// Whether an arm with this many rows at a node is large enough to appear on both sides of a split.
    pub fn can_split_arm(&self, rows: u64) -> bool {
        rows >= 2 * self.min_arm_rows
    }

    /// Refuses, before any tree is grown, settings that do not fit the data or could outgrow a policy's limits.
    pub fn check(&self, contract: &Contract, rows: u64, binary_outcome: bool) -> Result<(), Invalid> {
        let arms = contract.arms.len();
        let bins = || contract.features.iter().map(Feature::bins);
        let pair_cells = bins().sum::<usize>() * bins().max().unwrap_or(0) * arms;
        if self.searches_pairs()
            && (contract.features.len() > limits::PAIRED_FEATURES || pair_cells > limits::PAIRED_CELLS)
        {
            refuse!(
                "train.learner: an OptimalTree of depth 2 takes at most {} features, and {} for features × bins² × \
                 arms; here they are {} and {}\n  use fewer features, lower maxBins, or set maxDepth: 1",
                limits::PAIRED_FEATURES,
                count(limits::PAIRED_CELLS as u64),
                contract.features.len(),
                count(pair_cells as u64)
            );
        }
        if self.criterion.needs_binary_outcome() && !binary_outcome {
            refuse!(
                "train.learner.criterion: {:?} needs an outcome of 0 or 1; use Effect for other numbers",
                self.criterion
            );
        }
        let leaves_per_tree =
            (self.choosing_rows(rows as f64) as u64 / self.min_leaf_rows).clamp(1, 1 << self.max_depth);
        let leaves = u64::from(self.trees) * leaves_per_tree;
        let limit = limits::leaves(arms);
        // Boosting stops at the limit by itself.
        if leaves > limit && !self.boosts() {
            refuse!(
                "train.learner: these trees could have {} leaves, and a policy of {arms} arms holds at most {}\n  \
                 lower trees or maxDepth, or raise minLeafRows",
                count(leaves),
                count(limit)
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_honest_tree_fills_leaves_with_other_rows_than_chose_its_splits() {
        let [chooses, fills] =
            [Role::ChoosesSplits, Role::FillsLeaves].map(|role| Learner::new(LearnerKind::Forest).uses(3, role));
        assert!((0..40_000).all(|key| !(chooses(key) && fills(key))));
        for uses in [chooses, fills] {
            assert!((9_700..10_300).contains(&(0..40_000).filter(|&key| uses(key)).count()));
        }
    }

    #[test]
    fn a_node_draws_the_same_features_however_they_are_divided() {
        let searched = |within| Learner::new(LearnerKind::Forest).searched(1, 5, 11, within);
        assert_eq!(searched(0..11).len(), 6);
        assert_eq!([searched(0..4), searched(4..11)].concat(), searched(0..11));
    }
}
