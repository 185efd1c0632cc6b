//! A tree of numeric splits, padded so that every path has the same length.
//!
//! A node's place in its level is then the path to it, read as a binary number in which right is 1.

use super::avx2::SIGN_BIT;
use super::compile::{ARMS_PER_QUAD, BinTest, Quad};
use crate::tree::{Node, ROOT, Tree};

/// The most levels of splits.
pub(super) const MAX_LEVELS: usize = 7;
/// The places of the widest level.
pub(super) const MAX_PLACES: usize = 1 << (MAX_LEVELS - 1);

/// With fewer levels, or a smaller share of the padded tree's branches, testing a tree's own is quicker.
const MIN_LEVELS: usize = 5;
const MIN_FULLNESS: f64 = 0.6;

/// By place, the test of [`BinTest::Above`], with the [`SIGN_BIT`] of its shift and its limit flipped.
#[derive(Clone, Debug)]
pub(super) struct TreeLevel {
    pub features: [u16; MAX_PLACES],
    pub shifts: [u8; MAX_PLACES],
    pub limits: [u8; MAX_PLACES],
}

#[derive(Clone, Debug)]
pub(super) struct CompleteTree {
    pub levels: Vec<TreeLevel>,
    /// For each four arms, the scores by path.
    pub leaves: Vec<Vec<Quad>>,
}

impl CompleteTree {
    /// None if the tree does not suit this form.
    pub fn new(tree: &Tree, arms: usize) -> Option<Self> {
        let mut levels = Vec::new();
        let mut nodes = vec![ROOT as usize];
        while nodes.iter().any(|&node| matches!(tree.0[node], Node::Branch(_))) {
            if levels.len() == MAX_LEVELS {
                return None;
            }
            // No bin is above the padding's limit, and a leaf is both of its own children.
            let mut level = TreeLevel {
                features: [0; MAX_PLACES],
                shifts: [0; MAX_PLACES],
                limits: [u8::MAX ^ SIGN_BIT; MAX_PLACES],
            };
            let mut children = Vec::new();
            for (place, &node) in nodes.iter().enumerate() {
                let Node::Branch(branch) = &tree.0[node] else {
                    children.extend([node, node]);
                    continue;
                };
                let BinTest::Above { shift, limit } = BinTest::new(branch.split) else {
                    return None;
                };
                level.features[place] = branch.split.feature;
                level.shifts[place] = shift ^ SIGN_BIT;
                level.limits[place] = limit ^ SIGN_BIT;
                children.extend([branch.left as usize, branch.left as usize + 1]);
            }
            levels.push(level);
            nodes = children;
        }
        let fullness = tree.branches().count() as f64 / nodes.len() as f64;
        if levels.len() < MIN_LEVELS || fullness < MIN_FULLNESS {
            return None;
        }

        let mut leaves = vec![vec![Quad::default(); nodes.len()]; arms.div_ceil(ARMS_PER_QUAD)];
        for (path, &node) in nodes.iter().enumerate() {
            let Node::Leaf(scores) = &tree.0[node] else { return None };
            for (arm, &score) in scores.iter().enumerate() {
                leaves[arm / ARMS_PER_QUAD][path][arm % ARMS_PER_QUAD] = score;
            }
        }
        Some(Self { levels, leaves })
    }
}
