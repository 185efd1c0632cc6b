//! Filling a tree's leaves with each arm's expected outcome.
//!
//! An arm's estimate is its rows' mean label plus the node's mean baseline. A small arm is pulled toward the parent's
//! estimate, so that a few lucky rows never win a population. One too small to be split at a node keeps that node's.

use crate::block::Block;
use crate::footing::Footing;
use crate::histogram::Cell;
use crate::labels::{Labels, Quantised};
use crate::learner::{Kind, Learner, Role};
use crate::score::{Kernel, Scorer};
use crate::search::value::robust_sum;
use crate::tree::{Shape, Tree};

pub struct Filler<'a> {
    pub learner: &'a Learner,
    pub footing: &'a Footing,
    pub kernel: Kernel,
}

impl Filler<'_> {
    /// The cells of one block's leaf-filling rows: for each node, each arm's and then the baseline's.
    pub fn totals(&self, tree: u32, shape: &Shape, block: &Block, labels: &Labels, quantised: &Quantised) -> Vec<Cell> {
        let (Footing { units, baseline_scale, .. }, width) = (self.footing, self.footing.shares.len() + 1);
        // A tree whose one score is the leaf's own number, which a float holds exactly.
        let leaves =
            Scorer::new(&[shape.tree(|node| vec![node as f32])], 1).score(self.kernel, block.columns()).swap_remove(0);
        let (mut cells, arms) = (vec![Cell::default(); shape.nodes().len() * width], block.arms());
        for row in self.learner.rows(tree, Role::FillsLeaves, block).into_iter().map(|row| row as usize) {
            let (cells, weight) = (
                &mut cells[leaves[row] as usize * width..],
                quantised.weights.get(row).map_or(1, |&weight| weight.into()),
            );
            cells[usize::from(arms[row])] += Cell { rows: 1, weight, sum: quantised.values[row].into() };
            let baseline = units.weight_of(&quantised.weights, row) * labels.baseline(row);
            cells[width - 1] += Cell { rows: 1, weight, sum: baseline_scale.quantise(baseline).into() };
        }
        cells
    }

    /// An arm's mean label at a node with these cells, given its mean at the parent and the parent's rows of it.
    fn estimate(&self, arm: usize, cells: &[Cell], parent: f64, parent_rows: u64) -> f64 {
        let (units, own) = (&self.footing.units, cells[arm]);
        if own.rows == 0 {
            return parent;
        }
        if self.learner.kind == Kind::OptimalTree && self.learner.can_split_arm(self.footing.arm_rows[arm]) {
            // So that each leaf's best arm is the one that the search valued.
            let mass = units.mass(cells[cells.len() - 1]);
            return robust_sum(self.footing, arm, own, mass) / mass;
        }
        if !self.learner.can_split_arm(parent_rows) {
            return parent;
        }
        let (mean, pull) = (units.total(own) / units.mass(own), self.learner.pull(own.rows));
        mean + (parent - mean) * (pull / (own.rows as f64 + pull))
    }

    /// The finished tree, from the [`Self::totals`] of all blocks.
    pub fn fill(&self, shape: &Shape, mut cells: Vec<Cell>) -> Tree {
        let (Footing { units, baseline_scale, intercept, means, .. }, arms) = (self.footing, self.footing.shares.len());
        let width = arms + 1;
        let lefts = shape.nodes().iter().map(|branch| branch.map(|branch| branch.left as usize));
        let branches: Vec<(usize, usize)> = lefts.enumerate().filter_map(|(node, left)| Some((node, left?))).collect();
        for &(node, left) in branches.iter().rev() {
            for place in 0..width {
                cells[node * width + place] = cells[left * width + place] + cells[(left + 1) * width + place];
            }
        }
        let cells: Vec<&[Cell]> = cells.chunks(width).collect();
        let estimates_at = |node: usize, parent: &[f64], parent_rows: &dyn Fn(usize) -> u64| -> Vec<f64> {
            let baseline = match cells[node][arms] {
                Cell { rows: 0, .. } => parent[arms],
                all => all.total() * baseline_scale.unit / (all.weight as f64 * units.weight.unit),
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
            estimates[node][..arms].iter().map(|label| (baseline + label) as f32 + 0.0).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scale::Scale;
    use crate::split::{Cut, Side, Split};
    use crate::tree::Node;
    use crate::units::Units;

    #[test]
    fn small_leaves_shrink_to_their_parent_and_a_tiny_arm_keeps_its_estimate() {
        let mut shape = Shape::default();
        shape.split(0, Split { feature: 0, cut: Cut::UpTo(1), missing: Side::Right }, 1.0);
        let whole = Scale::new(0, 1);
        let footing = Footing {
            arm_rows: vec![200, 12],
            shares: vec![0.9, 0.1],
            means: vec![0.75, 0.25],
            capped_means: Vec::new(),
            variance: 0.0,
            spread: 1.0,
            arm_spread: 1.0,
            weight_bound: 2.0,
            units: Units { value: whole, weight: whole, per_mean_weight: 1.0 },
            baseline_scale: whole,
            intercept: 0.0,
            clipped: 0,
        };
        let cells = [[(0, 0); 3], [(50, 0), (3, 3), (53, 0)], [(150, 150), (9, 0), (159, 0)]];
        let cells = cells.as_flattened().iter().map(|&(rows, sum)| Cell { rows, weight: rows, sum }).collect();
        let tree = Filler { learner: &Learner::new(Kind::Tree), footing: &footing, kernel: Kernel::Scalar }
            .fill(&shape, cells);
        assert_eq!(tree.0[1..], [Node::Leaf(vec![0.75 * 5.0 / 55.0, 0.25]), Node::Leaf(vec![1.0, 0.25])]);
    }
}
