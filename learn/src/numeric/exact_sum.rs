//! A sum of floats with no rounding, and so with the same value in any order.

use serde::{Deserialize, Serialize};

use super::float_bits::{self, EXPONENTS, IMPLICIT_BIT, MANTISSA_BIAS};

const EXPONENTS_PER_BUCKET: usize = 16;
const BUCKETS: usize = EXPONENTS / EXPONENTS_PER_BUCKET;

/// Integer sums of mantissas, in a bucket for each 16 exponents. Each has room for 2⁵⁸ values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "SparseBuckets", into = "SparseBuckets")]
pub(crate) struct ExactSum {
    buckets: Box<[i128; BUCKETS]>,
}

/// The index and the sum of each bucket that is not zero.
type SparseBuckets = Vec<(u8, i128)>;

impl Default for ExactSum {
    fn default() -> Self {
        Self {
            buckets: Box::new([0; BUCKETS]),
        }
    }
}

impl From<SparseBuckets> for ExactSum {
    fn from(buckets: SparseBuckets) -> Self {
        let mut sum = Self::default();
        for (bucket, value) in buckets {
            sum.buckets[usize::from(bucket) % BUCKETS] = value;
        }
        sum
    }
}

impl From<ExactSum> for SparseBuckets {
    fn from(sum: ExactSum) -> Self {
        let buckets = (0..BUCKETS as u8).zip(*sum.buckets);
        buckets.filter(|&(_, value)| value != 0).collect()
    }
}

impl ExactSum {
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

        self.buckets[exponent / EXPONENTS_PER_BUCKET] += i128::from(signed) << (exponent % EXPONENTS_PER_BUCKET);
    }

    pub fn merge(&mut self, other: &Self) {
        for (mine, theirs) in self.buckets.iter_mut().zip(other.buckets.iter()) {
            *mine += theirs;
        }
    }

    pub fn value(&self) -> f64 {
        let mut total = 0.0;
        for (bucket, &sum) in self.buckets.iter().enumerate().rev() {
            let exponent = (bucket * EXPONENTS_PER_BUCKET) as i32 - MANTISSA_BIAS;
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
