//! Filling a tree's leaves with each arm's expected outcome.
//!
//! An arm's estimate is its rows' mean label plus the node's mean baseline. A small arm is pulled toward the parent's
//! estimate, so that a few lucky rows never win a population. One too small to be split at a node keeps that node's.

use super::learner::{Learner, LearnerKind, Role};
use super::predict::Scorer;
use super::splitting::policy_value::robust_sum;
use super::{Tree, TreeStructure};
use crate::data::block::Block;
use crate::histogram::BinStats;
use crate::labels::stats::LabelStats;
use crate::labels::{Labels, QuantizedLabels};
use crate::numeric::kernel::Kernel;

pub struct LeafEstimator<'a> {
    pub learner: &'a Learner,
    pub label_stats: &'a LabelStats,
    pub kernel: Kernel,
}

impl LeafEstimator<'_> {
    /// The cells of one block's leaf-filling rows: for each node, each arm's and then the baseline's.
    pub fn totals(
        &self,
        tree: u32,
        shape: &TreeStructure,
        block: &Block,
        labels: &Labels,
        quantized: &QuantizedLabels,
    ) -> Vec<BinStats> {
        let (
            LabelStats {
                units, baseline_scale, ..
            },
            width,
        ) = (self.label_stats, self.label_stats.shares.len() + 1);
        // A tree whose one score is the leaf's own number, which a float holds exactly.
        let leaves = Scorer::new(&[shape.tree(|node| vec![node as f32])], 1)
            .score(self.kernel, block.columns())
            .swap_remove(0);
        let (mut cells, arms) = (vec![BinStats::default(); shape.nodes().len() * width], block.arms());
        for row in self
            .learner
            .rows(tree, Role::FillsLeaves, block)
            .into_iter()
            .map(|row| row as usize)
        {
            let (cells, weight) = (
                &mut cells[leaves[row] as usize * width..],
                quantized.weights.get(row).map_or(1, |&weight| weight.into()),
            );
            cells[usize::from(arms[row])] += BinStats {
                rows: 1,
                weight,
                sum: quantized.values[row].into(),
            };
            let baseline = units.weight_of(&quantized.weights, row) * labels.baseline(row);
            cells[width - 1] += BinStats {
                rows: 1,
                weight,
                sum: baseline_scale.quantize(baseline).into(),
            };
        }
        cells
    }

    /// An arm's mean label at a node with these cells, given its mean at the parent and the parent's rows of it.
    fn estimate(&self, arm: usize, cells: &[BinStats], parent: f64, parent_rows: u64) -> f64 {
        let (units, own) = (&self.label_stats.units, cells[arm]);
        if own.rows == 0 {
            return parent;
        }
        if self.learner.kind == LearnerKind::OptimalTree && self.learner.can_split_arm(self.label_stats.arm_rows[arm]) {
            // So that each leaf's best arm is the one that the search valued.
            let mass = units.mass(cells[cells.len() - 1]);
            return robust_sum(self.label_stats, arm, own, mass) / mass;
        }
        if !self.learner.can_split_arm(parent_rows) {
            return parent;
        }
        let (mean, pull) = (units.total(own) / units.mass(own), self.learner.pull(own.rows));
        mean + (parent - mean) * (pull / (own.rows as f64 + pull))
    }

    /// The finished tree, from the [`Self::totals`] of all blocks.
    pub fn fill(&self, shape: &TreeStructure, mut cells: Vec<BinStats>) -> Tree {
        let (
            LabelStats {
                units,
                baseline_scale,
                intercept,
                means,
                ..
            },
            arms,
        ) = (self.label_stats, self.label_stats.shares.len());
        let width = arms + 1;
        let lefts = shape
            .nodes()
            .iter()
            .map(|branch| branch.map(|branch| branch.left as usize));
        let branches: Vec<(usize, usize)> = lefts
            .enumerate()
            .filter_map(|(node, left)| Some((node, left?)))
            .collect();
        for &(node, left) in branches.iter().rev() {
            for place in 0..width {
                cells[node * width + place] = cells[left * width + place] + cells[(left + 1) * width + place];
            }
        }
        let cells: Vec<&[BinStats]> = cells.chunks(width).collect();
        let estimates_at = |node: usize, parent: &[f64], parent_rows: &dyn Fn(usize) -> u64| -> Vec<f64> {
            let baseline = match cells[node][arms] {
                BinStats { rows: 0, .. } => parent[arms],
                all => all.total() * baseline_scale.step / (all.weight as f64 * units.weight.step),
            };
            (0..arms)
                .map(|arm| self.estimate(arm, cells[node], parent[arm], parent_rows(arm)))
                .chain([baseline])
                .collect()
        };
        let mut estimates = vec![estimates_at(0, &[&means[..], &[0.0]].concat(), &|_| u64::MAX)];
        for (node, left) in branches {
            let children =
                [left, left + 1].map(|child| estimates_at(child, &estimates[node], &|arm| cells[node][arm].rows));
            estimates.extend(children);
        }
        shape.tree(|node| {
            let baseline = intercept + estimates[node][arms];
            estimates[node][..arms]
                .iter()
                .map(|label| (baseline + label) as f32 + 0.0)
                .collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::histogram::quantizer::Quantizer;
    use crate::numeric::fixed_point::FixedPoint;
    use crate::tree::Node;
    use crate::tree::split::{Cut, Side, Split};

    #[test]
    fn small_leaves_shrink_to_their_parent_and_a_tiny_arm_keeps_its_estimate() {
        let mut shape = TreeStructure::default();
        shape.split(
            0,
            Split {
                feature: 0,
                cut: Cut::UpTo(1),
                missing: Side::Right,
            },
            1.0,
        );
        let whole = FixedPoint::new(0, 1);
        let label_stats = LabelStats {
            arm_rows: vec![200, 12],
            shares: vec![0.9, 0.1],
            means: vec![0.75, 0.25],
            capped_means: Vec::new(),
            variance: 0.0,
            spread: 1.0,
            arm_spread: 1.0,
            weight_bound: 2.0,
            units: Quantizer {
                value: whole,
                weight: whole,
                per_mean_weight: 1.0,
            },
            baseline_scale: whole,
            intercept: 0.0,
            clipped: 0,
        };
        let cells = [[(0, 0); 3], [(50, 0), (3, 3), (53, 0)], [(150, 150), (9, 0), (159, 0)]];
        let cells = cells
            .as_flattened()
            .iter()
            .map(|&(rows, sum)| BinStats {
                rows,
                weight: rows,
                sum,
            })
            .collect();
        let tree = LeafEstimator {
            learner: &Learner::new(LearnerKind::Tree),
            label_stats: &label_stats,
            kernel: Kernel::Scalar,
        }
        .fill(&shape, cells);
        assert_eq!(
            tree.0[1..],
            [Node::Leaf(vec![0.75 * 5.0 / 55.0, 0.25]), Node::Leaf(vec![1.0, 0.25])]
        );
    }
}
