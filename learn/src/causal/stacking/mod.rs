//! Stacking: one model of effects from several parts, weighted by how well they predict rows that they have not seen.
//!
//! The weights are the non-negative least squares of the R-loss, shrunk toward even ones. A part that shows no more than
//! noise would is faded out first, so where there is nothing to find, only each arm's mean effect is left.
//!
//! Two more predictors say how effects follow the baseline, with no feature of their own: each arm's mean effect times
//! the relative scale, and a free slope on that scale for each arm.

mod part;
mod sums;

use serde::{Deserialize, Serialize};

pub use self::part::{EffectPart, PartModel};
use self::sums::{ArmMoments, FIRST_PART, RELATIVE_SCALE, RESIDUAL};
pub use self::sums::{StackingRows, StackingSums};
use super::scale::EffectScale;
use crate::labels::stats::LabelStats;
use crate::numeric::link::Link;
use crate::tree::learner::Learner;

/// The prior weights count for this many variances of the noise.
const PRIOR_STRENGTH: f64 = 16.0;
/// How far the mean effects are believed to be in proportion to the baseline, and for how many variances.
const PRIOR_PROPORTION: f64 = 0.5;
const PROPORTION_STRENGTH: f64 = 4.0;
/// Free slopes are faded in as their χ², less its degrees of freedom, crosses this range.
const SLOPE_EVIDENCE: std::ops::Range<f64> = 7.0..14.0;
const SLOPE_PRIOR: f64 = 0.5;
/// A variance below this share of the mean's square is only rounding.
const ROUNDING: f64 = 1e-9;
const SWEEPS: usize = 500;

/// 0 below a range, 1 above it, and a line between.
fn ramp(value: f64, range: std::ops::Range<f64>) -> f64 {
    ((value - range.start) / (range.end - range.start)).clamp(0.0, 1.0)
}

/// Whether the relative scale has more than one value in an arm.
fn scale_varies(arm: &ArmMoments) -> bool {
    let mean = arm.means[RELATIVE_SCALE];
    arm.products[RELATIVE_SCALE][RELATIVE_SCALE] > ROUNDING * arm.weight * mean * mean
}

/// The stacked effects: for each arm, a constant, a slope on the relative scale, and the weighted parts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stack {
    pub weights: Vec<f64>,
    pub constants: Vec<f64>,
    pub slopes: Vec<f64>,
}

impl Stack {
    /// By arm, what it adds to each training row's baseline, by the models that have not seen the row.
    pub fn cross_fitted(&self, rows: &StackingRows, parts: &[EffectPart]) -> Vec<Vec<f32>> {
        let block = rows.block;
        let relative: Vec<f64> = (0..block.len())
            .map(|row| rows.scales.relative(rows.labels, row))
            .collect();
        let of_arm = |arm: usize| {
            let mut effects: Vec<f64> = relative
                .iter()
                .map(|scale| self.constants[arm] + self.slopes[arm] * scale)
                .collect();
            for (part, &weight) in parts.iter().zip(&self.weights).filter(|(_, weight)| **weight != 0.0) {
                let predictions = part.cross_fitted(rows.kernel, block, &vec![arm as u8; block.len()]);
                for (row, prediction) in predictions.into_iter().enumerate() {
                    let scale = match part.planned.scale {
                        EffectScale::Relative => relative[row],
                        EffectScale::Absolute => 1.0,
                    };
                    effects[row] += weight * scale * f64::from(prediction);
                }
            }
            effects.into_iter().map(|effect| effect as f32).collect()
        };
        (0..self.constants.len()).map(of_arm).collect()
    }
}

#[derive(Clone, Copy)]
struct WeightedPart {
    place: usize,
    credibility: f64,
}

/// A column of the least squares: in each arm, some multiple of the relative scale and of one part.
struct Predictor {
    slopes: Vec<f64>,
    part: Option<WeightedPart>,
    prior: f64,
    strength: f64,
    /// Whether its weight may be negative.
    signed: bool,
    /// What fitting it on these very rows adds to its product with the residual, in variances.
    optimism: f64,
}

