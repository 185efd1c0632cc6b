//! The columns of an input: those that its files have, and those that a job's names and patterns stand for.

pub(crate) mod header;
pub(crate) mod lookup;
pub mod select;
