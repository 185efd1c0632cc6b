//! Amounts of money that add up as their decimal texts do, and in any order.
//!
//! `rust_decimal` would round: it has 28 digits, and a budget of 10¹⁸ to twelve places needs 31.

use serde::{Deserialize, Serialize};

const DECIMAL_PLACES: usize = 12;

/// Money in whole steps of 10⁻¹², so that ten times 0.15 is exactly 1.5.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Money(u128);

impl Money {
    pub const ZERO: Self = Self(0);

    /// The amount as its shortest decimal text has it, without the places after the twelfth.
    pub fn of(amount: f64) -> Self {
        let text = amount.to_string();
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let steps = format!("{whole}{fraction:0<DECIMAL_PLACES$.DECIMAL_PLACES$}");
        Self(steps.parse().unwrap_or(0))
    }

    /// The cost of giving each arm to so many rows.
    pub fn spent(costs: &[f64], rows: &[u64]) -> Self {
        let mut total = Self::ZERO;
        for (&cost, &rows) in costs.iter().zip(rows) {
            total = total.saturating_add(Self::of(cost).times(rows));
        }
        total
    }

    /// The nearest float.
    pub fn amount(self) -> f64 {
        format!("{}e-{DECIMAL_PLACES}", self.0).parse().unwrap_or(f64::MAX)
    }

    pub fn times(self, rows: u64) -> Self {
        Self(self.0.saturating_mul(rows.into()))
    }

    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.0.checked_sub(other.0).map(Self)
    }

    pub(crate) fn share_of(self, whole: Self) -> f64 {
        self.0 as f64 / whole.0 as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn money_adds_as_decimals_do() {
        assert_eq!(Money::spent(&[0.15, 0.1], &[10, 3]), Money::of(1.8));
        assert_eq!(Money::spent(&[0.15], &[33_333]).amount(), 4999.95);
    }

    #[test]
    fn the_twelfth_place_is_the_last_and_counts_beside_the_largest_budget() {
        assert_eq!(Money::of(1.9e-12), Money(1));
        assert_eq!(Money::spent(&[1e15, 1e-12], &[1000, 1]), Money(10u128.pow(30) + 1));
    }
}
