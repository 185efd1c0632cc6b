//! The `output` part of a PolicyJob.

use policyjob_learn::evaluation::summary::Verdict;
use policyjob_protocol::job::OutputFormat;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::input::PathSpec;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!self.path.startsWith('http://') && !self.path.startsWith('https://')",
    "message": "path cannot be an http(s) URL, which is read only",
}]))]
pub struct OutputSpec {
    /// The folder that gets `runs/ID` and `latest.json`.
    pub path: PathSpec,
    /// The format of the scores. Default: Parquet.
    pub format: Option<OutputFormat>,
    /// Whether the run may become `latest`. A schedule's run for a past day may not. Default: true.
    pub promote: Option<bool>,
    /// What a run must meet to become `latest`. One that misses it is still committed.
    pub promote_if: Option<PromoteIfSpec>,
    /// After a commit, all but so many of the newest runs are deleted, once they are past `keepFor`. Default: all stay.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub keep_runs: Option<u32>,
    /// Nothing that was written or promoted within this time is deleted, such as 36h or 7d. Default: 24h.
    #[schemars(length(max = 24), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h|d))+$')",
        "message": "must be a length of time, such as 90m, 36h or 7d",
    }]))]
    pub keep_for: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PromoteIfSpec {
    /// The verdict that the policy's evaluation must have.
    pub verdict: Option<Verdict>,
    /// The fewest rows, less those that are skipped: of the training input, or else of the log, or else of the scored input.
    #[schemars(range(min = 0))]
    pub min_rows: Option<i64>,
    /// The most net value per row that the policy may lose against that of `latest`, at the low end of the paired interval.
    #[schemars(range(min = 0.0, max = 1e15))]
    pub no_worse_than_latest: Option<f64>,
}
