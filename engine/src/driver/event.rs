//! What a driver is told, what it asks for, and what it shows of its job.

use policyjob_protocol::id::{AttemptId, RunId};
use policyjob_protocol::task::{Assignment, Report, ServiceAddress};
use policyjob_worker::output::record::Published;

use super::progress::Stage;
use crate::Time;
use crate::cause::Cause;

const MIB: u64 = 1 << 20;

/// What a user may change while the job runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetryPolicy {
    pub backoff_limit: u32,
    pub speculation: bool,
}

/// What it means to run under a controller: the job waits out outages of storage, and reserves room for its shards.
#[derive(Clone, Debug)]
pub struct Supervision {
    pub namespace: String,
    /// The run that an earlier driver of the job began.
    pub begun: Option<RunId>,
}

/// The room that a job wants in the shuffle services, on all nodes together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpaceRequest {
    pub bytes: u64,
    pub is_granted: bool,
}

/// A shuffle service that is ready, and the node that it is on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShuffleService {
    pub node: String,
    pub address: ServiceAddress,
}

/// One connection of one worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkerId(pub u64);

/// A worker that has connected.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub name: String,
    pub node: String,
    pub slots: u32,
    /// What it can keep of the blocks.
    pub cache_bytes: u64,
    /// Whether it is another process, and so can be lost and sends heartbeats.
    pub remote: bool,
}

/// What a driver is told.
#[derive(Clone, Debug)]
pub enum Event {
    Joined {
        worker: WorkerId,
        arrival: Arrival,
    },
    Reported {
        worker: WorkerId,
        report: Report,
    },
    Heartbeat {
        worker: WorkerId,
        attempts: Vec<AttemptId>,
    },
    Left {
        worker: WorkerId,
    },
    /// The named worker should finish its tasks and get no more.
    Drain {
        name: String,
    },
    /// The named worker died through the job's own fault, such as running out of memory.
    Crashed {
        name: String,
        cause: String,
    },
    /// All the shuffle services that are ready now.
    Services(Vec<ShuffleService>),
    RetryPolicy(RetryPolicy),
    /// The answer to a [`SpaceRequest`] for `wanted` bytes.
    SpaceGranted {
        wanted: u64,
        bytes: u64,
    },
    /// Time has passed.
    Tick,
}

/// What a driver asks for.
#[derive(Clone, Debug)]
pub enum Action {
    Assign(WorkerId, Assignment),
    /// Close the connection of a worker that has gone silent or has been replaced.
    Expel(WorkerId),
    /// The shards of these attempts are no longer needed.
    Release(ServiceAddress, Vec<AttemptId>),
    /// A task was done, for the metrics.
    Record(TaskRecord),
}

#[derive(Clone, Copy, Debug)]
pub struct TaskRecord {
    pub kind: &'static str,
    pub time: Time,
    pub shuffled_bytes: u64,
    pub rows: u64,
}

/// A connected worker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkerView {
    pub name: String,
    pub slots: u32,
    /// How long it has had no task.
    pub idle: Option<Time>,
}

/// The workers' caches are too small for the training rows, which makes trees grow slowly and boosting very slowly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortage {
    /// The bytes that the blocks take.
    pub needed: u64,
    /// The bytes that all the caches have.
    pub held: u64,
}

impl Shortage {
    /// The warning of a run on one machine.
    pub fn local_warning(self) -> String {
        format!("{self}; use more memory, or fewer rows or features")
    }
}

impl std::fmt::Display for Shortage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let needed = self.needed.div_ceil(MIB);
        let held = self.held / MIB;
        write!(
            formatter,
            "training is slow, since its rows need about {needed} MiB of cache and have {held} MiB"
        )
    }
}

/// How a job is getting on.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// Once the inputs are pinned.
    pub run: Option<RunId>,
    pub stage: Stage,
    /// From 0 to 1.
    pub progress: f64,
    /// The most tasks that were waiting since the last view.
    pub waiting: u32,
    /// The most tasks that were waiting or running since the last view.
    pub unfinished: u32,
    pub workers: Vec<WorkerView>,
    /// Why tasks cannot run although workers are there.
    pub obstacle: Option<Cause>,
    pub space: SpaceRequest,
    /// What has set the job back since the last view.
    pub setbacks: Vec<Cause>,
    pub shortage: Option<Shortage>,
    pub outcome: Option<Result<Published, Cause>>,
}
