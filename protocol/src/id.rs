//! The ids of attempts and runs, and names that nobody can guess.

use serde::{Deserialize, Serialize};

/// One try at a task. It also names the shards which that try made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId(pub u64);

/// The hash of everything that decides a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId(pub [u8; 10]);

impl RunId {
    /// The id that is shown as exactly this text.
    pub fn parse(text: &str) -> Option<Self> {
        let mut id = Self::default();
        hex::decode_to_slice(text, &mut id.0).ok()?;
        (id.to_string() == text).then_some(id)
    }
}

impl std::fmt::Display for RunId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

/// 128 random bits, as text.
pub fn random_name() -> String {
    let mut random = [0; 16];
    getrandom::fill(&mut random).expect("the system gives random bytes");
    hex::encode(random)
}
