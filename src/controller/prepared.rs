//! From a job's object to a checked spec, the work that it describes, and its worker's pod.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::api::DynamicObject;
use policyjob_learn::{Invalid, refuse};
use policyjob_protocol::job::Job;

use super::cache::MAX_SPEC_BYTES;
use super::command::Snapshot;
use super::{pods, volumes};
use crate::api::check;
use crate::api::job::PolicyJobSpec;

/// A spec that has passed every check, and what is built from it.
pub struct Prepared {
    pub spec: PolicyJobSpec,
    pub work: Arc<Job>,
    pub pod: Arc<Pod>,
}

pub fn prepare(object: &DynamicObject, spec: PolicyJobSpec, seen: &Snapshot) -> Result<Prepared, Invalid> {
    let work = policyjob_engine::plan::job(spec.computation(), None, &seen.settings.tuning.into())?;
    let pod = pods::worker(&object.metadata, &spec, seen.settings, seen.authority)?;
    pod.spec.iter().try_for_each(|pod| volumes::check_paths(&work, pod))?;
    Ok(Prepared {
        spec,
        work: Arc::new(work),
        pod: Arc::new(pod),
    })
}

pub fn parse(object: &DynamicObject) -> Result<PolicyJobSpec, Invalid> {
    match &object.data["spec"] {
        serde_json::Value::Null => {
            refuse!(
                "spec: it is missing, or larger than {} KiB; name features by pattern",
                MAX_SPEC_BYTES >> 10
            )
        }
        spec => check::spec(spec.clone()),
    }
}
