//! How a task gets and puts shards. Each gets a checksum on the way out, which is verified on the way in.

use std::collections::BTreeMap;

use bytes::Bytes;
use policyjob_protocol::checksum;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::task::{ServiceAddress, Stored};
use policyjob_protocol::wire::decode;
use policyjob_shuffle::{ShardId, ShuffleError};
use serde::de::DeserializeOwned;

use super::TaskContext;

/// How many shards a task that merges many holds at once.
const FAN_IN: usize = 8;

/// The shards to get from one service.
#[derive(Default)]
struct ServiceFetch {
    ids: Vec<ShardId>,
    /// Each one's place among all that are wanted.
    places: Vec<usize>,
}

impl TaskContext<'_> {
    /// Stores the task's shards with the first service that takes them.
    pub(crate) fn put_shards(&self, shards: Vec<Vec<u8>>) -> Result<Option<ServiceAddress>> {
        if shards.is_empty() {
            return Ok(None);
        }
        let shards: Vec<Bytes> = shards.into_iter().map(checksum::append).collect();

        let mut failure = Failure::NoShuffle("no shuffle service is ready".into());
        for service in &self.assignment.put_to {
            match self.executor.shuffle.put(service, self.assignment.attempt, &shards) {
                Ok(()) => return Ok(Some(service.clone())),
                Err(error @ ShuffleError::JobFull(_)) => failure = Failure::Fault(error.to_string()),
                // A job that has met its own limit is told so, whatever the other services say.
                Err(_) if matches!(failure, Failure::Fault(_)) => {}
                Err(error) => {
                    failure = Failure::NoShuffle(format!("the shuffle service at {service} took no blocks: {error}"));
                }
            }
        }
        Err(failure)
    }

    /// The wanted shards in order, with one call to each service. Each is named by an input and its index in that.
    pub(crate) fn get_shards<'a>(&self, wanted: impl IntoIterator<Item = (&'a Stored, u32)>) -> Result<Vec<Bytes>> {
        let mut fetches: BTreeMap<&ServiceAddress, ServiceFetch> = BTreeMap::new();
        let mut shards = Vec::new();
        for (input, index) in wanted {
            let fetch = fetches.entry(&input.service).or_default();
            fetch.ids.push(ShardId {
                attempt: input.attempt,
                index,
            });
            fetch.places.push(shards.len());
            shards.push(Bytes::new());
        }

        for (service, fetch) in fetches {
            let mut fetched = self.fetch_from(service, &fetch.ids)?.into_iter();
            for (id, place) in fetch.ids.iter().zip(fetch.places) {
                let verified = fetched.next().and_then(|shard| checksum::verify(&shard));
                shards[place] = verified.ok_or(Failure::ShardsLost(id.attempt))?;
            }
        }
        Ok(shards)
    }

    /// Shards as one service holds them, with their checksums.
    fn fetch_from(&self, service: &str, ids: &[ShardId]) -> Result<Vec<Bytes>> {
        self.executor.shuffle.get(service, ids).map_err(|error| match error {
            ShuffleError::Missing(attempt) => Failure::ShardsLost(attempt),
            ShuffleError::Refused(_) => Failure::NoShuffle(error.to_string()),
            _ => Failure::ServiceLost(service.into()),
        })
    }

    /// One shard of the task's only input.
    pub(crate) fn get_shard(&self, index: u32) -> Result<Bytes> {
        let wanted = self.assignment.inputs.first().map(|input| (input, index));
        let shard = self.get_shards(wanted)?.pop();
        shard.ok_or_else(|| Failure::bug("a task has no input"))
    }

    /// Hands `take` one shard of each input, in order. Only a few are held at a time.
    pub(crate) fn for_each_shard(
        &self,
        inputs: &[Stored],
        index: u32,
        mut take: impl FnMut(Bytes) -> Result<()>,
    ) -> Result<()> {
        for inputs in inputs.chunks(FAN_IN) {
            for shard in self.get_shards(inputs.iter().map(|input| (input, index)))? {
                take(shard)?;
            }
        }
        Ok(())
    }

    /// Hands `take` the value in one shard of each of the task's inputs, in order.
    pub(crate) fn merge_shards<T: DeserializeOwned>(&self, index: u32, mut take: impl FnMut(T)) -> Result<()> {
        self.for_each_shard(&self.assignment.inputs, index, |shard| {
            take(decode(&shard)?);
            Ok(())
        })
    }
}
