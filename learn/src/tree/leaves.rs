//! Filling a tree's leaves with each arm's expected outcome.
//!
//! An arm's estimate is its rows' mean label plus the node's mean baseline. A small arm is shrunk toward the parent's
//! estimate, so that a few lucky rows never win a population. One too small to be split at a node keeps that node's.

use serde::{Deserialize, Serialize};

use super::learner::{Learner, LearnerKind, Role};
use super::predict::leaf_of_each_row;
use super::splitting::policy_value::doubly_robust_sum;
use super::{Tree, TreeStructure};
use crate::data::block::Block;
use crate::histogram::{self, BinStats};
use crate::labels::stats::LabelStats;
use crate::labels::{Labels, QuantizedLabels};
use crate::numeric::kernel::Kernel;

/// Sums over the leaf-filling rows of each node of a tree. They merge in any order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LeafSums {
    /// By node, then arm.
    labels: Vec<BinStats>,
    /// By node, over all arms.
    baselines: Vec<BinStats>,
}

impl LeafSums {
    pub fn new(structure: &TreeStructure, arms: usize) -> Self {
        let nodes = structure.nodes().len();
        Self {
            labels: vec![BinStats::default(); nodes * arms],
            baselines: vec![BinStats::default(); nodes],
        }
    }

    pub fn merge(&mut self, other: &Self) {
        histogram::add(&mut self.labels, &other.labels);
        histogram::add(&mut self.baselines, &other.baselines);
    }

    fn arms(&self) -> usize {
        self.labels.len() / self.baselines.len()
    }

    fn by_arm(&self, node: usize) -> &[BinStats] {
        &self.labels[node * self.arms()..][..self.arms()]
    }

    /// Gives a branch the sums of its children, of which `left` is the first.
    fn join_children(&mut self, node: usize, left: usize) {
        let arms = self.arms();
        for arm in 0..arms {
            self.labels[node * arms + arm] = self.by_arm(left)[arm] + self.by_arm(left + 1)[arm];
        }
        self.baselines[node] = self.baselines[left] + self.baselines[left + 1];
    }
}

/// What a node's rows say, and what its children fall back on.
struct NodeEstimate {
    labels: Vec<f64>,
    baseline: f64,
    arm_rows: Vec<u64>,
}

pub struct LeafEstimator<'a> {
    pub learner: &'a Learner,
    pub label_stats: &'a LabelStats,
    pub kernel: Kernel,
}

impl LeafEstimator<'_> {
    /// Sums one block's leaf-filling rows by leaf.
    pub fn sum(
        &self,
        tree: u32,
        structure: &TreeStructure,
        block: &Block,
        labels: &Labels,
        quantized: &QuantizedLabels,
    ) -> LeafSums {
        let stats = self.label_stats;
        let arm_count = stats.shares.len();
        let leaves = leaf_of_each_row(self.kernel, &structure.tree(|_| Vec::new()), block.columns());

        let arms = block.arms();
        let mut sums = LeafSums::new(structure, arm_count);
        for row in self.learner.rows(tree, Role::FillsLeaves, block) {
            let row = row as usize;
            let leaf = leaves[row] as usize;
            let weight = quantized.weight(row).into();
            let label = quantized.values[row].into();
            sums.labels[leaf * arm_count + usize::from(arms[row])] += BinStats {
                rows: 1,
                weight,
                sum: label,
            };

            let baseline = stats.quantizer.weight_of(&quantized.weights, row) * labels.baseline(row);
            let baseline = stats.baseline_fixed_point.quantize(baseline).into();
            sums.baselines[leaf] += BinStats {
                rows: 1,
                weight,
                sum: baseline,
            };
        }
        sums
    }

    /// An arm's mean label at a node, from its `own` rows and `all` rows there.
    fn mean_label(&self, arm: usize, own: BinStats, all: BinStats, parent: &NodeEstimate) -> f64 {
        let quantizer = &self.label_stats.quantizer;
        if own.rows == 0 {
            return parent.labels[arm];
        }
        if self.learner.kind == LearnerKind::OptimalTree && self.learner.can_split_arm(self.label_stats.arm_rows[arm]) {
            // So that each leaf's best arm is the one that the search valued.
            let mass = quantizer.mass(all);
            return doubly_robust_sum(self.label_stats, arm, own, mass) / mass;
        }
        if !self.learner.can_split_arm(parent.arm_rows[arm]) {
            return parent.labels[arm];
        }
        let mean = quantizer.total(own) / quantizer.mass(own);
        let shrinkage = self.learner.shrinkage(own.rows);
        mean + (parent.labels[arm] - mean) * (shrinkage / (own.rows as f64 + shrinkage))
    }

    fn estimate(&self, sums: &LeafSums, node: usize, parent: &NodeEstimate) -> NodeEstimate {
        let stats = self.label_stats;
        let all = sums.baselines[node];
        let baseline = if all.rows == 0 {
            parent.baseline
        } else {
            all.total() * stats.baseline_fixed_point.step / (all.weight as f64 * stats.quantizer.weight.step)
        };
        let by_arm = sums.by_arm(node);
        NodeEstimate {
            labels: by_arm
                .iter()
                .enumerate()
                .map(|(arm, &own)| self.mean_label(arm, own, all, parent))
                .collect(),
            baseline,
            arm_rows: by_arm.iter().map(|own| own.rows).collect(),
        }
    }

    /// The finished tree, from the sums of all blocks.
    pub fn fill(&self, structure: &TreeStructure, mut sums: LeafSums) -> Tree {
        let stats = self.label_stats;
        let branches = || {
            let nodes = structure.nodes().iter().enumerate();
            nodes.filter_map(|(node, branch)| Some((node, branch.as_ref()?.left as usize)))
        };
        for (node, left) in branches().rev() {
            sums.join_children(node, left);
        }

        let everyone = NodeEstimate {
            labels: stats.means.clone(),
            baseline: 0.0,
            arm_rows: vec![u64::MAX; stats.means.len()],
        };
        let mut estimates = vec![self.estimate(&sums, 0, &everyone)];
        for (node, left) in branches() {
            let children = [left, left + 1].map(|child| self.estimate(&sums, child, &estimates[node]));
            estimates.extend(children);
        }

        structure.tree(|node| {
            let baseline = stats.intercept + estimates[node].baseline;
            // Adding zero turns -0 into 0.
            estimates[node]
                .labels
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
        let mut structure = TreeStructure::default();
        structure.split(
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
            weighted_label_bound: 1.0,
            extreme_weights: None,
            extreme_inverse_propensities: Vec::new(),
            quantizer: Quantizer {
                value: whole,
                weight: whole,
                per_mean_weight: 1.0,
            },
            baseline_fixed_point: whole,
            intercept: 0.0,
            clipped: 0,
        };
        let cell = |rows, sum| BinStats {
            rows,
            weight: rows,
            sum,
        };
        let sums = LeafSums {
            labels: vec![
                cell(0, 0),
                cell(0, 0),
                cell(50, 0),
                cell(3, 3),
                cell(150, 150),
                cell(9, 0),
            ],
            baselines: vec![cell(0, 0), cell(53, 0), cell(159, 0)],
        };
        let estimator = LeafEstimator {
            learner: &Learner::new(LearnerKind::Tree),
            label_stats: &label_stats,
            kernel: Kernel::Scalar,
        };

        let tree = estimator.fill(&structure, sums);
        assert_eq!(
            tree.0[1..],
            [Node::Leaf(vec![0.75 * 5.0 / 55.0, 0.25]), Node::Leaf(vec![1.0, 0.25])]
        );
    }
}
