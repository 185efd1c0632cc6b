//! The `PolicyValue` criterion: the gain in doubly robust value of giving each side its best arm.
//!
//! With the outcome model μ = baseline + the arm's mean residual, the sum of Γ(a) over some rows follows from their
//! cells. The baseline is the same for every arm, so it is left out.

use super::{SplitEvaluator, SplitFinder};
use crate::histogram::BinStats;
use crate::labels::stats::LabelStats;

/// Every pair of arms orders the categories up to this many arms; past it, each treatment against control does.
const PAIRED_ARMS: usize = 8;

/// The sum of Γ(`arm`), less the baseline, over rows that weigh `mass` and whose cell for that arm is `own`.
#[inline]
pub fn robust_sum(label_stats: &LabelStats, arm: usize, own: BinStats, mass: f64) -> f64 {
    let mean = label_stats.means[arm];
    mass * mean + (label_stats.units.total(own) - label_stats.units.mass(own) * mean) / label_stats.shares[arm]
}

/// An arm's net value per training row, as a linear function of some rows' cells.
#[derive(Clone, Copy)]
struct Worth {
    arm: usize,
    per_weight: f64,
    per_own_sum: f64,
    per_own_weight: f64,
}

impl Worth {
    fn new(
        SplitFinder {
            label_stats, decision, ..
        }: &SplitFinder,
        arm: usize,
    ) -> Self {
        let (rows, one) = (
            label_stats.rows() as f64,
            BinStats {
                rows: 1,
                weight: 1,
                sum: 1,
            },
        );
        let (mass, total, mean) = (
            label_stats.units.mass(one),
            label_stats.units.total(one),
            label_stats.means[arm],
        );
        let value = decision.signed_value() / label_stats.shares[arm] / rows;
        Self {
            arm,
            per_weight: mass * decision.net(arm, mean) / rows,
            per_own_sum: total * value,
            per_own_weight: -mass * mean * value,
        }
    }

    #[inline]
    fn of(&self, own: BinStats, weight: f64) -> f64 {
        self.per_weight * weight + self.per_own_sum * own.total() + self.per_own_weight * own.weight as i64 as f64
    }
}

#[inline]
fn weight(cells: &[BinStats]) -> f64 {
    cells.iter().map(|cell| cell.weight).sum::<u64>() as i64 as f64
}

pub(crate) struct PolicyValueEvaluator {
    min_arm_rows: u64,
    totals: Vec<BinStats>,
    /// Each arm that may be given, and its net value over the whole node.
    arms: Vec<(Worth, f64)>,
    best: f64,
}

impl PolicyValueEvaluator {
    pub fn new(finder: &SplitFinder, totals: Vec<BinStats>, active: &[usize]) -> Self {
        let worths = active.iter().map(|&arm| Worth::new(finder, arm));
        let arms: Vec<_> = worths
            .map(|worth| (worth, worth.of(totals[worth.arm], weight(&totals))))
            .collect();
        let best = arms.iter().fold(f64::MIN, |best, &(_, value)| best.max(value));
        Self {
            min_arm_rows: finder.learner.min_arm_rows,
            totals,
            arms,
            best,
        }
    }

    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        let arms = self.arms.len();
        let firsts = if arms <= PAIRED_ARMS { arms } else { 1 };
        (0..firsts).flat_map(move |first| (first + 1..arms).map(move |second| (first, second)))
    }
}

impl SplitEvaluator for PolicyValueEvaluator {
    #[inline]
    fn score(&mut self, left: &[BinStats]) -> Option<f64> {
        let (weight, mut best_left, mut best_right, mut size) = (weight(left), f64::MIN, f64::MIN, 0.0);
        for (worth, whole) in &self.arms {
            let own = left[worth.arm];
            if own.rows.min(self.totals[worth.arm].rows - own.rows) < self.min_arm_rows {
                return None;
            }
            let value = worth.of(own, weight);
            best_left = if value > best_left { value } else { best_left };
            best_right = if whole - value > best_right {
                whole - value
            } else {
                best_right
            };
            size += value.abs();
        }
        let gain = best_left + best_right - self.best;
        // Where both sides keep the node's arm, rounding can leave a trace of gain.
        Some(if gain > 1e-14 * (size + self.best.abs()) {
            gain
        } else {
            0.0
        })
    }

    fn orders(&self) -> usize {
        self.pairs().count()
    }

    fn rank(&self, order: usize, cells: &[BinStats]) -> f64 {
        let value = |place: usize| self.arms[place].0.of(cells[self.arms[place].0.arm], weight(cells));
        self.pairs()
            .nth(order)
            .map_or(0.0, |(first, second)| (value(second) - value(first)) / weight(cells))
    }
}
