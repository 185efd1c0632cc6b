//! A booster's finished models.

use serde::{Deserialize, Serialize};

use super::booster::Round;
use super::r_loss;
use crate::tree::Tree;
use crate::tree::growth::GrownTree;
use crate::tree::predict::OwnArmScorer;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoostedModel {
    pub rounds: Vec<Round>,
    /// What cross-validation found it to be worth, in units' variances.
    pub gain: f64,
}

impl BoostedModel {
    /// Trees whose sum is `weight` times the mean of the folds' models, with a score for each of `shares`.
    pub(crate) fn trees(&self, shares: &[f64], weight: f64) -> impl Iterator<Item = Tree> {
        self.rounds.iter().flat_map(move |round| {
            let with_splits = round.iter().filter(|tree| tree.has_steps());
            with_splits.map(move |tree| r_loss::by_arm(tree, shares, weight / round.len() as f64))
        })
    }

    /// One fold's model, with a score for each of `shares`.
    pub(crate) fn of_fold(&self, fold: usize, shares: &[f64]) -> Vec<Tree> {
        let tree = |round: &Round| r_loss::by_arm(&round[fold], shares, 1.0);
        self.rounds.iter().map(tree).collect()
    }
}

pub(super) fn tree_scorer(tree: &GrownTree, shares: &[f64]) -> OwnArmScorer {
    OwnArmScorer::new(&[r_loss::by_arm(tree, shares, 1.0)], shares.len())
}

/// A round's trees, laid out for the kernels.
pub struct RoundScorers {
    pub(super) by_fold: Vec<OwnArmScorer>,
}

impl RoundScorers {
    /// With a score for each of `shares`.
    pub fn new(round: &Round, shares: &[f64]) -> Self {
        Self {
            by_fold: round.iter().map(|tree| tree_scorer(tree, shares)).collect(),
        }
    }
}
