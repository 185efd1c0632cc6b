//! A cache with a budget in bytes, which evicts what was used longest ago.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

pub struct LruCache<K, V> {
    budget: usize,
    bytes: usize,
    /// The size of the largest value so far.
    largest: usize,
    clock: u64,
    entries: HashMap<K, (u64, usize, V)>,
    by_age: BTreeMap<u64, K>,
}

impl<K: Clone + Eq + Hash, V> LruCache<K, V> {
    pub fn new(budget: usize) -> Self {
        Self {
            budget,
            bytes: 0,
            largest: 0,
            clock: 0,
            entries: HashMap::new(),
            by_age: BTreeMap::new(),
        }
    }

    pub fn take(&mut self, key: &K) -> Option<V> {
        let (used, bytes, value) = self.entries.remove(key)?;
        self.by_age.remove(&used);
        self.bytes -= bytes;
        Some(value)
    }

    pub fn get(&mut self, key: &K) -> Option<&V> {
        let (used, _, value) = self.entries.get_mut(key)?;
        self.clock += 1;
        self.by_age.remove(&std::mem::replace(used, self.clock));
        self.by_age.insert(self.clock, key.clone());
        Some(value)
    }

    pub fn insert(&mut self, key: K, value: V, bytes: usize) {
        self.take(&key);
        self.clock += 1;
        self.bytes += bytes;
        self.by_age.insert(self.clock, key.clone());
        self.entries.insert(key, (self.clock, bytes, value));
        self.largest = self.largest.max(bytes);
        self.shrink_to(self.budget);
    }

    /// Evicts until another value as large as the largest so far would fit.
    pub fn make_room(&mut self) {
        self.shrink_to(self.budget.saturating_sub(self.largest));
    }

    fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes
            && let Some((_, oldest)) = self.by_age.pop_first()
        {
            self.take(&oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_goes_when_the_budget_is_passed() {
        let mut cache = LruCache::new(10);
        cache.insert("a", 1, 4);
        cache.insert("b", 2, 4);
        cache.get(&"a");
        cache.insert("c", 3, 4);
        assert_eq!(["a", "b", "c"].map(|key| cache.take(&key)), [Some(1), None, Some(3)]);
    }

    #[test]
    fn room_is_made_for_the_largest_size_seen() {
        let mut cache = LruCache::new(10);
        cache.insert("a", 1, 6);
        cache.insert("b", 2, 3);
        cache.make_room();
        assert_eq!(["a", "b"].map(|key| cache.take(&key)), [None, Some(2)]);
    }
}
