//! What all rows show of an experiment's design, before any model is fitted.
//!
//! If p is the chance of the arm that a row got, then for each arm [got it] / p has a mean of 1 over the eligible rows.
//! A mean above 1 cannot be. One below it says that some rows had no chance of the arm.

use serde::{Deserialize, Serialize};

use crate::data::arms::ArmId;
use crate::evaluation::doubly_robust::{ModelledRows, Quantity, by_unit};
use crate::evaluation::interval::{ROUNDING_OF_PROPENSITIES, Support, ratio};
use crate::evaluation::mean::Mean;
use crate::merge_by_field;
use crate::numeric::exact_sum::ExactSum;
use crate::numeric::merge::Extent;

/// A mean is above 1 for certain if it is so by this many deviations.
const EXCESS_DEVIATIONS: f64 = 5.0;
/// A mean is at 1 if it is within this many deviations, and a deviation is below this share.
const RESTORED_DEVIATIONS: f64 = 3.5;
const MAX_RESTORED_NOISE: f64 = 0.15;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DesignSums {
    rows: u64,
    squared_unit_rows: u64,
    weight: ExactSum,
    fractional_weights: u64,
    /// By arm, if the propensities are known row by row.
    arms: Vec<Mean>,
    /// By arm, of its own rows.
    propensities: Vec<Extent>,
    /// Control's, with 1 − p on its rows.
    flipped_control: Mean,
    /// The control rows whose p is 1, which cannot be flipped.
    certain_controls: u64,
}

merge_by_field!(DesignSums {
    rows,
    squared_unit_rows,
    weight,
    fractional_weights,
    arms,
    propensities,
    flipped_control,
    certain_controls,
});

/// Why logged propensities cannot be those of the arms that the rows got. Each has the mean of [got it] / p.
#[derive(Clone, Copy, Debug)]
pub enum ImpossiblePropensities {
    /// They are the chances of being treated.
    OfTreatment {
        mean: f64,
    },
    TooSmall {
        arm: ArmId,
        mean: f64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Design {
    /// The size of the unit of the mean row. It is 1 if no id repeats.
    pub rows_per_unit: f64,
    /// The mean weight, if all are whole numbers.
    pub whole_weight: Option<f64>,
    /// By arm, the share of its eligible rows that had no chance of it.
    pub lacking: Vec<f64>,
    /// Whether the logged propensities give every row the same chances, so that the arms should be balanced.
    pub has_even_chances: bool,
}

impl Default for Design {
    fn default() -> Self {
        Self {
            rows_per_unit: 1.0,
            whole_weight: None,
            lacking: Vec::new(),
            has_even_chances: false,
        }
    }
}

fn noise(support: Support) -> f64 {
    support.squared_misses.sqrt()
}

impl DesignSums {
    /// Of one block's training rows and holdout. Their propensities count only if they are `logged`.
    pub fn of(parts: [&ModelledRows; 2], logged: bool) -> Self {
        let control = parts[0].menu.control;
        let arms = if logged { parts[0].setting.tried.len() } else { 0 };
        let mut sums = Self {
            arms: vec![Mean::default(); arms],
            propensities: vec![Extent::default(); arms],
            ..Self::default()
        };
        let mut last_key = None;
        let mut earlier_rows = 0;
        for mut row in by_unit(parts) {
            if last_key.replace(row.sampled_as.key) != Some(row.sampled_as.key) {
                earlier_rows = 0;
            }
            sums.rows += 1;
            // This takes the unit's part from n² to (n + 1)².
            sums.squared_unit_rows += 2 * earlier_rows + 1;
            earlier_rows += 1;
            sums.weight.add(row.sampled_as.weight);
            sums.fractional_weights += u64::from(row.sampled_as.weight.fract() != 0.0);
            if !logged {
                continue;
            }

            sums.propensities[row.given.index()].add(row.propensity);
            for (arm, mean) in (0..=u8::MAX).map(ArmId).zip(&mut sums.arms) {
                if row.is_open(arm) {
                    mean.add(row.sampled_as, row.level(Quantity::Outcome, arm));
                }
            }
            if row.given == control && row.propensity >= 1.0 {
                sums.certain_controls += 1;
            } else {
                row.propensity = 1.0 - row.propensity;
                sums.flipped_control
                    .add(row.sampled_as, row.level(Quantity::Outcome, control));
            }
        }
        sums
    }

    fn supports(&self) -> impl Iterator<Item = Support> {
        self.arms.iter().map(|mean| mean.sums().rising)
    }

    /// `kept` is the share of the rows with an arm that have an outcome too. Losing the others could raise a mean.
    pub fn impossible(&self, control: ArmId, kept: f64) -> Option<ImpossiblePropensities> {
        let is_too_large = |support: Support| {
            let excess = support.seen - support.wanted / kept;
            excess > EXCESS_DEVIATIONS * noise(support) && excess > ROUNDING_OF_PROPENSITIES * support.wanted
        };
        let of_control = self.supports().nth(control.index())?;
        let flipped = self.flipped_control.sums().rising;
        let is_restored = self.certain_controls == 0
            && (flipped.seen - flipped.wanted).abs() < RESTORED_DEVIATIONS * noise(flipped)
            && noise(flipped) < MAX_RESTORED_NOISE * flipped.wanted;
        let is_short = of_control.lacking_share() > 1.0 - kept && of_control.lacking() > of_control.impossible;
        if is_restored && (is_too_large(of_control) || is_short) {
            let mean = of_control.seen / of_control.wanted;
            return Some(ImpossiblePropensities::OfTreatment { mean });
        }

        let mut by_arm = (0..=u8::MAX).map(ArmId).zip(self.supports());
        let (arm, support) = by_arm.find(|&(_, support)| is_too_large(support))?;
        let mean = support.seen / support.wanted;
        Some(ImpossiblePropensities::TooSmall { arm, mean })
    }

    /// Where the arms' chances add up to more than 1, different rows were open to different arms.
    fn has_even_chances(&self) -> bool {
        let tried = || self.propensities.iter().filter(|arm| arm.lowest <= arm.highest);
        let total: f64 = tried().map(|arm| arm.highest).sum();
        tried().all(|arm| arm.lowest == arm.highest) && total > 0.0 && total <= 1.0 + ROUNDING_OF_PROPENSITIES
    }

    pub fn conclude(&self) -> Design {
        let rows = self.rows as f64;
        Design {
            rows_per_unit: ratio(self.squared_unit_rows as f64, rows),
            whole_weight: (self.fractional_weights == 0).then(|| ratio(self.weight.value(), rows)),
            lacking: self.supports().map(Support::lacking_share).collect(),
            has_even_chances: self.has_even_chances(),
        }
    }
}
