//! Amounts of money that add up as their decimal texts do, and in any order.
//!
//! `rust_decimal` would round: it has 28 digits, and a budget of 10¹⁸ to twelve places needs 31.

use serde::{Deserialize, Serialize};

const DECIMAL_PLACES: usize = 12;
const STEPS_IN_ONE: u64 = 10u64.pow(DECIMAL_PLACES as u32);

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

    /// The nearest to an amount that was computed, which is far quicker than going by its text.
    #[inline]
    pub(crate) fn nearest(amount: f64) -> Self {
        // A conversion to 64 bits is the quick one, and a signed one the quickest.
        if amount >= i64::MAX as f64 {
            return Self(amount as u128).times(STEPS_IN_ONE);
        }
        let whole = amount as i64;
        let steps = ((amount - whole as f64) * STEPS_IN_ONE as f64 + 0.5) as i64;
        Self(u128::from(whole as u64) * u128::from(STEPS_IN_ONE) + u128::from(steps as u64))
    }

    /// How much more this is than `other`.
    #[inline]
    pub(crate) fn beyond(self, other: Self) -> Balance {
        // It is more than any budget, and fits a signed number.
        const MOST: u128 = 1 << 100;
        Balance(self.0.min(MOST) as i128 - other.0.min(MOST) as i128)
    }

    /// The nearest float.
    pub fn amount(self) -> f64 {
        format!("{}e-{DECIMAL_PLACES}", self.0).parse().unwrap_or(f64::MAX)
    }

    pub(crate) fn times(self, rows: u64) -> Self {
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

/// A difference between amounts of money, in the same steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Balance(i128);

impl Balance {
    pub const ZERO: Self = Self(0);

    #[inline]
    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub fn amount(self) -> f64 {
        self.0 as f64 / STEPS_IN_ONE as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn money_adds_as_decimals_do() {
        let spent = Money::of(0.15).times(10).saturating_add(Money::of(0.1).times(3));
        assert_eq!(spent, Money::of(1.8));
        assert_eq!(Money::of(0.15).times(33_333).amount(), 4999.95);
    }

    #[test]
    fn the_twelfth_place_is_the_last_and_counts_beside_the_largest_budget() {
        assert_eq!(Money::of(1.9e-12), Money(1));
        let spent = Money::of(1e15).times(1000).saturating_add(Money::of(1e-12));
        assert_eq!(spent, Money(10u128.pow(30) + 1));
    }

    #[test]
    fn a_computed_amount_in_cents_is_the_same_money_as_its_text() {
        for amount in [0.0, 0.15, 2.3, 999.99, 1e15, 1e20] {
            assert_eq!(Money::nearest(amount), Money::of(amount));
        }
    }
}
