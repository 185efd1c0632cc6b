//! The R-loss (Nie and Wager, 2021), for any number of arms.
//!
//! With baseline m and propensities e, effects τ minimise the sum of (y − m − Σₐ (\[got a\] − eₐ) τₐ)². The rows are
//! weighted so that e is the arms' shares. A tree moves one arm, chosen at its root, against all the others, in the
//! proportion that leaves their mean where the baseline put it. So a step needs two sums: the moved arm's, and the rest's.

use crate::data::arms::ArmId;
use crate::histogram::BinStats;
use crate::histogram::quantizer::Quantizer;
use crate::tree::Tree;
use crate::tree::growth::GrownTree;

/// Some rows, by whether they got the arm that a tree moves.
#[derive(Clone, Copy, Debug)]
pub(super) struct ArmPair {
    pub moved: BinStats,
    pub rest: BinStats,
}

impl ArmPair {
    #[inline]
    pub fn of(cells: &[BinStats]) -> Self {
        Self {
            moved: cells[0],
            rest: cells[1],
        }
    }

    #[inline]
    pub(crate) fn less(self, other: Self) -> Self {
        Self {
            moved: self.moved - other.moved,
            rest: self.rest - other.rest,
        }
    }
}

/// The derivatives of the loss over some rows, along a [`Direction`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Derivatives {
    negative_gradient: f64,
    hessian: f64,
}

impl Derivatives {
    /// The Newton step.
    pub(crate) fn step(self) -> f64 {
        self.negative_gradient / self.hessian
    }

    /// What that step takes off the loss.
    #[inline]
    pub fn gain(self) -> f64 {
        self.negative_gradient * self.negative_gradient / self.hessian
    }
}

/// What a step of 1 adds to the score of the moved arm, and to the others'.
#[derive(Clone, Copy, Debug)]
pub(super) struct Direction {
    pub moved: f64,
    pub rest: f64,
}

impl Direction {
    /// With no arm, all rows count as moved, which is ordinary boosting.
    pub fn new(moved: Option<ArmId>, shares: &[f64]) -> Self {
        match moved {
            Some(arm) => Self {
                moved: 1.0 - shares[arm.index()],
                rest: -shares[arm.index()],
            },
            None => Self { moved: 1.0, rest: 0.0 },
        }
    }

    #[inline]
    pub(crate) fn derivatives(self, quantizer: &Quantizer, rows: ArmPair, ridge: f64) -> Derivatives {
        let Self { moved, rest } = self;
        Derivatives {
            negative_gradient: moved * quantizer.total(rows.moved) + rest * quantizer.total(rows.rest),
            hessian: moved * moved * quantizer.mass(rows.moved) + rest * rest * quantizer.mass(rows.rest) + ridge,
        }
    }
}

/// A boosted tree with one score for each of `shares` in its leaves, times `factor`.
pub(super) fn by_arm(grown: &GrownTree, shares: &[f64], factor: f64) -> Tree {
    let direction = Direction::new(grown.moved, shares);
    let of_arm = |arm: usize| {
        if grown.moved.is_none_or(|moved| moved.index() == arm) {
            direction.moved
        } else {
            direction.rest
        }
    };
    grown.structure.tree(|node| {
        (0..shares.len())
            .map(|arm| (factor * grown.step(node) * of_arm(arm)) as f32)
            .collect()
    })
}
