//! The tasks that apply a policy: to the holdout, and to the rows that are scored.

pub(crate) mod allocate;
mod batches;
pub(crate) mod capacity;
pub(crate) mod evaluate;
pub(crate) mod preview;
pub(crate) mod score;
