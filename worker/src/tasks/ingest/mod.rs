//! The tasks that take the input from files to blocks: the Inspect, Profile and Lock stages.

pub(crate) mod blocks;
pub(crate) mod inspect;
pub(crate) mod join;
pub(crate) mod manifest;
pub(crate) mod profile;
