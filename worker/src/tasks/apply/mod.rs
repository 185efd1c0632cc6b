//! The tasks that apply a policy to the rows that are scored, within any limits.

pub(crate) mod allocate;
pub(crate) mod batches;
pub(crate) mod capacity;
pub(crate) mod preview;
pub(crate) mod score;
