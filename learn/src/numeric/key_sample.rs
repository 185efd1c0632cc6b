//! A sample of keys with all that is known of each: those with the smallest hashes, so the same in any order.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::merge::Merge;

const CAPACITY: usize = 512;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KeySample<T>(BTreeMap<u64, T>);

impl<T: Merge + Default> KeySample<T> {
    /// `hash` must be well mixed.
    #[inline]
    pub fn add(&mut self, hash: u64, facts: impl FnOnce() -> T) {
        let is_full = self.0.len() >= CAPACITY;
        if is_full && self.0.last_key_value().is_some_and(|(&last, _)| hash > last) {
            return;
        }
        self.0.entry(hash).or_default().merge(facts());
        if self.0.len() > CAPACITY {
            self.0.pop_last();
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &T> + Clone {
        self.0.values()
    }
}

impl<T: Merge + Default> Merge for KeySample<T> {
    fn merge(&mut self, other: Self) {
        for (hash, facts) in other.0 {
            self.add(hash, || facts);
        }
    }
}
