//! How a histogram's integers stand for weights and weighted labels.

use serde::{Deserialize, Serialize};

use super::BinStats;
use crate::numeric::fixed_point::FixedPoint;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quantizer {
    pub value: FixedPoint,
    pub weight: FixedPoint,
    /// Sums are multiplied by this, so that the mean row weighs 1.
    pub(crate) per_mean_weight: f64,
}

impl Quantizer {
    /// No weight rounds to zero, so that some rows always have some mass.
    pub(crate) fn quantize_weights(&self, weights: impl Iterator<Item = f32>) -> Vec<u32> {
        weights
            .map(|weight| self.weight.quantize(weight.into()).max(1) as u32)
            .collect()
    }

    /// A row's weight as histograms count it. There are no `quantized` weights if every row weighs 1.
    #[inline]
    pub(crate) fn weight_of(&self, quantized: &[u32], row: usize) -> f64 {
        quantized
            .get(row)
            .map_or(1.0, |&weight| f64::from(weight) * self.weight.step)
    }

    /// The cell's weight, in mean rows.
    #[inline]
    pub(crate) fn mass(&self, cell: BinStats) -> f64 {
        // No sum reaches 2⁶³, and a signed conversion is the faster one.
        cell.weight as i64 as f64 * (self.weight.step * self.per_mean_weight)
    }

    /// The cell's sum of weighted labels.
    #[inline]
    pub fn total(&self, cell: BinStats) -> f64 {
        cell.total() * (self.value.step * self.per_mean_weight)
    }
}
