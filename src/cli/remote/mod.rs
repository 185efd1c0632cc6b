//! The commands that call a cluster's API server.

mod cluster;
pub(super) mod trigger;
pub(super) mod wait;
