//! What a learner fits on one block: each row's weight, and its outcome less a baseline.
//!
//! Where chances vary, rows are weighted so that every arm stands for the same population. Learning can then go on
//! as in a randomised experiment.

use serde::{Deserialize, Serialize};

use crate::block::Block;
use crate::units::Units;

/// How far the rows have been adjusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Basis {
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

/// A row's chance of the arm that it got.
#[derive(Clone, Copy, Debug)]
pub struct Chance {
    pub own: f64,
    /// 1 where the chances are the arms' shares, and near 0 where some arm is hardly ever given.
    pub overlap: f64,
    pub clipped: bool,
}

impl Chance {
    pub fn known(own: f64) -> Self {
        Self { own, overlap: 1.0, clipped: false }
    }

    /// From each arm's estimate, which is held to at least 0.02, or a tenth of a rare arm's share.
    pub fn estimated(shares: &[f64], given: usize, estimate: impl Fn(usize) -> f64) -> Self {
        let (mut own, mut total, mut spread, mut clipped) = (0.0, 0.0, 0.0, false);
        for (arm, share) in shares.iter().enumerate() {
            let (estimate, floor) = (estimate(arm), (share / 10.0).min(0.02));
            let chance = estimate.max(floor);
            clipped |= estimate < floor;
            total += chance;
            spread += share * share / chance;
            if arm == given {
                own = chance;
            }
        }
        Self { own: own / total, overlap: 1.0 / (spread * total), clipped }
    }
}

/// Labels as a tree's histograms take them.
#[derive(Clone, Debug)]
pub struct Quantised {
    pub values: Vec<i64>,
    pub weights: Vec<u32>,
    pub(crate) bits: u32,
}

impl Labels {
    pub fn given(block: &Block) -> Self {
        Self { weights: block.weightings().map(|[weight, _]| weight).collect(), ..Self::default() }
    }

    /// `favours_overlap` gives less weight where an arm is rare, since those rows say little about effects.
    pub fn balanced(block: &Block, shares: &[f64], chances: &[Chance], favours_overlap: bool) -> Self {
        let given = Self::given(block);
        let weight = |(row, (chance, &arm)): (usize, (&Chance, &u8))| {
            let tilt = if favours_overlap { chance.overlap } else { 1.0 };
            (given.weight(row) * tilt * shares[usize::from(arm)] / chance.own) as f32
        };
        Self {
            weights: chances.iter().zip(block.arms()).enumerate().map(weight).collect(),
            clipped: chances.iter().filter(|chance| chance.clipped).count() as u64,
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

    pub fn quantise(&self, block: &Block, units: &Units) -> Quantised {
        let weights = units.quantise_weights(self.weights.iter().copied());
        let value = |(row, outcome)| units.value.quantise(units.weight_of(&weights, row) * self.label(row, outcome));
        Quantised { values: block.outcomes().enumerate().map(value).collect(), weights, bits: units.value.bits }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arm_that_is_never_given_is_clipped_and_leaves_little_overlap() {
        let chance = Chance::estimated(&[0.5, 0.5], 0, |arm| [-0.1, 0.98][arm]);
        assert!(chance.clipped && (chance.own - 0.02).abs() < 1e-12 && chance.overlap < 0.08);
        let chance = Chance::estimated(&[0.25, 0.75], 1, |arm| [0.25, 0.75][arm]);
        assert_eq!((chance.clipped, chance.own, chance.overlap), (false, 0.75, 1.0));
    }
}
