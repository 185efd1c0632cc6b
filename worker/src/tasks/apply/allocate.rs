//! Allocate: find where a budget runs out, over all the rows that are scored.

use policyjob_learn::decision::budget::{CostHistogram, Cutoff, Increments, Narrowed, Window};
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::{decode, encode};

use crate::output::work::WorkFile;
use crate::tasks::{TaskContext, TaskResult, expected};

pub fn price(context: &TaskContext, split: u32) -> Result<TaskResult> {
    let policy = context.policy()?;
    let (mut hull, mut offers) = (policy.0.hull(), Increments::default());
    let rows = context.score_split(split, |_, scored| {
        for (row, &hash) in scored.tie_hashes.iter().enumerate() {
            hull.climb(|arm| scored.scores[arm][row].into());
            let place = (split, offers.rows as u32);
            offers.increments.extend(
                hull.increments
                    .iter()
                    .map(|increment| (increment.key(hash, place), increment.from, increment.to)),
            );
            offers.rows += 1;
        }
        Ok(())
    })?;
    Ok(TaskResult {
        rows,
        ..TaskResult::shards(vec![encode(&offers)?])
    })
}

pub fn bid(context: &TaskContext, window: &Window) -> Result<TaskResult> {
    let bids = CostHistogram::of(
        &decode(&context.get_one(0)?)?,
        &context.policy()?.0.decision().costs,
        window,
    );
    Ok(TaskResult::shards(vec![encode(&bids)?]))
}

pub fn narrow(context: &TaskContext, window: &Window) -> Result<TaskResult> {
    let ((policy, _), mut bids) = (&*context.policy()?, CostHistogram::default());
    context.merge(0, |part| bids.merge(part))?;
    let cheapest = policy.decision().costs[policy.hull().arms[0].index()];
    Ok(
        match bids.narrow(window, *expected(&context.executor.job.prices.budget)?, cheapest)? {
            Narrowed::To(window) => TaskOutput::Window(window),
            Narrowed::Found(cutoff) => context
                .work()
                .save(WorkFile::Cutoff, &cutoff)
                .map(|()| TaskOutput::Done)?,
        }
        .into(),
    )
}

impl TaskContext<'_> {
    pub(crate) fn cutoff(&self) -> Result<Option<Cutoff>> {
        self.executor
            .job
            .prices
            .budget
            .map(|_| Ok(*self.file(WorkFile::Cutoff)?))
            .transpose()
    }
}
