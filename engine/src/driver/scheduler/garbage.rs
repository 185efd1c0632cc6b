//! Shards that are no longer needed. A call for each would double the controller's work, so they are dropped together.

use std::collections::BTreeMap;

use policyjob_protocol::id::AttemptId;
use policyjob_protocol::task::{ServiceAddress, Stored};

use crate::driver::event::Action;

/// A service is told at once when it holds this much for nothing.
const MAX_WASTED_BYTES: u64 = 8 << 20;

#[derive(Default)]
struct ServiceGarbage {
    attempts: Vec<AttemptId>,
    bytes: u64,
}

#[derive(Default)]
pub(crate) struct Garbage {
    by_service: BTreeMap<ServiceAddress, ServiceGarbage>,
    /// Set once a service has had no room for a task. From then on nothing is kept for later.
    pub is_space_tight: bool,
}

impl Garbage {
    /// Takes in shards, and gives the order to drop their service's if that cannot wait.
    pub fn add(&mut self, stored: Stored) -> Option<Action> {
        let garbage = self.by_service.entry(stored.service.clone()).or_default();
        garbage.attempts.push(stored.attempt);
        garbage.bytes = garbage.bytes.saturating_add(stored.bytes);
        if garbage.bytes < MAX_WASTED_BYTES && !self.is_space_tight {
            return None;
        }
        let (service, garbage) = self.by_service.remove_entry(&stored.service)?;
        Some(Action::Release(service, garbage.attempts))
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Action> + use<> {
        let all = std::mem::take(&mut self.by_service).into_iter();
        all.map(|(service, garbage)| Action::Release(service, garbage.attempts))
    }
}
