//! The hashes behind row keys and random draws. They are part of the method: a change here changes the bits.

use xxhash_rust::xxh3::xxh3_64;

/// What a missing value adds to a row's hash.
pub const MISSING: u64 = 1 << 63;

/// SplitMix64's output function, with its published constants: a bijection in which every input bit reaches every
/// output bit.
#[inline]
pub fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

/// Extends a running hash by one value. The order of the values matters.
#[inline]
pub fn chain(hash: u64, value: u64) -> u64 {
    mix(hash ^ value)
}

/// XXH3 of a text.
#[inline]
pub fn text(text: &str) -> u64 {
    xxh3_64(text.as_bytes())
}

/// What a draw decides. Draws for different purposes are independent.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose {
    Holdout = 1,
    Subsample = 2,
    Features = 3,
    Folds = 4,
    Boosting = 5,
    Diagnostics = 6,
    Ties = 7,
    ControlGroup = 8,
    Lottery = 9,
    LotteryArm = 10,
    Moves = 11,
}

/// A random number for each key, fixed by a seed and a purpose.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Draw(u64);

impl Draw {
    /// A draw is uniform below 2 to this power, so that a share of all draws is exact in an `f64`.
    pub(crate) const BITS: u32 = f64::MANTISSA_DIGITS;

    pub fn new(seed: u64, purpose: Purpose) -> Self {
        Self(chain(mix(seed), purpose as u64))
    }

    /// An independent draw for one tree or node.
    pub fn within(self, index: u64) -> Self {
        Self(chain(self.0, index))
    }

    /// Uniform below 2⁵³.
    #[inline]
    pub fn of(self, key: u64) -> u64 {
        chain(self.0, key) >> (u64::BITS - Self::BITS)
    }

    /// The value below which `share` of all draws fall.
    pub fn cutoff(share: f64) -> u64 {
        (share * (1u64 << Self::BITS) as f64) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_match_their_published_values() {
        assert_eq!(mix(0), 0xe220_a839_7b1d_cdaf);
        assert_eq!(text(""), 0x2d06_8005_38d3_94c2);
    }
}
