//! Binning numbers with AVX2, 32 at a time.

use std::arch::x86_64::*;

/// The floats in one register.
const LANES: usize = 8;
/// A group has this many registers of values, since their bins then fill one register with bytes.
const REGISTERS: usize = 4;
const GROUP: usize = LANES * REGISTERS;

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
fn bin_groups(boundaries: &[f32], values: &[[f32; GROUP]], bins: &mut [[u8; GROUP]]) -> usize {
    let run_length = (boundaries.len() + 1).div_ceil(LANES);
    let boundary = |place: usize| boundaries.get(place).copied().unwrap_or(f32::INFINITY);
    let load = |values: [f32; LANES]| {
        _mm256_setr_ps(
            values[0], values[1], values[2], values[3], values[4], values[5], values[6], values[7],
        )
    };
    // A comparison gives −1 where it holds, so subtracting it counts.
    let count_below = |total, boundaries, values| {
        let is_below = _mm256_cmp_ps::<_CMP_LT_OQ>(boundaries, values);
        _mm256_sub_epi32(total, _mm256_castps_si256(is_below))
    };

    let run_ends: [__m256; LANES - 1] = std::array::from_fn(|run| _mm256_set1_ps(boundary((run + 1) * run_length - 1)));
    // For each place within a run, the boundary that every run has there.
    let within_runs: Vec<__m256> = (0..run_length - 1)
        .map(|place| load(std::array::from_fn(|run| boundary(run * run_length + place))))
        .collect();

    for (values, bins) in values.iter().zip(&mut *bins) {
        let mut loaded = [_mm256_setzero_ps(); REGISTERS];
        let mut runs = [_mm256_setzero_si256(); REGISTERS];
        let mut found = [_mm256_setzero_si256(); REGISTERS];

        // Find each value's run, and start from that run's first bin.
        for (register, &values) in values.as_chunks::<LANES>().0.iter().enumerate() {
            loaded[register] = load(values);
            for run_end in run_ends {
                runs[register] = count_below(runs[register], run_end, loaded[register]);
            }
            let in_earlier_runs = _mm256_mullo_epi16(runs[register], _mm256_set1_epi32(run_length as i32));
            found[register] = _mm256_add_epi32(in_earlier_runs, _mm256_set1_epi32(1));
        }

        // Count the boundaries below it within its run.
        for &boundaries in &within_runs {
            for register in 0..REGISTERS {
                let of_own_run = _mm256_permutevar8x32_ps(boundaries, runs[register]);
                found[register] = count_below(found[register], of_own_run, loaded[register]);
            }
        }

        // NaN gets bin 0.
        for register in 0..REGISTERS {
            let is_number = _mm256_cmp_ps::<_CMP_ORD_Q>(loaded[register], loaded[register]);
            found[register] = _mm256_and_si256(found[register], _mm256_castps_si256(is_number));
        }

        // Packing works within each half of a register, so the bytes are put back in order afterwards.
        let bytes = _mm256_packus_epi16(
            _mm256_packus_epi32(found[0], found[1]),
            _mm256_packus_epi32(found[2], found[3]),
        );
        let ordered = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        // SAFETY: both types are 32 plain bytes, and any bits are valid in either.
        *bins = unsafe { std::mem::transmute::<__m256i, [u8; GROUP]>(ordered) };
    }
    GROUP * values.len().min(bins.len())
}
