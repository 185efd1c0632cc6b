//! Allocate: share a job's limits out over all the rows that are scored.
//!
//! The rows are read once. Under a budget alone, each pass then sums their increments' costs over a window, and narrows
//! it. With a capacity, the passes are those of [`super::capacity`].

use std::sync::Arc;

use policyjob_learn::decision::budget::Window;
use policyjob_learn::decision::budget::allocation::Increments;
use policyjob_learn::decision::budget::convex_hull::ConvexHull;
use policyjob_learn::decision::budget::cost_histogram::{CostHistogram, Narrowed};
use policyjob_learn::decision::capacity::offers::OfferLayout;
use policyjob_learn::decision::choice::Allocation;
use policyjob_learn::decision::supply::{Constraints, Demand, Supply};
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::{decode, encode};

use crate::output::work::WorkFile;
use crate::tasks::{TaskContext, TaskResult, expected};

/// The shards of a `ListOffers`.
pub(super) const OFFERS: u32 = 0;
const DEMAND: u32 = 1;

/// Lists the increments or the offers of an input split's rows that do not explore, and sums the demand of all.
pub(crate) fn list_offers(context: &TaskContext, input_split: u32) -> Result<TaskResult> {
    let policy = &context.policy()?.policy;
    let constraints = context.constraints()?;
    let has_capacity = constraints.has_capacity();
    let mut demand = Demand::new(policy.contract().arms.len());
    let mut hull = ConvexHull::default();
    let mut increments = Increments::default();
    let mut layout = OfferLayout::new(policy.decision(), &constraints);
    let mut offers = Vec::new();

    let rows = context.score_batches(input_split, |batch, scored, candidates| {
        for row in 0..batch.rows() {
            let menu = candidates.menu.row(&scored.scores, row);
            let lot = candidates.lot(row);
            demand.add_row(&constraints, menu, lot);
            match lot {
                Some(_) => {}
                None if has_capacity => layout.write(menu, scored.tie_hashes[row], &mut offers),
                None => increments.add_row(&mut hull, menu, scored.tie_hashes[row], scored.place(row)),
            }
        }
        Ok(())
    })?;

    let listed = if has_capacity { offers } else { encode(&increments)? };
    Ok(TaskResult {
        rows,
        ..TaskResult::shards(vec![listed, encode(&demand)?])
    })
}

pub(crate) fn merge_demand(context: &TaskContext) -> Result<TaskResult> {
    let policy = &context.policy()?.policy;
    let arms = &policy.contract().arms;
    let mut demand = Demand::new(arms.len());
    context.merge_shards(DEMAND, |part| demand.merge(&part))?;
    let supply = demand.supply(&context.constraints()?, arms)?;
    context.work().save(WorkFile::Supply, &supply)?;
    Ok(TaskOutput::Done.into())
}

/// Sums the costs of one input split's increments over a window.
pub(crate) fn sum_costs(context: &TaskContext, window: &Window) -> Result<TaskResult> {
    let increments: Increments = decode(&context.get_shard(OFFERS)?)?;
    let histogram = CostHistogram::of(&increments, window);
    Ok(TaskResult::shards(vec![encode(&histogram)?]))
}

/// Merges a pass's histograms, and gives the next window or saves the cutoff.
pub(crate) fn narrow_window(context: &TaskContext, window: &Window) -> Result<TaskResult> {
    let mut histogram = CostHistogram::default();
    context.merge_shards(0, |part| histogram.merge(part))?;

    let supply = context.file::<Supply>(WorkFile::Supply)?;
    match histogram.narrow(window, *expected(&supply.left.budget)?) {
        Narrowed::To(window) => Ok(TaskOutput::Window(window).into()),
        Narrowed::Found(cutoff) => {
            context.work().save(WorkFile::Allocation, &Allocation::Budget(cutoff))?;
            Ok(TaskOutput::Done.into())
        }
    }
}

impl TaskContext<'_> {
    /// The job's limits, for the arms of its policy.
    pub(crate) fn constraints(&self) -> Result<Constraints> {
        Ok(self.executor.job.limits.by_arm(self.policy()?.policy.contract())?)
    }

    /// What the limits left for the policy, if the job has any.
    pub(crate) fn supply(&self) -> Result<Option<Arc<Supply>>> {
        let has_limits = self.executor.job.limits.any();
        has_limits.then(|| self.file(WorkFile::Supply)).transpose()
    }

    /// How that was shared out.
    pub(crate) fn allocation(&self) -> Result<Option<Arc<Allocation>>> {
        let has_limits = self.executor.job.limits.any();
        has_limits.then(|| self.file(WorkFile::Allocation)).transpose()
    }
}
