//! From the last programme's shares to whole rows, in exact arithmetic.
//!
//! It starts with every row at its safe arm, which passes no limit, and gives a group another only if that fits. So the
//! limits hold whatever the programme's own rounding has done.

use std::cmp::Reverse;

use super::groups::GroupSums;
use super::rule::{GroupKey, Move};
use crate::data::arms::ArmId;
use crate::decision::money::{Balance, Money};
use crate::decision::supply::Constraints;

/// A group, and the share of it that the programme moves.
#[derive(Clone, Copy)]
pub(super) struct SolvedGroup {
    pub key: GroupKey,
    pub sums: GroupSums,
    pub share: f64,
}

/// One of a group's two arms.
#[derive(Clone, Copy)]
struct Destination {
    arm: ArmId,
    spend: Balance,
    reached_by: Move,
}

impl SolvedGroup {
    pub fn is_divided(&self) -> bool {
        self.share.fract() != 0.0
    }

    /// The one with the larger share first.
    fn destinations(&self) -> [Destination; 2] {
        let stay = Destination {
            arm: self.key.from,
            spend: self.sums.spend_from,
            reached_by: Move::Stay,
        };
        let go = Destination {
            arm: self.key.to,
            spend: self.sums.spend_to,
            reached_by: Move::Go,
        };
        if self.share > 0.5 { [go, stay] } else { [stay, go] }
    }
}

/// What is left of the limits.
struct Room {
    money: Balance,
    rows: Vec<Option<u64>>,
}

impl Room {
    /// Takes what `rows` need at a destination, if all of it is there.
    fn take(&mut self, destination: Destination, rows: u64) -> bool {
        let places = &mut self.rows[destination.arm.index()];
        if destination.spend > self.money || places.is_some_and(|places| rows > places) {
            return false;
        }
        self.money = self.money.minus(destination.spend);
        *places = places.map(|places| places - rows);
        true
    }
}

/// Each group's move. None is divided.
pub(super) fn round(left: &Constraints, mut groups: Vec<SolvedGroup>) -> Vec<(GroupKey, Move)> {
    // Savings come first, and what may not fit last: the divided groups, and before them the small ones.
    groups.sort_by_key(|group| {
        let [first, _] = group.destinations();
        let doubt = group.share.min(1.0 - group.share);
        (first.spend >= Balance::ZERO, doubt.to_bits(), Reverse(group.sums.rows))
    });
    let mut room = Room {
        money: left.budget.unwrap_or_default().beyond(Money::ZERO),
        rows: left.capacities.clone(),
    };
    let mut moves = Vec::new();
    for group in groups {
        let mut destinations = group.destinations().into_iter();
        let taken = destinations.find(|&destination| room.take(destination, group.sums.rows));
        moves.push((group.key, taken.map_or(Move::Retreat, |taken| taken.reached_by)));
    }
    moves
}
