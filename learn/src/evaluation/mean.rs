//! The weighted mean of a contrast between arms, summed by unit: the rows of a unit are not independent.

use serde::{Deserialize, Serialize};

use super::estimate::Estimate;
use super::interval::{FittedOn, MeanSums, OutcomeShape, Support};
use crate::merge_by_field;
use crate::numeric::exact_sum::ExactSum;
use crate::numeric::merge::Merge;

/// A row's place in the sample.
#[derive(Clone, Copy, Debug)]
pub(super) struct SampledAs {
    /// The rows of a unit share it, and are adjacent.
    pub key: u64,
    pub weight: f64,
    /// How many independent, identical rows it stands for. Its weight is that of them all.
    pub copies: f64,
}

/// A part of a [`Support`].
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Coefficients {
    pub wanted: f64,
    pub impossible: f64,
    pub seen: f64,
}

/// What one row gives to a mean.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RowContrast {
    pub value: f64,
    /// Under folds, how much more that is than by the policy fitted on all rows.
    pub shift: f64,
    pub rising: Coefficients,
    pub falling: Coefficients,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct UnitSide {
    sums: Coefficients,
    row_squares: f64,
}

impl UnitSide {
    #[inline]
    fn add(&mut self, weight: f64, row: Coefficients) {
        let seen = weight * row.seen;
        self.sums.wanted += weight * row.wanted;
        self.sums.impossible += weight * row.impossible;
        self.sums.seen += seen;
        self.row_squares += seen * seen;
    }
}

/// The weighted sums of the unit whose rows are being added.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct OpenUnit {
    key: u64,
    copies: f64,
    weight: f64,
    total: f64,
    shift: f64,
    rising: UnitSide,
    falling: UnitSide,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct SupportSums {
    wanted: ExactSum,
    impossible: ExactSum,
    seen: ExactSum,
    row_squares: ExactSum,
    unit_squares: ExactSum,
    unit_fourth_powers: ExactSum,
    squared_misses: ExactSum,
}

merge_by_field!(SupportSums {
    wanted,
    impossible,
    seen,
    row_squares,
    unit_squares,
    unit_fourth_powers,
    squared_misses,
});

impl SupportSums {
    #[inline]
    fn add(&mut self, side: UnitSide, per_copy: f64) {
        let Coefficients {
            wanted,
            impossible,
            seen,
        } = side.sums;
        if wanted == 0.0 {
            return;
        }
        let square = seen * seen * per_copy;
        self.wanted.add(wanted);
        self.impossible.add(impossible);
        self.seen.add(seen);
        self.row_squares.add(side.row_squares * per_copy);
        self.unit_squares.add(square);
        self.unit_fourth_powers.add(square * square * per_copy);
        self.squared_misses.add((seen - wanted) * (seen - wanted) * per_copy);
    }

