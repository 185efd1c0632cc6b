//! Commit: turn the work files into a result, mark it whole, and point `latest` at it.

mod evidence;
mod result;
mod scores;
mod summary;

use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::RunId;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::timings::Timings;

use super::{Executor, TaskContext, TaskResult, findings};
use crate::output::record::Record;
use crate::output::results::{CommitState, EarlierFile};

pub(crate) fn commit(context: &TaskContext, timings: &Timings) -> Result<TaskResult> {
    // An earlier attempt may have committed, and cleared the work files, before its report was lost.
    let record = match context.results().state()? {
        CommitState::Committed(record) => *record,
        CommitState::Uncommitted => result::write(context, timings, EarlierFile::Stands)?,
        CommitState::Damaged => result::write(context, timings, EarlierFile::IsReplaced)?,
    };
    publish(context.executor, context.assignment.run, record)
}

/// Points `latest` at a committed run, and clears its work files.
pub(crate) fn publish(executor: &Executor, run: RunId, record: Record) -> Result<TaskResult> {
    executor.check_wanted()?;
    // The codes are no part of the run, so a result that is reused is judged again.
    findings::check(&record.findings, &executor.job.fail_on)?;
    let mut published = executor.results(run).publish(record)?;
    if let Err(failure) = executor.work(run).clear() {
        let warning = format!("The work files were left behind: {failure}");
        published.warnings.push(warning);
    }
    let json = serde_json::to_string(&published).map_err(Failure::bug)?;
    Ok(TaskOutput::Published(json).into())
}
