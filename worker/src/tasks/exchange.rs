//! How a task gets and puts blocks: sealed on the way out, checked on the way in.

use std::collections::BTreeMap;

use bytes::Bytes;
use policyjob_protocol::checksum;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::task::{ServiceAddress, Stored};
use policyjob_protocol::wire::decode;
use policyjob_shuffle::{ShardId, ShuffleError};
use serde::de::DeserializeOwned;

use super::TaskContext;

/// How many blocks a task that merges many holds at once.
const FAN_IN: usize = 8;

impl TaskContext<'_> {
    /// Stores the task's blocks with the first service that takes them.
    pub(crate) fn put(&self, blocks: Vec<Vec<u8>>) -> Result<Option<ServiceAddress>> {
        if blocks.is_empty() {
            return Ok(None);
        }
        let blocks: Vec<Bytes> = blocks.into_iter().map(checksum::append).collect();
        let mut failure = Failure::NoShuffle("no shuffle service is ready".into());
        for service in &self.assignment.put_to {
            match self.executor.shuffle.put(service, self.assignment.attempt, &blocks) {
                Ok(()) => return Ok(Some(service.clone())),
                Err(error @ ShuffleError::JobFull(_)) => failure = Failure::Fault(error.to_string()),
                Err(_) if matches!(failure, Failure::Fault(_)) => {}
                Err(error) => {
                    failure = Failure::NoShuffle(format!("the shuffle service at {service} took no blocks: {error}"))
                }
            }
        }
        Err(failure)
    }

    /// The wanted blocks in order, with one call to each service.
    pub(crate) fn get<'a>(&self, wanted: impl IntoIterator<Item = (&'a Stored, u32)>) -> Result<Vec<Bytes>> {
        let mut by_service: BTreeMap<&ServiceAddress, (Vec<usize>, Vec<ShardId>)> = BTreeMap::new();
        let mut blocks = Vec::new();
        for (stored, index) in wanted {
            let (places, ids) = by_service.entry(&stored.service).or_default();
            places.push(blocks.len());
            ids.push(ShardId {
                attempt: stored.attempt,
                index,
            });
            blocks.push(Bytes::new());
        }
        for (service, (places, ids)) in by_service {
            let sealed = self.executor.shuffle.get(service, &ids).map_err(|error| match error {
                ShuffleError::Missing(attempt) => Failure::ShardsLost(attempt),
                ShuffleError::Refused(_) => Failure::NoShuffle(error.to_string()),
                _ => Failure::ServiceLost(service.to_string()),
            })?;
            for (index, (place, id)) in places.into_iter().zip(ids).enumerate() {
                blocks[place] = sealed
                    .get(index)
                    .and_then(checksum::verify)
                    .ok_or(Failure::ShardsLost(id.attempt))?;
            }
        }
        Ok(blocks)
    }

    /// One block of the task's only input.
    pub(crate) fn get_one(&self, index: u32) -> Result<Bytes> {
        let block = self
            .get(self.assignment.inputs.first().map(|input| (input, index)))?
            .pop();
        block.ok_or_else(|| Failure::bug("a task has no input"))
    }

    /// Hands `take` one block of each input, in order. Only a few are held at a time.
    pub(crate) fn each(&self, inputs: &[Stored], index: u32, mut take: impl FnMut(Bytes) -> Result<()>) -> Result<()> {
        inputs.chunks(FAN_IN).try_for_each(|inputs| {
            self.get(inputs.iter().map(|input| (input, index)))?
                .into_iter()
                .try_for_each(&mut take)
        })
    }

    /// Hands `take` the value in one block of each of the task's inputs, in order.
    pub(crate) fn merge<T: DeserializeOwned>(&self, index: u32, mut take: impl FnMut(T)) -> Result<()> {
        self.each(&self.assignment.inputs, index, |block| decode(&block).map(&mut take))
    }
}
