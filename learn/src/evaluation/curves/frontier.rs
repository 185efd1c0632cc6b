//! The curve of value against spend, if the money goes to the increments with the highest prices first.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use crate::evaluation::estimate::Z_95;
use crate::evaluation::ranking::{CURVE_POINTS, RankSum, Ranking, thinned};
use crate::numeric::merge::Merge;

/// What the policy spends and is worth, per row, if it stops buying at some price.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpendPoint {
    pub spend: f64,
    pub value: f64,
    /// Half the width of the 95% interval of the gain over the first point.
    pub margin: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct FrontierSums {
    weight: RankSum,
    spend: RankSum,
    value: RankSum,
    /// Of each row's weighted gain over its start.
    squared_gains: RankSum,
}

impl Add for FrontierSums {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            weight: self.weight + other.weight,
            spend: self.spend + other.spend,
            value: self.value + other.value,
            squared_gains: self.squared_gains + other.squared_gains,
        }
    }
}

/// What a row spends and is worth from some price down, in units of a bound on money.
#[derive(Clone, Copy)]
pub(super) struct FrontierStep {
    pub price: f32,
    pub spend: f64,
    pub value: f64,
}

/// Increments by their break-even price.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Frontier(Ranking<FrontierSums>);

impl Merge for Frontier {
    fn merge(&mut self, other: Self) {
        self.0.merge(other.0);
    }
}

impl Frontier {
    /// The price of the arm that a row starts at, which comes before every increment.
    pub(super) const STARTING_PRICE: f32 = f32::INFINITY;

    /// Adds one row, whose `steps` are by falling price.
    pub fn add(&mut self, weight: f64, start: FrontierStep, steps: impl Iterator<Item = FrontierStep>) {
        let at_start = FrontierSums {
            weight: RankSum::of(weight),
            spend: RankSum::of(weight * start.spend),
            value: RankSum::of(weight * start.value),
            squared_gains: RankSum::default(),
        };
        self.0.add(start.price, at_start);

        let squared_gain = |step: FrontierStep| {
            let gain = weight * (step.value - start.value);
            gain * gain
        };
        let mut before = start;
        for step in steps {
            let change = FrontierSums {
                weight: RankSum::default(),
                spend: RankSum::of(weight * (step.spend - before.spend)),
                value: RankSum::of(weight * (step.value - before.value)),
                squared_gains: RankSum::of(squared_gain(step) - squared_gain(before)),
            };
            self.0.add(step.price, change);
            before = step;
        }
    }

    pub fn points(&self, money_bound: f64, widening: f64) -> Vec<SpendPoint> {
        let per_row = |sums: FrontierSums| {
            let scale = money_bound / sums.weight.value();
            SpendPoint {
                spend: sums.spend.value() * scale,
                value: sums.value.value() * scale,
                margin: widening * Z_95 * sums.squared_gains.value().max(0.0).sqrt() * scale,
            }
        };
        let points: Vec<SpendPoint> = self.0.cumulative().map(per_row).collect();
        thinned(&points, CURVE_POINTS, |point| point.spend)
    }
}
