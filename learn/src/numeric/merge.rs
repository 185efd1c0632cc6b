//! Sums over parts of the rows, which give the same sums over all in whichever order they are put together.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::exact_sum::ExactSum;

pub trait Merge {
    fn merge(&mut self, other: Self);
}

/// Makes a struct merge field by field. Every field must be named.
#[macro_export]
macro_rules! merge_by_field {
    ($name:ident { $($field:ident),* $(,)? }) => {
        impl $crate::numeric::merge::Merge for $name {
            fn merge(&mut self, other: Self) {
                let Self { $($field),* } = other;
                $($crate::numeric::merge::Merge::merge(&mut self.$field, $field);)*
            }
        }
    };
}

impl Merge for u64 {
    fn merge(&mut self, other: Self) {
        *self = self.saturating_add(other);
    }
}

impl Merge for ExactSum {
    fn merge(&mut self, other: Self) {
        Self::merge(self, &other);
    }
}

/// Place by place. An empty list takes the other's length.
impl<T: Merge> Merge for Vec<T> {
    fn merge(&mut self, other: Self) {
        let mut theirs = other.into_iter();
        for (mine, theirs) in self.iter_mut().zip(&mut theirs) {
            mine.merge(theirs);
        }
        self.extend(theirs);
    }
}

impl<K: Ord, T: Merge + Default> Merge for BTreeMap<K, T> {
    fn merge(&mut self, other: Self) {
        for (key, theirs) in other {
            self.entry(key).or_default().merge(theirs);
        }
    }
}

impl<T: Ord> Merge for BTreeSet<T> {
    fn merge(&mut self, other: Self) {
        self.extend(other);
    }
}

/// The lowest and the highest of some numbers. Of none, the lowest is above the highest.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub lowest: f64,
    pub highest: f64,
}

impl Default for Extent {
    fn default() -> Self {
        Self {
            lowest: f64::MAX,
            highest: f64::MIN,
        }
    }
}

impl Extent {
    pub fn add(&mut self, value: f64) {
        self.merge(Self {
            lowest: value,
            highest: value,
        });
    }
}

impl Merge for Extent {
    fn merge(&mut self, other: Self) {
        self.lowest = self.lowest.min(other.lowest);
        self.highest = self.highest.max(other.highest);
    }
}
