//! The portable kernel: a binary search for each value, and a walk down the tree for each row.

use std::hint::select_unpredictable;

use super::{Step, Test, Tile};

pub(super) fn bin(boundaries: &[f32], values: &[f32], bins: &mut [u8]) {
    for (bin, &value) in bins.iter_mut().zip(values) {
        let below = boundaries.partition_point(|&boundary| boundary < value);
        *bin = select_unpredictable(value.is_nan(), 0, below as u8 + 1);
    }
}

/// The slot of the leaf of a row that has reached the step at `index`.
#[inline]
pub(super) fn slot(steps: &[Step], tile: Tile, row: usize, mut index: u32) -> u32 {
    let mut slot = steps.get(index as usize).map_or(0, |step| step.slot);
    while let Some(step) = steps.get(index as usize) {
        let bin = tile.bytes[usize::from(step.feature) * tile.stride + row];
        let right = match &step.test {
            Test::Above { shift, limit } => bin.wrapping_sub(*shift) > *limit,
            Test::Among(bins) => bins.contains(bin),
        };
        slot = select_unpredictable(right, index + 1, slot);
        index = step.next[usize::from(right)];
        if index == 0 {
            break;
        }
    }
    slot
}
