//! The tasks that apply a finished policy: to the holdout, and to the rows that are scored.

pub mod allocate;
pub mod evaluate;
pub mod score;
