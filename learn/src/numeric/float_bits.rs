//! The fields of an IEEE 754 double: a sign, a biased exponent and a fraction.

const FRACTION_BITS: u32 = 52;

/// The leading 1 of a normal value's mantissa, which is not stored.
pub(super) const IMPLICIT_BIT: u64 = 1 << FRACTION_BITS;

/// How many biased exponents there are. Zero and the subnormal values have the first.
pub(super) const EXPONENTS: usize = 2048;

pub(super) const EXPONENT_BIAS: i32 = 1023;

/// A normal value is its mantissa, as an integer, times 2 to the power of its biased exponent less this.
pub(super) const MANTISSA_BIAS: i32 = EXPONENT_BIAS + FRACTION_BITS as i32;

#[inline]
pub(super) fn biased_exponent(value: f64) -> usize {
    (value.to_bits() >> FRACTION_BITS) as usize & (EXPONENTS - 1)
}

#[inline]
pub(super) fn fraction(value: f64) -> u64 {
    value.to_bits() & (IMPLICIT_BIT - 1)
}

/// The exponent of the lowest binary digit that a value uses. Zero and the subnormal values count as using none.
#[inline]
pub(crate) fn finest_digit(value: f64) -> i32 {
    let unused_digits = (value.to_bits() | IMPLICIT_BIT).trailing_zeros() as i32;
    match biased_exponent(value) {
        0 => i32::MAX,
        exponent => exponent as i32 - MANTISSA_BIAS + unused_digits,
    }
}

/// All ones if the sign bit is set, and else zero.
#[inline]
pub(super) fn sign_mask(value: f64) -> i64 {
    (value.to_bits() as i64) >> (i64::BITS - 1)
}
