//! From an object to a checked spec, the work that it describes, and its worker's pod. `policyjob check` does the same.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DynamicObject, ObjectMeta};
use policyjob_learn::phrase::quote;
use policyjob_learn::{Invalid, refuse};
use policyjob_protocol::job::Job;
use serde_json::Value;

use crate::api::check;
use crate::api::job::PolicyJobSpec;
use crate::api::pool::PolicyPoolSpec;
use crate::api::schedule::{Occasion, Timetable};
use crate::api::workers::{WorkerDefaults, WorkersSpec};
use crate::controller::ControllerSettings;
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

/// An object's spec, unless the cache has dropped it.
pub(crate) fn stored_spec(object: &DynamicObject) -> Result<Value, Invalid> {
    let spec = &object.data["spec"];
    if spec.is_null() {
        refuse!("spec: it is missing, or larger than {MAX_SPEC_KIB} KiB; name features by pattern");
    }
    Ok(spec.clone())
}

/// Where a method takes a `pool`, none stands for one that is not there to be seen. What it could supply is not checked.
#[derive(Clone, Copy)]
pub(crate) struct Validator<'a> {
    pub settings: &'a ControllerSettings,
    /// The certificate of the authority, for workers' pods.
    pub authority: &'a str,
}

impl Validator<'_> {
    pub fn job(
        &self,
        metadata: &ObjectMeta,
        spec: PolicyJobSpec,
        pool: Option<&PolicyPoolSpec>,
    ) -> Result<ValidatedJob, Invalid> {
        check_not_after_itself(metadata, &spec)?;
        let work = spec.work(metadata, None, &self.settings.tuning.into())?;
        if let Some(pool) = pool {
            let in_pool = |Invalid(cause)| Invalid(format!("PolicyPool {}: {cause}", quote(spec.pool())));
            self.pool(pool).map_err(in_pool)?;
        }

        let defaults = pool.and_then(|pool| pool.worker_defaults.clone()).unwrap_or_default();
        let pod = self.pod(metadata, spec.workers(), &defaults)?;
        if let Some(pod_spec) = pod.spec.as_ref().filter(|_| pool.is_some()) {
            volumes::check_mounts(pod_spec)?;
            volumes::check_paths(&work, pod_spec)?;
        }
        Ok(ValidatedJob {
            spec,
            work: Arc::new(work),
            pod: Arc::new(pod),
        })
    }

    /// Checks the job that a schedule would make `now`.
    pub fn schedule(
        &self,
        metadata: &ObjectMeta,
        timetable: &Timetable,
        pool: Option<&PolicyPoolSpec>,
        now: Timestamp,
    ) -> Result<ValidatedJob, Invalid> {
        let mut job = timetable.job(metadata, Occasion::Scheduled(now))?;
        let validated = check::spec(job["spec"].take()).and_then(|spec| self.job(metadata, spec, pool));
        validated.map_err(|Invalid(cause)| Invalid(format!("in spec.jobTemplate: {cause}")))
    }

    pub fn pool(&self, pool: &PolicyPoolSpec) -> Result<(), Invalid> {
        let Some(defaults) = &pool.worker_defaults else {
            return Ok(());
        };
        match self.pod(&ObjectMeta::default(), &WorkersSpec::UNSET, defaults) {
            Ok(_) => Ok(()),
            Err(Invalid(cause)) => Err(Invalid(cause.replacen("workers.", "workerDefaults.", 1))),
        }
    }

    fn pod(&self, job: &ObjectMeta, workers: &WorkersSpec, defaults: &WorkerDefaults) -> Result<Pod, Invalid> {
        worker_pod::build(job, workers, defaults, self.settings, self.authority)
    }
}

fn check_not_after_itself(metadata: &ObjectMeta, spec: &PolicyJobSpec) -> Result<(), Invalid> {
    if let Some(name) = metadata.name.as_ref().filter(|name| spec.after().contains(name)) {
        refuse!("after: {} is its own name, so it would never start", quote(name));
    }
    Ok(())
}
