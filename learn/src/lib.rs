//! The learning in policyjob, as pure functions with no I/O and no async.
//!
//! Rows are summarised in a [`profile::Profile`], which fixes the [`contract::Contract`]. Under it they are binned
//! into [`block::Block`]s, whose [`histogram`]s are searched for splits. The trees and the [`decision`] rule make a
//! [`policy::Policy`], which a [`score::Scorer`] applies. No result depends on the order or grouping of the rows.
//!
//! These items serve the `policyjob` command and its tests. They are not a stable interface; the command is.

#![doc(hidden)]

pub mod boosting;
pub mod causal;
pub mod data;
pub mod decision;
pub mod evaluation;
pub mod export;
pub mod histogram;
pub mod labels;
pub mod limits;
pub mod numeric;
pub mod phrase;
pub mod policy;
pub mod tree;

/// The data or the settings cannot be used. The message names the place, the cause and the way out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Returns an [`Invalid`] with a formatted message, converted to the function's error type.
#[macro_export]
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Invalid(format!($($message)*)).into()) };
}
