//! An order-free sample: the distinct rows with the smallest hashes, and how often each occurs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    capacity: usize,
    rows: BTreeMap<u64, (u64, Vec<f32>)>,
    /// Rows with a larger hash can no longer enter.
    cutoff: u64,
}

impl Sample {
    pub fn new(features: usize) -> Self {
        let capacity = ((1 << 20) / features.max(1)).clamp(1 << 10, 1 << 14);
        Self { capacity, rows: BTreeMap::new(), cutoff: u64::MAX }
    }

    #[inline]
    pub fn add(&mut self, hash: u64, copies: u64, values: impl FnOnce() -> Vec<f32>) {
        if hash > self.cutoff {
            return;
        }
        self.rows.entry(hash).or_insert_with(|| (0, values())).0 += copies;
        if self.rows.len() > self.capacity {
            self.rows.pop_last();
            self.cutoff = self.rows.last_key_value().map_or(u64::MAX, |(&hash, _)| hash);
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (hash, (copies, values)) in other.rows {
            self.add(hash, copies, || values);
        }
    }

    /// One feature's sampled values, with the rows that each stands for.
    pub fn values(&self, feature: usize) -> Vec<(f32, u64)> {
        self.rows.values().map(|(copies, values)| (values[feature], *copies)).collect()
    }
}
