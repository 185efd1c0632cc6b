//! Counting the cells that speak for each way to write a number or a date.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::spelling::{Convention, Readings};

/// Fewer telling cells than one for so many unclear ones may be typing mistakes.
pub(super) const MAX_UNCLEAR_PER_TELLING: u64 = 100;

/// What a column's cells say of one [`Convention`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Votes {
    /// For each of its two ways, the cells that can be read in that way alone.
    telling: [u64; 2],
    pub(super) unclear: u64,
}

fn place_of<C: Convention>(convention: C) -> usize {
    usize::from(convention != C::BOTH[0])
}

impl Votes {
    pub(super) fn add<C: Convention>(&mut self, readings: Readings<C>) {
        match readings {
            Readings::Only(convention) => self.telling[place_of(convention)] += 1,
            Readings::Both => self.unclear += 1,
            Readings::Neither => {}
        }
    }

    pub(super) fn merged(self, other: Self) -> Self {
        Self {
            telling: [0, 1].map(|place| self.telling[place] + other.telling[place]),
            unclear: self.unclear + other.unclear,
        }
    }

    /// The cells that are outvoted are refused when they are read.
    pub(super) fn winner<C: Convention>(self) -> Option<C> {
        match self.telling[0].cmp(&self.telling[1]) {
            Ordering::Equal if self.telling[0] == 0 => None,
            Ordering::Greater | Ordering::Equal => Some(C::BOTH[0]),
            Ordering::Less => Some(C::BOTH[1]),
        }
    }

    pub(super) fn support<C: Convention>(self, convention: C) -> u64 {
        self.telling[place_of(convention)]
    }

    pub(super) fn opposition<C: Convention>(self, convention: C) -> u64 {
        self.telling[1 - place_of(convention)]
    }

    /// Whether the unclear cells hang on a `winner` that `all` the columns together do not bear out.
    pub(super) fn is_doubtful<C: Convention>(self, winner: C, all: Self, may_be_mistake: bool) -> bool {
        let is_thin = all.support(winner) * MAX_UNCLEAR_PER_TELLING < self.unclear;
        self.unclear > 0 && (all.opposition(winner) > 0 || (is_thin && may_be_mistake))
    }
}
