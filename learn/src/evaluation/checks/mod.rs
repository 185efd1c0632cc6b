//! Checks for what silently ruins an evaluation.
//!
//! - The [`design`]: whether logged propensities can be right, and what the units and weights are like.
//! - The outcomes: their [`attrition`].
//! - The features: their [`balance`] between the arms and their [`leakage`], from the counts in [`diagnostics`].
//! - The other columns: an [`audit`] for clusters, and for shares that change.
//! - The scored rows: their [`drift`].

pub mod attrition;
pub mod audit;
pub mod balance;
mod bin_groups;
pub mod design;
pub mod diagnostics;
pub mod drift;
pub mod leakage;
pub mod shares;
