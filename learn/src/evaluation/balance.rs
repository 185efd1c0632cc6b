//! Covariate balance: where the arms were randomised, no feature tells a row's arm.
//!
//! The test is Pearson's χ² of each feature's bins against the arms.

use super::bin_groups::join_bins;
use super::diagnostics::{ARM_GROUPS, Diagnostics, SampledBin};

/// Luck alone names some feature in at most one of this many experiments.
const EXPERIMENTS_PER_FALSE_ALARM: f64 = 1e4;
/// Arms with fewer units are left out of the test.
const MIN_ARM_UNITS: f64 = 50.0;
/// Every cell must expect this many units, or the statistic has a long tail.
const MIN_EXPECTED_UNITS: f64 = 10.0;

/// The features that tell a row's arm.
pub fn unbalanced_features(diagnostics: &Diagnostics) -> Vec<usize> {
    let features = &diagnostics.features;
    // A normal deviate passes z with a probability below exp(−z² / 2), and each feature is one more try.
    let critical = (2.0 * libm::log(features.len() as f64 * EXPERIMENTS_PER_FALSE_ALARM)).sqrt();
    (0..features.len())
        .filter(|&feature| dependence(&features[feature]) > critical)
        .collect()
}

fn units_of_arm(bins: &[SampledBin], arm: usize) -> f64 {
    bins.iter().map(|bin| f64::from(bin.units[arm])).sum()
}

/// The χ² of bins against arms, as a standard normal deviate.
fn dependence(bins: &[SampledBin]) -> f64 {
    let arm_units: [f64; ARM_GROUPS] = std::array::from_fn(|arm| units_of_arm(bins, arm));
    let arms: Vec<usize> = (0..ARM_GROUPS).filter(|&arm| arm_units[arm] >= MIN_ARM_UNITS).collect();
    if arms.len() < 2 {
        return 0.0;
    }
    let all_units: f64 = arms.iter().map(|&arm| arm_units[arm]).sum();
    let fewest_units = arms.iter().map(|&arm| arm_units[arm]).fold(f64::MAX, f64::min);

    let units_in = |bin: &SampledBin| arms.iter().map(|&arm| u64::from(bin.units[arm])).sum::<u64>();
    let groups = join_bins(bins.iter().map(units_in), MIN_EXPECTED_UNITS * all_units / fewest_units);
    if groups.len() < 2 {
        return 0.0;
    }
    let degrees_of_freedom = ((arms.len() - 1) * (groups.len() - 1)) as f64;

    let mut chi_squared = 0.0;
    for group in groups {
        let group = &bins[group];
        let group_units = group.iter().map(units_in).sum::<u64>() as f64;
        for &arm in &arms {
            let expected = group_units * arm_units[arm] / all_units;
            let excess = units_of_arm(group, arm) - expected;
            chi_squared += excess * excess / expected;
        }
    }
    wilson_hilferty(chi_squared, degrees_of_freedom)
}

/// The cube root of a χ² over its degrees of freedom is nearly normal.
fn wilson_hilferty(chi_squared: f64, degrees_of_freedom: f64) -> f64 {
    let variance = 2.0 / (9.0 * degrees_of_freedom);
    (libm::cbrt(chi_squared / degrees_of_freedom) - 1.0 + variance) / variance.sqrt()
}
