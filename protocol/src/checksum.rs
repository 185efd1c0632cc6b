//! Checksums on shards and work files. What another protocol version wrote reads as damaged.

use bytes::Bytes;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::wire;

pub const CHECKSUM_BYTES: usize = size_of::<u64>();

fn checksum(content: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let seed = xxh3_64(wire::VERSION.as_bytes());
    xxh3_64_with_seed(content, seed).to_le_bytes()
}

/// The content, followed by its checksum.
pub fn append(mut content: Vec<u8>) -> Bytes {
    content.reserve_exact(CHECKSUM_BYTES);
    content.extend(checksum(&content));
    content.into()
}

/// The content of what [`append`] made, if it is whole.
pub fn verify(stored: &Bytes) -> Option<Bytes> {
    let (content, expected) = stored.split_last_chunk()?;
    (checksum(content) == *expected).then(|| stored.slice(..content.len()))
}
