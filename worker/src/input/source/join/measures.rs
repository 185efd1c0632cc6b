//! Combining the numbers of each group of rows, with a result that does not depend on their order.
//!
//! A sum is kept exactly, as doubles that add up to it (Shewchuk's expansions), and is rounded once, at the end.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// No sum of values up to this size overflows.
pub(super) const MAX_VALUE: f64 = 1e280;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Combine {
    Sum,
    Min,
    Max,
}

/// The rounded sum, and what rounding left out of it.
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let part_of_b = sum - a;
    (sum, (a - (sum - part_of_b)) + (b - part_of_b))
}

/// Adds a value to parts that do not overlap and rise in size, and keeps them so.
fn grow(parts: &mut Vec<f64>, mut value: f64) {
    parts.retain_mut(|part| {
        (value, *part) = two_sum(value, *part);
        *part != 0.0
    });
    parts.push(value);
}

/// The double nearest to the sum of such parts.
fn round(parts: &[f64]) -> f64 {
    let mut falling = parts.iter().rev().copied();
    let mut sum = 0.0;
    while let Some(part) = falling.next() {
        let error;
        (sum, error) = two_sum(sum, part);
        if error != 0.0 {
            // The sum lay halfway and went to the even side, but the smaller parts tip it to the other.
            let is_tipped = falling.next().is_some_and(|next| (next > 0.0) == (error > 0.0));
            let other_side = sum + 2.0 * error;
            return if is_tipped && other_side - sum == 2.0 * error {
                other_side
            } else {
                sum
            };
        }
    }
    sum
}

#[derive(Clone, Copy)]
struct GroupValue {
    /// NaN before the first row.
    high: f64,
    low: f64,
}

/// One measure, for each of some groups.
pub(super) struct Accumulator {
    combine: Combine,
    groups: Vec<GroupValue>,
    /// The further parts of the few sums that two doubles cannot hold.
    spilled: BTreeMap<u32, Vec<f64>>,
}

impl Accumulator {
    pub(super) fn new(combine: Combine) -> Self {
        Self {
            combine,
            groups: Vec::new(),
            spilled: BTreeMap::new(),
        }
    }

    pub(super) fn grow_to(&mut self, groups: usize) {
        self.groups.resize(
            groups,
            GroupValue {
                high: f64::NAN,
                low: 0.0,
            },
        );
    }

    /// A NaN is passed over.
    #[inline]
    pub(super) fn add(&mut self, group: u32, value: f64) {
        let kept = &mut self.groups[group as usize];
        match self.combine {
            _ if value.is_nan() => {}
            _ if kept.high.is_nan() => kept.high = value,
            Combine::Min => kept.high = kept.high.min(value),
            Combine::Max => kept.high = kept.high.max(value),
            Combine::Sum => {
                let (error, rest);
                (kept.high, error) = two_sum(kept.high, value);
                (kept.low, rest) = two_sum(kept.low, error);
                if rest != 0.0 {
                    grow(self.spilled.entry(group).or_default(), rest);
                }
            }
        }
    }

    /// Adds each value to its group, if it has one.
    pub(super) fn add_each(&mut self, groups: &[Option<u32>], values: &[f64]) {
        for (group, &value) in groups.iter().zip(values) {
            if let Some(group) = *group {
                self.add(group, value);
            }
        }
    }

    /// How many values [`Self::part`] has for a group.
    pub(super) fn parts(&self, group: u32) -> usize {
        match self.spilled.get(&group) {
            Some(further) => 2 + further.len(),
            None => 1 + usize::from(self.groups[group as usize].low != 0.0),
        }
    }

    /// One of the values that combine to the same as the group's rows do, and NaN past the last.
    pub(super) fn part(&self, group: u32, index: usize) -> f64 {
        let kept = self.groups[group as usize];
        match index {
            0 => kept.high,
            1 if kept.low != 0.0 => kept.low,
            1 => f64::NAN,
            _ => self
                .spilled
                .get(&group)
                .and_then(|further| further.get(index - 2))
                .map_or(f64::NAN, |part| *part),
        }
    }

    /// Each group's result, or NaN if it had no row.
    pub(super) fn finish(self) -> Vec<f64> {
        let mut results: Vec<f64> = self.groups.iter().map(|kept| kept.high + kept.low).collect();
        for (group, mut parts) in self.spilled {
            let kept = self.groups[group as usize];
            grow(&mut parts, kept.low);
            grow(&mut parts, kept.high);
            results[group as usize] = round(&parts);
        }
        results
    }
}

#[cfg(test)]
mod tests {
    use policyjob_learn::numeric::hash::mix;

    use super::*;

    fn summed(values: impl IntoIterator<Item = f64>) -> Accumulator {
        let mut sum = Accumulator::new(Combine::Sum);
        sum.grow_to(1);
        for value in values {
            sum.add(0, value);
        }
        sum
    }

    #[test]
    fn a_sum_is_the_nearest_double_in_any_order_and_grouping() {
        for seed in 0..300 {
            // Whole numbers of up to 120 bits, which an integer sums exactly.
            let value = |index: u64| {
                let bits = mix(seed * 1000 + index);
                i128::from(bits as i64 >> (11 + bits % 50)) << (mix(bits) % 66)
            };
            let mut values: Vec<i128> = (0..2 + seed % 40).map(value).collect();
            let exact = values.iter().sum::<i128>() as f64;
            let floats = |values: &[i128]| values.iter().map(|&value| value as f64).collect::<Vec<_>>();
            assert_eq!(summed(floats(&values)).finish(), [exact]);

            values.sort();
            let partial = values.chunks(7).map(|chunk| summed(floats(chunk)));
            let parts = partial.flat_map(|sum| (0..sum.parts(0)).map(move |index| sum.part(0, index)));
            assert_eq!(summed(parts).finish(), [exact]);
        }
    }

    #[test]
    fn a_small_part_tips_a_sum_that_lies_halfway() {
        let even = 2.0_f64.powi(53);
        assert_eq!(summed([even, 1.0, 1e-200]).finish(), [even + 2.0]);
        assert_eq!(summed([even, 1.0, -1e-200]).finish(), [even]);
        assert_eq!(summed([1e100, 1.0, 1e-100, -1e100, -1.0]).finish(), [1e-100]);
    }
}
