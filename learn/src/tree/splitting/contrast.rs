//! Scoring a node's splits by the arms' means on each side, with a criterion's formula.

use super::{SplitEvaluator, SplitFinder};
use crate::histogram::BinStats;
use crate::histogram::quantizer::Quantizer;
use crate::tree::criterion::{ArmMean, ContrastScore};

/// Several cells at once, so that their divisions share instructions.
#[inline]
fn summarise<const N: usize>(quantizer: &Quantizer, cells: [BinStats; N]) -> [ArmMean; N] {
    let rows = cells.map(|cell| quantizer.mass(cell));
    let totals = cells.map(|cell| quantizer.total(cell));
    let inverse_rows = rows.map(|rows| 1.0 / rows);
    let means: [f64; N] = std::array::from_fn(|cell| totals[cell] / rows[cell]);
    std::array::from_fn(|cell| ArmMean {
        rows: rows[cell],
        inverse_rows: inverse_rows[cell],
        mean: means[cell],
    })
}

fn summarise_one(quantizer: &Quantizer, cell: BinStats) -> ArmMean {
    let [summary] = summarise(quantizer, [cell]);
    summary
}

pub(crate) struct ContrastEvaluator {
    score: ContrastScore,
    quantizer: Quantizer,
    min_arm_rows: u64,
    totals: Vec<BinStats>,
    active: Vec<usize>,
    /// For each active arm. The two sides are kept from split to split, which saves allocating them.
    parent: Vec<ArmMean>,
    left: Vec<ArmMean>,
    right: Vec<ArmMean>,
}

impl ContrastEvaluator {
    pub fn new(finder: &SplitFinder, score: ContrastScore, totals: Vec<BinStats>, active: Vec<usize>) -> Self {
        let quantizer = finder.label_stats.quantizer;
        let parent: Vec<ArmMean> = active
            .iter()
            .map(|&arm| summarise_one(&quantizer, totals[arm]))
            .collect();
        Self {
            score,
            quantizer,
            min_arm_rows: finder.learner.min_arm_rows,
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
        for ((&arm, left_mean), right_mean) in self.active.iter().zip(&mut self.left).zip(&mut self.right) {
            let on_left = left[arm];
            let on_right = self.totals[arm] - on_left;
            if on_left.rows.min(on_right.rows) < self.min_arm_rows {
                return None;
            }
            [*left_mean, *right_mean] = summarise(&self.quantizer, [on_left, on_right]);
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
            cell => summarise_one(&self.quantizer, cell).mean,
        };
        mean(order + 1) - mean(0)
    }
}
