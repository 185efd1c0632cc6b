//! An order-free sample: the distinct rows with the smallest hashes, and how often each occurs.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    capacity: usize,
    features: usize,
    /// Each row's hash and copies. Until it is settled, a hash may be there twice, and more rows than the capacity.
    rows: Vec<(u64, u64)>,
    /// One row after another.
    values: Vec<f32>,
    /// Rows with a larger hash can no longer enter.
    cutoff: u64,
}

impl Sample {
    pub fn new(features: usize) -> Self {
        let capacity = ((1 << 20) / features.max(1)).clamp(1 << 10, 1 << 14);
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
            self.rows.push((hash, copies));
            self.values.extend(values);
            if self.rows.len() >= 2 * self.capacity {
                self.settle();
            }
        }
    }

    /// Joins the copies of a row, and drops the rows past the capacity.
    pub fn settle(&mut self) {
        let mut order: Vec<(u64, usize)> = self.rows.iter().map(|&(hash, _)| hash).zip(0..).collect();
        order.sort_unstable();
        let (mut rows, mut values) = (Vec::new(), Vec::with_capacity(self.values.len()));
        for same in order.chunk_by(|a, b| a.0 == b.0).take(self.capacity) {
            rows.push((same[0].0, same.iter().map(|&(_, row)| self.rows[row].1).sum()));
            values.extend_from_slice(&self.values[same[0].1 * self.features..][..self.features]);
        }
        self.cutoff = rows.get(self.capacity - 1).map_or(u64::MAX, |&(hash, _)| hash);
        (self.rows, self.values) = (rows, values);
    }

    pub fn merge(&mut self, other: Self) {
        for (&(hash, copies), values) in other.rows.iter().zip(other.values.chunks(self.features.max(1))) {
            self.add(hash, copies, values.iter().copied());
        }
        self.settle();
    }

    /// One feature's values in a settled sample, with the rows that each stands for.
    pub fn values(&self, feature: usize) -> Vec<(f32, u64)> {
        self.values
            .iter()
            .skip(feature)
            .step_by(self.features)
            .zip(&self.rows)
            .map(|(&value, &(_, copies))| (value, copies))
            .collect()
    }
}