    fn value(&self) -> Support {
        Support {
            wanted: self.wanted.value(),
            impossible: self.impossible.value(),
            seen: self.seen.value(),
            row_squares: self.row_squares.value(),
            unit_squares: self.unit_squares.value(),
            unit_fourth_powers: self.unit_fourth_powers.value(),
            squared_misses: self.squared_misses.value(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct ClosedUnits {
    weight: ExactSum,
    squared_weights: ExactSum,
    total: ExactSum,
    squared_totals: ExactSum,
    weighted_totals: ExactSum,
    squared_shifts: ExactSum,
    rising: SupportSums,
    falling: SupportSums,
}

merge_by_field!(ClosedUnits {
    weight,
    squared_weights,
    total,
    squared_totals,
    weighted_totals,
    squared_shifts,
    rising,
    falling,
});

impl ClosedUnits {
    #[inline]
    fn add(&mut self, unit: OpenUnit) {
        if unit.weight == 0.0 {
            return;
        }
        // The squares of several equal parts add up to less than the square of the whole.
        let per_copy = 1.0 / unit.copies;
        self.weight.add(unit.weight);
        self.squared_weights.add(unit.weight * unit.weight * per_copy);
        self.total.add(unit.total);
        self.squared_totals.add(unit.total * unit.total * per_copy);
        self.weighted_totals.add(unit.weight * unit.total * per_copy);
        // Copies fall in one fold together, so they shift as one.
        self.squared_shifts.add(unit.shift * unit.shift);
        self.rising.add(unit.rising, per_copy);
        self.falling.add(unit.falling, per_copy);
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Mean {
    open: OpenUnit,
    closed: ClosedUnits,
}

impl Merge for Mean {
    fn merge(&mut self, other: Self) {
        self.closed.merge(other.closed);
        self.closed.add(other.open);
    }
}

impl Mean {
    #[inline]
    pub fn add(&mut self, row: SampledAs, contrast: RowContrast) {
        if row.key != self.open.key {
            self.closed.add(std::mem::take(&mut self.open));
        }
        let unit = &mut self.open;
        unit.key = row.key;
        unit.copies = row.copies;
        unit.weight += row.weight;
        unit.total += row.weight * contrast.value;
        unit.shift += row.weight * contrast.shift;
        unit.rising.add(row.weight, contrast.rising);
        unit.falling.add(row.weight, contrast.falling);
    }

    pub fn sums(&self) -> MeanSums {
        let mut units = self.closed.clone();
        units.add(self.open);
        MeanSums {
            weight: units.weight.value(),
            squared_weights: units.squared_weights.value(),
            total: units.total.value(),
            squared_totals: units.squared_totals.value(),
            weighted_totals: units.weighted_totals.value(),
            squared_shifts: units.squared_shifts.value(),
            rising: units.rising.value(),
            falling: units.falling.value(),
        }
    }

    /// None if no row counts.
    pub fn estimate(&self, shape: &OutcomeShape, fitted_on: FittedOn) -> Option<Estimate> {
        let sums = self.sums();
        (sums.weight > 0.0).then(|| sums.estimate(shape, fitted_on))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean of some outcomes, each with its unit and its copies.
    fn mean_of(rows: impl Iterator<Item = (u64, f64, f64)>, shape: OutcomeShape) -> Estimate {
        let mut mean = Mean::default();
        for (key, copies, value) in rows {
            let rising = Coefficients {
                wanted: 1.0,
                impossible: 0.0,
                seen: 1.0,
            };
            let row = SampledAs {
                key,
                weight: copies,
                copies,
            };
            let contrast = RowContrast {
                value,
                rising,
                ..RowContrast::default()
            };
            mean.add(row, contrast);
        }
        mean.estimate(&shape, FittedOn::SameRows).unwrap()
    }

    #[test]
    fn equal_units_get_the_t_interval_of_their_means() {
        let rows = (0..50).map(|row| (row / 10, 1.0, (row / 10) as f64));
        let estimate = mean_of(rows, OutcomeShape::default());
        assert_eq!(estimate.value, 2.0);
        assert!((estimate.standard_error - 0.5_f64.sqrt()).abs() < 1e-12);
        assert!((estimate.high - 3.963).abs() < 0.002, "{estimate:?}");
    }

    #[test]
    fn no_events_leave_the_upper_end_of_wilsons_interval() {
        let rare = OutcomeShape {
            jump: 1.0,
            ..OutcomeShape::default()
        };
        let estimate = mean_of((0..1000).map(|row| (row, 1.0, 0.0)), rare);
        assert_eq!(estimate.low, 0.0);
        assert!((estimate.high - 0.003_83).abs() < 2e-5, "{estimate:?}");
    }

    #[test]
    fn copies_count_as_the_rows_that_they_stand_for() {
        let shape = OutcomeShape::default();
        let apart = mean_of((0..400).map(|row| (row, 1.0, (row / 100) as f64)), shape);
        let together = mean_of((0..4).map(|row| (row, 100.0, row as f64)), shape);
        assert!((apart.high - together.high).abs() < 1e-12, "{apart:?} {together:?}");
    }
}
