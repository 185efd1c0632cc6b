//! The AVX2 kernel: every branch tests every row of a tile, 32 to an instruction, with no gather and no jump.
//!
//! The rows' slots stay in eight registers for a whole tree. A slot is a byte, so it takes a tree's first 255 branches.
//! A *mask* has a byte for each row: all ones where something holds, and zero elsewhere.

use std::arch::x86_64::*;

use super::compile::{BinTest, CompiledBranch};
use crate::data::bin_matrix::{TILE, Tile};

pub(super) const VECTOR_BYTES: usize = 32;
pub(super) const VECTORS_PER_TILE: usize = TILE / VECTOR_BYTES;

/// AVX2 compares signed bytes. Flipping this bit moves both sides down by 128, which keeps their unsigned order.
pub(super) const SIGN_BIT: u8 = 0x80;

/// Selectors for `_mm256_permute2x128_si256` that copy one half of a vector into both.
const LOW_HALF_TWICE: i32 = 0x00;
const HIGH_HALF_TWICE: i32 = 0x11;

/// A bin's low three bits choose a bit in a byte of a set, the next four that byte in a half, and the top one the half.
const BIT_INDEX_BITS: i32 = 3;
const BIT_INDEX_MASK: i8 = 0b111;
const BYTE_INDEX_MASK: i8 = 0b1111;

/// Byte `k` has only bit `k` set.
const SINGLE_BITS: i64 = i64::from_le_bytes([1, 2, 4, 8, 16, 32, 64, 128]);

/// Each row's slot after at most 255 branches, unless the processor has no AVX2.
pub(super) fn slots(branches: &[CompiledBranch], tile: Tile) -> Option<[u8; TILE]> {
    if !is_x86_feature_detected!("avx2") {
        return None;
    }
    // SAFETY: the processor was just found to have AVX2.
    Some(unsafe { walk(branches, tile) })
}

#[target_feature(enable = "avx2")]
pub(super) fn load(bytes: &[u8; VECTOR_BYTES]) -> __m256i {
    // SAFETY: the reference covers the 32 bytes that are read, and this load needs no alignment.
    unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) }
}

/// The mask of the bins that are in `set`, which has a bit for each of the 256.
#[target_feature(enable = "avx2")]
fn among(set: __m256i, bins: __m256i) -> __m256i {
    // There is no shift of single bytes, so the mask also clears the bits that come in from the neighbouring byte.
    let shifted = _mm256_srli_epi16::<BIT_INDEX_BITS>(bins);
    let byte_index = _mm256_and_si256(shifted, _mm256_set1_epi8(BYTE_INDEX_MASK));

    // A shuffle looks among 16 bytes only, so look in both halves of the set, and let the bin's top bit choose.
    let from_low_half = _mm256_shuffle_epi8(_mm256_permute2x128_si256::<LOW_HALF_TWICE>(set, set), byte_index);
    let from_high_half = _mm256_shuffle_epi8(_mm256_permute2x128_si256::<HIGH_HALF_TWICE>(set, set), byte_index);
    let byte = _mm256_blendv_epi8(from_low_half, from_high_half, bins);

    let bit_index = _mm256_and_si256(bins, _mm256_set1_epi8(BIT_INDEX_MASK));
    let bit = _mm256_shuffle_epi8(_mm256_set1_epi64x(SINGLE_BITS), bit_index);
    _mm256_cmpeq_epi8(_mm256_and_si256(byte, bit), bit)
}

/// Gives `right_slot` to the rows that have `branch_slot` and are in the mask `goes_right`.
#[target_feature(enable = "avx2")]
fn advance(slots: __m256i, goes_right: __m256i, branch_slot: __m256i, right_slot: __m256i) -> __m256i {
    let at_branch = _mm256_cmpeq_epi8(slots, branch_slot);
    _mm256_blendv_epi8(slots, right_slot, _mm256_and_si256(goes_right, at_branch))
}

#[target_feature(enable = "avx2")]
fn walk(branches: &[CompiledBranch], tile: Tile) -> [u8; TILE] {
    let mut slots = [_mm256_setzero_si256(); VECTORS_PER_TILE];
    for (index, branch) in branches.iter().enumerate() {
        let column = &tile.bytes[usize::from(branch.feature) * tile.stride..][..TILE];
        let (column, _) = column.as_chunks::<VECTOR_BYTES>();
        let branch_slot = _mm256_set1_epi8(branch.slot as i8);
        let right_slot = _mm256_set1_epi8((index + 1) as i8);

        match &branch.test {
            BinTest::Above { shift, limit } => {
                let shift = _mm256_set1_epi8((shift ^ SIGN_BIT) as i8);
                let limit = _mm256_set1_epi8((limit ^ SIGN_BIT) as i8);
                for (slots, bins) in slots.iter_mut().zip(column) {
                    let goes_right = _mm256_cmpgt_epi8(_mm256_sub_epi8(load(bins), shift), limit);
                    *slots = advance(*slots, goes_right, branch_slot, right_slot);
                }
            }
            BinTest::Among(set) => {
                let set = load(&set.0);
                for (slots, bins) in slots.iter_mut().zip(column) {
                    let goes_right = among(set, load(bins));
                    *slots = advance(*slots, goes_right, branch_slot, right_slot);
                }
            }
        }
    }
    // SAFETY: both types are 256 plain bytes, and any bits are valid in either.
    unsafe { std::mem::transmute::<[__m256i; VECTORS_PER_TILE], [u8; TILE]>(slots) }
}
