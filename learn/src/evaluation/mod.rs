//! Judging a policy: its value on the holdout, its curves, its rules, and checks of the data that it learned from.
//!
//! - The value: [`doubly_robust`] scores are summed into [`totals`], and stated in a [`summary`] beside those of
//!   the best [`single_arm`].
//! - The curves: [`qini`] and uplift for each treatment, and the [`frontier`] of value against spend.
//! - The rules: a [`surrogate`] tree.
//! - The checks: [`balance`] and [`leakage`], from the counts in [`diagnostics`], and [`drift`].

pub mod balance;
mod bin_groups;
pub mod diagnostics;
pub mod doubly_robust;
pub mod drift;
pub(crate) mod frontier;
pub mod leakage;
pub mod qini;
mod ranking;
pub mod single_arm;
pub mod summary;
pub mod surrogate;
pub mod totals;
