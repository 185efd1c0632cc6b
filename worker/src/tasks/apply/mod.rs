//! The tasks that apply a finished policy: to the holdout, and to the rows that are scored.

pub(crate) mod allocate;
mod batches;
pub(crate) mod evaluate;
pub(crate) mod score;
