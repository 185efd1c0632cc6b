//! Allocate: share a job's limits out over all the rows that are scored.
//!
//! The rows are read once. Under a budget alone, each pass then sums their increments' costs over a window, and narrows
//! it. With a capacity, the passes are those of [`super::capacity`].

use std::sync::Arc;

use policyjob_learn::data::arms::ArmId;
use policyjob_learn::decision::ScoredPlace;
use policyjob_learn::decision::budget::Window;
use policyjob_learn::decision::budget::allocation::Increments;
use policyjob_learn::decision::budget::convex_hull::ConvexHull;
use policyjob_learn::decision::budget::cost_histogram::{CostHistogram, Narrowed};
use policyjob_learn::decision::capacity::offers::OfferLayout;
use policyjob_learn::decision::choice::Allocation;
use policyjob_learn::decision::menu::RowMenu;
use policyjob_learn::decision::supply::{Constraints, Demand, JobLimits, Supply};
use policyjob_learn::policy::Policy;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::{Scope, TaskOutput};
use policyjob_protocol::wire::{decode, encode};

use crate::output::work::WorkFile;
use crate::tasks::{TaskContext, TaskResult, expected};

/// The shards of a `ListOffers`.
pub(super) const OFFERS: u32 = 0;
const DEMAND: u32 = 1;

/// Some rows' increments, or with a capacity their offers, and their demand.
struct OfferList<'a> {
    constraints: &'a Constraints,
    demand: Demand,
    hull: ConvexHull,
    increments: Increments,
    layout: OfferLayout<'a>,
    offers: Vec<u8>,
    has_capacity: bool,
}

impl<'a> OfferList<'a> {
    fn new(policy: &Policy, constraints: &'a Constraints) -> Self {
        Self {
            constraints,
            demand: Demand::new(policy.contract().arms.len()),
            hull: ConvexHull::default(),
            increments: Increments::default(),
            layout: OfferLayout::new(policy.decision(), constraints),
            offers: Vec::new(),
            has_capacity: constraints.has_capacity(),
        }
    }

    /// A row that gets an arm by `lot` counts only toward the demand.
    #[inline]
    fn add(&mut self, menu: RowMenu, lot: Option<ArmId>, hash: u64, place: ScoredPlace) {
        self.demand.add_row(self.constraints, menu, lot);
        match lot {
            Some(_) => {}
            None if self.has_capacity => self.layout.write(menu, hash, &mut self.offers),
            None => self.increments.add_row(&mut self.hull, menu, hash, place),
        }
    }

    fn into_result(self, rows: u64) -> Result<TaskResult> {
        let listed = if self.has_capacity {
            self.offers
        } else {
            encode(&self.increments)?
        };
        Ok(TaskResult {
            rows,
            ..TaskResult::shards(vec![listed, encode(&self.demand)?])
        })
    }
}

/// Lists the offers of an input split's rows, or for a contender of a block's.
pub(crate) fn list_offers(context: &TaskContext, input_split: u32) -> Result<TaskResult> {
    let policy = &context.policy()?.policy;
    let constraints = context.constraints()?;
    let mut list = OfferList::new(policy, &constraints);

    if let Scope::Contender(contender) = context.scope {
        let block = context.only_block()?.training_rows()?;
        context.with_contender_scores(contender, &block, |menu, scores| {
            for (number, hash) in (0..).zip(block.row_hashes()) {
                list.add(
                    menu.row(scores, number as usize),
                    None,
                    hash,
                    ScoredPlace { input_split, number },
                );
            }
        })?;
        return list.into_result(0);
    }

    let rows = context.score_batches(input_split, |batch, scored, candidates| {
        for row in 0..batch.rows() {
            let menu = candidates.menu.row(&scored.scores, row);
            list.add(menu, candidates.lot(row), scored.tie_hashes[row], scored.place(row));
        }
        Ok(())
    })?;
    list.into_result(rows)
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
    /// The limits of `evaluate` on the rows of the log's blocks. If the job scores too, they are in proportion.
    pub(crate) fn log_limits(&self) -> Result<JobLimits> {
        let limits = &expected(&self.executor.job.evaluate)?.limits;
        let log = self.within(Scope::Log).experiment()?;
        let limited_rows = match self.within(Scope::Main).supply()? {
            Some(supply) => supply.all_rows,
            None => log.census.used,
        };
        Ok(limits.scaled(log.rows() as f64 / limited_rows.max(1) as f64))
    }

    /// The job's limits, for the arms of the scope's policy.
    pub(crate) fn constraints(&self) -> Result<Constraints> {
        let policy = self.policy()?;
        let contract = policy.policy.contract();
        if self.scope.of_rows() == Scope::Main {
            return Ok(self.executor.job.limits.by_arm(contract)?);
        }
        Ok(self.log_limits()?.on_arms_of(contract).by_arm(contract)?)
    }

    fn has_limits(&self) -> Result<bool> {
        let job = &self.executor.job;
        Ok(match self.scope {
            Scope::Main | Scope::Fold(_) => job.limits.any(),
            Scope::Log => false,
            Scope::Contender(_) => self.policy()?.policy.is_rationed_by(&expected(&job.evaluate)?.limits),
        })
    }

    /// What the limits left for the policy, if it has any.
    pub(crate) fn supply(&self) -> Result<Option<Arc<Supply>>> {
        self.has_limits()?.then(|| self.file(WorkFile::Supply)).transpose()
    }

    /// How that was shared out.
    pub(crate) fn allocation(&self) -> Result<Option<Arc<Allocation>>> {
        self.has_limits()?.then(|| self.file(WorkFile::Allocation)).transpose()
    }
}
