//! Nuisance models, of a propensity or of the baseline: each fold's tables and trees, through a link.

use crate::additive::AdditiveModel;
use crate::boosting::{BoostedModel, Booster};
use crate::data::block::Block;
use crate::labels::stats::LabelStats;
use crate::numeric::kernel::Kernel;
use crate::numeric::link::Link;
use crate::objective::Objective;
use crate::tree::predict::Scorer;

/// What a nuisance model says of each row of a block.
pub struct Predictions {
    pub(crate) intercept: f64,
    /// What each row has beyond the intercept.
    pub(crate) own_parts: Vec<f32>,
}

impl Predictions {
    pub(crate) fn of(&self, row: usize) -> f64 {
        self.intercept + f64::from(self.own_parts[row])
    }
}

pub struct NuisanceModel {
    pub(crate) booster: Booster,
    /// The raw score that the tables and trees add to.
    pub(crate) intercept: f64,
    pub(crate) tables: Option<AdditiveModel>,
    pub(crate) trees: BoostedModel,
    scorers: Vec<Scorer>,
}

impl NuisanceModel {
    pub fn new(booster: &Booster, stats: &LabelStats, tables: Option<AdditiveModel>, trees: BoostedModel) -> Self {
        Self {
            booster: booster.clone(),
            intercept: Objective::new(booster.aim, stats).intercept(stats),
            scorers: (0..booster.folds as usize)
                .map(|fold| Scorer::in_order(&trees.of_fold(fold, &[1.0]), 1))
                .collect(),
            tables,
            trees,
        }
    }

    /// Each fold's raw scores, less the intercept.
    fn by_fold(&self, kernel: Kernel, block: &Block) -> Vec<Vec<f32>> {
        let mut by_fold: Vec<Vec<f32>> = self
            .scorers
            .iter()
            .flat_map(|scorer| scorer.score(kernel, block.columns()))
            .collect();
        if let Some(tables) = &self.tables {
            for (row, scores) in tables.scores(block.columns(), block.arms()).into_iter().enumerate() {
                for (of_fold, score) in by_fold.iter_mut().zip(scores) {
                    of_fold[row] += score;
                }
            }
        }
        by_fold
    }

    fn through_link(&self, scores: impl Iterator<Item = f32>) -> Predictions {
        let link = self.booster.aim.link;
        let intercept = link.mean(self.intercept);
        let own_parts = match link {
            Link::Identity => scores.collect(),
            _ => scores
                .map(|score| (link.mean(self.intercept + f64::from(score)) - intercept) as f32)
                .collect(),
        };
        Predictions { intercept, own_parts }
    }

    /// For training rows: each one's prediction by the model that has not seen it.
    pub fn cross_fitted(&self, kernel: Kernel, block: &Block) -> Predictions {
        let by_fold = self.by_fold(kernel, block);
        let folds = block.keys().map(self.booster.fold());
        self.through_link(folds.enumerate().map(|(row, fold)| by_fold[usize::from(fold)][row]))
    }

    /// For rows that no model has seen: from the mean of all models.
    pub fn averaged(&self, kernel: Kernel, block: &Block) -> Predictions {
        let by_fold = self.by_fold(kernel, block);
        let mean = |row: usize| by_fold.iter().map(|fold| fold[row]).sum::<f32>() / by_fold.len() as f32;
        self.through_link((0..block.len()).map(mean))
    }
}
