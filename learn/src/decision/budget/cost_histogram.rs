//! The search for a budget's [`Cutoff`], which never collects the rows.
//!
//! Each pass sums the increments' costs by key over a window of keys, merges those histograms, and narrows the window
//! to the bucket in which the money runs out.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::allocation::{Cutoff, Increments, KeyedIncrement, PRICE_SHIFT, same_price};
use crate::decision::money::Money;

/// A window is divided into about 2¹² buckets.
const BUCKET_BITS: u32 = 12;

/// The keys among which the first increment that does not fit lies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    keys: RangeInclusive<u128>,
    /// Once the price is known, the share of the increments at that price which the money reaches.
    tie_share: Option<f64>,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            keys: 0..=u128::MAX,
            tie_share: None,
        }
    }
}

impl Window {
    /// No search takes more passes: each settles at least eleven bits of the key, or the price.
    pub const PASSES: usize = 16;

    /// How many low bits the keys of one bucket may differ in.
    fn bucket_shift(&self) -> u32 {
        let low = *self.keys.start();
        let high = *self.keys.end();
        let width_bits = u128::BITS - high.saturating_sub(low).leading_zeros();
        let shift = width_bits.saturating_sub(BUCKET_BITS);
        if same_price(low, high) {
            shift
        } else {
            // While the window spans several prices, no bucket holds part of one.
            shift.max(PRICE_SHIFT)
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Bucket {
    cost: Money,
    first_key: u128,
    last_key: u128,
}

impl Bucket {
    fn merge(&mut self, other: Self) {
        self.cost = self.cost.saturating_add(other.cost);
        self.first_key = self.first_key.min(other.first_key);
        self.last_key = self.last_key.max(other.last_key);
    }
}

/// What one pass finds.
pub enum Narrowed {
    To(Window),
    Found(Cutoff),
}

/// A histogram of the cost of the increments in a window.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CostHistogram {
    cost_before_window: Money,
    buckets: BTreeMap<u128, Bucket>,
}

impl CostHistogram {
    pub fn of(increments: &Increments, window: &Window) -> Self {
        let shift = window.bucket_shift();
        let mut histogram = Self::default();
        for &KeyedIncrement { key, cost } in &increments.0 {
            if key < *window.keys.start() {
                histogram.cost_before_window = histogram.cost_before_window.saturating_add(cost);
            } else if key <= *window.keys.end() {
                let bucket = Bucket {
                    cost,
                    first_key: key,
                    last_key: key,
                };
                histogram.add(key >> shift, bucket);
            }
        }
        histogram
    }

    fn add(&mut self, place: u128, bucket: Bucket) {
        self.buckets
            .entry(place)
            .and_modify(|present| present.merge(bucket))
            .or_insert(bucket);
    }

    pub fn merge(&mut self, other: Self) {
        self.cost_before_window = self.cost_before_window.saturating_add(other.cost_before_window);
        for (place, bucket) in other.buckets {
            self.add(place, bucket);
        }
    }

    /// Ends a pass, given the histogram of all rows and the money that there is for increments.
    pub fn narrow(&self, window: &Window, money: Money) -> Narrowed {
        let found = |key, tie_share| Narrowed::Found(Cutoff { key, tie_share });
        let mut left = money.saturating_sub(self.cost_before_window);
        for bucket in self.buckets.values() {
            if let Some(rest) = left.checked_sub(bucket.cost) {
                left = rest;
                continue;
            }

            // The first bucket to hold just one price holds all of that price's increments.
            let mut tie_share = window.tie_share;
            if tie_share.is_none() && same_price(bucket.first_key, bucket.last_key) {
                tie_share = Some(left.share_of(bucket.cost));
            }
            return match tie_share {
                Some(share) if bucket.first_key == bucket.last_key => found(bucket.first_key, share),
                _ => Narrowed::To(Window {
                    keys: bucket.first_key..=bucket.last_key,
                    tie_share,
                }),
            };
        }

        // The money reaches every increment, and this key stands for a shadow price of zero.
        found(u128::MAX, 1.0)
    }
}
