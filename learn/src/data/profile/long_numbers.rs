//! Whole numbers with more digits than an `f32` keeps. Codes such as store numbers can all fall on one value.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::limits;

/// From here on, an `f32` skips some whole numbers.
const FIRST_LONG: f32 = (1 << f32::MANTISSA_DIGITS) as f32;

pub(super) fn is_long(value: f32) -> bool {
    value.is_finite() && value.abs() >= FIRST_LONG
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DigitLoss {
    None,
    /// Some values that differ would share a bin, although there are bins to spare.
    Some,
    /// The values are few, and most of them would be lost.
    Most,
}

/// Bits that tell each long value from the others, with the bits of its `f32`, until there are more than any bins.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct LongNumbers(BTreeMap<u64, u32>);

impl LongNumbers {
    pub(super) fn is_full(&self) -> bool {
        self.0.len() > limits::BINS
    }

    pub(super) fn add(&mut self, exact: u64, value: f32) {
        if !self.is_full() {
            self.0.insert(exact, value.to_bits());
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        for (exact, bits) in other.0 {
            self.add(exact, f32::from_bits(bits));
        }
    }

    /// `distinct` counts the feature's values as `f32`s, up to one more than any bins.
    pub(super) fn loss(&self, distinct: usize) -> DigitLoss {
        if self.is_full() {
            return if distinct <= limits::BINS {
                DigitLoss::Some
            } else {
                DigitLoss::None
            };
        }
        let lost = self.0.len() - self.0.values().collect::<BTreeSet<_>>().len();
        match lost {
            _ if lost == 0 || distinct > limits::BINS => DigitLoss::None,
            _ if lost >= distinct && lost + distinct <= limits::BINS => DigitLoss::Most,
            _ => DigitLoss::Some,
        }
    }
}
