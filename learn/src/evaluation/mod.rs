//! Judging policies: what they are worth, how sure that is, and whether the data can be trusted to say.
//!
//! - Each row has a [`doubly_robust`] score for each arm. Contrasts of those are summed into a [`mean`], whose
//!   [`interval`] makes it an [`estimate`].
//! - The arms' [`effects`] come from all rows, and policies' [`values`] from rows that they have not seen, both also
//!   within [`segments`]. A policy is set against the best [`single_arm`] and a [`lottery`], in a [`summary`].
//! - [`curves`] show how well it ranks the rows, and a [`surrogate`] tree gives its rules.
//! - The [`checks`] look for what makes all of these wrong.

pub mod checks;
pub mod curves;
pub mod doubly_robust;
pub mod effects;
pub mod estimate;
pub mod interval;
pub mod lottery;
mod mean;
mod ranking;
pub mod segments;
pub mod single_arm;
pub mod summary;
pub mod surrogate;
pub mod usage;
pub mod values;
