//! What a decision about a namespace is made from.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{LimitRange, PersistentVolumeClaim, Pod, ResourceQuota};
use kube::api::DynamicObject;
use policyjob_engine::Time;
use policyjob_engine::driver::View;
use serde_json::Value;

use super::validation::Validator;
use crate::api::pool::{self, PolicyPool, PolicyPoolSpec};
use crate::controller::allocation::space::SpaceAnswer;
use crate::controller::resources::labels::JobUid;

/// All that was seen of one namespace at one moment. Objects are in order of age.
pub struct Snapshot<'a> {
    pub(crate) validator: Validator<'a>,
    pub jobs: Vec<Arc<DynamicObject>>,
    pub schedules: Vec<Arc<DynamicObject>>,
    pub pools: Vec<PolicyPool>,
    pub pods: Vec<Arc<Pod>>,
    pub quotas: Vec<Arc<ResourceQuota>>,
    pub(crate) limit_ranges: Vec<Arc<LimitRange>>,
    pub(crate) volume_claims: Vec<Arc<PersistentVolumeClaim>>,
    pub(crate) drivers: BTreeMap<JobUid, View>,
    /// For each driver that wants room in the shuffle services.
    pub(crate) space: BTreeMap<JobUid, SpaceAnswer>,
    /// A clock that never goes back, for timeouts.
    pub now: Time,
    /// For the times that objects hold.
    pub(crate) wall_clock: Timestamp,
}

/// It changes whenever a pool's spec does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PoolVersion {
    uid: Option<String>,
    generation: Option<i64>,
}

impl Snapshot<'_> {
    fn pool_object(&self, name: &str) -> Option<&PolicyPool> {
        self.pools
            .iter()
            .find(|pool| pool.metadata.name.as_deref() == Some(name))
    }

    pub(crate) fn pool(&self, name: &str) -> Option<PolicyPoolSpec> {
        let spec = self.pool_object(name).map(|pool| pool.spec.clone());
        spec.or_else(|| (name == pool::DEFAULT).then(PolicyPoolSpec::default))
    }

    /// That of the pool which a job's unchecked spec names, if it has an object.
    pub(crate) fn pool_version(&self, job_spec: &Value) -> Option<PoolVersion> {
        let pool = self.pool_object(job_spec["pool"].as_str().unwrap_or(pool::DEFAULT))?;
        Some(PoolVersion {
            uid: pool.metadata.uid.clone(),
            generation: pool.metadata.generation,
        })
    }
}
