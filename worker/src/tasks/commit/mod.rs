//! Commit: turn the work files into a result, mark it whole, and point `latest` at it if it passes the gate.

mod evidence;
mod gate;
pub(super) mod lineage;
mod result;
mod scores;
mod summary;

use std::collections::BTreeSet;

use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::RunId;
use policyjob_protocol::job::Job;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::timings::Timings;

use super::{Executor, TaskContext, TaskResult, findings};
use crate::output::promotion::Promotion;
use crate::output::record::{Published, Record, Summary};
use crate::output::results::{CommitState, EarlierFile, latest_run, prune};

pub(crate) fn commit(context: &TaskContext, timings: &Timings) -> Result<TaskResult> {
    // An earlier attempt may have committed, and cleared the work files, before its report was lost.
    let record = match context.results().state()? {
        CommitState::Committed(record) => *record,
        CommitState::Uncommitted => result::write(context, timings, EarlierFile::Stands)?,
        CommitState::Damaged => result::write(context, timings, EarlierFile::IsReplaced)?,
    };
    publish(context.executor, context.assignment.run, record)
}

/// Points `latest` at a committed run if it passes the gate, clears its work files, and prunes the output.
///
/// The gate and `failOn` are no part of the run, so a result that is reused is judged again.
pub(crate) fn publish(executor: &Executor, run: RunId, record: Record) -> Result<TaskResult> {
    let Executor { job, storage, .. } = executor;
    executor.check_wanted()?;
    findings::check(&record.findings, &job.fail_on)?;

    let results = executor.results(run);
    let latest = match job.gate.margin {
        Some(_) => latest_run(storage, &job.output)?,
        None => None,
    };
    let promotion = gate::judge(&job.gate, run, &record, latest);
    let mut warnings = record.warnings;
    if promotion.as_ref().is_none_or(Promotion::is_granted) {
        if record.summary.reused {
            results.note_promotion()?;
        }
        warnings.extend(results.promote()?);
    }

    if let Err(failure) = executor.work(run).clear() {
        warnings.push(format!("The work files were left behind: {failure}"));
    }
    if let Some(retention) = job.retention
        && let Err(failure) = prune(storage, &job.output, retention, &needed_runs(job, run))
    {
        warnings.push(format!("Old runs were left behind: {failure}"));
    }

    let published = Published {
        run,
        summary: Summary {
            path: results.address(),
            ..record.summary
        },
        warnings,
        promotion,
    };
    let json = serde_json::to_string(&published).map_err(Failure::bug)?;
    Ok(TaskOutput::Published(json).into())
}

/// The job's own run, and those of its output that it reads.
fn needed_runs(job: &Job, own: RunId) -> BTreeSet<RunId> {
    let runs = format!("{}/runs/", job.output);
    let run_at = |path: &str| RunId::parse(path.strip_prefix(&runs)?.split('/').next()?);
    let read = job.read_paths().into_iter().filter_map(|(_, path)| run_at(path));
    read.chain([own]).collect()
}
