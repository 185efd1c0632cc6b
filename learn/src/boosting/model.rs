//! A booster's finished models.

use serde::{Deserialize, Serialize};

use super::{Booster, Round};
use crate::data::block::Block;
use crate::labels::stats::LabelStats;
use crate::numeric::kernel::Kernel;
use crate::tree::Tree;
use crate::tree::predict::Scorer;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    pub rounds: Vec<Round>,
    /// What cross-validation found it to be worth.
    pub gain: f64,
}

impl Model {
    /// Trees whose sum is `share` of the mean of the folds' models.
    pub fn trees(&self, shares: &[f64], share: f64) -> impl Iterator<Item = Tree> {
        self.rounds.iter().flat_map(move |round| {
            let steps = round.iter().filter(|step| !step.values.is_empty());
            steps.map(move |step| step.tree(shares, share / round.len() as f64))
        })
    }
}

/// The models of a chance or of the baseline, ready to score.
pub struct NuisanceModel {
    booster: Booster,
    /// What is added to every prediction.
    pub intercept: f64,
    folds: Vec<Scorer>,
}

impl NuisanceModel {
    pub fn new(booster: &Booster, label_stats: &LabelStats, model: &Model) -> Self {
        let scorer = |fold: usize| {
            Scorer::new(
                &model
                    .rounds
                    .iter()
                    .map(|round| round[fold].tree(&[1.0], 1.0))
                    .collect::<Vec<_>>(),
                1,
            )
        };
        Self {
            booster: booster.clone(),
            intercept: label_stats.pooled(&booster.offsets(label_stats)),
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
    pub fn cross_fitted(&self, kernel: Kernel, block: &Block) -> Vec<f32> {
        let by_fold = self.by_fold(kernel, block);
        block
            .keys()
            .map(self.booster.fold())
            .enumerate()
            .map(|(row, fold)| by_fold[usize::from(fold)][row])
            .collect()
    }

    /// For rows that no model has seen: the mean of all models.
    pub fn averaged(&self, kernel: Kernel, block: &Block) -> Vec<f32> {
        let by_fold = self.by_fold(kernel, block);
        (0..block.len())
            .map(|row| by_fold.iter().map(|fold| fold[row]).sum::<f32>() / by_fold.len() as f32)
            .collect()
    }
}
