//! Fixed-point scales, which turn values into integers so that sums over rows are exact.
//!
//! A step is a power of two, chosen from order-free facts about the values. It is never finer than the finest binary
//! digit that a value uses, so counts and 0/1 outcomes stay small and exact.

use serde::{Deserialize, Serialize};

use super::float_bits::{self, EXPONENT_BIAS, EXPONENTS};
use super::link::Link;

/// The bits that let a block's count and sum share one 64-bit cell.
pub(crate) const PACKED_BITS: u32 = 24;

/// The binary digits that a precise scale keeps below the median size.
const PRECISE_DIGITS: i32 = 30;
/// The fewest binary digits that a coarse scale keeps below the median size.
const COARSE_DIGITS: i32 = 10;
/// The most binary digits that any scale keeps below the largest size, so that a quantized value fits an `i64`.
const MAX_DIGITS: i32 = 60;

/// Floors on the sizes that a scale is made for, which keep a step and its inverse finite.
const MIN_EXPONENT: i32 = -900;
const MIN_BOUND: f64 = 1e-200;

/// The largest double below a half. Adding a half itself would round that very value up to 1.
const JUST_BELOW_HALF: f64 = 0.499_999_999_999_999_94;

/// Values are outliers if no other lies within 2 to this power below them.
const OUTLIER_GAP: i32 = 20;
/// At most one in this many values is an outlier, though one always may be.
const VALUES_PER_OUTLIER: u64 = 1000;
/// The fewest values that must lie below the outliers.
const MIN_ORDINARY_VALUES: u64 = 20;

/// An extreme weight is held to 2 to this power times the bound of the ordinary ones.
const TAIL_ROOM: i32 = 2;
/// Values that are never negative count as skewed if their deviation is above this share of their mean.
const SKEWED_VARIATION: f64 = 0.6;

/// Order-free facts about the sizes of some values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Magnitudes {
    /// Values by their biased exponent. Zeros are in the first place.
    counts: Vec<u64>,
    /// The exponent of the lowest binary digit that any value uses.
    finest_digit: i32,
    /// Whether some value is neither 0 nor 1.
    beyond_binary: bool,
    any_negative: bool,
}

impl Default for Magnitudes {
    fn default() -> Self {
        Self {
            counts: vec![0; EXPONENTS],
            finest_digit: i32::MAX,
            beyond_binary: false,
            any_negative: false,
        }
    }
}

/// The size at which outliers are capped, and how many there are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outliers {
    pub cap: f64,
    pub rows: u64,
}

/// How many values have a size from 2^`exponent` up to twice that.
#[derive(Clone, Copy)]
struct Binade {
    exponent: i32,
    count: u64,
}

fn total_count(binades: &[Binade]) -> u64 {
    binades.iter().map(|binade| binade.count).sum()
}

impl Magnitudes {
    #[inline]
    pub fn add(&mut self, value: f64) {
        self.beyond_binary |= (value != 0.0) & (value != 1.0);
        self.any_negative |= value < 0.0;

        self.counts[float_bits::biased_exponent(value)] += 1;
        self.finest_digit = self.finest_digit.min(float_bits::finest_digit(value));
    }

    pub fn merge(&mut self, other: &Self) {
        self.beyond_binary |= other.beyond_binary;
        self.any_negative |= other.any_negative;
        for (mine, theirs) in self.counts.iter_mut().zip(&other.counts) {
            *mine += theirs;
        }
        self.finest_digit = self.finest_digit.min(other.finest_digit);
    }

    /// Whether every value is 0 or 1.
    pub fn is_binary(&self) -> bool {
        !self.beyond_binary
    }

    /// The binades that hold values other than zero, rising.
    fn binades(&self) -> impl Iterator<Item = Binade> {
        (-EXPONENT_BIAS..)
            .zip(&self.counts)
            .skip(1)
            .map(|(exponent, &count)| Binade { exponent, count })
            .filter(|binade| binade.count > 0)
    }

    fn largest_exponent(&self) -> i32 {
        let largest = self.binades().last().map_or(0, |binade| binade.exponent);
        largest.max(MIN_EXPONENT)
    }

    fn median_exponent(&self) -> i32 {
        let total: u64 = self.binades().map(|binade| binade.count).sum();
        let mut seen = 0;
        for binade in self.binades() {
            seen += binade.count;
            if seen >= total.div_ceil(2) {
                return binade.exponent;
            }
        }
        0
    }

    fn finest_exponent(&self) -> i32 {
        self.finest_digit.min(self.largest_exponent())
    }

    /// The exponent of the step with which the largest value fits [`PACKED_BITS`].
    fn packed_exponent(&self) -> i32 {
        // One bit is the leading digit, and one is for a carry from rounding.
        self.largest_exponent() + 2 - PACKED_BITS as i32
    }

    /// A power of two above every value's size.
    pub fn bound(&self) -> f64 {
        libm::scalbn(2.0, self.largest_exponent())
    }

    /// The largest power of two of which every value is a multiple.
    pub(crate) fn finest(&self) -> f64 {
        libm::scalbn(1.0, self.finest_exponent())
    }

    /// The median size of the values other than zero, as a power of two.
    pub fn typical(&self) -> f64 {
        libm::scalbn(1.0, self.median_exponent())
    }

    /// The few values, one in a thousand at most, that are a million times all the others.
    pub fn outliers(&self) -> Option<Outliers> {
        let binades: Vec<Binade> = self.binades().collect();
        let max_outliers = (total_count(&binades) / VALUES_PER_OUTLIER).max(1);

        for index in 1..binades.len() {
            let highest_below = binades[index - 1].exponent;
            if binades[index].exponent - highest_below <= OUTLIER_GAP {
                continue;
            }

            let (below, above) = binades.split_at(index);
            let rows = total_count(above);
            if rows <= max_outliers && total_count(below) >= MIN_ORDINARY_VALUES {
                let cap = libm::scalbn(2.0, highest_below);
                return Some(Outliers { cap, rows });
            }
        }
        None
    }

