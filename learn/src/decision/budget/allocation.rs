//! The allocation of a budget: the greedy solution of a multiple-choice knapsack.
//!
//! Every row starts at its cheapest arm. All rows' increments are put in one order, by falling price and then by a hash
//! and the row's place, and are bought until one does not fit. That one is the [`Cutoff`].

use serde::{Deserialize, Serialize};

use super::convex_hull::{ConvexHull, Increment};
use crate::decision::menu::RowMenu;
use crate::decision::money::Money;
use crate::decision::{RowIdentity, ScoredPlace};
use crate::numeric::hash::{Draw, Purpose};

// A key holds, from its highest bits down: the price (32 bits), the top of the row's hash (48), the input split (16)
// and the row's number within that (32).
pub(super) const PRICE_SHIFT: u32 = 96;
const HASH_SHIFT: u32 = 48;
const INPUT_SPLIT_SHIFT: u32 = 32;
const DROPPED_HASH_BITS: u32 = u64::BITS - (PRICE_SHIFT - HASH_SHIFT);

impl Increment {
    /// Its place in the order of buying.
    fn key(&self, hash: u64, place: ScoredPlace) -> u128 {
        // Prices are positive, so their inverted bits rise as they fall.
        u128::from(!self.price.to_bits()) << PRICE_SHIFT
            | u128::from(hash >> DROPPED_HASH_BITS) << HASH_SHIFT
            | u128::from(place.input_split) << INPUT_SPLIT_SHIFT
            | u128::from(place.number)
    }
}

pub(super) fn same_price(key: u128, other: u128) -> bool {
    key >> PRICE_SHIFT == other >> PRICE_SHIFT
}

/// An increment with its place in the order of buying.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct KeyedIncrement {
    pub key: u128,
    pub cost: Money,
}

/// Some scored rows' increments.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Increments(pub Vec<KeyedIncrement>);

impl Increments {
    /// Adds a row's, by way of a `hull` that is built anew.
    pub fn add_row(&mut self, hull: &mut ConvexHull, menu: RowMenu, hash: u64, place: ScoredPlace) {
        hull.build(menu.offers());
        self.0.extend(hull.increments().iter().map(|increment| KeyedIncrement {
            key: increment.key(hash, place),
            cost: menu.money(increment.to).saturating_sub(menu.money(increment.from)),
        }));
    }
}

/// Where a budget runs out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cutoff {
    /// Increments with a lower key are bought.
    pub key: u128,
    /// The share of the increments at the shadow price which the money reaches.
    pub(super) tie_share: f64,
}

impl Cutoff {
    /// Increments above the shadow price are bought, and those below are not. Of the ties, which lie at that very price,
    /// a row with a place gets those that the money reached, and other rows the same share by their hash.
    #[inline]
    pub(crate) fn buys(&self, increment: &Increment, row: RowIdentity) -> bool {
        match row.place {
            Some(place) => increment.key(row.hash, place) < self.key,
            None if increment.price == self.shadow_price() => {
                Draw::new(0, Purpose::Ties).of(row.hash) < Draw::cutoff(self.tie_share)
            }
            None => increment.price > self.shadow_price(),
        }
    }

    /// What one more unit of money would have earned.
    pub fn shadow_price(&self) -> f32 {
        f32::from_bits(!((self.key >> PRICE_SHIFT) as u32))
    }
}