impl Predictor {
    /// Its variables in one arm, each with its factor.
    fn terms(&self, arm: usize) -> impl Iterator<Item = (usize, f64)> {
        let part = self.part.map(|part| (FIRST_PART + part.place, part.credibility));
        std::iter::once((RELATIVE_SCALE, self.slopes[arm])).chain(part)
    }

    /// Its product with one variable in one arm.
    fn with(&self, arm: usize, moments: &ArmMoments, variable: usize) -> f64 {
        self.terms(arm)
            .map(|(own, factor)| factor * moments.products[own][variable])
            .sum()
    }
}

/// What stacking knows beside its sums.
pub struct Stacking<'a> {
    pub link: Link,
    pub parts: &'a [EffectPart],
    pub learner: &'a Learner,
    /// Of the labels on each scale.
    pub absolute: &'a LabelStats,
    pub relative: &'a LabelStats,
}

impl Stacking<'_> {
    fn centred(&self, by_arm: &[f64]) -> Vec<f64> {
        let mean = self.absolute.pooled(by_arm);
        by_arm.iter().map(|value| value - mean).collect()
    }

    /// A small arm's value is shrunk toward the mean of all, so that a few lucky rows never win a population.
    fn shrunk(&self, by_arm: &[f64]) -> Vec<f64> {
        let mean = self.absolute.pooled(by_arm);
        let shrink = |(value, &rows): (&f64, &u64)| {
            let shrinkage = self.learner.shrinkage(rows);
            if shrinkage > 0.0 {
                value + (mean - value) * shrinkage / (rows as f64 + shrinkage)
            } else {
                *value
            }
        };
        by_arm.iter().zip(&self.absolute.arm_rows).map(shrink).collect()
    }

    /// Each arm's own slope on the relative scale, beyond the `expected` ones, as far as the rows bear it out.
    fn free_slopes(&self, arms: &[ArmMoments], expected: &[f64], variance: f64) -> Predictor {
        let spread = |arm: &ArmMoments| arm.products[RELATIVE_SCALE][RELATIVE_SCALE].max(0.0);
        let slope = |(arm, expected): (&ArmMoments, &f64)| {
            if scale_varies(arm) {
                arm.products[RELATIVE_SCALE][RESIDUAL] / spread(arm) - expected
            } else {
                0.0
            }
        };
        let slopes = self.centred(&arms.iter().zip(expected).map(slope).collect::<Vec<_>>());
        let chi_square = arms
            .iter()
            .zip(&slopes)
            .map(|(arm, slope)| slope * slope * spread(arm))
            .sum::<f64>()
            / variance;
        let freedom = (arms.len() - 1) as f64;
        let credibility = ramp((chi_square - freedom) / freedom.sqrt(), SLOPE_EVIDENCE);
        Predictor {
            slopes: slopes.iter().map(|slope| credibility * slope).collect(),
            part: None,
            prior: SLOPE_PRIOR,
            strength: PRIOR_STRENGTH,
            signed: false,
            optimism: credibility * freedom,
        }
    }

    fn predictors(&self, arms: &[ArmMoments], variance: f64) -> Vec<Predictor> {
        let none = vec![0.0; arms.len()];
        let proportional = if self.link == Link::Identity || !arms.iter().any(scale_varies) {
            none.clone()
        } else {
            self.centred(&self.shrunk(&self.relative.capped_means))
        };
        let mut predictors = Vec::new();
        let mut proportion_left = PRIOR_PROPORTION;
        for (place, part) in self.parts.iter().enumerate() {
            // A relative part was fitted beside proportional mean effects, so they go with it.
            let with_means = part.planned.scale == EffectScale::Relative && !part.planned.is_increment;
            if with_means {
                proportion_left -= part.planned.prior_weight;
            }
            predictors.push(Predictor {
                slopes: if with_means { proportional.clone() } else { none.clone() },
                part: Some(WeightedPart {
                    place,
                    credibility: part.credibility(),
                }),
                prior: part.planned.prior_weight,
                strength: PRIOR_STRENGTH,
                signed: false,
                optimism: 0.0,
            });
        }

        let expected: Vec<f64> = proportional.iter().map(|slope| PRIOR_PROPORTION * slope).collect();
        predictors.push(self.free_slopes(arms, &expected, variance));
        predictors.push(Predictor {
            slopes: proportional,
            part: None,
            prior: proportion_left,
            strength: PROPORTION_STRENGTH,
            signed: true,
            optimism: 0.0,
        });
        predictors
    }

    pub fn solve(&self, sums: &StackingSums) -> Stack {
        let arms = sums.moments();
        let total_weight: f64 = arms.iter().map(|arm| arm.weight).sum();
        // The variance of a weighted sum of residuals, for each unit of weight.
        let variance = (arms.iter().map(|arm| arm.unit_squares).sum::<f64>() / total_weight).max(f64::MIN_POSITIVE);
        let predictors = self.predictors(&arms, variance);
        let weights = least_squares(&predictors, &arms, variance);

        let mut stack = Stack {
            weights: vec![0.0; self.parts.len()],
            constants: Vec::new(),
            slopes: vec![0.0; arms.len()],
        };
        for (predictor, weight) in predictors.iter().zip(&weights) {
            if let Some(part) = predictor.part {
                stack.weights[part.place] = weight * part.credibility;
            }
            for (slope, own) in stack.slopes.iter_mut().zip(&predictor.slopes) {
                *slope += weight * own;
            }
        }
        for (arm, moments) in arms.iter().enumerate() {
            let of_parts: f64 = stack
                .weights
                .iter()
                .zip(&moments.means[FIRST_PART..])
                .map(|(weight, mean)| weight * mean)
                .sum();
            let predicted = of_parts + stack.slopes[arm] * moments.means[RELATIVE_SCALE];
            stack
                .constants
                .push(self.absolute.capped_means[arm] + moments.means[RESIDUAL] - predicted);
        }
        stack.constants = self.shrunk(&stack.constants);
        if self.link != Link::Identity {
            // What the arms share is the baseline's error. As a constant it could take all of a row's scores below zero.
            stack.constants = self.centred(&stack.constants);
        }
        stack
    }
}

