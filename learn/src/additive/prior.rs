//! The prior probability of each shape, and of none, which the features set together (empirical Bayes).
//!
//! Where many features have small effects, small effects are believed. Where none stands out, none is.

use super::shapes::{ByShape, KINDS, SCALES, log_sum_exp};

/// How the belief in some effect is divided before any data.
const KIND_SHARES: [f64; KINDS] = [0.35, 0.25, 0.4];
const SCALE_SHARES: [f64; SCALES.len()] = [0.2, 0.33, 0.27, 0.13, 0.05, 0.02];
/// That belief counts as this many features with an effect, beside this many without, and more for each real one.
const IMAGINED_EFFECTS: f64 = 1.0;
const IMAGINED_NULLS: f64 = 2.0;
const IMAGINED_NULLS_PER_FEATURE: f64 = 0.03;
const ITERATIONS: usize = 20;
/// The probability that a table which has a shape already has one more.
const FURTHER_SHAPE: f64 = 0.05;

pub(super) struct Prior {
    log_null: f64,
    log_shapes: ByShape,
}

/// Posterior probabilities.
pub(super) struct Belief {
    pub null: f64,
    pub shapes: ByShape,
}

fn imagined(total: f64) -> ByShape {
    KIND_SHARES.map(|kind| SCALE_SHARES.map(|scale| total * kind * scale))
}

impl Prior {
    /// In proportion to some counts.
    fn of(null: f64, shapes: ByShape) -> Self {
        Self {
            log_null: libm::log(null),
            log_shapes: shapes.map(|by_scale| by_scale.map(libm::log)),
        }
    }

    /// For a table's second and later shapes.
    pub fn of_further_shapes() -> Self {
        Self::of(1.0 - FURTHER_SHAPE, imagined(FURTHER_SHAPE))
    }

    /// The prior that best explains each table's log Bayes factors, by expectation and maximisation.
    pub fn fitted(tables: &[ByShape]) -> Self {
        let imagined_nulls = IMAGINED_NULLS + IMAGINED_NULLS_PER_FEATURE * tables.len() as f64;
        let mut prior = Self::of(imagined_nulls + tables.len() as f64, imagined(IMAGINED_EFFECTS));
        for _ in 0..ITERATIONS {
            let mut nulls = imagined_nulls;
            let mut shapes = imagined(IMAGINED_EFFECTS);
            for log_bayes_factors in tables {
                let belief = prior.belief(log_bayes_factors);
                nulls += belief.null;
                for (count, probability) in shapes.as_flattened_mut().iter_mut().zip(belief.shapes.as_flattened()) {
                    *count += probability;
                }
            }
            prior = Self::of(nulls, shapes);
        }
        prior
    }

    pub fn belief(&self, log_bayes_factors: &ByShape) -> Belief {
        let joint: ByShape = std::array::from_fn(|kind| {
            std::array::from_fn(|scale| self.log_shapes[kind][scale] + log_bayes_factors[kind][scale])
        });
        let total = log_sum_exp(joint.as_flattened().iter().copied().chain([self.log_null]));
        Belief {
            null: libm::exp(self.log_null - total),
            shapes: joint.map(|by_scale| by_scale.map(|joint| libm::exp(joint - total))),
        }
    }
}
