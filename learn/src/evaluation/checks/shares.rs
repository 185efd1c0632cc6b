//! A test of whether the arms' shares differ between groups of rows.
//!
//! It is Pearson's χ², with each group's weights scaled to its effective size (Rao and Scott).

use std::ops::Add;

use serde::{Deserialize, Serialize};

use super::bin_groups::join_bins;
use crate::data::arms::ArmId;
use crate::evaluation::interval::ratio;
use crate::labels::stats::LabelStats;

/// Control, and the treatments, which share their counts if there are more. This bounds the memory.
const ARM_GROUPS: usize = 8;
/// The largest weight is this many whole steps.
const WEIGHT_STEPS: f64 = 4096.0;
/// Luck alone names some column in at most one of this many experiments.
const EXPERIMENTS_PER_FALSE_ALARM: f64 = 1e4;
/// Arms with fewer effective units are left out of the test.
const MIN_ARM_UNITS: f64 = 50.0;
/// Every cell must expect this many units, or the statistic has a long tail.
const MIN_EXPECTED_UNITS: f64 = 10.0;

/// The weights of some independent units, in whole steps.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct ArmWeights {
    /// Control's comes first.
    by_arm: [u64; ARM_GROUPS],
    squares: u64,
}

impl Add for ArmWeights {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            by_arm: std::array::from_fn(|arm| self.by_arm[arm].saturating_add(other.by_arm[arm])),
            squares: self.squares.saturating_add(other.squares),
        }
    }
}

impl ArmWeights {
    pub fn sum(parts: &[Self]) -> Self {
        parts.iter().copied().fold(Self::default(), Add::add)
    }

    pub fn total(&self) -> f64 {
        self.by_arm.iter().map(|&weight| weight as f64).sum()
    }

    pub fn control(&self) -> f64 {
        self.by_arm[0] as f64
    }

    /// What one effective unit weighs.
    pub fn unit_weight(&self) -> f64 {
        ratio(self.squares as f64, self.total())
    }
}

/// Turns rows into [`ArmWeights`].
#[derive(Clone, Copy, Debug)]
pub struct Weigher {
    control: ArmId,
    largest_weight: f64,
}

impl Weigher {
    pub fn new(control: ArmId, given: &LabelStats) -> Self {
        Self {
            control,
            largest_weight: given.extreme_weights.map_or(given.weight_bound, |extreme| extreme.cap),
        }
    }

    /// Of so many units that each have this arm and weight.
    pub(super) fn weigh(self, arm: ArmId, weight: f64, units: u64) -> ArmWeights {
        let steps = (WEIGHT_STEPS * weight / self.largest_weight)
            .round()
            .clamp(1.0, WEIGHT_STEPS) as u64;
        let place_among_treatments = arm.index().saturating_sub(usize::from(arm > self.control));
        let group = if arm == self.control {
            0
        } else {
            1 + place_among_treatments % (ARM_GROUPS - 1)
        };
        let mut weights = ArmWeights {
            squares: units.saturating_mul(steps * steps),
            ..ArmWeights::default()
        };
        weights.by_arm[group] = units.saturating_mul(steps);
        weights
    }
}

/// Neighbouring bins, joined into a few of about equal weight.
pub(super) fn in_stretches(bins: &[ArmWeights]) -> Vec<ArmWeights> {
    const STRETCHES: f64 = 8.0;

    let least_weight = ArmWeights::sum(bins).total() / STRETCHES;
    let stretches = join_bins(bins.iter().map(|bin| bin.total() as u64), least_weight);
    stretches
        .into_iter()
        .map(|stretch| ArmWeights::sum(&bins[stretch]))
        .collect()
}

/// Whether the shares differ between some bins, when so many `columns` are tested.
///
/// `rows_per_unit` is how many of the counted rows make one independent unit.
pub(super) fn differ(bins: &[ArmWeights], rows_per_unit: f64, columns: usize) -> bool {
    // A normal deviate passes z with a probability below exp(−z² / 2), and each column is one more try.
    let critical = (2.0 * libm::log(columns as f64 * EXPERIMENTS_PER_FALSE_ALARM)).sqrt();
    dependence(bins, rows_per_unit) > critical
}

/// The χ² of bins against arms, as a standard normal deviate.
fn dependence(bins: &[ArmWeights], rows_per_unit: f64) -> f64 {
    let all = ArmWeights::sum(bins);
    let unit_weight = all.unit_weight() * rows_per_unit;
    let is_large = |&arm: &usize| ratio(all.by_arm[arm] as f64, unit_weight) >= MIN_ARM_UNITS;
    let arms: Vec<usize> = (0..ARM_GROUPS).filter(is_large).collect();
    let weight_in = |bin: &ArmWeights| arms.iter().map(|&arm| bin.by_arm[arm] as f64).sum::<f64>();
    let share = |arm: usize| all.by_arm[arm] as f64 / weight_in(&all);
    let least_share = arms.iter().map(|&arm| share(arm)).fold(1.0, f64::min);

    let least_weight = unit_weight * MIN_EXPECTED_UNITS / least_share;
    let groups = join_bins(bins.iter().map(|bin| weight_in(bin) as u64), least_weight);
    if arms.len() < 2 || groups.len() < 2 {
        return 0.0;
    }
    let degrees_of_freedom = ((arms.len() - 1) * (groups.len() - 1)) as f64;

    let mut chi_squared = 0.0;
    for group in groups {
        let group = ArmWeights::sum(&bins[group]);
        for &arm in &arms {
            let expected = weight_in(&group) * share(arm);
            let excess = group.by_arm[arm] as f64 - expected;
            chi_squared += excess * excess / (expected * group.unit_weight() * rows_per_unit);
        }
    }
    wilson_hilferty(chi_squared, degrees_of_freedom)
}

/// The cube root of a χ² over its degrees of freedom is nearly normal.
fn wilson_hilferty(chi_squared: f64, degrees_of_freedom: f64) -> f64 {
    let variance = 2.0 / (9.0 * degrees_of_freedom);
    (libm::cbrt(chi_squared / degrees_of_freedom) - 1.0 + variance) / variance.sqrt()
}
