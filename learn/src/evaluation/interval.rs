//! From the sums of a mean to its 95% interval.
//!
//! The variance is clustered by unit. Four things widen it past 1.96 standard errors, and each fades as data grows:
//!
//! - Few units, or uneven weights: Student's t, with Satterthwaite's degrees of freedom from the weights alone.
//! - Few events: outcomes that are skewed may have failed to show their long side, so the interval reaches further that
//!   way. For a rare 0/1 outcome this is Wilson's interval.
//! - Folds: their policies share training rows, so their errors go together as far as the policies are unstable.
//! - Arms that some rows had no chance of: any outcome that was seen is allowed there (Manski's bounds).

use serde::{Deserialize, Serialize};

use super::estimate::{Estimate, Z_95};

/// Below this many effective units, their own spread is no guide to the variance.
const FEW_UNITS: f64 = 10.0;
/// Inverse propensities that fall short by this many deviations, and by this share, show rows that had no chance.
const SHORTFALL_DEVIATIONS: f64 = 4.0;
pub(super) const ROUNDING_OF_PROPENSITIES: f64 = 0.05;

/// The rows that the models behind a mean were fitted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FittedOn {
    /// Its own, at least for each arm's mean.
    SameRows,
    OtherRows,
    /// For each of so many folds, the rest.
    OtherFolds(u32),
}

/// What all rows show of an outcome.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct OutcomeShape {
    pub lowest: f64,
    pub mean: f64,
    pub highest: f64,
    /// Of what the outcome model leaves.
    pub variance: f64,
    /// Its third moment over its second: the size of a rare event, and zero if the noise is symmetric.
    pub jump: f64,
}

/// How far a mean rests on outcomes that were seen, in the arms that raise it or in those that lower it.
///
/// Each row has a coefficient on its outcome. `seen` sums them, and `wanted` what they would sum to on average.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Support {
    pub wanted: f64,
    /// The part of it in rows that are known to have had no chance of the arm.
    pub impossible: f64,
    pub seen: f64,
    pub row_squares: f64,
    pub unit_squares: f64,
    pub unit_fourth_powers: f64,
    /// Over units, of the square of seen less wanted.
    pub squared_misses: f64,
}

impl Support {
    /// Kish's effective sample size.
    pub fn effective_rows(self) -> f64 {
        ratio(self.seen * self.seen, self.row_squares)
    }

    fn effective_units(self) -> f64 {
        ratio(self.seen * self.seen, self.unit_squares)
    }

    /// The part of what is wanted that no outcome speaks for.
    pub fn lacking(self) -> f64 {
        if self.seen == 0.0 {
            return self.wanted;
        }
        let shortfall = self.wanted - self.seen;
        // The noise is what it would be if nothing were lacking.
        let noise = (self.squared_misses * self.wanted / self.seen).sqrt();
        if shortfall > SHORTFALL_DEVIATIONS * noise && shortfall > ROUNDING_OF_PROPENSITIES * self.wanted {
            shortfall.max(self.impossible)
        } else {
            self.impossible
        }
    }

    pub fn lacking_share(self) -> f64 {
        ratio(self.lacking(), self.wanted)
    }

    /// How far one more event moves the sum, for an event of size 1.
    fn step(self) -> f64 {
        ratio(self.row_squares, self.seen)
    }
}

/// Sums over units, with W a unit's weight and S its weighted total.
#[derive(Clone, Copy, Debug)]
pub(super) struct MeanSums {
    pub weight: f64,
    pub squared_weights: f64,
    pub total: f64,
    pub squared_totals: f64,
    /// Of W × S.
    pub weighted_totals: f64,
    /// Of the squares of how S differs between a fold's policy and the one fitted on all rows.
    pub squared_shifts: f64,
    pub rising: Support,
    pub falling: Support,
}

/// Zero where there is nothing to divide by.
pub(super) fn ratio(numerator: f64, denominator: f64) -> f64 {
    if denominator > 0.0 {
        numerator / denominator
    } else {
        0.0
    }
}

/// The 97.5th percentile of Student's t, as a series in one over its degrees of freedom, which must be at least 1.
///
/// The first four terms are Cornish and Fisher's, and the last makes it exact at 1.
fn student_95(degrees_of_freedom: f64) -> f64 {
    const SERIES: [f64; 5] = [2.372_272, 2.822_499, 2.555_850, 1.589_534, 1.406];
    let add_term = |later: f64, term: &f64| (later + term) / degrees_of_freedom;
    Z_95 + SERIES.iter().rev().fold(0.0, add_term)
}

/// Makes up for residuals that are measured from their own mean. It is at most 2.
fn bessel(units: f64) -> f64 {
    let units = units.max(2.0);
    units / (units - 1.0)
}

