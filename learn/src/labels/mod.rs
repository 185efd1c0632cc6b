//! What a learner fits on one block: each row's weight, and its outcome less a baseline.

pub mod stats;
pub(crate) mod units;

use serde::{Deserialize, Serialize};

use crate::data::block::Block;
use crate::data::table::ExtraColumn;
use crate::histogram::quantizer::Quantizer;

/// How far the rows have been adjusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum LabelStage {
    /// Outcomes and weights as in the data.
    Given,
    /// With any extreme weights held down.
    Bounded,
    /// With weights that undo unequal propensities.
    Balanced,
    /// With those weights, and less the baseline.
    Residual,
    /// Those residuals, weighted by the inverse of their variance.
    Absolute,
    /// The same, as multiples of each row's relative scale.
    Relative,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Labels {
    /// Empty if every row weighs 1.
    pub weights: Vec<f32>,
    /// The baseline is this plus each row's own part, of which there are none without a baseline.
    pub intercept: f64,
    pub baseline: Vec<f32>,
    /// What each row's label is divided by. Empty if by 1.
    pub(crate) divisors: Vec<f32>,
    /// Rows for which some arm's estimated propensity was raised to its floor.
    pub clipped: u64,
}

/// Labels as a tree's histograms take them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QuantizedLabels {
    /// The weighted labels.
    pub values: Vec<i64>,
    pub weights: Vec<u32>,
    pub(crate) bits: u32,
}

impl Labels {
    pub fn given(block: &Block) -> Self {
        Self {
            weights: block.extra(ExtraColumn::Weight).collect(),
            ..Self::default()
        }
    }

    /// Those of some of the rows.
    pub fn select(&self, rows: &[u32]) -> Self {
        let select = |values: &[f32]| {
            rows.iter()
                .map_while(|&row| values.get(row as usize).copied())
                .collect()
        };
        Self {
            weights: select(&self.weights),
            baseline: select(&self.baseline),
            divisors: select(&self.divisors),
            ..*self
        }
    }

    /// Adds the labels of further rows, of the same stage.
    pub fn append(&mut self, other: Self) {
        self.intercept = other.intercept;
        self.weights.extend(other.weights);
        self.baseline.extend(other.baseline);
        self.divisors.extend(other.divisors);
        self.clipped += other.clipped;
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.weights[..]) + size_of_val(&self.baseline[..]) + size_of_val(&self.divisors[..])
    }

    #[inline]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.get(row).map_or(1.0, |&weight| weight.into())
    }

    /// A row's own part of the baseline.
    #[inline]
    pub fn baseline(&self, row: usize) -> f64 {
        self.baseline.get(row).map_or(0.0, |&part| part.into())
    }

    #[inline]
    pub fn label(&self, row: usize, outcome: f64) -> f64 {
        let residual = outcome - self.intercept - self.baseline(row);
        self.divisors
            .get(row)
            .map_or(residual, |&divisor| residual / f64::from(divisor))
    }

    pub fn quantize(&self, block: &Block, quantizer: &Quantizer) -> QuantizedLabels {
        let weights = quantizer.quantize_weights(self.weights.iter().copied());
        let values = block
            .outcomes()
            .enumerate()
            .map(|(row, outcome)| {
                quantizer
                    .value
                    .quantize(quantizer.weight_of(&weights, row) * self.label(row, outcome))
            })
            .collect();
        QuantizedLabels {
            values,
            weights,
            bits: quantizer.value.bits,
        }
    }
}

impl QuantizedLabels {
    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.values[..]) + size_of_val(&self.weights[..])
    }

    #[inline]
    pub(crate) fn weight(&self, row: usize) -> u32 {
        self.weights.get(row).copied().unwrap_or(1)
    }
}
