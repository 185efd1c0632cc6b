//! What happens around a commit: the conditions on moving `latest`, which runs are kept, and what `job.json` is told.
//! None of it changes a policy or a score.

use std::time::Duration;

use policyjob_learn::evaluation::summary::Verdict;
use serde::{Deserialize, Serialize};

/// What a committed run must meet to become `latest`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    /// Whether no run passes.
    pub is_closed: bool,
    pub verdict: Option<Verdict>,
    pub min_rows: Option<u64>,
    /// How much net value per row the policy may lose against that of `latest`, at the low end of the interval.
    pub margin: Option<f64>,
}

impl Gate {
    pub const MARGIN_FIELD: &str = "output.promoteIf.noWorseThanLatest";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunRetention {
    /// How many of the newest runs stay, whatever their age. If unset, all do.
    pub runs: Option<u32>,
    /// Nothing that was written or promoted within this time goes.
    pub time: Duration,
}

/// The object that asked for a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lineage {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub spec: serde_json::Value,
}
