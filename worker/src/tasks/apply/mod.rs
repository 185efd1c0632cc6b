//! The tasks that apply a finished policy: to the holdout, and to the rows that are scored.

pub mod allocate;
mod batches;
pub mod evaluate;
pub mod score;
