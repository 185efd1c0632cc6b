//! From fitted models to a policy's trees, whose leaves add up to each arm's expected outcome.

use std::collections::HashMap;

use crate::boosting::Model;
use crate::data::contract::Contract;
use crate::tree::{Node, Tree};

/// Depths whose gain is at least this share of the best are averaged, since cross-validation cannot tell them apart.
const CLOSE: f64 = 0.96;

fn scores_mut(tree: &mut Tree) -> impl Iterator<Item = &mut f32> {
    tree.0.iter_mut().flat_map(|node| {
        if let Node::Leaf(scores) = node {
            &mut scores[..]
        } else {
            &mut []
        }
    })
}

/// Trees whose sum is the mean of `trees`.
pub fn averaged(mut trees: Vec<Tree>) -> Vec<Tree> {
    let count = trees.len() as f32;
    trees.iter_mut().flat_map(scores_mut).for_each(|score| *score /= count);
    trees
}

/// Adds up the trees that have the same splits, which boosting makes many of.
fn merged(trees: impl Iterator<Item = Tree>) -> Vec<Tree> {
    let (mut merged, mut places) = (Vec::<Tree>::new(), HashMap::new());
    for tree in trees {
        let split = |node: &Node| {
            if let Node::Branch(branch) = node {
                Some(branch.split)
            } else {
                None
            }
        };
        let place = *places
            .entry(tree.0.iter().map(split).collect::<Vec<_>>())
            .or_insert(merged.len());
        let Some(same) = merged.get_mut(place) else {
            merged.push(tree);
            continue;
        };
        for pair in same.0.iter_mut().zip(tree.0) {
            match pair {
                (Node::Branch(sum), Node::Branch(branch)) => sum.score += branch.score,
                (Node::Leaf(sums), Node::Leaf(scores)) => {
                    sums.iter_mut().zip(scores).for_each(|(sum, score)| *sum += score)
                }
                _ => {}
            }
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
/// It is left undone if that unit is not far finer than `resolution`, the size of differences that matter.
pub fn round_to_grid(trees: &mut [Tree], resolution: f64) {
    let reach = trees.iter().map(Tree::reach).sum::<f64>();
    // The margin covers what rounding adds to the reach.
    let unit = libm::scalbn(1.0, libm::ilogb(reach.max(1e-30) * 1.02) - 23);
    if trees.len() > 1 && unit <= resolution / 16384.0 {
        let round = |score: &mut f32| *score = (libm::round(f64::from(*score) / unit) * unit) as f32 + 0.0;
        trees.iter_mut().flat_map(scores_mut).for_each(round);
    }
}

/// Each feature's share of all splits' scores, highest first. Features that no split uses are left out.
pub fn importance(contract: &Contract, trees: &[Tree]) -> Vec<(String, f64)> {
    let mut scores = vec![0.0; contract.features.len()];
    trees
        .iter()
        .flat_map(Tree::branches)
        .for_each(|branch| scores[usize::from(branch.split.feature)] += branch.score);
    let total: f64 = scores.iter().sum();
    let used = contract.features.iter().zip(scores).filter(|&(_, score)| score > 0.0);
    let mut shares: Vec<_> = used
        .map(|(feature, score)| (feature.name.clone(), score / total))
        .collect();
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    shares
}
