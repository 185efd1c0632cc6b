//! A sum of floats with no rounding, and so with the same value in any order.

use std::hint::select_unpredictable;

use serde::{Deserialize, Serialize};

use super::float_bits::{self, IMPLICIT_BIT, MANTISSA_BIAS};

const EXPONENTS_PER_BUCKET: usize = 16;

/// Integer sums of mantissas, in a bucket for each 16 exponents. Each has room for 2⁵⁸ values.
///
/// Only the buckets from the lowest in use to the highest are kept, which are seldom more than four.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ExactSum {
    first_bucket: usize,
    buckets: Vec<i128>,
}

impl ExactSum {
    pub fn of(value: f64) -> Self {
        let mut sum = Self::default();
        sum.add(value);
        sum
    }

    /// Adds a finite value.
    #[inline]
    pub fn add(&mut self, value: f64) {
        let exponent = float_bits::biased_exponent(value);
        let fraction = float_bits::fraction(value);
        // A subnormal value has no implicit bit, and the scale of exponent 1.
        let mantissa = if exponent == 0 {
            fraction << 1
        } else {
            fraction | IMPLICIT_BIT
        };

        // Negates it without a jump.
        let sign = float_bits::sign_mask(value);
        let signed = (mantissa as i64 ^ sign) - sign;

        // A zero adds nothing to any bucket, so it goes to one that is there.
        let bucket = select_unpredictable(mantissa == 0, self.first_bucket, exponent / EXPONENTS_PER_BUCKET);
        self.add_to(bucket, i128::from(signed) << (exponent % EXPONENTS_PER_BUCKET));
    }

    #[inline]
    fn add_to(&mut self, bucket: usize, amount: i128) {
        match self.buckets.get_mut(bucket.wrapping_sub(self.first_bucket)) {
            Some(sum) => *sum += amount,
            None if amount == 0 => {}
            None => self.open(bucket, amount),
        }
    }

    #[cold]
    fn open(&mut self, bucket: usize, amount: i128) {
        if self.buckets.is_empty() {
            self.first_bucket = bucket;
        }
        let below = self.first_bucket.saturating_sub(bucket);
        self.buckets.splice(..0, std::iter::repeat_n(0, below));
        self.first_bucket -= below;

        let place = bucket - self.first_bucket;
        self.buckets.resize(self.buckets.len().max(place + 1), 0);
        self.buckets[place] = amount;
    }

    pub fn merge(&mut self, other: &Self) {
        for (bucket, &sum) in (other.first_bucket..).zip(&other.buckets) {
            self.add_to(bucket, sum);
        }
    }

    pub fn value(&self) -> f64 {
        let mut total = 0.0;
        for (place, &sum) in self.buckets.iter().enumerate().rev() {
            let exponent = ((self.first_bucket + place) * EXPONENTS_PER_BUCKET) as i32 - MANTISSA_BIAS;
            total += libm::scalbn(sum as f64, exponent);
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_values_survive_beside_large_ones_in_any_order() {
        for values in [[1e30, 0.01, -1e30, -0.5], [-0.5, -1e30, 1e30, 0.01]] {
            let mut sum = ExactSum::default();
            for value in values {
                sum.add(value);
            }
            assert_eq!(sum.value(), 0.01 - 0.5);
        }
    }
}
