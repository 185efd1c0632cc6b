//! Judging a policy: its value on the holdout, its curves, its rules, and checks of the data that it learned from.

pub mod curves;
pub mod diagnostics;
pub mod doubly_robust;
pub mod summary;
pub mod surrogate;
