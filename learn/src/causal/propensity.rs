//! Propensities.

use serde::{Deserialize, Serialize};

/// How a row's chance of its arm is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PropensitySource {
    Shares,
    Logged,
    Estimated,
}

/// A row's chance of the arm that it got.
#[derive(Clone, Copy, Debug)]
pub struct Propensity {
    pub own: f64,
    /// 1 where the chances are the arms' shares, and near 0 where some arm is hardly ever given.
    pub overlap: f64,
    pub clipped: bool,
}

impl Propensity {
    pub fn known(own: f64) -> Self {
        Self {
            own,
            overlap: 1.0,
            clipped: false,
        }
    }

    /// From each arm's estimate, which is held to at least 0.02, or a tenth of a rare arm's share.
    pub fn estimated(shares: &[f64], given: usize, estimate: impl Fn(usize) -> f64) -> Self {
        let (mut own, mut total, mut spread, mut clipped) = (0.0, 0.0, 0.0, false);
        for (arm, share) in shares.iter().enumerate() {
            let (estimate, floor) = (estimate(arm), (share / 10.0).min(0.02));
            let propensity = estimate.max(floor);
            clipped |= estimate < floor;
            total += propensity;
            spread += share * share / propensity;
            if arm == given {
                own = propensity;
            }
        }
        Self {
            own: own / total,
            overlap: 1.0 / (spread * total),
            clipped,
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
