//! Where a job's time went, as `result.json` has it.

use serde::{Deserialize, Serialize};

/// Where the time went, for the driver that finished the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timings {
    pub stages: Vec<StageTime>,
    pub workers: Vec<WorkerTime>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StageTime {
    pub stage: String,
    pub seconds: f64,
    /// Tasks that were run, which leaves out what a checkpoint held.
    pub tasks: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerTime {
    pub name: String,
    pub node: String,
    pub tasks: u64,
    pub busy_seconds: f64,
    /// When its first task began and its last one ended, in seconds from the start of the first stage.
    pub from_second: f64,
    pub to_second: f64,
}
