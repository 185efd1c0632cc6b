//! An order-free sample: the distinct rows with the smallest hashes, and how often each occurs.

use serde::{Deserialize, Serialize};

use crate::data::boundaries::CountedValue;

/// A sample holds about this many cells, within the limits on its rows.
const CELLS: usize = 1 << 20;
const MIN_ROWS: usize = 1 << 10;
const MAX_ROWS: usize = 1 << 14;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct HashedRow {
    hash: u64,
    copies: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sample {
    capacity: usize,
    features: usize,
    /// Until the sample is settled, a hash may be there twice, and more rows than the capacity.
    rows: Vec<HashedRow>,
    /// One row after another.
    values: Vec<f32>,
    /// Rows with a larger hash can no longer enter.
    cutoff: u64,
}

impl Sample {
    pub fn new(features: usize) -> Self {
        let capacity = (CELLS / features.max(1)).clamp(MIN_ROWS, MAX_ROWS);
        Self {
            capacity,
            features,
            rows: Vec::new(),
            values: Vec::new(),
            cutoff: u64::MAX,
        }
    }

    #[inline]
    pub fn add(&mut self, hash: u64, copies: u64, values: impl Iterator<Item = f32>) {
        if hash <= self.cutoff {
            self.rows.push(HashedRow { hash, copies });
            self.values.extend(values);
            if self.rows.len() >= 2 * self.capacity {
                self.settle();
            }
        }
    }

    /// Joins the copies of a row, and drops the rows past the capacity.
    pub fn settle(&mut self) {
        let mut by_hash: Vec<(u64, usize)> = self.rows.iter().map(|row| row.hash).zip(0..).collect();
        by_hash.sort_unstable();

        let mut rows = Vec::new();
        let mut values = Vec::with_capacity(self.values.len());
        for equal in by_hash.chunk_by(|(a, _), (b, _)| a == b).take(self.capacity) {
            let (hash, first) = equal[0];
            let copies = equal.iter().map(|&(_, row)| self.rows[row].copies).sum();
            rows.push(HashedRow { hash, copies });
            values.extend_from_slice(&self.values[first * self.features..][..self.features]);
        }

        self.cutoff = rows.get(self.capacity - 1).map_or(u64::MAX, |row| row.hash);
        self.rows = rows;
        self.values = values;
    }

    pub fn merge(&mut self, other: Self) {
        for (row, values) in other.rows.iter().zip(other.values.chunks(self.features.max(1))) {
            self.add(row.hash, row.copies, values.iter().copied());
        }
        self.settle();
    }

    /// One feature's values in a settled sample, with the rows that each stands for.
    pub fn values(&self, feature: usize) -> Vec<CountedValue> {
        let values = self.values.iter().skip(feature).step_by(self.features);
        values
            .zip(&self.rows)
            .map(|(&value, row)| CountedValue {
                value,
                rows: row.copies,
            })
            .collect()
    }
}
