//! The allocation of a budget: the greedy solution of a multiple-choice knapsack.
//!
//! Every row starts at its cheapest arm. All rows' increments are put in one order, by falling price and then by a hash
//! and the row's place, and are bought until one does not fit. That one is the [`Cutoff`].

use serde::{Deserialize, Serialize};

use super::convex_hull::Increment;
use super::money::Money;
use crate::data::arms::ArmId;

// A key holds, from its highest bits down: the price (32 bits), the top of the row's hash (48), the input split (16)
// and the row's number within that (32).
pub(super) const PRICE_SHIFT: u32 = 96;
const HASH_SHIFT: u32 = 48;
const INPUT_SPLIT_SHIFT: u32 = 32;
const DROPPED_HASH_BITS: u32 = u64::BITS - (PRICE_SHIFT - HASH_SHIFT);

/// What tells a row from others whose increments have the same price.
#[derive(Clone, Copy, Debug, Default)]
pub struct RowIdentity {
    pub hash: u64,
    pub input_split: u32,
    /// The row's number within its input split.
    pub number: u32,
}

impl Increment {
    /// Its place in the order of buying.
    pub fn key(self, row: RowIdentity) -> u128 {
        // Prices are positive, so their inverted bits rise as they fall.
        u128::from(!self.price.to_bits()) << PRICE_SHIFT
            | u128::from(row.hash >> DROPPED_HASH_BITS) << HASH_SHIFT
            | u128::from(row.input_split) << INPUT_SPLIT_SHIFT
            | u128::from(row.number)
    }
}

pub(super) fn same_price(key: u128, other: u128) -> bool {
    key >> PRICE_SHIFT == other >> PRICE_SHIFT
}

/// An increment with its place in the order of buying.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct KeyedIncrement {
    pub key: u128,
    pub from: ArmId,
    pub to: ArmId,
}

/// Some scored rows' increments.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Increments {
    pub rows: u64,
    pub increments: Vec<KeyedIncrement>,
}

impl Increments {
    pub fn add_row(&mut self, row: RowIdentity, increments: &[Increment]) {
        self.rows += 1;
        self.increments
            .extend(increments.iter().map(|increment| KeyedIncrement {
                key: increment.key(row),
                from: increment.from,
                to: increment.to,
            }));
    }
}

/// Where a budget runs out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cutoff {
    /// Increments with a lower key are bought.
    pub key: u128,
    /// The share of the increments at the shadow price which the money reaches.
    pub(crate) tie_share: f64,
    pub(super) scored_rows: u64,
    pub(super) budget: Money,
}

impl Cutoff {
    /// Whether every scored row could get an arm of this cost.
    pub(crate) fn reaches_all(&self, cost: f64) -> bool {
        Money::of(cost).times(self.scored_rows) <= self.budget
    }

    /// What one more unit of money would have earned.
    pub fn shadow_price(&self) -> f32 {
        f32::from_bits(!((self.key >> PRICE_SHIFT) as u32))
    }
}
