//! What a learner fits on one block: each row's weight, and its outcome less a baseline.
//!
//! Where chances vary, rows are weighted so that every arm stands for the same population. Learning can then go on
//! as in a randomised experiment.

pub mod stats;

use crate::causal::propensity::Propensity;
use crate::data::table::ExtraColumn;
use serde::{Deserialize, Serialize};

use crate::data::block::Block;
use crate::histogram::quantizer::Quantizer;

/// How far the rows have been adjusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LabelStage {
    /// Outcomes and weights as in the data.
    Given,
    /// With weights that undo unequal chances.
    Balanced,
    /// With those weights, and less the baseline.
    Residual,
}

#[derive(Clone, Debug, Default)]
pub struct Labels {
    /// Empty if every row weighs 1.
    pub weights: Vec<f32>,
    /// The baseline is this plus each row's own part, of which there are none without a baseline.
    pub intercept: f64,
    pub baseline: Vec<f32>,
    /// Rows for which some arm's estimated chance was raised to its floor.
    pub clipped: u64,
}

/// Labels as a tree's histograms take them.
#[derive(Clone, Debug)]
pub struct QuantizedLabels {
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

    /// `favours_overlap` gives less weight where an arm is rare, since those rows say little about effects.
    pub fn balanced(block: &Block, shares: &[f64], propensities: &[Propensity], favours_overlap: bool) -> Self {
        let given = Self::given(block);
        let weight = |(row, (propensity, &arm)): (usize, (&Propensity, &u8))| {
            let tilt = if favours_overlap { propensity.overlap } else { 1.0 };
            (given.weight(row) * tilt * shares[usize::from(arm)] / propensity.own) as f32
        };
        Self {
            weights: propensities.iter().zip(block.arms()).enumerate().map(weight).collect(),
            clipped: propensities.iter().filter(|propensity| propensity.clipped).count() as u64,
            ..Self::default()
        }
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
        outcome - self.intercept - self.baseline(row)
    }

    pub fn quantize(&self, block: &Block, units: &Quantizer) -> QuantizedLabels {
        let weights = units.quantize_weights(self.weights.iter().copied());
        let value = |(row, outcome)| {
            units
                .value
                .quantize(units.weight_of(&weights, row) * self.label(row, outcome))
        };
        QuantizedLabels {
            values: block.outcomes().enumerate().map(value).collect(),
            weights,
            bits: units.value.bits,
        }
    }
}
