//! The learning in policyjob, as pure functions with no I/O and no async.
//!
//! An experiment's [`data`] is binned into blocks. A [`causal`] plan says which models to fit on their [`labels`]: an
//! [`additive`] model or [`boosting`] for an [`objective`], or a [`tree`] or a forest. They and the [`decision`] rule make
//! a [`policy`], which has an [`evaluation`] and an [`export`]. No result depends on the order or grouping of the rows.
//!
//! These items serve the `policyjob` command and its tests. They are not a stable interface; the command is.

#![doc(hidden)]

pub mod additive;
pub mod boosting;
pub mod causal;
pub mod data;
pub mod decision;
pub mod evaluation;
pub mod export;
pub mod finding;
pub mod histogram;
pub mod labels;
pub mod limits;
pub mod numeric;
pub mod objective;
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
    ($($message:tt)*) => {
        return Err($crate::Invalid(format!($($message)*)).into())
    };
}
