//! The portable kernel: each row walks down the tree.

use super::{Step, TILE, Test, Tile};

/// The slot of each row's leaf.
pub(super) fn slots(steps: &[Step], tile: Tile) -> [u32; TILE] {
    std::array::from_fn(|row| {
        let (mut index, mut slot) = (0, 0);
        while let Some(step) = steps.get(index as usize) {
            let bin = tile.bytes[usize::from(step.feature) * tile.stride + row];
            let right = match &step.test {
                Test::Above { shift, limit } => bin.wrapping_sub(*shift) > *limit,
                Test::Among(bins) => bins.contains(bin),
            };
            slot = std::hint::select_unpredictable(right, index + 1, slot);
            index = step.next[usize::from(right)];
            if index == 0 {
                break;
            }
        }
        slot
    })
}
