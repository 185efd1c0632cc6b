//! Ruling a feature out for an arm, at a fraction of the cost of searching it. With many arms and features nearly all
//! pairs are far behind the best so far. The bound errs only upward, so it changes no split.

use super::r_loss::Direction;
use crate::histogram::BinStats;
use crate::histogram::quantizer::Quantizer;

/// Far more than the share of some sums that rounding can change them by.
const ROUNDING_SLACK: f64 = 1e-9;

/// The sums of the loss's derivatives over some rows.
#[derive(Clone, Copy, Default)]
struct Slope {
    gradient: f64,
    hessian: f64,
}

impl std::ops::Add for Slope {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self {
            gradient: self.gradient + other.gradient,
            hessian: self.hessian + other.hessian,
        }
    }
}

/// Bounds the gain of cutting one numeric feature, for one moved arm after another.
pub(super) struct GainBound {
    quantizer: Quantizer,
    ridge: f64,
    /// By bin, the labels' total and the mass of all arms.
    all_arms: Vec<(f64, f64)>,
    by_bin: Vec<Slope>,
}

impl GainBound {
    /// `all_arms` has each bin's sums, with the missing values first.
    pub fn new(quantizer: Quantizer, ridge: f64, all_arms: &[BinStats]) -> Self {
        Self {
            quantizer,
            ridge,
            all_arms: all_arms
                .iter()
                .map(|&bin| (quantizer.total(bin), quantizer.mass(bin)))
                .collect(),
            by_bin: Vec::with_capacity(all_arms.len()),
        }
    }

    /// Whether every cut surely gains less than `score`. `moved_arm` has that arm's sums by bin.
    pub fn is_below(&mut self, score: f64, direction: Direction, moved_arm: impl Iterator<Item = BinStats>) -> bool {
        let Direction { moved, rest } = direction;
        let mut node = Slope::default();
        let mut slack = Slope::default();
        self.by_bin.clear();
        for (own, &(all_total, all_mass)) in moved_arm.zip(&self.all_arms) {
            let own_total = self.quantizer.total(own);
            let bin = Slope {
                gradient: (moved - rest) * own_total + rest * all_total,
                hessian: (moved * moved - rest * rest) * self.quantizer.mass(own) + rest * rest * all_mass,
            };
            self.by_bin.push(bin);
            node = node + bin;
            slack.gradient += ROUNDING_SLACK * (own_total.abs() + all_total.abs());
            slack.hessian += ROUNDING_SLACK * (all_mass + self.ridge);
        }

        // The node's gain is rounded down, and each side's up.
        let least_gradient = (node.gradient.abs() - slack.gradient).max(0.0);
        let needed = score + least_gradient * least_gradient / (node.hessian + self.ridge + slack.hessian);
        let least_ridge = self.ridge - slack.hessian;
        let falls_short = |left: Slope| {
            let left_squared = (left.gradient.abs() + slack.gradient).powi(2);
            let right_squared = ((node.gradient - left.gradient).abs() + slack.gradient).powi(2);
            let left_hessian = left.hessian + least_ridge;
            let right_hessian = node.hessian - left.hessian + least_ridge;
            left_squared * right_hessian + right_squared * left_hessian < needed * left_hessian * right_hessian
        };

        let Some((&missing, present)) = self.by_bin.split_first() else {
            return false;
        };
        let mut left = Slope::default();
        least_ridge > slack.hessian
            && present.iter().all(|&bin| {
                left = left + bin;
                falls_short(left) && falls_short(left + missing)
            })
    }
}