/// The predictors' weights, by coordinate descent. Each arm has an intercept of its own.
fn least_squares(predictors: &[Predictor], arms: &[ArmMoments], variance: f64) -> Vec<f64> {
    let over_arms = |product: &dyn Fn(usize, &ArmMoments) -> f64| {
        arms.iter()
            .enumerate()
            .map(|(arm, moments)| product(arm, moments))
            .sum::<f64>()
            / variance
    };
    let between = |first: &Predictor, second: &Predictor| {
        over_arms(&|arm, moments| {
            second
                .terms(arm)
                .map(|(variable, factor)| factor * first.with(arm, moments, variable))
                .sum()
        })
    };
    let gram: Vec<Vec<f64>> = predictors
        .iter()
        .map(|first| predictors.iter().map(|second| between(first, second)).collect())
        .collect();
    let with_residual: Vec<f64> = predictors
        .iter()
        .map(|predictor| over_arms(&|arm, moments| predictor.with(arm, moments, RESIDUAL)) - predictor.optimism)
        .collect();

    let mut weights: Vec<f64> = predictors.iter().map(|predictor| predictor.prior).collect();
    for _ in 0..SWEEPS {
        for (place, predictor) in predictors.iter().enumerate() {
            let predicted: f64 = gram[place]
                .iter()
                .zip(&weights)
                .map(|(product, weight)| product * weight)
                .sum();
            let pull = with_residual[place] - predicted + predictor.strength * (predictor.prior - weights[place]);
            let weight = weights[place] + pull / (gram[place][place].max(0.0) + predictor.strength);
            weights[place] = if predictor.signed { weight } else { weight.max(0.0) };
        }
    }
    weights
}
