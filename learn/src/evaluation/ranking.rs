//! Sums over rows in order of a prediction, from which curves are drawn.
//!
//! Tied rows share a rank and the sums are integers, so the order of the rows never matters.

use std::collections::BTreeMap;
use std::ops::Add;

use serde::{Deserialize, Serialize};

use crate::numeric::merge::Merge;

/// A ranking merges neighbouring predictions until it has no more ranks than this.
const MAX_RANKS: usize = 8192;
/// The most points that a stored curve has, after its origin.
pub(crate) const CURVE_POINTS: usize = 100;

/// A sum in steps of 2⁻⁶⁴, of values below 2²⁸.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RankSum(i128);

impl RankSum {
    const STEPS_IN_ONE: f64 = (1u128 << 64) as f64;

    #[inline]
    pub fn of(value: f64) -> Self {
        // The conversion is slow, and many values are zero.
        if value == 0.0 {
            return Self(0);
        }
        Self((value * Self::STEPS_IN_ONE) as i128)
    }

    pub fn value(self) -> f64 {
        self.0 as f64 / Self::STEPS_IN_ONE
    }
}

impl Add for RankSum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

/// Some sums `S` for each prediction. Rankings merge in any order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ranking<S> {
    /// How many low bits of a prediction are dropped.
    shift: u32,
    /// Highest predictions first.
    ranks: BTreeMap<u32, S>,
}

/// An integer that rises as the prediction falls.
fn rank_of(prediction: f32) -> u32 {
    const SIGN: u32 = 1 << 31;
    // Adding zero turns −0 into 0.
    let bits = (prediction + 0.0).to_bits();
    if bits & SIGN == 0 { bits ^ !SIGN } else { bits }
}

impl<S: Copy + Default + Add<Output = S>> Merge for Ranking<S> {
    fn merge(&mut self, other: Self) {
        self.coarsen_to(other.shift);
        let further_shift = self.shift - other.shift;
        for (rank, sums) in other.ranks {
            self.add_at(rank >> further_shift, sums);
        }
        self.limit_ranks();
    }
}

impl<S: Copy + Default + Add<Output = S>> Ranking<S> {
    pub fn add(&mut self, prediction: f32, sums: S) {
        self.add_at(rank_of(prediction) >> self.shift, sums);
        self.limit_ranks();
    }

    /// Each rank's own sums.
    pub(crate) fn parts(&self) -> impl Iterator<Item = S> {
        self.ranks.values().copied()
    }

    /// For each rank, the sums over it and all before it.
    pub(crate) fn cumulative(&self) -> impl Iterator<Item = S> {
        self.ranks.values().scan(S::default(), |total, &sums| {
            *total = *total + sums;
            Some(*total)
        })
    }

    #[cfg(test)]
    pub(crate) fn is_coarsened(&self) -> bool {
        self.shift > 0
    }

    fn add_at(&mut self, rank: u32, sums: S) {
        let total = self.ranks.entry(rank).or_default();
        *total = *total + sums;
    }

    fn coarsen_to(&mut self, shift: u32) {
        if shift <= self.shift {
            return;
        }
        let further_shift = shift - self.shift;
        self.shift = shift;
        for (rank, sums) in std::mem::take(&mut self.ranks) {
            self.add_at(rank >> further_shift, sums);
        }
    }

    fn limit_ranks(&mut self) {
        while self.ranks.len() > MAX_RANKS {
            self.coarsen_to(self.shift + 1);
        }
    }
}

/// The first point, and those at which `along` reaches each of `parts` equal parts of its end.
pub(crate) fn thinned<T: Copy>(points: &[T], parts: usize, along: impl Fn(&T) -> f64) -> Vec<T> {
    /// Lets a point reach a part that it misses only by rounding.
    const TOLERANCE: f64 = 1e-9;

    let (Some(&first), Some(last)) = (points.first(), points.last()) else {
        return Vec::new();
    };
    let end = along(last);
    let parts_reached = |point: &T| (along(point) / end * parts as f64 + TOLERANCE) as usize;

    let mut kept = vec![first];
    for (before, point) in points.iter().zip(&points[1..]) {
        if parts_reached(point) > parts_reached(before) {
            kept.push(*point);
        }
    }
    kept
}
