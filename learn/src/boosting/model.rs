//! A booster's finished models.

use serde::{Deserialize, Serialize};

use super::booster::{Booster, Round};
use super::r_loss;
use crate::data::block::Block;
use crate::labels::stats::LabelStats;
use crate::numeric::kernel::Kernel;
use crate::tree::Tree;
use crate::tree::predict::Scorer;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub rounds: Vec<Round>,
    /// What cross-validation found it to be worth.
    pub gain: f64,
}

impl Model {
    /// Trees whose sum is `weight` times the mean of the folds' models.
    pub fn trees(&self, shares: &[f64], weight: f64) -> impl Iterator<Item = Tree> {
        self.rounds.iter().flat_map(move |round| {
            let with_splits = round.iter().filter(|tree| tree.has_steps());
            with_splits.map(move |tree| r_loss::by_arm(tree, shares, weight / round.len() as f64))
        })
    }
}

/// What a nuisance model says of each row of a block.
pub struct Predictions {
    pub intercept: f64,
    /// What each row has beyond the intercept.
    pub(crate) own_parts: Vec<f32>,
}

impl Predictions {
    pub fn of(&self, row: usize) -> f64 {
        self.intercept + f64::from(self.own_parts[row])
    }
}

/// The folds' models of a propensity or of the baseline, ready to score.
pub struct NuisanceModel {
    booster: Booster,
    intercept: f64,
    folds: Vec<Scorer>,
}

impl NuisanceModel {
    pub fn new(booster: &Booster, stats: &LabelStats, model: &Model) -> Self {
        let scorer = |fold: usize| {
            let trees: Vec<Tree> = model
                .rounds
                .iter()
                .map(|round| r_loss::by_arm(&round[fold], &[1.0], 1.0))
                .collect();
            Scorer::new(&trees, 1)
        };
        Self {
            booster: booster.clone(),
            intercept: booster
                .objective()
                .inverse_link(stats.pooled(&booster.first_scores(stats))),
            folds: (0..booster.models as usize).map(scorer).collect(),
        }
    }

    fn by_fold(&self, kernel: Kernel, block: &Block) -> Vec<Vec<f32>> {
        self.folds
            .iter()
            .flat_map(|scorer| scorer.score(kernel, block.columns()))
            .collect()
    }

    /// For training rows: each one's prediction by the model that has not seen it.
    pub fn cross_fitted(&self, kernel: Kernel, block: &Block) -> Predictions {
        let by_fold = self.by_fold(kernel, block);
        let folds = block.keys().map(self.booster.fold());
        let own_parts = folds
            .enumerate()
            .map(|(row, fold)| by_fold[usize::from(fold)][row])
            .collect();
        Predictions {
            intercept: self.intercept,
            own_parts,
        }
    }

    /// For rows that no model has seen: the mean of all models.
    pub fn averaged(&self, kernel: Kernel, block: &Block) -> Predictions {
        let by_fold = self.by_fold(kernel, block);
        let mean = |row: usize| by_fold.iter().map(|fold| fold[row]).sum::<f32>() / by_fold.len() as f32;
        Predictions {
            intercept: self.intercept,
            own_parts: (0..block.len()).map(mean).collect(),
        }
    }
}
