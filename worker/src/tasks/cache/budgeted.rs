//! A cache with a budget in bytes, in which two threads never make the same value at once.
//!
//! It is built on `lru` and not on `quick_cache` or `moka`, which evict in another order or later. Residuals hold on to
//! their block, so they must go before it does, and room must be made before a block is loaded.

use std::any::Any;
use std::hash::Hash;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use policyjob_protocol::failure::Result;

/// A value, and the memory that it takes.
pub(crate) struct Weighed<T> {
    pub value: T,
    pub bytes: usize,
}

/// It is locked while its value is made, so that a second thread waits and does not make it too.
type Slot = Arc<Mutex<Option<Arc<dyn Any + Send + Sync>>>>;

struct Entries<K> {
    slots: LruCache<K, Weighed<Slot>>,
    bytes: usize,
    /// The size of the largest value so far.
    largest: usize,
}

impl<K: Eq + Hash> Entries<K> {
    fn remove(&mut self, key: &K) {
        self.bytes -= self.slots.pop(key).map_or(0, |slot| slot.bytes);
    }

    fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes
            && let Some((_, oldest)) = self.slots.pop_lru()
        {
            self.bytes -= oldest.bytes;
        }
    }
}

pub(crate) struct BudgetedCache<K> {
    budget: usize,
    entries: Mutex<Entries<K>>,
}

impl<K: Copy + Eq + Hash> BudgetedCache<K> {
    pub fn new(budget: usize) -> Self {
        Self {
            budget,
            entries: Mutex::new(Entries {
                slots: LruCache::unbounded(),
                bytes: 0,
                largest: 0,
            }),
        }
    }

    pub(crate) fn get_or_make<T: Send + Sync + 'static>(
        &self,
        key: K,
        make: impl FnOnce() -> Result<Weighed<T>>,
    ) -> Result<Arc<T>> {
        let empty = || Weighed {
            value: Slot::default(),
            bytes: 0,
        };
        let slot = self.entries.lock().slots.get_or_insert(key, empty).value.clone();
        let mut held = slot.lock();
        if let Some(value) = held.clone().and_then(|value| value.downcast().ok()) {
            return Ok(value);
        }

        let Weighed { value, bytes } = make()?;
        let value = Arc::new(value);
        *held = Some(value.clone());

        let mut entries = self.entries.lock();
        entries.remove(&key);
        entries.slots.put(
            key,
            Weighed {
                value: slot.clone(),
                bytes,
            },
        );
        entries.bytes += bytes;
        entries.largest = entries.largest.max(bytes);
        entries.shrink_to(self.budget);
        Ok(value)
    }

    pub fn remove(&self, key: K) {
        self.entries.lock().remove(&key);
    }

    /// Evicts until another value as large as the largest so far would fit.
    pub(crate) fn make_room(&self) {
        let mut entries = self.entries.lock();
        let bytes = self.budget.saturating_sub(entries.largest);
        entries.shrink_to(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn touch(cache: &BudgetedCache<&'static str>, key: &'static str, bytes: usize) {
        cache.get_or_make(key, || Ok(Weighed { value: (), bytes })).unwrap();
    }

    fn keys(cache: &BudgetedCache<&'static str>) -> Vec<&'static str> {
        cache.entries.lock().slots.iter().map(|(&key, _)| key).collect()
    }

    #[test]
    fn the_least_recently_used_goes_when_the_budget_is_passed() {
        let cache = BudgetedCache::new(10);
        for key in ["a", "b", "a", "c"] {
            touch(&cache, key, 4);
        }
        assert_eq!(keys(&cache), ["c", "a"]);
    }

    #[test]
    fn room_is_made_for_the_largest_size_seen() {
        let cache = BudgetedCache::new(10);
        touch(&cache, "a", 6);
        touch(&cache, "b", 3);
        cache.make_room();
        assert_eq!(keys(&cache), ["b"]);
    }
}
