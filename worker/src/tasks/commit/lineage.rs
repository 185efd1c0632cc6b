//! `job.json`, which says where a result came from, and `failure.json`, which says why there is none.

use std::collections::BTreeMap;
use std::time::SystemTime;

use bytes::Bytes;
use chrono::{DateTime, SecondsFormat, Utc};
use policyjob_learn::policy::FORMAT_VERSION;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::InputRole;
use policyjob_protocol::publication::Lineage;
use policyjob_protocol::task::TaskOutput;
use serde::Serialize;

use crate::output::manifest::Manifest;
use crate::output::results::pretty_json;
use crate::output::work::RunStart;
use crate::storage::Pinned;
use crate::tasks::{TaskContext, TaskResult};

const PROGRAM_VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct JobRecord<'a> {
    format_version: u32,
    run: String,
    version: &'static str,
    start_time: String,
    completion_time: String,
    #[serde(flatten)]
    lineage: &'a Lineage,
    /// By the job's field.
    inputs: BTreeMap<&'a str, Vec<InputVersion<'a>>>,
}

#[derive(Serialize)]
struct InputVersion<'a> {
    path: &'a str,
    bytes: u64,
    version: Option<&'a str>,
}

impl<'a> From<&'a Pinned> for InputVersion<'a> {
    fn from(file: &'a Pinned) -> Self {
        Self {
            path: &file.address,
            bytes: file.size,
            version: file.version.as_deref(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FailureRecord<'a> {
    format_version: u32,
    run: String,
    version: &'static str,
    time: String,
    reason: &'a str,
    message: &'a str,
    #[serde(flatten)]
    lineage: &'a Lineage,
}

fn spelt(time: SystemTime) -> String {
    DateTime::<Utc>::from(time).to_rfc3339_opts(SecondsFormat::Secs, true)
}

pub(super) fn job_json(context: &TaskContext, manifest: &Manifest, start: &RunStart) -> Result<Bytes> {
    let job = &context.executor.job;
    let mut inputs = BTreeMap::new();
    for source in manifest.sources() {
        if source.role == InputRole::Evaluate && job.asked_evaluation().is_none() {
            continue;
        }
        for table in source.tables() {
            inputs.insert(table.plan.field.as_str(), table.pinned().map(Into::into).collect());
        }
    }
    pretty_json(&JobRecord {
        format_version: FORMAT_VERSION,
        run: context.assignment.run.to_string(),
        version: PROGRAM_VERSION,
        start_time: spelt(start.time),
        completion_time: spelt(SystemTime::now()),
        lineage: &job.lineage,
        inputs,
    })
}

pub(crate) fn record_failure(context: &TaskContext, reason: &str, message: &str) -> Result<TaskResult> {
    let json = pretty_json(&FailureRecord {
        format_version: FORMAT_VERSION,
        run: context.assignment.run.to_string(),
        version: PROGRAM_VERSION,
        time: spelt(SystemTime::now()),
        reason,
        message,
        lineage: &context.executor.job.lineage,
    })?;
    context.work().save_failure(json)?;
    Ok(TaskOutput::Done.into())
}
