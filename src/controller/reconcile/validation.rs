//! From a job's object to a checked spec, the work that it describes, and its worker's pod.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::api::DynamicObject;
use policyjob_engine::plan;
use policyjob_learn::{Invalid, refuse};
use policyjob_protocol::job::Job;

use super::snapshot::Snapshot;
use crate::api::check;
use crate::api::job::PolicyJobSpec;
use crate::controller::resources::{volumes, worker_pod};

const MAX_SPEC_KIB: usize = 256;
/// The cache keeps no spec that is larger than this, so that no tenant's objects fill the controller's memory.
pub const MAX_SPEC_BYTES: usize = MAX_SPEC_KIB * 1024;

/// A spec that has passed every check, and what is built from it.
pub(crate) struct ValidatedJob {
    pub spec: PolicyJobSpec,
    pub work: Arc<Job>,
    pub pod: Arc<Pod>,
}

pub fn parse(object: &DynamicObject) -> Result<PolicyJobSpec, Invalid> {
    let spec = &object.data["spec"];
    if spec.is_null() {
        refuse!("spec: it is missing, or larger than {MAX_SPEC_KIB} KiB; name features by pattern");
    }
    check::spec(spec.clone())
}

pub(crate) fn validate(
    object: &DynamicObject,
    spec: PolicyJobSpec,
    snapshot: &Snapshot,
) -> Result<ValidatedJob, Invalid> {
    let work = plan::job(spec.computation(), None, &snapshot.settings.tuning.into())?;
    let pod = worker_pod::build(&object.metadata, &spec, snapshot.settings, snapshot.authority)?;
    if let Some(pod_spec) = &pod.spec {
        volumes::check_paths(&work, pod_spec)?;
    }
    Ok(ValidatedJob {
        spec,
        work: Arc::new(work),
        pod: Arc::new(pod),
    })
}
