//! The sums that stacking needs: in each arm, the weighted products of the residual and of what predicts it.

use serde::{Deserialize, Serialize};

use super::EffectPart;
use crate::causal::scale::{EffectScale, Scales};
use crate::data::block::Block;
use crate::labels::Labels;
use crate::labels::units::UnitTotals;
use crate::numeric::exact_sum::ExactSum;
use crate::numeric::kernel::Kernel;

/// The variables of a row. Each part's prediction follows them.
const ONE: usize = 0;
pub(super) const RESIDUAL: usize = 1;
pub(super) const RELATIVE_SCALE: usize = 2;
pub(super) const FIRST_PART: usize = 3;

/// Sums over some training rows. They merge in any order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StackingSums {
    variables: usize,
    /// By arm, then by each pair of variables, the first of which is not the later.
    products: Vec<Vec<ExactSum>>,
    /// For each arm, of the squares of each unit's weighted residual.
    unit_squares: Vec<ExactSum>,
}

/// One arm's weighted means, and its sums of products about them.
pub(super) struct ArmMoments {
    pub weight: f64,
    pub means: Vec<f64>,
    pub products: Vec<Vec<f64>>,
    pub unit_squares: f64,
}

fn pair(first: usize, second: usize) -> usize {
    let later = first.max(second);
    later * (later + 1) / 2 + first.min(second)
}

impl StackingSums {
    pub fn new(arms: usize, parts: usize) -> Self {
        let variables = FIRST_PART + parts;
        Self {
            variables,
            products: vec![vec![ExactSum::default(); pair(0, variables)]; arms],
            unit_squares: vec![ExactSum::default(); arms],
        }
    }

    /// Adds a block. `labels` are on the absolute scale, `arm_means` are theirs, and outcomes are held within ±`cap`.
    pub fn add(&mut self, rows: &StackingRows, parts: &[EffectPart], arm_means: &[f64]) {
        let StackingRows {
            kernel,
            block,
            labels,
            scales,
            cap,
        } = *rows;
        let predictions: Vec<Vec<f32>> = parts
            .iter()
            .map(|part| part.cross_fitted(kernel, block, block.arms()))
            .collect();
        let mut values = vec![1.0; self.variables];
        let mut units = UnitTotals::default();
        for (row, ((key, outcome), &arm)) in block.keys().zip(block.outcomes()).zip(block.arms()).enumerate() {
            let arm = usize::from(arm);
            let relative = scales.relative(labels, row);
            // Centring here keeps the digits that a large mean effect would take from the products.
            values[RESIDUAL] = labels.label(row, outcome.clamp(-cap, cap)) - arm_means[arm];
            values[RELATIVE_SCALE] = relative;
            for ((value, part), predictions) in values[FIRST_PART..].iter_mut().zip(parts).zip(&predictions) {
                let scale = if part.planned.scale == EffectScale::Relative {
                    relative
                } else {
                    1.0
                };
                *value = scale * f64::from(predictions[row]);
            }

            let weight = labels.weight(row);
            let mut products = self.products[arm].iter_mut();
            for (later, &second) in values.iter().enumerate() {
                for (&first, product) in values[..=later].iter().zip(&mut products) {
                    product.add(weight * first * second);
                }
            }

            units.add(key, arm, weight * values[RESIDUAL], |arm, total| {
                self.unit_squares[arm].add(total * total)
            });
        }
        units.close(|arm, total| self.unit_squares[arm].add(total * total));
    }

    pub fn merge(&mut self, other: &Self) {
        let mine = self.products.iter_mut().flatten().chain(&mut self.unit_squares);
        for (mine, theirs) in mine.zip(other.products.iter().flatten().chain(&other.unit_squares)) {
            mine.merge(theirs);
        }
    }

    pub(super) fn moments(&self) -> Vec<ArmMoments> {
        let of_arm = |(products, unit_squares): (&Vec<ExactSum>, &ExactSum)| {
            let sum = |first: usize, second: usize| products[pair(first, second)].value();
            let weight = sum(ONE, ONE);
            let means: Vec<f64> = (0..self.variables)
                .map(|variable| sum(ONE, variable) / weight.max(f64::MIN_POSITIVE))
                .collect();
            let about_means = |first: usize, second: usize| sum(first, second) - weight * means[first] * means[second];
            let row = |first: usize| (0..self.variables).map(|second| about_means(first, second)).collect();
            let products = (0..self.variables).map(row).collect();
            ArmMoments {
                weight,
                means,
                products,
                unit_squares: unit_squares.value(),
            }
        };
        self.products.iter().zip(&self.unit_squares).map(of_arm).collect()
    }
}

/// One block, as stacking takes it.
#[derive(Clone, Copy)]
pub struct StackingRows<'a> {
    pub kernel: Kernel,
    pub block: &'a Block,
    /// On the absolute scale.
    pub labels: &'a Labels,
    pub scales: Scales,
    /// Outcomes are held within this size.
    pub cap: f64,
}
