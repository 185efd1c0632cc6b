//! The scalar kernel: a walk down the tree for each row.

use std::hint::select_unpredictable;

use super::compile::{AT_LEAF, BinTest, CompiledBranch, SIGN_BIT};
use super::complete::{CompleteTree, NodeTests, TOP_LEVELS};
use crate::data::bin_matrix::Tile;

/// The slot of the leaf of a row that has reached the branch at `index`.
#[inline]
pub(super) fn slot(branches: &[CompiledBranch], tile: Tile, row: usize, mut index: u32) -> u32 {
    let mut slot = branches.get(index as usize).map_or(0, |branch| branch.slot);
    while let Some(branch) = branches.get(index as usize) {
        let bin = tile.column(branch.feature)[row];
        let goes_right = match &branch.test {
            BinTest::Above { shift, limit } => bin.wrapping_sub(*shift) > *limit,
            BinTest::Among(bins) => bins.contains(bin),
        };

        slot = select_unpredictable(goes_right, index + 1, slot);
        index = branch.next[usize::from(goes_right)];
        if index == AT_LEAF {
            break;
        }
    }
    slot
}

#[inline]
fn turn<const PLACES: usize>(tests: &NodeTests<PLACES>, place: usize, tile: Tile, row: usize) -> usize {
    let bin = tile.column(tests.features[place])[row];
    usize::from(bin.wrapping_sub(tests.shifts[place] ^ SIGN_BIT) > tests.limits[place] ^ SIGN_BIT)
}

/// A row's path through a complete tree.
#[inline]
pub(super) fn path(tree: &CompleteTree, tile: Tile, row: usize) -> u32 {
    let mut path = 0;
    for depth in 0..tree.levels.min(TOP_LEVELS) {
        path = 2 * path + turn(&tree.top, (1 << depth) + path, tile, row);
    }
    for level in &tree.below_top {
        path = 2 * path + turn(level, path, tile, row);
    }
    path as u32
}
