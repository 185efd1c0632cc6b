//! Covariate balance: where the arms were randomised, no feature tells a row's arm.

use super::diagnostics::{Diagnostics, SampledBin};
use super::shares::{self, ArmWeights};
use crate::evaluation::interval::ratio;

/// A feature that never varies in the control follows from the treatment if it would have varied this often by chance.
const MIN_EXPECTED_CHANGES: f64 = 20.0;

fn features_where(diagnostics: &Diagnostics, holds: impl Fn(&[ArmWeights]) -> bool) -> Vec<usize> {
    let units = |bins: &[SampledBin]| bins.iter().map(|bin| bin.units).collect::<Vec<_>>();
    (0..diagnostics.features.len())
        .filter(|&feature| holds(&units(&diagnostics.features[feature])))
        .collect()
}

/// The features that tell a row's arm.
pub fn unbalanced_features(diagnostics: &Diagnostics) -> Vec<usize> {
    features_where(diagnostics, |bins| {
        shares::differ(bins, 1.0, diagnostics.features.len())
    })
}

/// The features that have one value throughout the control and often another elsewhere, as "was delivered" does.
pub fn features_after_treatment(diagnostics: &Diagnostics) -> Vec<usize> {
    features_where(diagnostics, |bins| {
        let all = ArmWeights::sum(bins);
        let Some(only) = bins.iter().find(|bin| bin.control() == all.control()) else {
            return false;
        };
        let share_elsewhere = ratio(all.total() - only.total(), all.total() - all.control());
        share_elsewhere * ratio(all.control(), all.unit_weight()) >= MIN_EXPECTED_CHANGES
    })
}
