//! From fitted models to a policy's trees, whose leaves add up to each arm's expected outcome.

use std::collections::HashMap;

use crate::boosting::Model;
use crate::data::contract::Contract;
use crate::tree::split::Split;
use crate::tree::{Node, Tree};

/// Depths whose gain is at least this share of the best are averaged, since cross-validation cannot tell them apart.
const CLOSE: f64 = 0.96;

/// Covers what rounding adds to the largest sum of leaves.
const REACH_MARGIN: f64 = 1.02;
/// Keeps the grid's step above zero where every leaf is.
const LEAST_REACH: f64 = 1e-30;
/// Leaves are rounded only if a difference that matters spans this many steps of the grid.
const STEPS_PER_RESOLUTION: f64 = 16384.0;

/// Trees whose sum is the mean of `trees`.
pub fn averaged(mut trees: Vec<Tree>) -> Vec<Tree> {
    let count = trees.len() as f32;
    for score in trees.iter_mut().flat_map(Tree::scores_mut) {
        *score /= count;
    }
    trees
}

fn splits(tree: &Tree) -> Vec<Option<Split>> {
    let split = |node: &Node| match node {
        Node::Branch(branch) => Some(branch.split),
        Node::Leaf(_) => None,
    };
    tree.0.iter().map(split).collect()
}

/// Adds `tree` to `sum`, which has the same splits.
fn add_tree(sum: &mut Tree, tree: Tree) {
    for nodes in sum.0.iter_mut().zip(tree.0) {
        match nodes {
            (Node::Branch(sum), Node::Branch(branch)) => sum.score += branch.score,
            (Node::Leaf(sums), Node::Leaf(scores)) => {
                for (sum, score) in sums.iter_mut().zip(scores) {
                    *sum += score;
                }
            }
            _ => {}
        }
    }
}

/// Adds up the trees that have the same splits, which boosting makes many of.
fn merged(trees: impl Iterator<Item = Tree>) -> Vec<Tree> {
    let mut merged: Vec<Tree> = Vec::new();
    let mut places = HashMap::new();
    for tree in trees {
        let place = *places.entry(splits(&tree)).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(same) => add_tree(same, tree),
            None => merged.push(tree),
        }
    }
    merged
}

/// The best of the `effects`, then the baseline, then each arm's `constant`, which comes last as it is the largest.
pub fn boosted(effects: &[Model], baseline: &Model, shares: &[f64], constant: &[f64]) -> Vec<Tree> {
    let shown = || effects.iter().filter(|model| !model.rounds.is_empty());
    let best = shown().fold(0.0, |best: f64, model| best.max(model.gain));
    let chosen: Vec<&Model> = shown().filter(|model| model.gain >= CLOSE * best).collect();
    let mut trees = merged(
        chosen
            .iter()
            .flat_map(|model| model.trees(shares, 1.0 / chosen.len() as f64)),
    );
    let mut common = merged(baseline.trees(shares, 1.0));
    // The baseline moves all arms alike, so its splits say nothing of who should get what.
    for node in common.iter_mut().flat_map(|tree| &mut tree.0) {
        if let Node::Branch(branch) = node {
            branch.score = 0.0;
        }
    }
    trees.extend(common);
    trees.push(Tree(vec![Node::Leaf(
        constant.iter().map(|&score| score as f32).collect(),
    )]));
    trees
}

/// Rounds the leaves to a power of two at which no sum of them is rounded again, so that SQL can add them in any order.
///
/// It is left undone if that step is not far finer than `resolution`, the size of differences that matter.
pub fn round_to_grid(trees: &mut [Tree], resolution: f64) {
    let reach = trees.iter().map(Tree::reach).sum::<f64>();
    let exponent = libm::ilogb(reach.max(LEAST_REACH) * REACH_MARGIN) + 1 - f32::MANTISSA_DIGITS as i32;
    let step = libm::scalbn(1.0, exponent);
    if trees.len() > 1 && step <= resolution / STEPS_PER_RESOLUTION {
        for score in trees.iter_mut().flat_map(Tree::scores_mut) {
            // Adding zero turns -0 into 0.
            *score = (libm::round(f64::from(*score) / step) * step) as f32 + 0.0;
        }
    }
}

/// Each feature's share of all splits' scores, highest first. Features that no split uses are left out.
pub fn importance(contract: &Contract, trees: &[Tree]) -> Vec<(String, f64)> {
    let mut scores = vec![0.0; contract.features.len()];
    for branch in trees.iter().flat_map(Tree::branches) {
        scores[usize::from(branch.split.feature)] += branch.score;
    }
    let total: f64 = scores.iter().sum();
    let used = contract.features.iter().zip(scores).filter(|&(_, score)| score > 0.0);
    let mut shares: Vec<_> = used
        .map(|(feature, score)| (feature.name.clone(), score / total))
        .collect();
    shares.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    shares
}
