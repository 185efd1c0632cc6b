//! What a decision about a namespace is made from, and what it asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{LimitRange, ObjectReference, Pod, PodSpec, ResourceQuota};
use kube::api::DynamicObject;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::{Event, RetryPolicy, View};
use policyjob_protocol::job::Job;

use super::ControllerSettings;
use crate::api::pool::{PolicyPool, PolicyPoolStatus};
use crate::api::status::PolicyJobStatus;

/// A job's UID, which no later job of the same name shares.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobUid(String);

impl JobUid {
    pub fn new(uid: Option<&str>) -> Self {
        Self(uid.unwrap_or_default().into())
    }
}

/// All that was seen of one namespace at one moment. Objects are in order of age.
pub struct Snapshot<'a> {
    pub settings: &'a ControllerSettings,
    pub authority: &'a str,
    pub jobs: Vec<Arc<DynamicObject>>,
    pub pools: Vec<PolicyPool>,
    pub pods: Vec<Arc<Pod>>,
    pub quotas: Vec<Arc<ResourceQuota>>,
    pub limit_ranges: Vec<Arc<LimitRange>>,
    pub drivers: BTreeMap<JobUid, View>,
    pub now: Time,
    pub wall_clock: Timestamp,
}

#[derive(Clone, Debug)]
pub enum Command {
    /// Starts a driver, in place of any that the job has.
    StartDriver {
        job: JobUid,
        work: Arc<Job>,
        retry_policy: RetryPolicy,
    },
    StopDriver {
        job: JobUid,
    },
    Tell {
        job: JobUid,
        event: Event,
    },
    /// Creates a pod, if a dry run shows that it is admitted and costs what `assumed` does.
    CreatePod {
        job: JobUid,
        pod: Arc<Pod>,
        assumed: Arc<PodSpec>,
    },
    /// `force` does not wait for the pod's node, which may never answer.
    DeletePod {
        name: String,
        force: bool,
    },
    WriteStatus {
        job: ObjectReference,
        status: Box<PolicyJobStatus>,
    },
    WritePool {
        name: String,
        status: PolicyPoolStatus,
    },
    DeleteJob {
        job: ObjectReference,
    },
    Announce {
        job: ObjectReference,
        warning: bool,
        cause: Cause,
    },
}
