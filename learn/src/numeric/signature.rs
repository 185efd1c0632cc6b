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
        self.count(value.len()).0.update(value);
        self
    }

    pub fn each<T>(
        &mut self,
        items: &[T],
        mut sign: impl for<'a> FnMut(&'a mut Self, &T) -> &'a mut Self,
    ) -> &mut Self {
        self.count(items.len());
        items.iter().fold(self, |signer, item| sign(signer, item))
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
pub struct RowSum([u64; 3]);

impl RowSum {
    pub fn add_row(&mut self, row: u64) {
        self.merge(Self([1, row, hash::mix(row)]));
    }

    pub fn merge(&mut self, other: Self) {
        for (sum, value) in self.0.iter_mut().zip(other.0) {
            *sum = sum.wrapping_add(value);
        }
    }

    pub fn signature(&self) -> String {
        Signer::new("scores")
            .each(&self.0, |signer, &sum| signer.integer(sum))
            .finish()
    }
}
