//! The portable kernel: a walk down the tree for each row.

use std::hint::select_unpredictable;

use super::{BinTest, CompiledBranch};
use crate::data::bin_matrix::Tile;

/// The slot of the leaf of a row that has reached the step at `index`.
#[inline]
pub(super) fn slot(steps: &[CompiledBranch], tile: Tile, row: usize, mut index: u32) -> u32 {
    let mut slot = steps.get(index as usize).map_or(0, |step| step.slot);
    while let Some(step) = steps.get(index as usize) {
        let bin = tile.bytes[usize::from(step.feature) * tile.stride + row];
        let right = match &step.test {
            BinTest::Above { shift, limit } => bin.wrapping_sub(*shift) > *limit,
            BinTest::Among(bins) => bins.contains(bin),
        };
        slot = select_unpredictable(right, index + 1, slot);
        index = step.next[usize::from(right)];
        if index == 0 {
            break;
        }
    }
    slot
}
