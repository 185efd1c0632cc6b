//! The labels by which the controller finds its pods, and knows whose they are.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

pub(crate) const JOB_LABEL: &str = "policyjob.dev/job";
pub(crate) const JOB_UID_LABEL: &str = "policyjob.dev/job-uid";
/// A hash of all that a pod was built from. A pod with another is replaced.
pub(crate) const REVISION_LABEL: &str = "policyjob.dev/revision";
/// On workers that must share a node, the PersistentVolumeClaim that makes them.
pub(crate) const CLAIM_LABEL: &str = "policyjob.dev/claim";
/// The label of the shuffle service's pods, whose value is the operator's name.
pub(crate) const SHUFFLE_LABEL: &str = "policyjob.dev/shuffle";

/// A job's UID, which no later job of the same name shares.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct JobUid(String);

impl JobUid {
    pub fn new(uid: Option<&str>) -> Self {
        Self(uid.unwrap_or_default().into())
    }
}

/// The job that a pod claims to work for.
pub(crate) fn job_of(pod: &Pod) -> JobUid {
    JobUid::new(pod.labels().get(JOB_UID_LABEL).map(String::as_str))
}
