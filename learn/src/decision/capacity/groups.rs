//! One pass over some rows: their sums by group. The sums are integers, so they merge in any order.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::offers::{OfferLayout, RowOffers};
use super::rule::{GroupKey, Grouping, Mover, PassMoves, Position, Replay};
use crate::decision::money::Balance;
use crate::decision::supply::Supply;
use crate::numeric::exact_sum::ExactSum;

/// The largest gain is this many steps. A move changes a gain by up to four times that, which still fits 63 bits.
const STEPS_IN_LARGEST_GAIN: f64 = (1u64 << 60) as f64;

/// The step in which gains are summed.
pub(super) fn gain_step(supply: &Supply) -> f64 {
    supply.largest_gain.max(f32::MIN_POSITIVE.into()) / STEPS_IN_LARGEST_GAIN
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct GroupSums {
    pub rows: u64,
    /// What the move would add, in steps.
    pub gain: i128,
    /// Over the safe arms, if the rows stay and if they go.
    pub spend_from: Balance,
    pub spend_to: Balance,
    /// The hash that all of its rows have, if they are identical.
    pub only_hash: Option<u64>,
}

impl GroupSums {
    #[inline]
    fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.gain += other.gain;
        self.spend_from = self.spend_from.plus(other.spend_from);
        self.spend_to = self.spend_to.plus(other.spend_to);
        if self.only_hash != other.only_hash {
            self.only_hash = None;
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PassSums {
    pub(super) groups: FxHashMap<GroupKey, GroupSums>,
    /// The gain if no group moves, in steps.
    pub(super) gain: i128,
    /// Of each row's best arm at the pass's prices.
    pub(super) best_merits: ExactSum,
}

impl PassSums {
    #[inline]
    fn add(&mut self, key: GroupKey, sums: GroupSums) {
        self.groups
            .entry(key)
            .and_modify(|present| present.merge(sums))
            .or_insert(sums);
    }

    pub fn merge(&mut self, other: Self) {
        self.gain += other.gain;
        self.best_merits.merge(&other.best_merits);
        for (key, sums) in other.groups {
            self.add(key, sums);
        }
    }
}

/// How a pass knows where the rows are.
pub enum Positions<'a> {
    /// By making the moves of all earlier passes again.
    Replayed(&'a [PassMoves]),
    /// From each row's group in the pass before, which only saves time.
    After(&'a PassMoves, &'a [GroupKey]),
}

/// The stored offers of one input split.
pub struct SplitOffers<'a> {
    pub layout: &'a OfferLayout<'a>,
    pub stored: &'a [u8],
    pub input_split: u32,
}

impl SplitOffers<'_> {
    /// The sums, and each row's group.
    pub(super) fn sum(&self, supply: &Supply, grouping: &Grouping, positions: Positions) -> (PassSums, Vec<GroupKey>) {
        let input_split = Some(self.input_split);
        match positions {
            Positions::Replayed(passes) => {
                let mut replay = Replay::new(self.layout.constraints, passes);
                self.sum_from(supply, grouping, |_, row| replay.position(row, input_split))
            }
            Positions::After(pass, keys) => {
                let mut mover = Mover::new(pass);
                self.sum_from(supply, grouping, |number, row| {
                    mover.position(keys[number], row, input_split)
                })
            }
        }
    }

    fn sum_from(
        &self,
        supply: &Supply,
        grouping: &Grouping,
        mut position: impl FnMut(usize, &RowOffers) -> Position,
    ) -> (PassSums, Vec<GroupKey>) {
        let OfferLayout { constraints, till, .. } = self.layout;
        let steps_per_gain = 1.0 / gain_step(supply);
        let mut sums = PassSums::default();
        let mut keys = Vec::new();
        self.layout.read(self.stored, |row| {
            let key = grouping.key(constraints, row, position(keys.len(), row));
            let gain = |arm| i128::from((row.offer(arm).gain * steps_per_gain) as i64);
            let spend = |arm| match constraints.budget {
                Some(_) => row.extra_money(till, arm),
                None => Balance::ZERO,
            };
            let group = GroupSums {
                rows: 1,
                gain: gain(key.to) - gain(key.from),
                spend_from: spend(key.from),
                spend_to: spend(key.to),
                only_hash: Some(row.hash),
            };
            sums.add(key, group);
            sums.gain += gain(key.from);
            let merits = row.offers().map(|offer| grouping.prices.merit(offer));
            sums.best_merits.add(merits.fold(0.0, f64::max).min(f64::MAX));
            keys.push(key);
        });
        (sums, keys)
    }
}
