//! Passing binned rows through trees. A [`walk`] finds each row's slot, with the vector kernels of [`branches`] and
//! [`levels`] or row by row, and a [`Scorer`] adds up what the slots hold. Every kernel gives the same bits.

mod branches;
mod compile;
mod complete;
mod levels;
mod lookup;
mod scalar;
mod scorer;
mod walk;

use self::levels::LevelScratch;
pub(crate) use self::lookup::BinTable;
use self::lookup::Lookup;
pub use self::scorer::Scorer;
use self::walk::{TreeForm, Walk};
use super::Tree;
use crate::data::bin_matrix::{BinMatrix, TILE};
use crate::numeric::kernel::Kernel;

/// The node in which each row ends.
pub(crate) fn leaf_of_each_row(kernel: Kernel, tree: &Tree, bins: &BinMatrix) -> Vec<u32> {
    let (form, leaves) = TreeForm::with_leaves(tree);
    let walk = Walk::Trees(vec![form]);
    let mut scratch = LevelScratch::new();
    let mut slots = [0; TILE];
    let mut nodes = Vec::with_capacity(bins.rows().next_multiple_of(TILE));
    for tile in bins.tiles() {
        walk.slots(kernel, tile, &mut scratch, &mut slots);
        nodes.extend(slots.iter().map(|&slot| leaves[slot as usize] as u32));
    }
    nodes.truncate(bins.rows());
    nodes
}

/// Trees that give each row only the score of the arm that it got, as training needs.
pub struct OwnArmScorer {
    arms: usize,
    trees: Vec<Lookup>,
}

impl OwnArmScorer {
    /// For trees with a score for each of `arms` in their leaves.
    pub(crate) fn new(trees: &[Tree], arms: usize) -> Self {
        Self {
            arms,
            trees: trees.iter().map(Lookup::of_tree).collect(),
        }
    }

    /// Takes each tree's score off each row's residual, one tree after another.
    pub(crate) fn subtract(&self, kernel: Kernel, bins: &BinMatrix, arms: &[u8], residuals: &mut [f32]) {
        let mut scratch = LevelScratch::new();
        let mut slots = [0; TILE];
        let rows_by_tile = arms.chunks(TILE).zip(residuals.chunks_mut(TILE));
        for (tile, (arms, residuals)) in bins.tiles().zip(rows_by_tile) {
            for Lookup { walk, scores } in &self.trees {
                walk.slots(kernel, tile, &mut scratch, &mut slots);
                for ((residual, &arm), &slot) in residuals.iter_mut().zip(arms).zip(&slots) {
                    *residual -= scores[slot as usize * self.arms + usize::from(arm)];
                }
            }
        }
    }
}
