//! A booster's finished models.

use serde::{Deserialize, Serialize};

use super::booster::Round;
use super::r_loss;
use crate::tree::Tree;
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
        scorer(&self.rounds, fold, shares)
    }
}

pub(super) fn scorer(rounds: &[Round], fold: usize, shares: &[f64]) -> Scorer {
    let trees: Vec<Tree> = rounds
        .iter()
        .map(|round| r_loss::by_arm(&round[fold], shares, 1.0))
        .collect();
    Scorer::new(&trees, shares.len())
}
