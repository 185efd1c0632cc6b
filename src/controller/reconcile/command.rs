//! What a decision about a namespace asks for.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ObjectReference, Pod, PodSpec};
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::{Event, RetryPolicy};
use policyjob_protocol::id::RunId;
use policyjob_protocol::job::Job;
use serde_json::Value;

use crate::api::pool::PolicyPoolStatus;
use crate::api::schedule::PolicyScheduleStatus;
use crate::api::status::{JobOutcome, PolicyJobStatus, WorkerUsage};
use crate::controller::resources::labels::JobUid;

#[derive(Clone, Debug)]
pub enum Command {
    /// Starts a driver, in place of any that the job has.
    StartDriver {
        job: JobUid,
        work: Arc<Job>,
        retry_policy: RetryPolicy,
        /// The run that an earlier driver began.
        begun: Option<RunId>,
    },
    StopDriver {
        job: JobUid,
    },
    NotifyDriver {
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
    WriteJobStatus {
        job: ObjectReference,
        status: Box<PolicyJobStatus>,
    },
    WritePoolStatus {
        name: String,
        status: PolicyPoolStatus,
    },
    WriteScheduleStatus {
        schedule: ObjectReference,
        status: Box<PolicyScheduleStatus>,
    },
    /// Creates a schedule's job for a time, unless it is there.
    CreateJob {
        schedule: ObjectReference,
        time: Timestamp,
        job: Arc<Value>,
    },
    DeleteJob {
        job: ObjectReference,
    },
    /// Records a Kubernetes Event.
    RecordEvent {
        about: ObjectReference,
        type_: EventType,
        cause: Cause,
    },
    /// For the metrics.
    CountOutcome(JobOutcome),
    CountUsage {
        pool: String,
        usage: WorkerUsage,
    },
}

/// The `type` of a Kubernetes Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    Normal,
    Warning,
}

impl EventType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Normal => "Normal",
            Self::Warning => "Warning",
        }
    }
}
