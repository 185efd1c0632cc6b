//! Allocate: find where a budget runs out, over all the rows that are scored.
//!
//! The rows' increments are listed once. Then each pass sums their costs over a window, and narrows it.

use policyjob_learn::decision::budget::Window;
use policyjob_learn::decision::budget::allocation::{Cutoff, Increments};
use policyjob_learn::decision::budget::cost_histogram::{CostHistogram, Narrowed};
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::{decode, encode};

use crate::output::work::WorkFile;
use crate::tasks::{TaskContext, TaskResult, expected};

/// Lists the increments of an input split's rows.
pub(crate) fn list_increments(context: &TaskContext, input_split: u32) -> Result<TaskResult> {
    let policy = &context.policy()?.policy;
    let mut hull = policy.hull();
    let mut increments = Increments::default();
    let rows = context.score_batches(input_split, |batch, scored| {
        for row in 0..batch.rows() {
            hull.build(|arm| scored.scores[arm][row].into());
            increments.add_row(scored.identity(row), hull.increments());
        }
        Ok(())
    })?;
    Ok(TaskResult {
        rows,
        ..TaskResult::shards(vec![encode(&increments)?])
    })
}

/// Sums the costs of one input split's increments over a window.
pub(crate) fn sum_costs(context: &TaskContext, window: &Window) -> Result<TaskResult> {
    let increments: Increments = decode(&context.get_shard(0)?)?;
    let policy = &context.policy()?.policy;
    let histogram = CostHistogram::of(&increments, &policy.decision().costs, window);
    Ok(TaskResult::shards(vec![encode(&histogram)?]))
}

/// Merges a pass's histograms, and gives the next window or saves the cutoff.
pub(crate) fn narrow_window(context: &TaskContext, window: &Window) -> Result<TaskResult> {
    let policy = &context.policy()?.policy;
    let mut histogram = CostHistogram::default();
    context.merge_shards(0, |part| histogram.merge(part))?;

    let budget = *expected(&context.executor.job.prices.budget)?;
    let cheapest_arm = policy.hull().arms_by_cost()[0];
    let cheapest_cost = policy.decision().costs[cheapest_arm.index()];
    match histogram.narrow(window, budget, cheapest_cost)? {
        Narrowed::To(window) => Ok(TaskOutput::Window(window).into()),
        Narrowed::Found(cutoff) => {
            context.work().save(WorkFile::Cutoff, &cutoff)?;
            Ok(TaskOutput::Done.into())
        }
    }
}

impl TaskContext<'_> {
    /// Where the budget ran out, if the job has one.
    pub(crate) fn cutoff(&self) -> Result<Option<Cutoff>> {
        if self.executor.job.prices.budget.is_none() {
            return Ok(None);
        }
        Ok(Some(*self.file(WorkFile::Cutoff)?))
    }
}
