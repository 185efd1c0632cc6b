//! The ways to find a row's *slot*, which numbers the scores that it gets.

use fearless_simd::{Level, dispatch};

use super::compile::{AT_LEAF, CompiledTree, VECTOR_BRANCHES};
use super::complete::CompleteTree;
use super::levels::LevelScratch;
use super::{branches, levels, scalar};
use crate::data::bin_matrix::{TILE, Tile, TileBytes};
use crate::numeric::kernel::Kernel;
use crate::tree::Tree;

/// A tree, laid out for the kernel that is quickest on it.
#[derive(Clone, Debug)]
pub(super) enum TreeForm {
    Branches(CompiledTree),
    Levels(CompleteTree),
}

impl TreeForm {
    /// The tree, and by slot the node of its leaf.
    pub fn with_leaves(tree: &Tree) -> (Self, Vec<usize>) {
        if let Some((complete, leaves)) = CompleteTree::with_leaves(tree) {
            return (Self::Levels(complete), leaves);
        }
        let (compiled, leaves) = CompiledTree::with_leaves(tree);
        (Self::Branches(compiled), leaves)
    }

    /// Makes a row's slot in this tree the last digit of `higher`.
    #[inline]
    fn append_slot(&self, higher: u32, tile: Tile, row: usize) -> u32 {
        match self {
            Self::Branches(tree) => higher * tree.slots() as u32 + scalar::slot(&tree.branches, tile, row, 0),
            Self::Levels(tree) => (higher << tree.levels) + scalar::path(tree, tile, row),
        }
    }

    fn append_slots(&self, level: Level, tile: Tile, scratch: &mut LevelScratch, slots: &mut TileBytes) {
        match self {
            Self::Branches(tree) => dispatch!(level, simd => branches::append_slots(simd, tree, tile, slots)),
            Self::Levels(tree) => dispatch!(level, simd => levels::append_paths(simd, tree, tile, scratch, slots)),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Walk {
    /// The slot is the row's bin of this feature.
    Bin(u16),
    /// Its digits are the row's slots in these trees. Only those of a single tree may outgrow a byte.
    Trees(Vec<TreeForm>),
}

impl Walk {
    /// The tree, if it has more slots than a byte can number.
    fn large_tree(&self) -> Option<&CompiledTree> {
        match self {
            Self::Trees(trees) if let [TreeForm::Branches(tree)] = &trees[..] => {
                (tree.branches.len() > VECTOR_BRANCHES).then_some(tree)
            }
            _ => None,
        }
    }

    pub fn fits_a_byte(&self) -> bool {
        self.large_tree().is_none()
    }

    #[inline]
    pub fn slot(&self, tile: Tile, row: usize) -> u32 {
        match self {
            Self::Bin(feature) => tile.column(*feature)[row].into(),
            Self::Trees(trees) => trees.iter().fold(0, |higher, tree| tree.append_slot(higher, tile, row)),
        }
    }

    /// Each row's slot, for a walk that [`Self::fits_a_byte`].
    pub fn byte_slots(&self, kernel: Kernel, tile: Tile, scratch: &mut LevelScratch, slots: &mut TileBytes) {
        match (kernel, self) {
            (Kernel::Scalar, _) => *slots = std::array::from_fn(|row| self.slot(tile, row) as u8),
            (Kernel::Vector(_), Self::Bin(feature)) => *slots = *tile.column(*feature),
            (Kernel::Vector(level), Self::Trees(trees)) => {
                *slots = [0; TILE];
                for tree in trees {
                    tree.append_slots(level, tile, scratch, slots);
                }
            }
        }
    }

    /// Each row's slot, for any walk.
    #[inline]
    pub fn slots(&self, kernel: Kernel, tile: Tile, scratch: &mut LevelScratch, slots: &mut [u32; TILE]) {
        if let Kernel::Scalar = kernel {
            *slots = std::array::from_fn(|row| self.slot(tile, row));
            return;
        }
        let mut bytes = [0; TILE];
        self.byte_slots(kernel, tile, scratch, &mut bytes);
        for (slot, &byte) in slots.iter_mut().zip(&bytes) {
            *slot = byte.into();
        }
        // The vector kernel has taken only the first branches of such a tree.
        if let Some(tree) = self.large_tree() {
            for (row, slot) in slots.iter_mut().enumerate() {
                let branch = tree.resume_at[*slot as usize];
                if branch != AT_LEAF {
                    *slot = scalar::slot(&tree.branches, tile, row, branch);
                }
            }
        }
    }
}
