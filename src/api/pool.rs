//! The PolicyPool resource.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::workers::WorkerDefaults;

/// The pool of jobs that name none. It exists without an object, and an object of this name configures it.
pub(crate) const DEFAULT: &str = "default";

/// A share of the namespace's quota, for the jobs that name it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "policyjob.dev",
    version = "v1",
    kind = "PolicyPool",
    namespaced,
    status = "PolicyPoolStatus"
)]
#[kube(doc = "Divides a namespace's quota among the PolicyJobs that name it.")]
#[kube(printcolumn = r#"{"name": "Weight", "type": "integer", "jsonPath": ".spec.weight"}"#)]
#[kube(printcolumn = r#"{"name": "Demand", "type": "integer", "jsonPath": ".status.demand"}"#)]
#[kube(printcolumn = r#"{"name": "Share", "type": "integer", "jsonPath": ".status.share"}"#)]
#[kube(printcolumn = r#"{"name": "Used", "type": "integer", "jsonPath": ".status.used"}"#)]
#[kube(printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct PolicyPoolSpec {
    /// The pool's share against other busy pools. Default: 1.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub weight: Option<u32>,
    /// Workers that the pool gets before weights apply, while it has work for them. Default: 0.
    #[schemars(range(max = 1_000_000))]
    pub min_share: Option<u32>,
    /// How the pool's jobs share its workers: evenly, or oldest first. Default: Fair.
    pub mode: Option<Mode>,
    /// What the workers of the pool's jobs get, under what each job sets itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker_defaults: Option<WorkerDefaults>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Fair,
    Fifo,
}

/// The pool's jobs and workers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyPoolStatus {
    pub observed_generation: Option<i64>,
    /// Jobs that are running or waiting to.
    pub jobs: Option<u32>,
    /// Workers that its jobs ask for.
    pub demand: Option<u32>,
    /// Workers that its jobs may have, with what other pools have lent.
    pub share: Option<u32>,
    /// Workers that its jobs have.
    pub used: Option<u32>,
}
