//! A booster's loss, as a whole number that sums exactly.

use serde::{Deserialize, Serialize};

use crate::labels::stats::LabelStats;
use crate::objective::Objective;

/// The largest first loss of a row is counted as this many steps, which leaves room for later ones to be larger.
const LOSS_STEPS: f64 = (1u64 << 56) as f64;

/// The loss of rows under the model that has not seen them, in steps of its booster's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub error: u128,
    /// A unit's rows are not independent evidence, so units are counted.
    pub units: u64,
}

pub(super) fn steps_per_loss(objective: &Objective, stats: &LabelStats) -> f64 {
    LOSS_STEPS / (objective.largest_metric * stats.weight_bound)
}

impl Loss {
    /// The weighted mean loss of a row, if this is the loss of all rows.
    pub(super) fn mean(self, objective: &Objective, stats: &LabelStats) -> f64 {
        let total_weight = stats.rows() as f64 / stats.quantizer.per_mean_weight;
        self.error as f64 / steps_per_loss(objective, stats) / total_weight
    }
}

impl std::ops::AddAssign for Loss {
    fn add_assign(&mut self, other: Self) {
        self.error = self.error.saturating_add(other.error);
        self.units = self.units.saturating_add(other.units);
    }
}
