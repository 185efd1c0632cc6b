//! What a decision about a namespace is made from.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{LimitRange, Pod, ResourceQuota};
use kube::api::DynamicObject;
use policyjob_engine::Time;
use policyjob_engine::driver::View;

use crate::api::pool::PolicyPool;
use crate::controller::ControllerSettings;
use crate::controller::resources::labels::JobUid;

/// All that was seen of one namespace at one moment. Objects are in order of age.
pub struct Snapshot<'a> {
    pub(crate) settings: &'a ControllerSettings,
    /// The certificate of the authority, for workers' pods.
    pub authority: &'a str,
    pub jobs: Vec<Arc<DynamicObject>>,
    pub pools: Vec<PolicyPool>,
    pub pods: Vec<Arc<Pod>>,
    pub quotas: Vec<Arc<ResourceQuota>>,
    pub(crate) limit_ranges: Vec<Arc<LimitRange>>,
    pub(crate) drivers: BTreeMap<JobUid, View>,
    /// A clock that never goes back, for timeouts.
    pub now: Time,
    /// For the times that objects hold.
    pub(crate) wall_clock: Timestamp,
}