impl MeanSums {
    fn sides(&self) -> impl Iterator<Item = Support> {
        [self.rising, self.falling].into_iter().filter(|side| side.seen > 0.0)
    }

    fn effective_units(&self) -> f64 {
        ratio(self.weight * self.weight, self.squared_weights)
    }

    /// The units that the mean is over, if none of them got the arm that it subtracts. Otherwise 0.
    pub fn units_without_comparison(&self) -> f64 {
        if self.falling.seen == 0.0 && self.falling.wanted > 0.0 {
            self.effective_units() * self.falling.wanted / self.weight
        } else {
            0.0
        }
    }

    /// The sides whose residuals are measured from their own mean, so that a few heavy units can hide their error.
    /// Against a model of other rows, such a unit widens the interval by as much as it moves the estimate.
    fn centred_sides(&self, fitted_on: FittedOn) -> impl Iterator<Item = Support> {
        self.sides().filter(move |_| fitted_on != FittedOn::OtherRows)
    }

    fn degrees_of_freedom(&self, fitted_on: FittedOn) -> f64 {
        let mut variance = 0.0;
        let mut variance_of_variance = 0.0;
        for side in self.centred_sides(fitted_on) {
            let squared = side.unit_squares * side.unit_squares;
            variance += side.unit_squares;
            variance_of_variance += squared / (ratio(squared, side.unit_fourth_powers) - 1.0).max(1.0);
        }
        let of_units = self.effective_units() - 1.0;
        if variance_of_variance > 0.0 {
            (variance * variance / variance_of_variance).min(of_units).max(1.0)
        } else {
            of_units.max(1.0)
        }
    }

    /// Of the total, from the units' own spread.
    fn clustered_variance(&self, fitted_on: FittedOn) -> f64 {
        let mean = ratio(self.total, self.weight);
        let residuals = self.squared_totals - 2.0 * mean * self.weighted_totals + mean * mean * self.squared_weights;
        let corrected = self
            .centred_sides(fitted_on)
            .map(|side| side.unit_squares * bessel(side.effective_units()));
        let by_sides = ratio(corrected.sum(), self.sides().map(|side| side.unit_squares).sum());
        residuals.max(0.0) * by_sides.max(bessel(self.effective_units()))
    }

    /// A few units can agree by luck, so what rests on a few is no surer than if their rows were independent.
    fn least_variance(&self, shape: &OutcomeShape) -> f64 {
        if self.sides().any(|side| side.effective_units() < FEW_UNITS) {
            shape.variance * (self.rising.row_squares + self.falling.row_squares)
        } else {
            0.0
        }
    }

    pub fn estimate(&self, shape: &OutcomeShape, fitted_on: FittedOn) -> Estimate {
        let clustered = self.clustered_variance(fitted_on);
        let folds = match fitted_on {
            FittedOn::OtherFolds(folds) => folds,
            FittedOn::SameRows | FittedOn::OtherRows => 1,
        };
        // A jackknife over folds, for choices that flip. Dependence between folds can at most double the variance.
        let dependence = (f64::from(folds - 1).sqrt() * self.squared_shifts).min(clustered);
        let variance = clustered + dependence;
        let least_variance = self.least_variance(shape);
        let margin =
            (student_95(self.degrees_of_freedom(fitted_on)) * variance.sqrt()).max(Z_95 * least_variance.sqrt());

        // How far the total may be off, in the direction in which the outcomes of `along` push it.
        let reach = |along: Support, against: Support| {
            let event = (shape.jump * along.step()).max(-shape.jump * against.step());
            let offset = Z_95 * Z_95 * event / 2.0;
            let unseen =
                along.lacking() * (shape.highest - shape.mean) + against.lacking() * (shape.mean - shape.lowest);
            offset + libm::hypot(margin, offset) + unseen.max(0.0)
        };
        let unseen_error = (self.rising.lacking() + self.falling.lacking()) * shape.variance.sqrt();
        let error = libm::hypot(variance.max(least_variance).sqrt(), unseen_error);
        let per_row = |total: f64| ratio(total, self.weight);
        Estimate {
            value: per_row(self.total),
            standard_error: per_row(error),
            low: per_row(self.total - reach(self.falling, self.rising).max(Z_95 * error)),
            high: per_row(self.total + reach(self.rising, self.falling).max(Z_95 * error)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quantiles_of_t_are_those_of_the_tables() {
        for (degrees, quantile) in [(1.0, 12.706), (2.0, 4.303), (4.0, 2.776), (9.0, 2.262), (100.0, 1.984)] {
            assert!((student_95(degrees) / quantile - 1.0).abs() < 0.003, "{degrees}");
        }
    }
}
