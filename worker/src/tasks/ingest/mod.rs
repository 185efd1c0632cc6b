//! The tasks that take the input from files to blocks: the Inspect, Profile and Lock stages.

pub mod blocks;
pub mod inspect;
pub mod manifest;
pub mod profile;
