//! Attrition: outcomes that go missing more often in one arm than in another.

use serde::{Deserialize, Serialize};

/// An arm's share of missing outcomes must differ from the others' by this many standard errors, and by this much.
const DEVIATIONS: f64 = 4.0;
const MIN_DIFFERENCE: f64 = 0.005;
/// With fewer missing outcomes than this, nothing is concluded.
const MIN_MISSING: f64 = 10.0;

/// The rows of one arm.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ArmOutcomes {
    pub present: u64,
    pub missing: u64,
}

crate::merge_by_field!(ArmOutcomes { present, missing });

impl ArmOutcomes {
    pub fn rows(self) -> f64 {
        self.present as f64 + self.missing as f64
    }

    pub fn missing_share(self) -> f64 {
        self.missing as f64 / self.rows()
    }
}

/// Whether some arm differs from the rest. Every arm has rows, and `rows_per_unit` of those make one independent unit.
pub fn is_uneven(arms: &[ArmOutcomes], rows_per_unit: f64) -> bool {
    let all_rows: f64 = arms.iter().map(|arm| arm.rows()).sum();
    let all_missing: f64 = arms.iter().map(|arm| arm.missing as f64).sum();
    let differs = |arm: &ArmOutcomes| {
        let other_rows = all_rows - arm.rows();
        let other_share = (all_missing - arm.missing as f64) / other_rows;
        // The arcsine of a share's root has a variance of 1 / 4n, however rare it is.
        let angle = |share: f64| libm::asin(share.sqrt());
        let error = (rows_per_unit * (1.0 / arm.rows() + 1.0 / other_rows)).sqrt() / 2.0;
        (angle(arm.missing_share()) - angle(other_share)).abs() > DEVIATIONS * error
            && (arm.missing_share() - other_share).abs() > MIN_DIFFERENCE
    };
    all_missing >= MIN_MISSING && arms.iter().any(differs)
}
