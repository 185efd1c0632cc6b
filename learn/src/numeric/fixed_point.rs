//! Fixed-point scales, which turn values into integers so that sums over rows are exact.
//!
//! A unit is a power of two, chosen from order-free facts about the values. It is never finer than the finest binary
//! digit that a value uses, so counts and 0/1 outcomes stay small and exact.

use serde::{Deserialize, Serialize};

/// The bits that let a block's count and sum share one 64-bit cell.
pub const PACKED_BITS: u32 = 24;

/// Values are outliers if no other lies within 2 to this power below them.
const OUTLIER_GAP: i32 = 20;

/// Order-free facts about the sizes of some values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Magnitudes {
    /// Values by their exponent's bits. Zeros are in the first place.
    counts: Vec<u64>,
    finest_digit: i32,
    beyond_binary: bool,
}

impl Default for Magnitudes {
    fn default() -> Self {
        Self {
            counts: vec![0; 2048],
            finest_digit: i32::MAX,
            beyond_binary: false,
        }
    }
}

/// The size at which outliers are capped, and how many there are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outliers {
    pub cap: f64,
    pub rows: u64,
}

impl Magnitudes {
    #[inline]
    pub fn add(&mut self, value: f64) {
        self.beyond_binary |= (value != 0.0) & (value != 1.0);
        let exponent = (value.to_bits() >> 52) as usize & 0x7ff;
        self.counts[exponent] += 1;
        let digit = exponent as i32 - 1075 + (value.to_bits() | 1 << 52).trailing_zeros() as i32;
        self.finest_digit = self.finest_digit.min(if exponent == 0 { i32::MAX } else { digit });
    }

    pub fn merge(&mut self, other: &Self) {
        self.beyond_binary |= other.beyond_binary;
        self.counts
            .iter_mut()
            .zip(&other.counts)
            .for_each(|(mine, theirs)| *mine += theirs);
        self.finest_digit = self.finest_digit.min(other.finest_digit);
    }

    /// Whether every value is 0 or 1.
    pub fn is_binary(&self) -> bool {
        !self.beyond_binary
    }

    /// The exponents of the values other than zero, rising, with their counts.
    fn sizes(&self) -> impl Iterator<Item = (i32, u64)> {
        (-1023..)
            .zip(self.counts.iter().copied())
            .skip(1)
            .filter(|&(_, count)| count > 0)
    }

    fn largest(&self) -> i32 {
        self.sizes().last().map_or(0, |(size, _)| size).max(-900)
    }

    fn median(&self) -> i32 {
        let (half, mut seen) = (self.sizes().map(|(_, count)| count).sum::<u64>().div_ceil(2), 0);
        let reached = self.sizes().find(|&(_, count)| {
            seen += count;
            seen >= half
        });
        reached.map_or(0, |(size, _)| size)
    }

    /// A power of two above every value's size.
    pub fn bound(&self) -> f64 {
        libm::scalbn(2.0, self.largest())
    }

    /// The largest power of two of which every value is a multiple.
    pub fn finest(&self) -> f64 {
        libm::scalbn(1.0, self.finest_digit.min(self.largest()))
    }

    /// The median size of the values other than zero, as a power of two.
    pub fn typical(&self) -> f64 {
        libm::scalbn(1.0, self.median())
    }

    /// The few values, one in a thousand at most, that are a million times all the others.
    pub fn outliers(&self) -> Option<Outliers> {
        let sizes: Vec<_> = self.sizes().collect();
        let few = (sizes.iter().map(|(_, count)| count).sum::<u64>() / 1000).max(1);
        (1..sizes.len())
            .filter(|&index| sizes[index].0 - sizes[index - 1].0 > OUTLIER_GAP)
            .find_map(|index| {
                let rows = sizes[index..].iter().map(|(_, count)| count).sum();
                let below: u64 = sizes[..index].iter().map(|(_, count)| count).sum();
                (rows <= few && below >= 20).then(|| Outliers {
                    cap: libm::scalbn(2.0, sizes[index - 1].0),
                    rows,
                })
            })
    }

    fn scale(&self, wanted: i32) -> FixedPoint {
        let largest = self.largest();
        let finest = self.finest_digit.min(largest);
        let exponent = finest.max(wanted).max(largest - 60);
        // Rounding can carry into one more digit.
        FixedPoint::new(exponent, (largest - exponent) as u32 + 1 + u32::from(exponent > finest))
    }

    /// A unit of 2⁻³⁰ of the median size.
    pub fn precise(&self) -> FixedPoint {
        self.scale(self.median() - 30)
    }

    /// A scale of [`PACKED_BITS`], whatever that rounds away.
    pub fn packed(&self) -> FixedPoint {
        self.scale(self.largest() + 2 - PACKED_BITS as i32)
    }

    /// A scale of [`PACKED_BITS`], or of more if the median size would be left with fewer than ten.
    pub fn coarse(&self) -> FixedPoint {
        self.scale((self.largest() + 2 - PACKED_BITS as i32).min(self.median() - 10))
    }
}

/// A value is stored as a whole number of units, whose size is below 2^`bits`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixedPoint {
    pub step: f64,
    per_step: f64,
    pub bits: u32,
}

impl FixedPoint {
    pub fn new(exponent: i32, bits: u32) -> Self {
        Self {
            step: libm::scalbn(1.0, exponent),
            per_step: libm::scalbn(1.0, -exponent),
            bits,
        }
    }

    /// A scale of [`PACKED_BITS`] for values up to `bound`.
    pub fn reaching(bound: f64) -> Self {
        Self::new(libm::ilogb(bound.max(1e-200)) + 1 - PACKED_BITS as i32, PACKED_BITS)
    }

    /// The nearest whole number of units that fits the bits.
    #[inline]
    pub fn quantize(self, value: f64) -> i64 {
        let (units, most) = (value * self.per_step, (1 << self.bits) - 1);
        ((units + 0.499_999_999_999_999_94f64.copysign(units)) as i64)
            .min(most)
            .max(-most)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(values: impl IntoIterator<Item = f64>) -> Magnitudes {
        let mut sizes = Magnitudes::default();
        values.into_iter().for_each(|value| sizes.add(value));
        sizes
    }

    #[test]
    fn binary_outcomes_take_one_bit() {
        assert_eq!(sizes([0.0, 1.0, 1.0]).precise(), FixedPoint::new(0, 1));
    }

    #[test]
    fn an_outlier_does_not_round_cents_away() {
        let sizes = sizes([0.01, 0.02, 0.03, -1e12]);
        for scale in [sizes.precise(), sizes.coarse()] {
            assert!((scale.quantize(0.01) as f64 * scale.step - 0.01).abs() < 1e-5);
            assert_eq!(scale.quantize(-1e12) as f64 * scale.step, -1e12);
        }
    }

    #[test]
    fn only_a_few_values_far_above_all_others_are_outliers() {
        let with_large = |large: f64, count| sizes([vec![0.03; 500], vec![large; count]].concat()).outliers();
        assert_eq!(with_large(1e12, 1), Some(Outliers { cap: 0.03125, rows: 1 }));
        assert_eq!([with_large(1e12, 50), with_large(900.0, 1)], [None, None]);
    }
}
