//! The resources that users write and read. The CRDs are generated from these types, and so are the checks that
//! `policyjob run` applies, so a file means the same on a laptop as on a cluster.

pub(crate) mod canonical;
pub mod check;
pub(crate) mod conditions;
pub mod crd;
pub mod job;
pub(crate) mod metadata;
pub(crate) mod names;
pub mod pool;
pub mod quantity;
pub mod schedule;
mod schema;
pub mod status;
pub mod workers;
pub mod yaml;

/// The `apiVersion` of each resource.
pub(crate) const API_VERSION: &str = "policyjob.dev/v1";
