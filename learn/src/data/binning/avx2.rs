//! Binning numbers with AVX2, 32 at a time.

use std::arch::x86_64::*;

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
        _mm256_setr_ps(
            values[0], values[1], values[2], values[3], values[4], values[5], values[6], values[7],
        )
    };
    let lasts: [__m256; 7] = std::array::from_fn(|index| _mm256_set1_ps(boundary((index + 1) * run - 1)));
    let within: Vec<__m256> = (0..run - 1)
        .map(|place| floats(std::array::from_fn(|index| boundary(index * run + place))))
        .collect();
    let count = |total, boundaries, values| {
        _mm256_sub_epi32(
            total,
            _mm256_castps_si256(_mm256_cmp_ps::<_CMP_LT_OQ>(boundaries, values)),
        )
    };
    for (values, bins) in values.iter().zip(&mut *bins) {
        let (mut found, mut runs) = ([_mm256_setzero_si256(); 4], [_mm256_setzero_si256(); 4]);
        let mut lanes = [_mm256_setzero_ps(); 4];
        for (part, &values) in values.as_chunks::<8>().0.iter().enumerate() {
            lanes[part] = floats(values);
            for last in lasts {
                runs[part] = count(runs[part], last, lanes[part]);
            }
            found[part] = _mm256_add_epi32(
                _mm256_mullo_epi16(runs[part], _mm256_set1_epi32(run as i32)),
                _mm256_set1_epi32(1),
            );
        }
        for &boundaries in &within {
            for part in 0..4 {
                found[part] = count(
                    found[part],
                    _mm256_permutevar8x32_ps(boundaries, runs[part]),
                    lanes[part],
                );
            }
        }
        for part in 0..4 {
            found[part] = _mm256_and_si256(
                found[part],
                _mm256_castps_si256(_mm256_cmp_ps::<_CMP_ORD_Q>(lanes[part], lanes[part])),
            );
        }
        let bytes = _mm256_packus_epi16(
            _mm256_packus_epi32(found[0], found[1]),
            _mm256_packus_epi32(found[2], found[3]),
        );
        let ordered = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        // SAFETY: both types are 32 plain bytes, and any bits are valid in either.
        *bins = unsafe { std::mem::transmute::<__m256i, [u8; 32]>(ordered) };
    }
    32 * values.len().min(bins.len())
}
