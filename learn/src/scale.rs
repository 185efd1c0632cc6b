//! The fixed-point scale that turns outcomes into integers, so that sums over rows are exact.
//!
//! The unit is a power of two. It is the finest binary digit that any outcome uses, so that counts and 0/1 outcomes
//! stay small and exact; but no finer than 2⁻³⁰ of the median size, nor than 2⁻⁶¹ of the largest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Order-free facts about the outcomes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OutcomeFacts {
    /// Rows by the exponent of their outcome's highest binary digit; zeros are left out.
    sizes: BTreeMap<i32, u64>,
    finest_digit: Option<i32>,
    beyond_binary: bool,
}

impl OutcomeFacts {
    pub fn add(&mut self, outcome: f64) {
        self.beyond_binary |= outcome != 0.0 && outcome != 1.0;
        if outcome.is_normal() {
            let size = libm::ilogb(outcome);
            *self.sizes.entry(size).or_default() += 1;
            self.see_digit(size - 52 + (outcome.to_bits() | 1 << 52).trailing_zeros() as i32);
        }
    }

    fn see_digit(&mut self, digit: i32) {
        self.finest_digit = Some(self.finest_digit.map_or(digit, |finest| finest.min(digit)));
    }

    pub fn merge(&mut self, other: Self) {
        self.beyond_binary |= other.beyond_binary;
        for (size, rows) in other.sizes {
            *self.sizes.entry(size).or_default() += rows;
        }
        if let Some(digit) = other.finest_digit {
            self.see_digit(digit);
        }
    }

    /// Whether every outcome is 0 or 1.
    pub fn is_binary(&self) -> bool {
        !self.beyond_binary
    }

    pub fn scale(&self) -> Scale {
        let (Some(finest), Some((&largest, _))) = (self.finest_digit, self.sizes.last_key_value()) else {
            return Scale { exponent: 0, bits: 1 };
        };
        let half = self.sizes.values().sum::<u64>().div_ceil(2);
        let mut seen = 0;
        let median = self.sizes.iter().find(|&(_, rows)| {
            seen += rows;
            seen >= half
        });
        let exponent = finest.max(median.map_or(largest, |(&size, _)| size) - 30).max(largest - 61);
        // Rounding can carry into one more digit.
        Scale { exponent, bits: (largest - exponent) as u32 + 1 + u32::from(exponent > finest) }
    }
}

/// An outcome is stored as a whole number of units of 2^`exponent`, whose size is below 2^`bits`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scale {
    pub exponent: i32,
    pub bits: u32,
}

impl Scale {
    pub fn quantise(self, outcome: f64) -> i64 {
        libm::round(libm::scalbn(outcome, -self.exponent)) as i64
    }

    pub fn unit(self) -> f64 {
        libm::scalbn(1.0, self.exponent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scale(outcomes: &[f64]) -> Scale {
        let mut facts = OutcomeFacts::default();
        outcomes.iter().for_each(|&outcome| facts.add(outcome));
        facts.scale()
    }

    #[test]
    fn binary_outcomes_take_one_bit() {
        assert_eq!(scale(&[0.0, 1.0, 1.0]), Scale { exponent: 0, bits: 1 });
    }

    #[test]
    fn an_outlier_does_not_round_cents_away() {
        let scale = scale(&[0.01, 0.02, 0.03, -1e12]);
        assert!((scale.quantise(0.01) as f64 * scale.unit() - 0.01).abs() < 1e-6);
        assert_eq!(scale.quantise(-1e12) as f64 * scale.unit(), -1e12);
        assert!(scale.quantise(-1e12).unsigned_abs() < 1 << scale.bits);
    }
}
