//! Checksums on blocks and work files. What another protocol version wrote reads as damaged.

use bytes::Bytes;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::wire;

fn checksum(content: &[u8]) -> [u8; 8] {
    xxh3_64_with_seed(content, xxh3_64(wire::VERSION.as_bytes())).to_le_bytes()
}

pub fn append(mut content: Vec<u8>) -> Bytes {
    content.reserve_exact(8);
    content.extend(checksum(&content));
    content.into()
}

/// The content, if it is whole.
pub fn verify(sealed: &Bytes) -> Option<Bytes> {
    let (content, sum) = sealed.split_last_chunk()?;
    (checksum(content) == *sum).then(|| sealed.slice(..content.len()))
}
