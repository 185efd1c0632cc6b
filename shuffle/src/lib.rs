//! The shuffle service, which holds tasks' shards so that they outlive the workers that made them.
//!
//! A *shard* is one of the byte strings that a task puts. A [`store::Store`] holds them. On a cluster a [`server`] on each
//! node offers one over Arrow Flight, and workers reach it through a [`client`]. In one process, tasks use the store
//! directly.
//!
//! These items serve the `policyjob` command and its tests. They are not a stable interface; the command is.

#![doc(hidden)]

pub mod client;
mod frames;
pub mod quota;
pub mod server;
pub mod store;

use bytes::Bytes;
use policyjob_protocol::id::AttemptId;
use serde::{Deserialize, Serialize};

/// One of the shards that an attempt made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardId {
    pub attempt: AttemptId,
    pub index: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum ShuffleError {
    #[error("the blocks of attempt {} are not here", .0.0)]
    Missing(AttemptId),
    #[error("the job's blocks would pass its limit of {} MiB on each node (the chart's shuffle.jobSize)", .0 >> 20)]
    JobFull(u64),
    #[error("the namespace's blocks would pass its limit of {} MiB on each node (the chart's shuffle.namespaceSize)", .0 >> 20)]
    NamespaceFull(u64),
    #[error("it is full")]
    NodeFull,
    #[error("the shuffle service refused the call: {0}")]
    Refused(String),
    #[error("{0}")]
    Unavailable(String),
}

/// One job's way to the shuffle services. Calls block.
pub trait Shuffle: Send + Sync {
    fn put(&self, service: &str, attempt: AttemptId, shards: &[Bytes]) -> Result<(), ShuffleError>;
    fn get(&self, service: &str, shards: &[ShardId]) -> Result<Vec<Bytes>, ShuffleError>;

    /// Gets from several services, side by side if that saves time.
    fn get_each(&self, wanted: &[(&str, &[ShardId])]) -> Vec<Result<Vec<Bytes>, ShuffleError>> {
        wanted
            .iter()
            .map(|(service, shards)| self.get(service, shards))
            .collect()
    }
}

/// What only the controller may ask of a service. Each is answered with the [`store::StoreUsage`] that follows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    /// Drop what these attempts made.
    Release { scope: String, attempts: Vec<AttemptId> },
    /// Drop every scope but these, and put off their expiry.
    Retain(Vec<String>),
}
