//! The shuffle services of a simulation, in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use bytes::Bytes;
use policyjob_protocol::id::AttemptId;
use policyjob_shuffle::{ShardId, Shuffle, ShuffleError};

/// What every node's service holds for one driver.
#[derive(Default)]
pub struct SimulatedServices {
    /// By the service's address and the attempt that put them.
    pub shards: Mutex<BTreeMap<(String, AttemptId), Vec<Bytes>>>,
    /// The addresses that cannot be reached.
    pub down: Mutex<BTreeSet<String>>,
    /// Every shard that was fetched.
    pub fetched: Mutex<Vec<ShardId>>,
}

impl SimulatedServices {
    /// Loses all that one service holds.
    pub fn wipe(&self, service: &str) {
        self.shards.lock().unwrap().retain(|(holder, _), _| holder != service);
    }

    pub fn release(&self, service: &str, attempt: AttemptId) {
        self.shards.lock().unwrap().remove(&(service.into(), attempt));
    }

    fn reach(&self, service: &str) -> Result<(), ShuffleError> {
        if self.down.lock().unwrap().contains(service) {
            return Err(ShuffleError::Unavailable("down".into()));
        }
        Ok(())
    }
}

impl Shuffle for SimulatedServices {
    fn put(&self, service: &str, attempt: AttemptId, shards: &[Bytes]) -> Result<(), ShuffleError> {
        self.reach(service)?;
        self.shards
            .lock()
            .unwrap()
            .insert((service.into(), attempt), shards.into());
        Ok(())
    }

    fn get(&self, service: &str, ids: &[ShardId]) -> Result<Vec<Bytes>, ShuffleError> {
        self.reach(service)?;
        self.fetched.lock().unwrap().extend(ids);

        let stored = self.shards.lock().unwrap();
        let mut found = Vec::new();
        for id in ids {
            let shards = stored
                .get(&(service.into(), id.attempt))
                .ok_or(ShuffleError::Missing(id.attempt))?;
            found.push(shards[id.index as usize].clone());
        }
        Ok(found)
    }
}
