//! Sums over the holdout, and the means and standard errors that follow from them.
//!
//! The rows of a unit are not independent, so a standard error is clustered: it takes them together.

use serde::{Deserialize, Serialize};

use super::frontier::Frontier;
use super::qini::CurveAccumulator;
use super::summary::Estimate;
use crate::numeric::exact_sum::ExactSum;

/// A `T` for each of the means that an evaluation estimates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Estimands<T> {
    /// Each arm's net value, if everyone gets it who is eligible.
    pub(crate) arm_values: Vec<T>,
    /// Each arm's outcome less control's, among the eligible.
    pub effects: Vec<T>,
    pub(crate) policy_value: T,
    /// The policy's net value less the best single arm's.
    pub advantage: T,
    /// What the policy spends.
    pub spend: T,
}

impl<T> Estimands<T> {
    pub fn new(arms: usize) -> Self
    where
        T: Clone + Default,
    {
        Self {
            arm_values: vec![T::default(); arms],
            effects: vec![T::default(); arms],
            policy_value: T::default(),
            advantage: T::default(),
            spend: T::default(),
        }
    }

    fn iter(&self) -> impl Iterator<Item = &T> {
        let by_arm = self.arm_values.iter().chain(&self.effects);
        by_arm.chain([&self.policy_value, &self.advantage, &self.spend])
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        let by_arm = self.arm_values.iter_mut().chain(&mut self.effects);
        by_arm.chain([&mut self.policy_value, &mut self.advantage, &mut self.spend])
    }

    fn map<U>(&self, convert: impl Fn(&T) -> U) -> Estimands<U> {
        Estimands {
            arm_values: self.arm_values.iter().map(&convert).collect(),
            effects: self.effects.iter().map(&convert).collect(),
            policy_value: convert(&self.policy_value),
            advantage: convert(&self.advantage),
            spend: convert(&self.spend),
        }
    }
}

/// The weight W of one unit's rows that count for an estimand, and their weighted total S.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct UnitSum {
    weight: f64,
    total: f64,
}

impl UnitSum {
    #[inline]
    pub fn add(&mut self, weight: f64, value: f64) {
        self.weight += weight;
        self.total += weight * value;
    }
}

/// Sums over units of W, W², S, S² and WS.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Moments {
    weights: ExactSum,
    squared_weights: ExactSum,
    totals: ExactSum,
    squared_totals: ExactSum,
    weighted_totals: ExactSum,
}

impl Moments {
    fn add(&mut self, UnitSum { weight, total }: UnitSum) {
        self.weights.add(weight);
        self.squared_weights.add(weight * weight);
        self.totals.add(total);
        self.squared_totals.add(total * total);
        self.weighted_totals.add(weight * total);
    }

    fn merge(&mut self, other: &Self) {
        self.weights.merge(&other.weights);
        self.squared_weights.merge(&other.squared_weights);
        self.totals.merge(&other.totals);
        self.squared_totals.merge(&other.squared_totals);
        self.weighted_totals.merge(&other.weighted_totals);
    }

    /// It is zero if no row counts.
    fn estimate(&self) -> Estimate {
        let weight = self.weights.value().max(f64::MIN_POSITIVE);
        let mean = self.totals.value() / weight;
        // The sum over units of (S − mean × W)².
        let squared_residuals = self.squared_totals.value() - 2.0 * mean * self.weighted_totals.value()
            + mean * mean * self.squared_weights.value();
        Estimate {
            value: mean,
            standard_error: squared_residuals.max(0.0).sqrt() / weight,
        }
    }
}

/// Sums over some of the holdout. They merge in any order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HoldoutTotals {
    units: u64,
    moments: Estimands<Moments>,
    /// By arm, the rows that got it and are eligible for it.
    pub(super) arm_rows: Vec<u64>,
    /// Of the size of what a unit of outcome is worth, over rows.
    pub(super) outcome_values: ExactSum,
    pub(super) rows: u64,
    /// By arm. Control's stays empty.
    pub(super) curves: Vec<CurveAccumulator>,
    pub(super) frontier: Frontier,
}

impl HoldoutTotals {
    pub fn new(arms: usize) -> Self {
        Self {
            units: 0,
            moments: Estimands::new(arms),
            arm_rows: vec![0; arms],
            outcome_values: ExactSum::default(),
            rows: 0,
            curves: vec![CurveAccumulator::default(); arms],
            frontier: Frontier::default(),
        }
    }

    /// Adds a unit's sums, and clears them for the next.
    pub(super) fn take_unit(&mut self, unit: &mut Estimands<UnitSum>) {
        self.units += 1;
        for (moments, sum) in self.moments.iter_mut().zip(unit.iter_mut()) {
            moments.add(std::mem::take(sum));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.units += other.units;
        for (mine, theirs) in self.moments.iter_mut().zip(other.moments.iter()) {
            mine.merge(theirs);
        }
        for (mine, theirs) in self.arm_rows.iter_mut().zip(other.arm_rows) {
            *mine += theirs;
        }
        self.outcome_values.merge(&other.outcome_values);
        self.rows += other.rows;
        for (mine, theirs) in self.curves.iter_mut().zip(other.curves) {
            mine.merge(theirs);
        }
        self.frontier.merge(other.frontier);
    }

    /// The estimates, if there are the two units that a standard error needs.
    pub(super) fn estimates(&self) -> Option<Estimands<Estimate>> {
        (self.units >= 2).then(|| self.moments.map(Moments::estimate))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_error_takes_a_units_rows_together() {
        let mut totals = HoldoutTotals::new(0);
        let mut unit = Estimands::<UnitSum>::new(0);
        for values in [&[1.0, 5.0, 6.0][..], &[0.0]] {
            for &value in values {
                unit.policy_value.add(1.0, value);
            }
            totals.take_unit(&mut unit);
        }

        // The mean is 3, so the units lie 3 above and 3 below it.
        let expected = Estimate {
            value: 3.0,
            standard_error: 18f64.sqrt() / 4.0,
        };
        assert_eq!(totals.estimates().unwrap().policy_value, expected);
    }
}
