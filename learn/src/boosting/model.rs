//! A booster's finished models.

use serde::{Deserialize, Serialize};

use super::booster::Round;
use super::r_loss;
use crate::tree::Tree;
use crate::tree::growth::GrownTree;
use crate::tree::predict::Scorer;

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
    pub(crate) fn scorer(&self, fold: usize, shares: &[f64]) -> Scorer {
        let of_fold = |round: &Round| r_loss::by_arm(&round[fold], shares, 1.0);
        let trees: Vec<Tree> = self.rounds.iter().map(of_fold).collect();
        Scorer::new(&trees, shares.len())
    }
}

pub(super) fn tree_scorer(tree: &GrownTree, shares: &[f64]) -> Scorer {
    Scorer::new(&[r_loss::by_arm(tree, shares, 1.0)], shares.len())
}

/// A round's trees, laid out for the kernels.
pub struct RoundScorers {
    pub(super) by_fold: Vec<Scorer>,
}

impl RoundScorers {
    /// With a score for each of `shares`.
    pub fn new(round: &Round, shares: &[f64]) -> Self {
        Self {
            by_fold: round.iter().map(|tree| tree_scorer(tree, shares)).collect(),
        }
    }
}