    /// The few values, one in a thousand at most, that are several times all the others.
    pub(crate) fn far_tail(&self) -> Option<Outliers> {
        let binades: Vec<Binade> = self.binades().collect();
        let total = total_count(&binades);
        let few = (total / VALUES_PER_OUTLIER).max(1);
        let highest_ordinary = (0..binades.len()).rfind(|&index| total_count(&binades[index..]) > few)?;
        let cap_exponent = binades[highest_ordinary].exponent + 1 + TAIL_ROOM;
        let rows = binades
            .iter()
            .filter(|binade| binade.exponent >= cap_exponent)
            .map(|binade| binade.count)
            .sum();
        (rows > 0 && total >= MIN_ORDINARY_VALUES).then(|| Outliers {
            cap: libm::scalbn(1.0, cap_exponent),
            rows,
        })
    }

    /// How many values are not zero, or of 0 and 1 how many are the rarer.
    pub fn events(&self) -> u64 {
        let zeros = self.counts[0];
        let others = self.binades().map(|binade| binade.count).sum();
        if self.is_binary() { zeros.min(others) } else { others }
    }

    /// The link that suits these values as an outcome. Their mean and deviation are judged by their binades.
    pub fn link(&self) -> Link {
        if self.is_binary() {
            return Link::Logit;
        }
        let ordinary = self.outliers().map_or(f64::INFINITY, |outliers| outliers.cap);
        let mut count = self.counts[0] as f64;
        let mut sum = 0.0;
        let mut squares = 0.0;
        for binade in self.binades() {
            let size = libm::scalbn(1.0, binade.exponent).min(ordinary);
            count += binade.count as f64;
            sum += binade.count as f64 * size;
            squares += binade.count as f64 * size * size;
        }
        let squared_variation = count * squares / (sum * sum) - 1.0;
        if !self.any_negative && squared_variation > SKEWED_VARIATION * SKEWED_VARIATION {
            Link::Log
        } else {
            Link::Identity
        }
    }

    /// A scale with a step of 2^`wanted_exponent`, or a larger one if the values need or allow no such step.
    fn scale(&self, wanted_exponent: i32) -> FixedPoint {
        let largest = self.largest_exponent();
        let finest = self.finest_exponent();
        let exponent = finest.max(wanted_exponent).max(largest - MAX_DIGITS);

        let digits = (largest - exponent) as u32 + 1;
        // Rounding can carry into one more digit.
        let rounds = exponent > finest;
        FixedPoint::new(exponent, digits + u32::from(rounds))
    }

    /// A step of 2⁻³⁰ of the median size.
    pub(crate) fn precise(&self) -> FixedPoint {
        self.scale(self.median_exponent() - PRECISE_DIGITS)
    }

    /// A scale of [`PACKED_BITS`], whatever that rounds away.
    pub fn packed(&self) -> FixedPoint {
        self.scale(self.packed_exponent())
    }

    /// A scale of [`PACKED_BITS`], or of more if the median size would be left with fewer than ten.
    pub(crate) fn coarse(&self) -> FixedPoint {
        self.scale(self.packed_exponent().min(self.median_exponent() - COARSE_DIGITS))
    }
}

/// A value is stored as a whole number of steps, whose size is below 2^`bits`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixedPoint {
    pub step: f64,
    /// The inverse of `step`.
    per_step: f64,
    pub bits: u32,
}

impl FixedPoint {
    /// A scale with a step of 2^`exponent`.
    pub fn new(exponent: i32, bits: u32) -> Self {
        Self {
            step: libm::scalbn(1.0, exponent),
            per_step: libm::scalbn(1.0, -exponent),
            bits,
        }
    }

    /// A scale of [`PACKED_BITS`] for values up to `bound`.
    pub(crate) fn reaching(bound: f64) -> Self {
        let largest_exponent = libm::ilogb(bound.max(MIN_BOUND));
        Self::new(largest_exponent + 1 - PACKED_BITS as i32, PACKED_BITS)
    }

    /// The nearest whole number of steps that fits the bits.
    #[inline]
    pub fn quantize(self, value: f64) -> i64 {
        let steps = value * self.per_step;
        let rounded = (steps + JUST_BELOW_HALF.copysign(steps)) as i64;
        let limit = (1 << self.bits) - 1;
        rounded.min(limit).max(-limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(values: impl IntoIterator<Item = f64>) -> Magnitudes {
        let mut sizes = Magnitudes::default();
        for value in values {
            sizes.add(value);
        }
        sizes
    }

    #[test]
    fn the_link_follows_the_outcomes_range_and_skew() {
        assert_eq!(sizes([0.0, 1.0, 0.0]).link(), Link::Logit);
        assert_eq!(sizes([0.0, 0.0, 0.0, 59.9]).link(), Link::Log);
        assert_eq!(sizes([0.0, 0.0, -1.0, 59.9]).link(), Link::Identity);
        assert_eq!(sizes([118.0, 125.0, 131.0, 140.0]).link(), Link::Identity);
    }

    #[test]
    fn only_a_few_values_several_times_all_others_are_a_far_tail() {
        let with_large = |large: f64, count| sizes([vec![1.5; 3000], vec![large; count]].concat()).far_tail();
        assert_eq!(with_large(1e4, 3), Some(Outliers { cap: 8.0, rows: 3 }));
        assert_eq!([with_large(1e4, 4), with_large(7.0, 1)], [None, None]);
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
