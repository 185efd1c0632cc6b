//! The AVX2 kernel: every branch tests every row of a tile, 32 to an instruction, with no gather and no jump.
//!
//! The rows' slots stay in eight registers for a whole tree. A slot is a byte, so it takes a tree's first 255 branches.

use std::arch::x86_64::*;

use super::{BinTest, CompiledBranch};
use crate::data::bin_matrix::{TILE, Tile};

const VECTORS: usize = TILE / 32;

/// Each row's slot after at most 255 steps, unless the processor has no AVX2.
pub(super) fn slots(steps: &[CompiledBranch], tile: Tile) -> Option<[u8; TILE]> {
    if !is_x86_feature_detected!("avx2") {
        return None;
    }
    // SAFETY: the processor was just found to have AVX2.
    Some(unsafe { walk(steps, tile) })
}

#[target_feature(enable = "avx2")]
fn load(bytes: &[u8; 32]) -> __m256i {
    // SAFETY: the reference covers the 32 bytes that are read, and this load needs no alignment.
    unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) }
}

/// All ones for each bin that is in `set`.
#[target_feature(enable = "avx2")]
fn among(set: __m256i, bins: __m256i) -> __m256i {
    let byte_index = _mm256_and_si256(_mm256_srli_epi16::<3>(bins), _mm256_set1_epi8(0x0f));
    let low = _mm256_shuffle_epi8(_mm256_permute2x128_si256::<0x00>(set, set), byte_index);
    let high = _mm256_shuffle_epi8(_mm256_permute2x128_si256::<0x11>(set, set), byte_index);
    let byte = _mm256_blendv_epi8(low, high, bins);
    let powers = _mm256_set1_epi64x(i64::from_le_bytes([1, 2, 4, 8, 16, 32, 64, 128]));
    let bit = _mm256_shuffle_epi8(powers, _mm256_and_si256(bins, _mm256_set1_epi8(7)));
    _mm256_cmpeq_epi8(_mm256_and_si256(byte, bit), bit)
}

#[target_feature(enable = "avx2")]
fn walk(steps: &[CompiledBranch], tile: Tile) -> [u8; TILE] {
    let mut slots = [_mm256_setzero_si256(); VECTORS];
    for (index, step) in steps.iter().enumerate() {
        let (column, _) = tile.bytes[usize::from(step.feature) * tile.stride..][..TILE].as_chunks::<32>();
        let (here, onward) = (_mm256_set1_epi8(step.slot as i8), _mm256_set1_epi8((index + 1) as i8));
        let moved =
            |slots, right| _mm256_blendv_epi8(slots, onward, _mm256_and_si256(right, _mm256_cmpeq_epi8(slots, here)));
        match &step.test {
            BinTest::Above { shift, limit } => {
                // AVX2 compares signed bytes, so both sides move down by 128.
                let (shift, limit) = (
                    _mm256_set1_epi8((shift ^ 0x80) as i8),
                    _mm256_set1_epi8((limit ^ 0x80) as i8),
                );
                for (slots, bins) in slots.iter_mut().zip(column) {
                    *slots = moved(*slots, _mm256_cmpgt_epi8(_mm256_sub_epi8(load(bins), shift), limit));
                }
            }
            BinTest::Among(set) => {
                let set = load(&set.0);
                for (slots, bins) in slots.iter_mut().zip(column) {
                    *slots = moved(*slots, among(set, load(bins)));
                }
            }
        }
    }
    // SAFETY: both types are 256 plain bytes, and any bits are valid in either.
    unsafe { std::mem::transmute::<[__m256i; VECTORS], [u8; TILE]>(slots) }
}
