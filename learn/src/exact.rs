//! A sum of floats with no rounding, and so with the same value in any order.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Integer sums of mantissas, one for each run of 16 exponents. Each has room for 2⁵⁸ values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExactSum(BTreeMap<u8, i128>);

impl ExactSum {
    /// Adds a finite value.
    pub fn add(&mut self, value: f64) {
        let (exponent, fraction) = ((value.to_bits() >> 52) & 0x7ff, value.to_bits() & ((1 << 52) - 1));
        let mantissa = i128::from(if exponent == 0 { fraction << 1 } else { fraction | 1 << 52 }) << (exponent % 16);
        *self.0.entry((exponent / 16) as u8).or_default() += if value < 0.0 { -mantissa } else { mantissa };
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(&run, sum)| *self.0.entry(run).or_default() += sum);
    }

    pub fn value(&self) -> f64 {
        self.0
            .iter()
            .rev()
            .fold(0.0, |total, (&run, &sum)| total + libm::scalbn(sum as f64, i32::from(run) * 16 - 1075))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_values_survive_beside_large_ones_in_any_order() {
        for values in [[1e30, 0.01, -1e30, -0.5], [-0.5, -1e30, 1e30, 0.01]] {
            let mut sum = ExactSum::default();
            values.into_iter().for_each(|value| sum.add(value));
            assert_eq!(sum.value(), 0.01 - 0.5);
        }
    }
}
