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
    /// Each arm's net value, if everyone gets it.
    pub(crate) arm_values: Vec<T>,
    /// Each arm's outcome less control's.
    pub effects: Vec<T>,
    pub(crate) policy_value: T,
    /// The policy's net value less the best single arm's.
    pub advantage: T,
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
        }
    }

    fn iter(&self) -> impl Iterator<Item = &T> {
        let by_arm = self.arm_values.iter().chain(&self.effects);
        by_arm.chain([&self.policy_value, &self.advantage])
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        let by_arm = self.arm_values.iter_mut().chain(&mut self.effects);
        by_arm.chain([&mut self.policy_value, &mut self.advantage])
    }

    fn map<U>(&self, convert: impl Fn(&T) -> U) -> Estimands<U> {
        Estimands {
            arm_values: self.arm_values.iter().map(&convert).collect(),
            effects: self.effects.iter().map(&convert).collect(),
            policy_value: convert(&self.policy_value),
            advantage: convert(&self.advantage),
        }
    }
}

/// One unit's weight W, and its weighted total S of each estimand.
pub(crate) struct UnitSums {
    pub weight: f64,
    pub totals: Estimands<f64>,
}

impl UnitSums {
    pub fn new(arms: usize) -> Self {
        Self {
            weight: 0.0,
            totals: Estimands::new(arms),
        }
    }

    pub fn clear(&mut self) {
        self.weight = 0.0;
        for total in self.totals.iter_mut() {
            *total = 0.0;
        }
    }
}

/// Sums over units of S, S² and WS.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Moments {
    totals: ExactSum,
    squared_totals: ExactSum,
    weighted_totals: ExactSum,
}

impl Moments {
    fn add(&mut self, total: f64, weight: f64) {
        self.totals.add(total);
        self.squared_totals.add(total * total);
        self.weighted_totals.add(weight * total);
    }

    fn merge(&mut self, other: &Self) {
        self.totals.merge(&other.totals);
        self.squared_totals.merge(&other.squared_totals);
        self.weighted_totals.merge(&other.weighted_totals);
    }
}

/// Sums over some of the holdout. They merge in any order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HoldoutTotals {
    units: u64,
    weights: ExactSum,
    squared_weights: ExactSum,
    moments: Estimands<Moments>,
    /// By arm. Control's stays empty.
    pub(super) curves: Vec<CurveAccumulator>,
    pub(super) frontier: Frontier,
}

impl HoldoutTotals {
    pub fn new(arms: usize) -> Self {
        Self {
            units: 0,
            weights: ExactSum::default(),
            squared_weights: ExactSum::default(),
            moments: Estimands::new(arms),
            curves: vec![CurveAccumulator::default(); arms],
            frontier: Frontier::default(),
        }
    }

    pub(super) fn add_unit(&mut self, unit: &UnitSums) {
        self.units += 1;
        self.weights.add(unit.weight);
        self.squared_weights.add(unit.weight * unit.weight);
        for (moments, &total) in self.moments.iter_mut().zip(unit.totals.iter()) {
            moments.add(total, unit.weight);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.units += other.units;
        self.weights.merge(&other.weights);
        self.squared_weights.merge(&other.squared_weights);
        for (mine, theirs) in self.moments.iter_mut().zip(other.moments.iter()) {
            mine.merge(theirs);
        }
        for (mine, theirs) in self.curves.iter_mut().zip(other.curves) {
            mine.merge(theirs);
        }
        self.frontier.merge(other.frontier);
    }

    /// The estimates, if there are the two units that a standard error needs.
    pub(super) fn estimates(&self) -> Option<Estimands<Estimate>> {
        (self.units >= 2).then(|| self.moments.map(|moments| self.estimate(moments)))
    }

    fn estimate(&self, moments: &Moments) -> Estimate {
        let weight = self.weights.value();
        let mean = moments.totals.value() / weight;
        // The sum over units of (S − mean × W)².
        let squared_residuals = moments.squared_totals.value() - 2.0 * mean * moments.weighted_totals.value()
            + mean * mean * self.squared_weights.value();
        Estimate {
            value: mean,
            standard_error: squared_residuals.max(0.0).sqrt() / weight,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_error_takes_a_units_rows_together() {
        let mut totals = HoldoutTotals::new(0);
        for (total, weight) in [(1.0 + 5.0 + 6.0, 3.0), (0.0, 1.0)] {
            let mut unit = UnitSums::new(0);
            unit.weight = weight;
            unit.totals.policy_value = total;
            totals.add_unit(&unit);
        }

        // The mean is 3, so the units lie 3 above and 3 below it.
        let expected = Estimate {
            value: 3.0,
            standard_error: 18f64.sqrt() / 4.0,
        };
        assert_eq!(totals.estimates().unwrap().policy_value, expected);
    }
}
