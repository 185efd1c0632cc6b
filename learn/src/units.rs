//! The units in which histograms count weights and labels.

use serde::{Deserialize, Serialize};

use crate::histogram::Cell;
use crate::scale::Scale;

/// How a histogram's integers stand for weights and weighted labels.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Units {
    pub value: Scale,
    pub weight: Scale,
    /// Sums are multiplied by this, so that the mean row weighs 1.
    pub per_mean_weight: f64,
}

impl Units {
    /// No weight rounds to zero, so that some rows always have some mass.
    pub fn quantise_weights(&self, weights: impl Iterator<Item = f32>) -> Vec<u32> {
        weights.map(|weight| self.weight.quantise(weight.into()).max(1) as u32).collect()
    }

    #[inline]
    pub fn weight_of(&self, quantised: &[u32], row: usize) -> f64 {
        quantised.get(row).map_or(1.0, |&weight| f64::from(weight) * self.weight.unit)
    }

    /// The cell's weight, in mean rows.
    #[inline]
    pub fn mass(&self, cell: Cell) -> f64 {
        // No sum reaches 2⁶³, and a signed conversion is the faster one.
        cell.weight as i64 as f64 * (self.weight.unit * self.per_mean_weight)
    }

    #[inline]
    pub fn total(&self, cell: Cell) -> f64 {
        cell.total() * (self.value.unit * self.per_mean_weight)
    }
}
