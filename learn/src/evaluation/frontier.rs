//! The curve of value against spend, if the money goes to the increments with the highest prices first.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use super::ranking::{CURVE_POINTS, RankSum, Ranking, thinned};

/// What the policy spends and is worth, per row, if it stops buying at some price.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpendPoint {
    pub spend: f64,
    pub value: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct FrontierSums {
    weight: RankSum,
    spend: RankSum,
    value: RankSum,
}

impl Add for FrontierSums {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            weight: self.weight + other.weight,
            spend: self.spend + other.spend,
            value: self.value + other.value,
        }
    }
}

/// Increments by their break-even price.
///
/// Each `money_bound` is the same bound on costs and on what an outcome is worth.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Frontier(Ranking<FrontierSums>);

impl Frontier {
    /// The price of the arm that a row starts at, which comes before every increment.
    pub(crate) const STARTING_PRICE: f32 = f32::INFINITY;

    /// Adds what is spent and gained at `price` for one row.
    pub fn add(&mut self, money_bound: f64, price: f32, weight: f64, change: SpendPoint) {
        // A row's weight counts once.
        let new_weight = if price == Self::STARTING_PRICE { weight } else { 0.0 };
        let sums = FrontierSums {
            weight: RankSum::of(new_weight),
            spend: RankSum::of(weight * change.spend / money_bound),
            value: RankSum::of(weight * change.value / money_bound),
        };
        self.0.add(price, sums);
    }

    pub fn merge(&mut self, other: Self) {
        self.0.merge(other.0);
    }

    pub fn points(&self, money_bound: f64) -> Vec<SpendPoint> {
        let per_row = |sums: FrontierSums| SpendPoint {
            spend: sums.spend.value() * money_bound / sums.weight.value(),
            value: sums.value.value() * money_bound / sums.weight.value(),
        };
        let points: Vec<SpendPoint> = self.0.cumulative().map(per_row).collect();
        thinned(&points, CURVE_POINTS, |point| point.spend)
    }
}
