//! Counting bytes against a limit. A charge is a guard, so whatever drops some shards also frees their quota.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A limit, and the bytes that are charged against it now. Clones share the count.
#[derive(Clone)]
pub struct ByteQuota {
    limit: u64,
    used: Arc<AtomicU64>,
}

impl ByteQuota {
    pub fn new(limit: u64) -> Self {
        Self {
            limit,
            used: Arc::default(),
        }
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// A charge of no bytes yet.
    pub fn charge(&self) -> Charge {
        Charge {
            quota: self.clone(),
            bytes: 0,
        }
    }
}

/// Bytes counted against a quota until this is dropped.
pub struct Charge {
    quota: ByteQuota,
    bytes: u64,
}

impl Charge {
    /// Adds `bytes` if the quota has room for them, and says whether it had.
    pub fn try_grow(&mut self, bytes: u64) -> bool {
        let within_limit = |used: u64| used.checked_add(bytes).filter(|&used| used <= self.quota.limit);
        let fits = self.quota.used.fetch_update(Relaxed, Relaxed, within_limit).is_ok();
        if fits {
            self.bytes += bytes;
        }
        fits
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.quota.used.fetch_sub(self.bytes, Relaxed);
    }
}
