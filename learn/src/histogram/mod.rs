//! Histograms: for one node and feature, the rows, weight and label sum of each bin and arm, in exact integers.
//!
//! A worker's rows are counted in the packed cells of [`counts`], and travel in that [`encoding`]. Workers' histograms
//! are merged, and siblings subtracted, in [`BinStats`].

mod cells;
pub mod counts;
pub mod encoding;
mod packed;
pub(crate) mod quantizer;
pub(crate) mod rows;

use std::ops::{Add, AddAssign, Sub};

use serde::{Deserialize, Serialize};

use crate::data::contract::Contract;

/// Some rows of one arm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BinStats {
    pub rows: u64,
    pub weight: u64,
    /// Of the weighted labels.
    pub sum: i128,
}

impl BinStats {
    pub(crate) const ONE_STEP: Self = Self {
        rows: 1,
        weight: 1,
        sum: 1,
    };

    /// The sum as a float. Converting from 64 bits is one instruction, and rounds the same way.
    #[inline]
    pub fn total(self) -> f64 {
        #[cold]
        #[inline(never)]
        fn wide(sum: i128) -> f64 {
            sum as f64
        }

        match i64::try_from(self.sum) {
            Ok(sum) => sum as f64,
            Err(_) => wide(self.sum),
        }
    }

    #[inline]
    pub(crate) fn of_all(cells: &[Self]) -> Self {
        cells.iter().fold(Self::default(), |all, &cell| all + cell)
    }
}

impl Add for BinStats {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            weight: self.weight + other.weight,
            sum: self.sum + other.sum,
        }
    }
}

impl AddAssign for BinStats {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for BinStats {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self {
            rows: self.rows - other.rows,
            weight: self.weight - other.weight,
            sum: self.sum - other.sum,
        }
    }
}

/// Adds `cells` to `totals`, place by place.
#[inline]
pub fn add(totals: &mut [BinStats], cells: &[BinStats]) {
    for (total, &cell) in totals.iter_mut().zip(cells) {
        *total += cell;
    }
}

/// One feature's cells at one node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    arms: usize,
    /// By bin, then arm.
    cells: Vec<BinStats>,
}

impl Histogram {
    /// A histogram of these cells, which go by bin and then arm.
    pub fn new(arms: usize, cells: Vec<BinStats>) -> Self {
        Self { arms, cells }
    }

    /// A histogram of no rows, in the shape of a feature.
    pub fn empty(contract: &Contract, feature: usize) -> Self {
        let mut histogram = Self::default();
        histogram.reshape(contract.arms.len(), contract.features[feature].bins());
        histogram
    }

    /// Empties the histogram and gives it a shape.
    pub fn reshape(&mut self, arms: usize, bins: usize) {
        self.arms = arms;
        self.cells.clear();
        self.cells.resize(arms * bins, BinStats::default());
    }

    /// Each bin's cells, one for each arm.
    pub fn bins(&self) -> std::slice::ChunksExact<'_, BinStats> {
        self.cells.chunks_exact(self.arms)
    }

    #[inline]
    pub fn bin(&self, bin: u8) -> &[BinStats] {
        &self.cells[usize::from(bin) * self.arms..][..self.arms]
    }

    pub(crate) fn last_bin(&self) -> u8 {
        (self.bins().len() - 1) as u8
    }

    /// The bins of present values that hold rows.
    pub(crate) fn filled(&self) -> Vec<u8> {
        let present = (0..=u8::MAX).zip(self.bins()).skip(1);
        present
            .filter(|(_, cells)| cells.iter().any(|cell| cell.rows > 0))
            .map(|(bin, _)| bin)
            .collect()
    }

    /// Each arm's cell over the bins that `counts` accepts.
    pub fn totals(&self, counts: impl Fn(u8) -> bool) -> Vec<BinStats> {
        let mut totals = vec![BinStats::default(); self.arms];
        for (bin, cells) in (0..=u8::MAX).zip(self.bins()) {
            if counts(bin) {
                add(&mut totals, cells);
            }
        }
        totals
    }

    pub fn add(&mut self, other: &Self) {
        add(&mut self.cells, &other.cells);
    }

    /// Turns a parent's histogram into that of `child`'s sibling.
    pub fn subtract(&mut self, child: &Self) {
        for (cell, &child) in self.cells.iter_mut().zip(&child.cells) {
            *cell = *cell - child;
        }
    }
}
