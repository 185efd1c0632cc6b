//! Judging a node's splits by the arms' means on each side, with a criterion's score.

use super::{SplitEvaluator, SplitFinder};
use crate::histogram::BinStats;
use crate::histogram::quantizer::Quantizer;
use crate::tree::criterion::{Arm, ContrastScore};

/// Several cells at once, so that their divisions share instructions.
#[inline]
fn summarise<const N: usize>(units: &Quantizer, cells: [BinStats; N]) -> [Arm; N] {
    let (rows, totals) = (cells.map(|cell| units.mass(cell)), cells.map(|cell| units.total(cell)));
    let (inverse_rows, means): (_, [f64; N]) = (
        rows.map(|rows| 1.0 / rows),
        std::array::from_fn(|side| totals[side] / rows[side]),
    );
    std::array::from_fn(|side| Arm {
        rows: rows[side],
        inverse_rows: inverse_rows[side],
        mean: means[side],
    })
}

pub(crate) struct ContrastEvaluator {
    score: ContrastScore,
    units: Quantizer,
    min_arm_rows: u64,
    totals: Vec<BinStats>,
    active: Vec<usize>,
    parent: Vec<Arm>,
    left: Vec<Arm>,
    right: Vec<Arm>,
}

impl ContrastEvaluator {
    pub fn new(finder: &SplitFinder, score: ContrastScore, totals: Vec<BinStats>, active: Vec<usize>) -> Self {
        let (units, min_arm_rows) = (finder.label_stats.units, finder.learner.min_arm_rows);
        let parent: Vec<Arm> = active.iter().map(|&arm| summarise(&units, [totals[arm]])[0]).collect();
        Self {
            score,
            units,
            min_arm_rows,
            totals,
            active,
            left: parent.clone(),
            right: parent.clone(),
            parent,
        }
    }
}

impl SplitEvaluator for ContrastEvaluator {
    #[inline]
    fn score(&mut self, left: &[BinStats]) -> Option<f64> {
        for ((&arm, left_arm), right_arm) in self.active.iter().zip(&mut self.left).zip(&mut self.right) {
            let (left, right) = (left[arm], self.totals[arm] - left[arm]);
            if left.rows.min(right.rows) < self.min_arm_rows {
                return None;
            }
            [*left_arm, *right_arm] = summarise(&self.units, [left, right]);
        }
        Some((self.score)(&self.parent, &self.left, &self.right))
    }

    fn orders(&self) -> usize {
        self.active.len() - 1
    }

    /// A treatment's effect. An arm with no row in the category takes its mean at the node.
    fn rank(&self, order: usize, cells: &[BinStats]) -> f64 {
        let mean = |place: usize| match cells[self.active[place]] {
            BinStats { rows: 0, .. } => self.parent[place].mean,
            cell => summarise(&self.units, [cell])[0].mean,
        };
        mean(order + 1) - mean(0)
    }
}
