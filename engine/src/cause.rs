//! Why a job is in its state.

use policyjob_learn::phrase::shorten;

/// A message may quote a worker or the data, and goes into a job's status, so it is cut to this length.
const MAX_MESSAGE_LENGTH: usize = 4_000;

/// Why something is so: a word for programs and a sentence for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub reason: &'static str,
    pub message: String,
}

impl Cause {
    pub fn new(reason: &'static str, message: impl AsRef<str>) -> Self {
        Self {
            reason,
            message: shorten(message.as_ref(), MAX_MESSAGE_LENGTH),
        }
    }
}
