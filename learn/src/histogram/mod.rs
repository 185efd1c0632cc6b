//! Histograms: for one node and feature, the rows, weight and label sum of each bin and arm, in exact integers.
//!
//! A block's rows are counted, and travel, in [`packed`] cells. Blocks are merged, and siblings subtracted, in [`BinStats`]s.

pub mod packed;
pub mod quantizer;

use std::ops::{Add, AddAssign, Sub};

use serde::{Deserialize, Serialize};

use crate::data::contract::Contract;

/// Some rows of one arm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BinStats {
    pub rows: u64,
    pub weight: u64,
    pub sum: i128,
}

impl BinStats {
    /// The sum as a float. Converting from 64 bits is one instruction, and rounds the same way.
    #[inline]
    pub fn total(self) -> f64 {
        #[cold]
        #[inline(never)]
        fn wide(sum: i128) -> f64 {
            sum as f64
        }
        i64::try_from(self.sum).map_or_else(|_| wide(self.sum), |sum| sum as f64)
    }

    #[inline]
    pub fn of_all(cells: &[Self]) -> Self {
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
    totals.iter_mut().zip(cells).for_each(|(total, &cell)| *total += cell);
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

    /// Empties the histogram and gives it the shape of a feature.
    pub fn reset(&mut self, contract: &Contract, feature: usize) {
        self.reshape(contract.arms.len(), contract.features[feature].bins());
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

    /// The bins of present values that hold rows.
    pub fn filled(&self) -> Vec<u8> {
        let bins = (0..=u8::MAX).zip(self.bins()).skip(1);
        bins.filter(|(_, cells)| cells.iter().any(|cell| cell.rows > 0))
            .map(|(bin, _)| bin)
            .collect()
    }

    /// Each arm's cell over the bins that `counts` accepts.
    pub fn totals(&self, counts: impl Fn(u8) -> bool) -> Vec<BinStats> {
        let mut totals = vec![BinStats::default(); self.arms];
        (0..=u8::MAX)
            .zip(self.bins())
            .filter(|&(bin, _)| counts(bin))
            .for_each(|(_, cells)| add(&mut totals, cells));
        totals
    }

    pub fn add(&mut self, other: &Self) {
        add(&mut self.cells, &other.cells);
    }

    /// Turns a parent's histogram into that of `child`'s sibling.
    pub fn subtract(&mut self, child: &Self) {
        self.cells
            .iter_mut()
            .zip(&child.cells)
            .for_each(|(cell, &child)| *cell = *cell - child);
    }
}
