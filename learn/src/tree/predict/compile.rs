//! A tree, laid out for the kernels as a list of branches.
//!
//! A row carries a *slot*, at first 0. Going left keeps it; going right at the tree's k-th branch makes it k + 1.
//! So a tree with n branches ends with slots 0 to n, one for each leaf.

use crate::tree::split::{BinSet, Cut, Side, Split};
use crate::tree::{Node, Tree};

/// The branches whose slots fit a byte. Testing every row at every further branch would cost more than walking.
pub(super) const VECTOR_BRANCHES: usize = 255;

/// In place of the next branch's index where a leaf comes next. No branch leads to the root, which has this index.
pub(super) const AT_LEAF: u32 = 0;

/// AVX2 compares only signed bytes. Flipping this bit moves both sides down by 128, which keeps their unsigned order.
pub(super) const SIGN_BIT: u8 = 0x80;

/// Which bins go right.
#[derive(Clone, Copy, Debug)]
pub(super) enum BinTest {
    /// Those with `bin - shift > limit` in wrapping bytes. A shift of 1 turns the missing bin into the largest.
    Above {
        shift: u8,
        limit: u8,
    },
    Among(BinSet),
}

impl BinTest {
    pub fn new(split: Split) -> Self {
        match split.cut {
            Cut::UpTo(last) => {
                let shift = u8::from(split.missing == Side::Right);
                Self::Above {
                    shift,
                    limit: last - shift,
                }
            }
            Cut::Among(_) => Self::Among((0..=u8::MAX).filter(|&bin| !split.goes_left(bin)).collect()),
        }
    }
}

/// One branch, as the kernels read it.
#[derive(Clone, Copy, Debug)]
pub(super) struct CompiledBranch {
    pub feature: u16,
    pub test: BinTest,
    /// The slot of the rows that reach this branch.
    pub slot: u32,
    /// The next branch on the left and on the right, or [`AT_LEAF`]. A test's result indexes it, which needs no jump.
    pub next: [u32; 2],
}

#[derive(Clone, Debug)]
pub(super) struct CompiledTree {
    pub(crate) branches: Vec<CompiledBranch>,
    /// By a row's slot after the first [`VECTOR_BRANCHES`], the branch at which its walk goes on, or [`AT_LEAF`].
    /// Empty if the tree has no further branches.
    pub(crate) resume_at: Vec<u32>,
}

impl CompiledTree {
    /// The tree, and by slot the node of its leaf.
    pub fn with_leaves(Tree(nodes): &Tree) -> (Self, Vec<usize>) {
        let mut leaves = vec![0; nodes.len().div_ceil(2)];
        let mut node_slots = vec![0; nodes.len()];
        let mut branches = Vec::new();

        for (index, node) in nodes.iter().enumerate() {
            let slot = node_slots[index];
            match node {
                Node::Leaf(_) => leaves[slot as usize] = index,
                Node::Branch(branch) => {
                    let left = branch.left as usize;
                    let right = left + 1;
                    branches.push(CompiledBranch {
                        feature: branch.split.feature,
                        test: BinTest::new(branch.split),
                        slot,
                        next: [branch_index(&nodes[left]), branch_index(&nodes[right])],
                    });
                    node_slots[left] = slot;
                    node_slots[right] = branches.len() as u32;
                }
            }
        }

        let resume_at = resume_points(&branches);
        (Self { branches, resume_at }, leaves)
    }

    #[inline]
    pub fn slots(&self) -> usize {
        self.branches.len() + 1
    }
}

/// A node's index among its tree's branches, or [`AT_LEAF`].
fn branch_index(node: &Node) -> u32 {
    match node {
        // Children are numbered in the order of their parents, so the k-th branch has the left child 2k + 1.
        Node::Branch(branch) => branch.left / 2,
        Node::Leaf(_) => AT_LEAF,
    }
}

/// For each slot that fits a byte, the first branch with that slot after the first [`VECTOR_BRANCHES`].
fn resume_points(branches: &[CompiledBranch]) -> Vec<u32> {
    if branches.len() <= VECTOR_BRANCHES {
        return Vec::new();
    }

    let mut resume_at = vec![AT_LEAF; VECTOR_BRANCHES + 1];
    // Backwards, so that the first branch with a slot is written last.
    for (index, branch) in branches.iter().enumerate().skip(VECTOR_BRANCHES).rev() {
        if let Some(resume) = resume_at.get_mut(branch.slot as usize) {
            *resume = index as u32;
        }
    }
    resume_at
}
