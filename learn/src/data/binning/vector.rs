//! Binning numbers a vector at a time, by a search in two rounds.
//!
//! The boundaries lie in as many runs as a vector has floats. The runs' last ones tell a value's run, and then each lane
//! picks its own run's boundaries out of a vector, one after another.

use fearless_simd::prelude::*;
#[cfg(target_arch = "x86_64")]
use fearless_simd::{Avx2, Level, f32x8, i32x8};

/// A group has this many vectors of values, since their bins then fill one vector with bytes.
const VECTORS: usize = size_of::<f32>();

/// A lane that holds its number times the first plus the second lists the bytes of the float with that number.
const BYTES_OF_NEXT_FLOAT: i32 = i32::from_le_bytes([4; 4]);
const BYTES_OF_FIRST_FLOAT: i32 = i32::from_le_bytes([0, 1, 2, 3]);

/// Adds 1 to the lanes whose boundary is below their value.
#[inline(always)]
fn count_below<S: Simd>(counts: S::i32s, boundaries: S::f32s, values: S::f32s) -> S::i32s {
    // A mask is −1 where it holds.
    counts - boundaries.simd_lt(values).to_vector()
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn permute(avx2: Avx2, floats: f32x8<Avx2>, lanes: i32x8<Avx2>) -> f32x8<Avx2> {
        std::arch::x86_64::_mm256_permutevar8x32_ps(floats.into(), lanes.into()).simd_into(avx2)
    }
);

/// For each lane, the one of `floats` that it numbers.
#[inline(always)]
fn pick<S: Simd>(simd: S, floats: &[f32], lanes: S::i32s) -> S::f32s {
    // AVX2 moves floats between its halves in one instruction, and bytes in four.
    #[cfg(target_arch = "x86_64")]
    if let Level::Avx2(avx2) = simd.level() {
        let picked = permute(
            avx2,
            f32x8::from_slice(avx2, floats),
            i32x8::from_slice(avx2, lanes.as_slice()),
        );
        return S::f32s::from_slice(simd, picked.as_slice());
    }
    let bytes = lanes * BYTES_OF_NEXT_FLOAT + BYTES_OF_FIRST_FLOAT;
    S::f32s::from_slice(simd, floats).swizzle_dyn(bytes.to_bytes())
}

/// Bins the values in whole groups, and returns how many that was.
#[inline(always)]
pub(super) fn bin<S: Simd>(simd: S, boundaries: &[f32], values: &[f32], bins: &mut [u8]) -> usize {
    let lanes = S::f32s::LEN;
    let group = VECTORS * lanes;
    if values.len() < group {
        return 0;
    }
    let run_length = (boundaries.len() + 1).div_ceil(lanes);
    // For each place within a run, the boundary that every run has there.
    let mut by_place = vec![f32::INFINITY; run_length * lanes];
    for (index, &boundary) in boundaries.iter().enumerate() {
        by_place[index % run_length * lanes + index / run_length] = boundary;
    }
    let (within_runs, run_ends) = by_place.split_at((run_length - 1) * lanes);
    let zeros = S::i32s::splat(simd, 0);

    for (values, bins) in values.chunks_exact(group).zip(bins.chunks_exact_mut(group)) {
        let mut loaded = [S::f32s::splat(simd, 0.0); VECTORS];
        for (loaded, values) in loaded.iter_mut().zip(values.chunks_exact(lanes)) {
            *loaded = S::f32s::from_slice(simd, values);
        }

        let mut runs = [zeros; VECTORS];
        for &run_end in &run_ends[..lanes - 1] {
            for vector in 0..VECTORS {
                runs[vector] = count_below::<S>(runs[vector], S::f32s::splat(simd, run_end), loaded[vector]);
            }
        }

        let mut found = [zeros; VECTORS];
        for vector in 0..VECTORS {
            // NaN is above no boundary, and it alone does not get the 1 that makes a count a bin.
            let is_number = loaded[vector].simd_eq(loaded[vector]);
            found[vector] = runs[vector] * run_length as i32 - is_number.to_vector();
        }
        for boundaries in within_runs.chunks_exact(lanes) {
            for vector in 0..VECTORS {
                let of_own_run = pick(simd, boundaries, runs[vector]);
                found[vector] = count_below::<S>(found[vector], of_own_run, loaded[vector]);
            }
        }

        let first_half = found[0].saturating_narrow(found[1]);
        let second_half = found[2].saturating_narrow(found[3]);
        first_half.narrow(second_half).to_bytes().store_slice(bins);
    }
    values.len().min(bins.len()) / group * group
}
