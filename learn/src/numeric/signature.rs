//! Signatures: SHA-256 over values, not over their JSON text, so that no formatter can change one.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::hash;

/// Hashes a sequence of values without ambiguity.
pub struct Signer(Sha256);

impl Signer {
    /// Starts a signature of one kind of thing.
    pub fn new(kind: &str) -> Self {
        let mut signer = Self(Sha256::new());
        signer.text(kind);
        signer
    }

    pub fn count(&mut self, value: usize) -> &mut Self {
        self.integer(value as u64)
    }

    pub fn integer(&mut self, value: u64) -> &mut Self {
        self.0.update(value.to_le_bytes());
        self
    }

    pub fn number(&mut self, value: f64) -> &mut Self {
        self.integer(value.to_bits())
    }

    pub fn text(&mut self, value: &str) -> &mut Self {
        self.count(value.len());
        self.0.update(value);
        self
    }

    /// Signs how many items there are, and then each of them.
    pub fn each<T>(
        &mut self,
        items: &[T],
        mut sign: impl for<'a> FnMut(&'a mut Self, &T) -> &'a mut Self,
    ) -> &mut Self {
        self.count(items.len());
        for item in items {
            sign(self, item);
        }
        self
    }

    pub fn finish(&mut self) -> String {
        hex::encode(self.0.finalize_reset())
    }
}

/// The SHA-256 of a file's content, as `sha256sum` prints it.
pub fn checksum(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}

/// A hash of a bag of rows. It adds their hashes, so order does not count and copies do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowSum {
    rows: u64,
    hashes: u64,
    /// The sum of the hashes after they are mixed again, which tells apart bags whose plain sums agree.
    mixed_hashes: u64,
}

impl RowSum {
    #[inline]
    pub fn add_row(&mut self, row_hash: u64) {
        self.merge(Self {
            rows: 1,
            hashes: row_hash,
            mixed_hashes: hash::mix(row_hash),
        });
    }

    #[inline]
    pub fn merge(&mut self, other: Self) {
        self.rows = self.rows.wrapping_add(other.rows);
        self.hashes = self.hashes.wrapping_add(other.hashes);
        self.mixed_hashes = self.mixed_hashes.wrapping_add(other.mixed_hashes);
    }

    pub fn signature(&self) -> String {
        let sums = [self.rows, self.hashes, self.mixed_hashes];
        Signer::new("scores")
            .each(&sums, |signer, &sum| signer.integer(sum))
            .finish()
    }
}
