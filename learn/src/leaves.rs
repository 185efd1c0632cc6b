//! Filling a tree's leaves with each arm's expected outcome.
//!
//! A node's estimate is its rows' mean, pulled toward its parent's estimate with the weight of `minArmRows` rows, so
//! that a few lucky rows never win a population. An arm too small to be split at a node keeps that node's estimate.

use crate::block::Block;
use crate::histogram::Cell;
use crate::learner::{Learner, Role};
use crate::partition::Partition;
use crate::scale::Scale;
use crate::tree::{Node, Shape, Tree};

/// The cells of one block's leaf-filling rows, by node and then arm. Only leaves have rows.
pub fn totals(learner: &Learner, tree: u32, shape: &Shape, arms: usize, block: Block) -> Vec<Cell> {
    let mut partition = Partition::new(block, learner.uses(tree, Role::FillsLeaves));
    partition.advance(block, shape);
    let mut cells = vec![Cell::default(); shape.nodes().len() * arms];
    for (node, _) in shape.nodes().iter().enumerate().filter(|(_, branch)| branch.is_none()) {
        for row in partition.rows(node as u32).iter().map(|&row| block.row(row as usize)) {
            cells[node * arms + row.arm().index()] += Cell { rows: 1, sum: row.outcome().into() };
        }
    }
    cells
}

/// The finished tree, from the [`totals`] of all blocks. An arm with no row in the tree takes its `overall` mean.
pub fn fill(learner: &Learner, scale: Scale, shape: &Shape, mut cells: Vec<Cell>, overall: &[f64]) -> Tree {
    let arms = overall.len();
    let branches =
        || shape.nodes().iter().enumerate().filter_map(|(node, branch)| Some((node, branch.as_ref()?.left as usize)));
    for (node, left) in branches().rev() {
        for arm in 0..arms {
            let mut both = cells[left * arms + arm];
            both += cells[(left + 1) * arms + arm];
            cells[node * arms + arm] = both;
        }
    }
    let total = |cell: Cell| cell.total() * scale.unit();
    let mut estimates = vec![0.0; cells.len()];
    for (arm, &cell) in cells[..arms].iter().enumerate() {
        estimates[arm] = if cell.rows == 0 { overall[arm] } else { total(cell) / cell.rows as f64 };
    }
    let pull = learner.min_arm_rows as f64;
    for (node, left) in branches() {
        for (child, arm) in (left..left + 2).flat_map(|child| (0..arms).map(move |arm| (child, arm))) {
            let (parent, cell) = (estimates[node * arms + arm], cells[child * arms + arm]);
            let own = (total(cell) + pull * parent) / (cell.rows as f64 + pull);
            estimates[child * arms + arm] =
                if learner.can_split_arm(cells[node * arms + arm].rows) { own } else { parent };
        }
    }
    let node = |(branch, estimates): (&Option<_>, &[f64])| {
        branch
            .map_or_else(|| Node::Leaf(estimates.iter().map(|&estimate| estimate as f32 + 0.0).collect()), Node::Branch)
    };
    Tree(shape.nodes().iter().zip(estimates.chunks(arms)).map(node).collect())
}

/// Each arm's mean outcome. An arm with no rows takes the mean of all.
pub fn arm_means(scale: Scale, arms: &[Cell]) -> Vec<f64> {
    let mut all = Cell::default();
    arms.iter().for_each(|&arm| all += arm);
    let mean = |cell: Cell| cell.total() * scale.unit() / cell.rows.max(1) as f64;
    arms.iter().map(|&arm| mean(if arm.rows == 0 { all } else { arm })).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::split::{Cut, Side, Split};

    #[test]
    fn leaves_shrink_to_their_parent_and_a_small_arm_keeps_its_estimate() {
        let mut shape = Shape::default();
        shape.split(0, Split { feature: 0, cut: Cut::UpTo(1), missing: Side::Right }, 1.0);
        let cells = [(0, 0), (0, 0), (40, 0), (3, 3), (40, 40), (9, 0)].map(|(rows, sum)| Cell { rows, sum });
        let tree = fill(&Learner::tree(), Scale { exponent: 0, bits: 1 }, &shape, cells.to_vec(), &[0.0, 0.0]);
        assert_eq!(tree.0[1..], [Node::Leaf(vec![0.1, 0.25]), Node::Leaf(vec![0.9, 0.25])]);
    }
}
