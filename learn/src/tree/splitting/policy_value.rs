//! The `PolicyValue` criterion: the gain in doubly robust value of giving each side its best arm.
//!
//! With the outcome model μ = baseline + the arm's mean residual, the sum of Γ(a) over some rows follows from their
//! cells. The baseline is the same for every arm, so it is left out.

use super::{SplitEvaluator, SplitFinder};
use crate::histogram::BinStats;
use crate::labels::stats::LabelStats;

/// Every pair of arms orders the categories up to this many arms; past it, each treatment against control does.
const PAIRED_ARMS: usize = 8;
/// Where both sides keep the node's arm, rounding can leave a gain of this share of the values' size.
const ROUNDING: f64 = 1e-14;

/// The sum of Γ(`arm`), less the baseline, over rows that weigh `mass` and whose cell for that arm is `own`.
#[inline]
pub(crate) fn doubly_robust_sum(stats: &LabelStats, arm: usize, own: BinStats, mass: f64) -> f64 {
    let mean = stats.means[arm];
    mass * mean + (stats.quantizer.total(own) - stats.quantizer.mass(own) * mean) / stats.shares[arm]
}

#[inline]
fn weight(cells: &[BinStats]) -> f64 {
    // A signed conversion is the faster one.
    cells.iter().map(|cell| cell.weight).sum::<u64>() as i64 as f64
}

/// An arm's net value per training row, as a linear function of some rows' cells.
#[derive(Clone, Copy)]
struct ArmValue {
    arm: usize,
    per_weight: f64,
    per_own_sum: f64,
    per_own_weight: f64,
    /// Its value over the whole node.
    at_node: f64,
}

impl ArmValue {
    fn new(finder: &SplitFinder, arm: usize, node: &[BinStats]) -> Self {
        let stats = finder.label_stats;
        let rows = stats.rows() as f64;
        let mass = stats.quantizer.mass(BinStats::ONE_STEP);
        let mean = stats.means[arm];
        let per_label = finder.prices.signed_value / stats.shares[arm] / rows;
        let value = Self {
            arm,
            per_weight: mass * finder.prices.net(arm, mean) / rows,
            per_own_sum: stats.quantizer.total(BinStats::ONE_STEP) * per_label,
            per_own_weight: -mass * mean * per_label,
            at_node: 0.0,
        };
        Self {
            at_node: value.of(node[arm], weight(node)),
            ..value
        }
    }

    /// Over rows of this `weight`, of which `own` got the arm.
    #[inline]
    fn of(&self, own: BinStats, weight: f64) -> f64 {
        self.per_weight * weight + self.per_own_sum * own.total() + self.per_own_weight * own.weight as i64 as f64
    }
}

pub(crate) struct PolicyValueEvaluator {
    min_arm_rows: u64,
    totals: Vec<BinStats>,
    /// The arms that may be given.
    arms: Vec<ArmValue>,
    best_at_node: f64,
}

impl PolicyValueEvaluator {
    pub fn new(finder: &SplitFinder, totals: Vec<BinStats>, active: &[usize]) -> Self {
        let arms: Vec<ArmValue> = active.iter().map(|&arm| ArmValue::new(finder, arm, &totals)).collect();
        let best_at_node = arms.iter().map(|arm| arm.at_node).fold(f64::MIN, f64::max);
        Self {
            min_arm_rows: finder.learner.min_arm_rows,
            totals,
            arms,
            best_at_node,
        }
    }

    /// The pairs of arms by whose difference in value the categories are ordered.
    fn pairs(&self) -> impl Iterator<Item = (&ArmValue, &ArmValue)> {
        let firsts = if self.arms.len() <= PAIRED_ARMS {
            self.arms.len()
        } else {
            1
        };
        (0..firsts).flat_map(move |first| {
            self.arms[first + 1..]
                .iter()
                .map(move |second| (&self.arms[first], second))
        })
    }
}

impl SplitEvaluator for PolicyValueEvaluator {
    #[inline]
    fn score(&mut self, left: &[BinStats]) -> Option<f64> {
        let left_weight = weight(left);
        let mut best_left = f64::MIN;
        let mut best_right = f64::MIN;
        let mut size = 0.0;
        for value in &self.arms {
            let own = left[value.arm];
            if own.rows.min(self.totals[value.arm].rows - own.rows) < self.min_arm_rows {
                return None;
            }
            let on_left = value.of(own, left_weight);
            let on_right = value.at_node - on_left;
            // Not `max`, whose care for NaN costs time here.
            best_left = if on_left > best_left { on_left } else { best_left };
            best_right = if on_right > best_right { on_right } else { best_right };
            size += on_left.abs();
        }
        let gain = best_left + best_right - self.best_at_node;
        Some(if gain > ROUNDING * (size + self.best_at_node.abs()) {
            gain
        } else {
            0.0
        })
    }

    fn orders(&self) -> usize {
        self.pairs().count()
    }

    fn rank(&self, order: usize, cells: &[BinStats]) -> f64 {
        let value = |value: &ArmValue| value.of(cells[value.arm], weight(cells));
        self.pairs()
            .nth(order)
            .map_or(0.0, |(first, second)| (value(second) - value(first)) / weight(cells))
    }
}
