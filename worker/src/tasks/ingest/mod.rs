//! The tasks that take the input from files to blocks: the Inspect, Profile and Lock stages.

pub(crate) mod blocks;
mod groups;
pub(crate) mod incumbent;
pub(crate) mod inspect;
pub(crate) mod join;
mod log;
pub(crate) mod manifest;
mod open;
pub(crate) mod policy_columns;
pub(crate) mod profile;
pub(crate) mod scan;
