//! A tree of numeric splits, padded so that every path has the same length.
//!
//! A node's place in its level is then the path to it, read as a binary number in which right is 1.

use super::compile::{BinTest, SIGN_BIT};
use crate::tree::{Node, ROOT, Tree};

/// The fewest and the most levels of splits.
const MIN_LEVELS: usize = 2;
pub(super) const MAX_LEVELS: usize = 7;
/// The first levels, whose tests fit one vector together.
pub(super) const TOP_LEVELS: usize = 3;
const TOP_PLACES: usize = 16;
/// The places of the widest level.
pub(super) const MAX_PLACES: usize = 1 << (MAX_LEVELS - 1);

/// With a smaller share of the padded tree's branches, testing a tree's own is quicker.
const MIN_FULLNESS: f64 = 0.45;

/// By place, the test of [`BinTest::Above`], with the [`SIGN_BIT`] of its shift and its limit flipped.
#[derive(Clone, Debug)]
pub(super) struct NodeTests<const PLACES: usize> {
    pub features: [u16; PLACES],
    pub shifts: [u8; PLACES],
    pub limits: [u8; PLACES],
}

pub(super) type TreeLevel = NodeTests<MAX_PLACES>;

impl<const PLACES: usize> NodeTests<PLACES> {
    /// No bin is above its limits.
    const PADDING: Self = Self {
        features: [0; PLACES],
        shifts: [0; PLACES],
        limits: [u8::MAX ^ SIGN_BIT; PLACES],
    };

    fn set(&mut self, place: usize, feature: u16, shift: u8, limit: u8) {
        self.features[place] = feature;
        self.shifts[place] = shift ^ SIGN_BIT;
        self.limits[place] = limit ^ SIGN_BIT;
    }
}

#[derive(Clone, Debug)]
pub(super) struct CompleteTree {
    pub levels: usize,
    /// A node's place here is its path with a 1 before it.
    pub top: NodeTests<TOP_PLACES>,
    pub below_top: Vec<TreeLevel>,
}

impl CompleteTree {
    /// The tree, and by path the node of its leaf. None if it does not suit this form.
    pub fn with_leaves(tree: &Tree) -> Option<(Self, Vec<usize>)> {
        let mut complete = Self {
            levels: 0,
            top: NodeTests::PADDING,
            below_top: Vec::new(),
        };
        let mut nodes = vec![ROOT as usize];
        while nodes.iter().any(|&node| matches!(tree.0[node], Node::Branch(_))) {
            if complete.levels == MAX_LEVELS {
                return None;
            }
            if complete.levels >= TOP_LEVELS {
                complete.below_top.push(NodeTests::PADDING);
            }
            let mut children = Vec::new();
            for (place, &node) in nodes.iter().enumerate() {
                let Node::Branch(branch) = &tree.0[node] else {
                    // A leaf is both of its own children.
                    children.extend([node, node]);
                    continue;
                };
                let BinTest::Above { shift, limit } = BinTest::new(branch.split) else {
                    return None;
                };
                let feature = branch.split.feature;
                match complete.below_top.last_mut() {
                    Some(level) => level.set(place, feature, shift, limit),
                    None => complete.top.set(nodes.len() + place, feature, shift, limit),
                }
                children.extend([branch.left as usize, branch.left as usize + 1]);
            }
            complete.levels += 1;
            nodes = children;
        }
        let fullness = tree.branches().count() as f64 / nodes.len() as f64;
        (complete.levels >= MIN_LEVELS && fullness >= MIN_FULLNESS).then_some((complete, nodes))
    }
}
