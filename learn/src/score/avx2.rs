//! The AVX2 kernel: every branch tests every row of a tile, 32 to an instruction, with no gather and no jump.
//!
//! The rows' slots stay in eight registers for a whole tree. A slot is a byte, so it takes a tree's first 255 branches.

use std::arch::x86_64::*;

use super::{Step, TILE, Test, Tile};

const VECTORS: usize = TILE / 32;

/// Bins the values in whole groups of 32, and returns how many that was: none if the processor has no AVX2.
pub(super) fn bin(boundaries: &[f32], values: &[f32], bins: &mut [u8]) -> usize {
    if !is_x86_feature_detected!("avx2") {
        return 0;
    }
    // SAFETY: the processor was just found to have AVX2.
    unsafe { bin_groups(boundaries, values.as_chunks().0, bins.as_chunks_mut().0) }
}

/// A search in two rounds. The boundaries lie in eight runs. The runs' last ones tell a value's run, and then each
/// lane picks its own run's boundaries out of a register, one after another.
#[target_feature(enable = "avx2")]
fn bin_groups(boundaries: &[f32], values: &[[f32; 32]], bins: &mut [[u8; 32]]) -> usize {
    let run = (boundaries.len() + 1).div_ceil(8);
    let boundary = |place: usize| boundaries.get(place).copied().unwrap_or(f32::INFINITY);
    let floats = |values: [f32; 8]| {
        _mm256_setr_ps(values[0], values[1], values[2], values[3], values[4], values[5], values[6], values[7])
    };
    let lasts: [__m256; 7] = std::array::from_fn(|index| _mm256_set1_ps(boundary((index + 1) * run - 1)));
    let within: Vec<__m256> =
        (0..run - 1).map(|place| floats(std::array::from_fn(|index| boundary(index * run + place)))).collect();
    let count = |total, boundaries, values| {
        _mm256_sub_epi32(total, _mm256_castps_si256(_mm256_cmp_ps::<_CMP_LT_OQ>(boundaries, values)))
    };
    for (values, bins) in values.iter().zip(&mut *bins) {
        let (mut found, mut runs) = ([_mm256_setzero_si256(); 4], [_mm256_setzero_si256(); 4]);
        let mut lanes = [_mm256_setzero_ps(); 4];
        for (part, &values) in values.as_chunks::<8>().0.iter().enumerate() {
            lanes[part] = floats(values);
            for last in lasts {
                runs[part] = count(runs[part], last, lanes[part]);
            }
            found[part] =
                _mm256_add_epi32(_mm256_mullo_epi16(runs[part], _mm256_set1_epi32(run as i32)), _mm256_set1_epi32(1));
        }
        for &boundaries in &within {
            for part in 0..4 {
                found[part] = count(found[part], _mm256_permutevar8x32_ps(boundaries, runs[part]), lanes[part]);
            }
        }
        for part in 0..4 {
            found[part] = _mm256_and_si256(
                found[part],
                _mm256_castps_si256(_mm256_cmp_ps::<_CMP_ORD_Q>(lanes[part], lanes[part])),
            );
        }
        let bytes =
            _mm256_packus_epi16(_mm256_packus_epi32(found[0], found[1]), _mm256_packus_epi32(found[2], found[3]));
        let ordered = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        // SAFETY: both types are 32 plain bytes, and any bits are valid in either.
        *bins = unsafe { std::mem::transmute::<__m256i, [u8; 32]>(ordered) };
    }
    32 * values.len().min(bins.len())
}

/// Each row's slot after at most 255 steps, unless the processor has no AVX2.
pub(super) fn slots(steps: &[Step], tile: Tile) -> Option<[u8; TILE]> {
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
fn walk(steps: &[Step], tile: Tile) -> [u8; TILE] {
    let mut slots = [_mm256_setzero_si256(); VECTORS];
    for (index, step) in steps.iter().enumerate() {
        let (column, _) = tile.bytes[usize::from(step.feature) * tile.stride..][..TILE].as_chunks::<32>();
        let (here, onward) = (_mm256_set1_epi8(step.slot as i8), _mm256_set1_epi8((index + 1) as i8));
        let moved =
            |slots, right| _mm256_blendv_epi8(slots, onward, _mm256_and_si256(right, _mm256_cmpeq_epi8(slots, here)));
        match &step.test {
            Test::Above { shift, limit } => {
                // AVX2 compares signed bytes, so both sides move down by 128.
                let (shift, limit) = (_mm256_set1_epi8((shift ^ 0x80) as i8), _mm256_set1_epi8((limit ^ 0x80) as i8));
                for (slots, bins) in slots.iter_mut().zip(column) {
                    *slots = moved(*slots, _mm256_cmpgt_epi8(_mm256_sub_epi8(load(bins), shift), limit));
                }
            }
            Test::Among(set) => {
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
