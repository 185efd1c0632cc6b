//! The propensity model: each row's probability of the arm that it got.
//!
//! It is the arm's share in a randomised experiment, a column in a logged one, and otherwise estimated by a logistic model
//! of each arm against the rest.

use serde::{Deserialize, Serialize};

use super::nuisance::Predictions;
use crate::data::block::Block;
use crate::data::table::ExtraColumn;

/// An estimated propensity is held to at least this, or to a part of a rare arm's share if that is less.
const FLOOR: f64 = 0.02;
const FLOOR_PART_OF_SHARE: f64 = 0.1;

/// How a row's propensity is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PropensitySource {
    Shares,
    Logged,
    Estimated,
}

/// A row's probability of the arm that it got.
#[derive(Clone, Copy, Debug)]
pub struct Propensity {
    pub own: f64,
    /// 1 where the propensities are the arms' shares, and near 0 where some arm is hardly ever given.
    pub(crate) overlap: f64,
    /// Whether some arm's estimate was raised to its floor.
    pub clipped: bool,
}

impl Propensity {
    fn known(own: f64) -> Self {
        Self {
            own,
            overlap: 1.0,
            clipped: false,
        }
    }

    /// From each arm's estimate, for a row that got the arm `given`.
    fn estimated(shares: &[f64], given: usize, estimate: impl Fn(usize) -> f64) -> Self {
        let mut own = 0.0;
        let mut total = 0.0;
        let mut imbalance = 0.0;
        let mut clipped = false;
        for (arm, share) in shares.iter().enumerate() {
            let estimate = estimate(arm);
            let floor = (share * FLOOR_PART_OF_SHARE).min(FLOOR);
            let propensity = estimate.max(floor);
            clipped |= estimate < floor;
            total += propensity;
            imbalance += share * share / propensity;
            if arm == given {
                own = propensity;
            }
        }
        Self {
            own: own / total,
            overlap: 1.0 / (imbalance * total),
            clipped,
        }
    }
}

/// The arms whose propensities have a model. With two arms, the second's gives the first's.
pub(crate) fn modelled_arms(arms: u8) -> std::ops::Range<u8> {
    u8::from(arms == 2)..arms
}

impl PropensitySource {
    /// Each row's propensity. `estimates` are those of the [`modelled_arms`], if they are estimated.
    pub fn propensities(self, block: &Block, shares: &[f64], estimates: &[Predictions]) -> Vec<Propensity> {
        let arms = block.arms().iter().map(|&arm| usize::from(arm));
        let estimate = |row: usize, arm: usize| match estimates {
            [second] if arm == 0 => 1.0 - second.of(row),
            [second] => second.of(row),
            each => each[arm].of(row),
        };
        match self {
            Self::Shares => arms.map(|arm| Propensity::known(shares[arm])).collect(),
            Self::Logged => block
                .extra(ExtraColumn::Propensity)
                .map(|logged| Propensity::known(logged.into()))
                .collect(),
            Self::Estimated => arms
                .enumerate()
                .map(|(row, given)| Propensity::estimated(shares, given, |arm| estimate(row, arm)))
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arm_that_is_never_given_is_clipped_and_leaves_little_overlap() {
        let propensity = Propensity::estimated(&[0.5, 0.5], 0, |arm| [-0.1, 0.98][arm]);
        assert!(propensity.clipped && (propensity.own - 0.02).abs() < 1e-12 && propensity.overlap < 0.08);
        let propensity = Propensity::estimated(&[0.25, 0.75], 1, |arm| [0.25, 0.75][arm]);
        assert_eq!(
            (propensity.clipped, propensity.own, propensity.overlap),
            (false, 0.75, 1.0)
        );
    }
}
