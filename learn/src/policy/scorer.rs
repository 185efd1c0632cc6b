//! Scoring a batch with a policy's model. [`super::model`] gives the formula and the order of its sums.

use super::model::{Ensemble, FeatureTable, OutcomeModel};
use crate::data::bin_matrix::BinMatrix;
use crate::numeric::kernel::Kernel;
use crate::numeric::link::Link;
use crate::tree::predict::Scorer;

struct EnsembleScorer {
    trees: Scorer,
    tables: Vec<FeatureTable>,
}

impl EnsembleScorer {
    fn new(ensemble: &Ensemble, outputs: usize) -> Self {
        Self {
            trees: Scorer::new(&ensemble.trees, outputs),
            tables: ensemble.tables.clone(),
        }
    }

    fn score(&self, kernel: Kernel, bins: &BinMatrix) -> Vec<Vec<f32>> {
        let mut outputs = self.trees.score(kernel, bins);
        for table in &self.tables {
            for (scores, values) in outputs.iter_mut().zip(&table.values) {
                bins.for_each_level(table.feature.into(), 0..bins.rows(), |row, level| {
                    scores[row] += values[level]
                });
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
        for (row, raw_score) in raw_scores.into_iter().map(f64::from).enumerate() {
            let mean = self.link.mean(self.intercept + raw_score);
            let scale = if self.link == Link::Identity {
                raw_score
            } else {
                self.link.slope(mean)
            };
            for (scores, relative) in by_arm.iter_mut().zip(&relative_effects) {
                let score = self
                    .link
                    .clamp(mean + f64::from(scores[row]) + scale * f64::from(relative[row]));
                // Adding zero turns -0 into 0.
                scores[row] = (score as f32).clamp(f32::MIN, f32::MAX) + 0.0;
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
    pub(super) fn new(model: &OutcomeModel, arms: usize) -> Self {
        Self {
            by_arm: EnsembleScorer::new(&model.by_arm, arms),
            baseline: model.baseline.as_ref().map(|baseline| BaselineScorer {
                link: baseline.link,
                intercept: baseline.intercept,
                raw_score: EnsembleScorer::new(&baseline.raw_score, 1),
                relative_effects: EnsembleScorer::new(&baseline.relative_effects, arms),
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
