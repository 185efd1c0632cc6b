//! Budgets: which rows get a dearer arm when the money does not reach all.
//!
//! All rows' upgrades are put in one order, by falling price and then by a hash and the row's place, and are bought
//! until one does not fit. That one is found by narrowing a merged histogram, so rows are never collected.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::convex_hull::Increment;
use crate::data::arms::ArmId;
use crate::{Invalid, refuse};

/// Money in whole units of 10⁻¹², so that ten times 0.15 is exactly 1.5.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Money(u128);

impl Money {
    /// The amount as its shortest decimal text has it.
    pub fn of(amount: f64) -> Self {
        let text = amount.to_string();
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        Self(format!("{whole}{fraction:0<12.12}").parse().unwrap_or(0))
    }

    /// The cost of giving each arm to so many rows.
    pub fn spent(costs: &[f64], rows: &[u64]) -> Self {
        let each = costs
            .iter()
            .zip(rows)
            .map(|(&cost, &rows)| Self::of(cost).0.saturating_mul(rows.into()));
        Self(each.fold(0, u128::saturating_add))
    }

    pub fn amount(self) -> f64 {
        format!("{}e-12", self.0).parse().unwrap_or(f64::MAX)
    }
}

/// The bits of a key below the price, and below the hash.
const PRICE_SHIFT: u32 = 96;
const HASH_SHIFT: u32 = 48;

impl Increment {
    /// Its place in the order of buying. `place` is the row's split and its number within that.
    pub fn key(self, hash: u64, place: (u32, u32)) -> u128 {
        u128::from(!self.price.to_bits()) << PRICE_SHIFT
            | u128::from(hash >> 16) << HASH_SHIFT
            | u128::from(place.0) << 32
            | u128::from(place.1)
    }
}

/// Some scored rows' upgrades.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Increments {
    pub rows: u64,
    /// Each one's key, and the arms that it leads from and to.
    pub increments: Vec<(u128, ArmId, ArmId)>,
}

/// The keys among which the first upgrade that does not fit lies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    keys: RangeInclusive<u128>,
    /// Once the price is known, the share of the upgrades at that price which the money reaches.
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

    /// While the window spans several prices, no bucket holds part of one.
    fn shift(&self) -> u32 {
        let (low, high) = (*self.keys.start(), *self.keys.end());
        let shift = (128 - high.saturating_sub(low).leading_zeros()).saturating_sub(12);
        if low >> PRICE_SHIFT == high >> PRICE_SHIFT {
            shift
        } else {
            shift.max(PRICE_SHIFT)
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Bucket {
    cost: u128,
    first: u128,
    last: u128,
}

/// A histogram of the cost of the upgrades in a window.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CostHistogram {
    rows: u64,
    /// The cost of the upgrades before the window.
    before: u128,
    buckets: BTreeMap<u128, Bucket>,
}

/// How a budget was met.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cutoff {
    /// Upgrades with a lower key are bought.
    pub key: u128,
    pub tie_share: f64,
    rows: u64,
    budget: Money,
}

impl Cutoff {
    /// Whether every scored row could get an arm of this cost.
    pub fn reaches_all(&self, cost: f64) -> bool {
        Money::spent(&[cost], &[self.rows]) <= self.budget
    }

    /// What one more unit of money would have earned.
    pub fn shadow_price(&self) -> f32 {
        f32::from_bits(!((self.key >> PRICE_SHIFT) as u32))
    }
}

pub enum Narrowed {
    To(Window),
    Found(Cutoff),
}

impl CostHistogram {
    pub fn of(offers: &Increments, costs: &[f64], window: &Window) -> Self {
        let (costs, shift): (Vec<Money>, _) = (costs.iter().map(|&cost| Money::of(cost)).collect(), window.shift());
        let mut bids = Self {
            rows: offers.rows,
            ..Self::default()
        };
        for &(key, from, to) in &offers.increments {
            let cost = costs[to.index()].0 - costs[from.index()].0;
            if key < *window.keys.start() {
                bids.before = bids.before.saturating_add(cost);
            } else if key <= *window.keys.end() {
                bids.add(
                    key >> shift,
                    Bucket {
                        cost,
                        first: key,
                        last: key,
                    },
                );
            }
        }
        bids
    }

    fn add(&mut self, place: u128, new: Bucket) {
        let bucket = self.buckets.entry(place).or_insert(Bucket { cost: 0, ..new });
        let cost = bucket.cost.saturating_add(new.cost);
        *bucket = Bucket {
            cost,
            first: bucket.first.min(new.first),
            last: bucket.last.max(new.last),
        };
    }

    pub fn merge(&mut self, other: Self) {
        (self.rows, self.before) = (self.rows + other.rows, self.before.saturating_add(other.before));
        other
            .buckets
            .into_iter()
            .for_each(|(place, bucket)| self.add(place, bucket));
    }

    /// The next step, from the bids of all rows. `cheapest` is the cost of the arm that every row starts at.
    pub fn narrow(&self, window: &Window, budget: f64, cheapest: f64) -> Result<Narrowed, Invalid> {
        let least = Money::spent(&[cheapest], &[self.rows]);
        let Some(left) = Money::of(budget).0.checked_sub(least.0) else {
            refuse!(
                "decision.budget: {budget} is below {}, the cost of the cheapest arm for every row",
                least.amount()
            );
        };
        let mut left = left.saturating_sub(self.before);
        let found = |key, tie_share| {
            Narrowed::Found(Cutoff {
                key,
                tie_share,
                rows: self.rows,
                budget: Money::of(budget),
            })
        };
        for bucket in self.buckets.values() {
            if let Some(rest) = left.checked_sub(bucket.cost) {
                left = rest;
                continue;
            }
            let one_price = bucket.first >> PRICE_SHIFT == bucket.last >> PRICE_SHIFT;
            let tie_share = window
                .tie_share
                .or(one_price.then_some(left as f64 / bucket.cost as f64));
            return Ok(match tie_share {
                Some(tie_share) if bucket.first == bucket.last => found(bucket.first, tie_share),
                _ => Narrowed::To(Window {
                    keys: bucket.first..=bucket.last,
                    tie_share,
                }),
            });
        }
        Ok(found(u128::MAX, 1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn money_adds_as_decimals_do() {
        assert_eq!(Money::spent(&[0.15, 0.1], &[10, 3]), Money::of(1.8));
        assert_eq!(Money::spent(&[0.15], &[33_333]).amount(), 4999.95);
    }
}
