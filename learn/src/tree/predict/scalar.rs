//! The portable kernel: a walk down the tree for each row.

use std::hint::select_unpredictable;

use super::compile::{AT_LEAF, BinTest, CompiledBranch};
use crate::data::bin_matrix::Tile;

/// The slot of the leaf of a row that has reached the branch at `index`.
#[inline]
pub(super) fn slot(branches: &[CompiledBranch], tile: Tile, row: usize, mut index: u32) -> u32 {
    let mut slot = branches.get(index as usize).map_or(0, |branch| branch.slot);
    while let Some(branch) = branches.get(index as usize) {
        let bin = tile.bytes[usize::from(branch.feature) * tile.stride + row];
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
