//! Scoring a batch with a policy's model. [`super::model`] gives the formula and the order of its sums.

use super::model::{Ensemble, FeatureTable, OutcomeModel};
use crate::data::bin_matrix::BinMatrix;
use crate::data::contract::Contract;
use crate::numeric::kernel::Kernel;
use crate::numeric::link::Link;
use crate::tree::predict::{BinTable, Scorer};

struct EnsembleScorer {
    trees: Scorer,
    /// Those that are not added with the trees.
    tables: Vec<FeatureTable>,
}

impl EnsembleScorer {
    fn new(ensemble: &Ensemble, contract: &Contract, outputs: usize) -> Self {
        if !ensemble.adds_exactly() {
            return Self {
                trees: Scorer::in_order(&ensemble.trees, outputs),
                tables: ensemble.tables.clone(),
            };
        }
        let mut by_bin = Vec::new();
        let mut by_level = Vec::new();
        for table in &ensemble.tables {
            if contract.features[usize::from(table.feature)].has_rare_levels() {
                by_level.push(table.clone());
            } else {
                by_bin.push(BinTable {
                    feature: table.feature,
                    values: &table.values,
                });
            }
        }
        Self {
            trees: Scorer::in_any_order(&ensemble.trees, &by_bin, contract, outputs),
            tables: by_level,
        }
    }

    fn score(&self, kernel: Kernel, bins: &BinMatrix) -> Vec<Vec<f32>> {
        let mut outputs = self.trees.score(kernel, bins);
        let mut levels = Vec::new();
        for table in &self.tables {
            bins.levels_into(table.feature.into(), 0..bins.rows(), &mut levels);
            for (scores, values) in outputs.iter_mut().zip(&table.values) {
                for (score, &level) in scores.iter_mut().zip(&levels) {
                    *score += values[level as usize];
                }
            }
        }
        outputs
    }
}

struct BaselineScorer {
    link: Link,
    intercept: f64,
    raw_score: EnsembleScorer,
    relative_effects: EnsembleScorer,
}

impl BaselineScorer {
    /// Turns each arm's absolute effects into its scores.
    fn add_to(&self, kernel: Kernel, bins: &BinMatrix, by_arm: &mut [Vec<f32>]) {
        let raw_scores = self.raw_score.score(kernel, bins).swap_remove(0);
        let relative_effects = self.relative_effects.score(kernel, bins);
        let link = self.link;
        let mean = |&raw_score: &f32| link.mean(self.intercept + f64::from(raw_score));
        let means: Vec<f64> = raw_scores.iter().map(mean).collect();
        let scales: Vec<f64> = match link {
            Link::Identity => raw_scores.into_iter().map(f64::from).collect(),
            _ => means.iter().map(|&mean| link.slope(mean)).collect(),
        };
        for (scores, relative_effects) in by_arm.iter_mut().zip(relative_effects) {
            let baselines = means.iter().zip(&scales);
            for ((score, relative), (mean, scale)) in scores.iter_mut().zip(relative_effects).zip(baselines) {
                let held = link.clamp(mean + f64::from(*score) + scale * f64::from(relative));
                // Adding zero turns -0 into 0.
                *score = (held as f32).clamp(f32::MIN, f32::MAX) + 0.0;
            }
        }
    }
}

/// A policy's model, laid out for the kernels.
pub struct PolicyScorer {
    by_arm: EnsembleScorer,
    baseline: Option<BaselineScorer>,
}

impl PolicyScorer {
    /// For a model that has passed its checks.
    pub(super) fn new(model: &OutcomeModel, contract: &Contract) -> Self {
        let arms = contract.arms.len();
        Self {
            by_arm: EnsembleScorer::new(&model.by_arm, contract, arms),
            baseline: model.baseline.as_ref().map(|baseline| BaselineScorer {
                link: baseline.link,
                intercept: baseline.intercept,
                raw_score: EnsembleScorer::new(&baseline.raw_score, contract, 1),
                relative_effects: EnsembleScorer::new(&baseline.relative_effects, contract, arms),
            }),
        }
    }

    /// One column of scores for each arm.
    pub fn score(&self, kernel: Kernel, bins: &BinMatrix) -> Vec<Vec<f32>> {
        let mut by_arm = self.by_arm.score(kernel, bins);
        if let Some(baseline) = &self.baseline {
            baseline.add_to(kernel, bins, &mut by_arm);
        }
        by_arm
    }
}
