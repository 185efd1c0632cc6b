//! Binning numbers one at a time, by a binary search.

use std::hint::select_unpredictable;

pub(super) fn bin(boundaries: &[f32], values: &[f32], bins: &mut [u8]) {
    for (bin, &value) in bins.iter_mut().zip(values) {
        let below = boundaries.partition_point(|&boundary| boundary < value);
        *bin = select_unpredictable(value.is_nan(), 0, below as u8 + 1);
    }
}
