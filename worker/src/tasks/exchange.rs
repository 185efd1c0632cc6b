//! How a task gets and puts shards. Each names its blocks and gets a checksum on the way out, and both are checked on
//! the way in.

use std::collections::BTreeMap;

use bytes::Bytes;
use policyjob_protocol::blocks::{Coverage, Portion};
use policyjob_protocol::checksum;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::task::{ServiceAddress, Stored};
use policyjob_protocol::wire::{decode, encode};
use policyjob_shuffle::{ShardId, ShuffleError};
use serde::de::DeserializeOwned;

use super::TaskContext;

/// About how many bytes of shards a task that merges many holds at once, and the most shards.
const FAN_IN_BYTES: u64 = 16 << 20;
const FAN_IN_SHARDS: u64 = 4096;

/// The length of a shard's trailer, at its end.
type TrailerLength = [u8; 4];

/// What a task put, and the blocks that it was made from, if any.
#[derive(Clone, Default)]
struct Shard {
    content: Bytes,
    portion: Option<Portion>,
}

impl Shard {
    /// Content, a trailer, that trailer's length, and a checksum of them all.
    fn seal(mut content: Vec<u8>, trailer: &[u8]) -> Bytes {
        let length: TrailerLength = (trailer.len() as u32).to_le_bytes();
        content.reserve_exact(trailer.len() + length.len() + checksum::CHECKSUM_BYTES);
        content.extend(trailer);
        content.extend(length);
        checksum::append(content)
    }

    /// None if it is damaged.
    fn open(sealed: &Bytes) -> Option<Self> {
        let whole = checksum::verify(sealed)?;
        let (rest, &length): (_, &TrailerLength) = whole.split_last_chunk()?;
        let (content, trailer) = rest.split_at(rest.len().checked_sub(u32::from_le_bytes(length) as usize)?);
        Some(Self {
            content: whole.slice(..content.len()),
            portion: decode(trailer).ok()?,
        })
    }
}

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
        let trailer = encode(&self.assignment.blocks.as_ref().map(|blocks| &blocks.portion))?;
        let shards: Vec<Bytes> = shards.into_iter().map(|shard| Shard::seal(shard, &trailer)).collect();

        let mut failure = Failure::NoShuffle("no shuffle service is ready".into());
        for service in &self.assignment.put_to {
            match self.executor.shuffle.put(service, self.assignment.attempt, &shards) {
                Ok(()) => return Ok(Some(service.clone())),
                Err(error @ ShuffleError::JobFull(_)) => failure = Failure::OverLimit(error.to_string()),
                // A job that has met its own limit is told so, whatever the other services say.
                Err(_) if matches!(failure, Failure::OverLimit(_)) => {}
                Err(error @ (ShuffleError::NodeFull | ShuffleError::NamespaceFull(_))) => {
                    failure = Failure::NoSpace(format!("the shuffle service at {service} took no blocks: {error}"));
                }
                Err(error) => {
                    failure = Failure::NoShuffle(format!("the shuffle service at {service} took no blocks: {error}"));
                }
            }
        }
        Err(failure)
    }

    /// The wanted shards in order. Each is named by an input and its index in that.
    pub(crate) fn get_shards<'a>(&self, wanted: impl IntoIterator<Item = (&'a Stored, u32)>) -> Result<Vec<Bytes>> {
        Ok(self.fetch(wanted)?.into_iter().map(|shard| shard.content).collect())
    }

    /// Makes one call to each service, all at once.
    fn fetch<'a>(&self, wanted: impl IntoIterator<Item = (&'a Stored, u32)>) -> Result<Vec<Shard>> {
        let mut fetches: BTreeMap<&ServiceAddress, ServiceFetch> = BTreeMap::new();
        let mut shards = Vec::new();
        for (input, index) in wanted {
            let fetch = fetches.entry(&input.service).or_default();
            fetch.ids.push(ShardId {
                attempt: input.attempt,
                index,
            });
            fetch.places.push(shards.len());
            shards.push(Shard::default());
        }

        let calls: Vec<(&str, &[ShardId])> = fetches
            .iter()
            .map(|(service, fetch)| (&service[..], &fetch.ids[..]))
            .collect();
        for ((service, fetch), fetched) in fetches.iter().zip(self.executor.shuffle.get_each(&calls)) {
            let fetched = fetched.map_err(|error| match error {
                ShuffleError::Missing(attempt) => Failure::ShardsLost(attempt),
                ShuffleError::Refused(_) => Failure::NoShuffle(error.to_string()),
                _ => Failure::ServiceLost(service.to_string()),
            });
            let mut fetched = fetched?.into_iter();
            for (id, &place) in fetch.ids.iter().zip(&fetch.places) {
                let opened = fetched.next().and_then(|sealed| Shard::open(&sealed));
                shards[place] = opened.ok_or(Failure::ShardsLost(id.attempt))?;
            }
        }
        Ok(shards)
    }

    pub(crate) fn get_shard_of(&self, input: &Stored, index: u32) -> Result<Bytes> {
        Ok(self.get_shards([(input, index)])?.pop().unwrap_or_default())
    }

    /// One shard of the task's first input.
    pub(crate) fn get_shard(&self, index: u32) -> Result<Bytes> {
        let input = self.assignment.inputs.first();
        self.get_shard_of(input.ok_or_else(|| Failure::bug("a task has no input"))?, index)
    }

    /// Hands `take` one shard of each input, in order. Only a few are held at a time.
    ///
    /// If they are sums over portions, it fails unless those cover each block exactly once.
    pub(crate) fn for_each_shard(
        &self,
        inputs: &[Stored],
        index: u32,
        mut take: impl FnMut(Bytes) -> Result<()>,
    ) -> Result<()> {
        let shard_bytes = inputs.iter().map(|input| input.bytes / u64::from(input.shards.max(1)));
        let fan_in = (FAN_IN_BYTES / shard_bytes.max().unwrap_or(0).max(1)).clamp(1, FAN_IN_SHARDS);
        let mut coverage = Coverage::default();
        for inputs in inputs.chunks(fan_in as usize) {
            for shard in self.fetch(inputs.iter().map(|input| (input, index)))? {
                if let Some(portion) = &shard.portion {
                    coverage.add(portion);
                }
                take(shard.content)?;
            }
        }
        if !coverage.is_exact() {
            return Err(Failure::bug("partial sums do not cover each block exactly once"));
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
