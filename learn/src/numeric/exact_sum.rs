//! A sum of floats with no rounding, and so with the same value in any order.

use serde::{Deserialize, Serialize};

/// Integer sums of mantissas, one for each run of 16 exponents. Each has room for 2⁵⁸ values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Sparse", into = "Sparse")]
pub struct ExactSum(Box<[i128; 128]>);

type Sparse = Vec<(u8, i128)>;

impl Default for ExactSum {
    fn default() -> Self {
        Self(Box::new([0; 128]))
    }
}

impl From<Sparse> for ExactSum {
    fn from(runs: Sparse) -> Self {
        let mut sum = Self::default();
        runs.into_iter()
            .for_each(|(run, value)| sum.0[usize::from(run % 128)] = value);
        sum
    }
}

impl From<ExactSum> for Sparse {
    fn from(sum: ExactSum) -> Self {
        (0..128).zip(*sum.0).filter(|&(_, value)| value != 0).collect()
    }
}

impl ExactSum {
    /// Adds a finite value.
    #[inline]
    pub fn add(&mut self, value: f64) {
        let (exponent, fraction) = ((value.to_bits() >> 52) & 0x7ff, value.to_bits() & ((1 << 52) - 1));
        let mantissa = if exponent == 0 {
            fraction << 1
        } else {
            fraction | 1 << 52
        } as i64;
        let sign = (value.to_bits() as i64) >> 63;
        self.0[(exponent / 16) as usize] += i128::from((mantissa ^ sign) - sign) << (exponent % 16);
    }

    pub fn merge(&mut self, other: &Self) {
        self.0
            .iter_mut()
            .zip(other.0.iter())
            .for_each(|(mine, theirs)| *mine += theirs);
    }

    pub fn value(&self) -> f64 {
        let runs = (0..128).zip(self.0.iter()).rev();
        runs.fold(0.0, |total, (run, &sum)| {
            total + libm::scalbn(sum as f64, run * 16 - 1075)
        })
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
