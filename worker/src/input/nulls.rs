//! Putting NaN in the places of floats that are null, a vector at a time.

use std::borrow::Cow;

use arrow_array::{Array, Float32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use fearless_simd::prelude::*;
use fearless_simd::{Level, SimdFloatElement, dispatch};

/// The rows that one word of a validity mask covers.
const WORD_ROWS: usize = u64::BITS as usize;

#[inline(always)]
fn spread_with<S: Simd, F: SimdFloatElement>(simd: S, present: &[F], validity: &BooleanBuffer, nan: F) -> Vec<F> {
    let lanes = F::Native::<S>::LEN;
    let nans = F::Native::splat(simd, nan);
    let mut values = vec![F::default(); validity.len().next_multiple_of(WORD_ROWS)];
    let mut taken = 0;
    let (by_word, _) = values.as_chunks_mut::<WORD_ROWS>();
    for (of_word, word) in by_word.iter_mut().zip(validity.bit_chunks().iter_padded()) {
        for (vector, values) in of_word.chunks_exact_mut(lanes).enumerate() {
            let bits = word >> (vector * lanes) & ((1 << lanes) - 1);
            let next = F::Native::from_slice(simd, &present[taken..taken + lanes]);
            next.expand_merge(SimdMask::from_bitmask(simd, bits), nans)
                .store_slice(values);
            taken += bits.count_ones() as usize;
        }
    }
    values.truncate(validity.len());
    values
}

/// A value for each bit of `validity`: the next of those that are `present` where it is set, and else `nan`.
pub(super) fn spread<F: SimdFloatElement>(mut present: Vec<F>, validity: &BooleanBuffer, nan: F) -> Vec<F> {
    // A whole vector is loaded even for the last values.
    present.extend([nan; WORD_ROWS]);
    dispatch!(Level::new(), simd => spread_with(simd, &present, validity, nan))
}

/// A bit for each value, which is set unless it is NaN.
#[inline(always)]
fn number_bits<S: Simd>(simd: S, values: &[f32; WORD_ROWS]) -> u64 {
    let mut bits = 0;
    for (vector, values) in values.chunks_exact(S::f32s::LEN).enumerate() {
        let values = S::f32s::from_slice(simd, values);
        bits |= values.simd_eq(values).to_bitmask() << (vector * S::f32s::LEN);
    }
    bits
}

/// Whether each null's place holds NaN already, as it does from [`spread`] and from pandas.
#[inline(always)]
fn has_nan_for_null<S: Simd>(simd: S, values: &[f32], nulls: &NullBuffer) -> bool {
    let (by_word, rest) = values.as_chunks();
    for (values, validity) in by_word.iter().zip(nulls.inner().bit_chunks()) {
        if number_bits(simd, values) & !validity != 0 {
            return false;
        }
    }
    (values.len() - rest.len()..values.len()).all(|row| nulls.is_valid(row) || values[row].is_nan())
}

pub(super) fn with_nan_for_null(numbers: &Float32Array) -> Cow<'_, [f32]> {
    let mut values = Cow::Borrowed(&numbers.values()[..]);
    if let Some(nulls) = numbers.nulls()
        && !dispatch!(Level::new(), simd => has_nan_for_null(simd, &values, nulls))
    {
        let values = values.to_mut();
        for row in (!nulls.inner()).set_indices() {
            values[row] = f32::NAN;
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_present(row: usize) -> bool {
        !row.is_multiple_of(3) && !row.is_multiple_of(7)
    }

    #[test]
    fn just_the_nulls_of_a_slice_become_nan_whatever_their_places_held() {
        let nulls = NullBuffer::from_iter((0..300).map(is_present));
        let present = (0..300).filter(|&row| is_present(row)).map(|row| row as f32).collect();
        let blank = spread(present, nulls.inner(), f32::NAN);
        for stale_row in [None, Some(0), Some(63), Some(195), Some(297)] {
            let mut values = blank.clone();
            if let Some(row) = stale_row {
                values[row] = 5.0;
            }
            let numbers = Float32Array::new(values.into(), Some(nulls.clone()));
            for rows in [0..0, 0..1, 0..64, 5..200, 63..300] {
                let slice = numbers.slice(rows.start, rows.len());
                let found = with_nan_for_null(&slice);
                let found = found.iter().map(|&value| (!value.is_nan()).then_some(value));
                assert!(found.eq(rows.map(|row| is_present(row).then_some(row as f32))));
            }
        }
    }
}
