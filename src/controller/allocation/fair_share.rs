//! Each job's share of a namespace's quota, by dominant resource fairness among weighted pools.
//!
//! Shares are granted one worker at a time, as if nobody had any. The next goes to a pool below its `minShare`, else to
//! the one with the least use for its weight, counted by its scarcest resource. A pool that wants no more drops out,
//! which lends its share to the others. Ties go to whoever has the worker now, so that equal claims never trade places.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::claim::{Claim, WorkerAllocation};
use crate::api::pool::{Mode, PolicyPoolSpec};
use crate::api::quantity::Millis;

/// Fractions are in fixed point with this many bits, so that equal uses compare equal.
const FRACTION_BITS: u32 = 30;

pub(crate) struct FairShares {
    /// One for each claim, with nothing to create or drain yet.
    pub allocations: Vec<WorkerAllocation>,
    /// The job of each worker, in the order granted.
    pub order: Vec<usize>,
}

/// `totals` is what each limit has for workers.
pub(crate) fn fair_shares(totals: &[Millis], pools: &[PolicyPoolSpec], claims: &[Claim]) -> FairShares {
    let empty_queue = |spec| PoolQueue {
        spec,
        jobs: BinaryHeap::new(),
        workers: 0,
        used: vec![0; totals.len()],
    };
    let cycle = SharingCycle {
        claims,
        totals,
        pools: pools.iter().map(empty_queue).collect(),
        allocations: vec![WorkerAllocation::default(); claims.len()],
        blocked: Vec::new(),
    };
    cycle.run()
}

/// The largest fraction of any limit that `used` is, divided by `weight`.
fn dominant_share(used: &[Millis], totals: &[Millis], weight: u32) -> Millis {
    used.iter()
        .zip(totals)
        .map(|(&used, &total)| (used << FRACTION_BITS) / (total.max(1) * Millis::from(weight)))
        .max()
        .unwrap_or(0)
}

/// A job's place in its pool's queue. The fields are compared in order, and the least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct JobRank {
    yields: bool,
    /// False for a running job's first worker.
    is_spare: bool,
    /// What it has been granted, unless the pool is Fifo.
    usage: Millis,
    /// Whether the worker would be a new one, unless the pool is Fifo.
    is_new: bool,
    job: usize,
}

/// A pool's place among the pools, with the job at the head of its queue. It is compared as [`JobRank`] is.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PoolRank {
    yields: bool,
    has_min_share: bool,
    /// The part of its `minShare` that it has, or after that its weighted dominant share.
    usage: Millis,
    is_new: bool,
    job: usize,
}

struct PoolQueue<'a> {
    spec: &'a PolicyPoolSpec,
    /// The jobs that want another worker.
    jobs: BinaryHeap<Reverse<JobRank>>,
    /// The workers granted so far, and what they take.
    workers: u32,
    used: Vec<Millis>,
}

/// A job that could not start. Younger jobs may not start ahead of it, or a stream of small workers would starve a
/// large one.
struct BlockedJob {
    job: usize,
    /// The limit that stopped it.
    limit: usize,
    /// One whose whole pool has nothing holds up other pools too.
    blocks_all_pools: bool,
}

struct SharingCycle<'a> {
    claims: &'a [Claim],
    totals: &'a [Millis],
    pools: Vec<PoolQueue<'a>>,
    allocations: Vec<WorkerAllocation>,
    blocked: Vec<BlockedJob>,
}

impl SharingCycle<'_> {
    fn run(mut self) -> FairShares {
        for job in 0..self.claims.len() {
            self.enqueue(job);
        }

        let mut available = self.totals.to_vec();
        let mut order = Vec::new();
        while let Some(job) = self.pop() {
            let claim = &self.claims[job];
            if let Some(limit) = self.limit_awaited_by_older(job) {
                self.allocations[job].limited_by = Some(limit);
            } else if let Some(limit) = claim.first_exceeded(&available) {
                self.allocations[job].limited_by = Some(limit);
                self.block_younger(job, limit);
            } else {
                claim.subtract_worker_from(&mut available);
                self.grant(job);
                order.push(job);
            }
        }
        FairShares {
            allocations: self.allocations,
            order,
        }
    }

    /// Puts a job in its pool's queue, if it wants another worker.
    fn enqueue(&mut self, job: usize) {
        let claim = &self.claims[job];
        let share = self.allocations[job].share;
        if share >= claim.demand {
            return;
        }

        let pool = &mut self.pools[claim.pool];
        let is_fair = pool.spec.mode != Some(Mode::Fifo);
        let usage = if is_fair {
            Millis::from(share) * dominant_share(&claim.cost, self.totals, 1).max(1)
        } else {
            0
        };
        pool.jobs.push(Reverse(JobRank {
            yields: claim.yields,
            is_spare: share > 0 || claim.held == 0,
            usage,
            is_new: is_fair && claim.held <= share,
            job,
        }));
    }

    /// Takes the job that is next in line out of its queue.
    fn pop(&mut self) -> Option<usize> {
        let PoolRank { job, .. } = self.pools.iter().filter_map(|pool| self.rank(pool)).min()?;
        self.pools[self.claims[job].pool].jobs.pop();
        Some(job)
    }

    fn rank(&self, pool: &PoolQueue) -> Option<PoolRank> {
        let &Reverse(JobRank { yields, job, .. }) = pool.jobs.peek()?;
        let min_share = pool.spec.min_share.unwrap_or(0);
        let has_min_share = pool.workers >= min_share;
        let usage = if has_min_share {
            let weight = pool.spec.weight.unwrap_or(1).max(1);
            dominant_share(&pool.used, self.totals, weight)
        } else {
            (Millis::from(pool.workers) << FRACTION_BITS) / Millis::from(min_share)
        };
        let is_new = self.claims[job].held <= self.allocations[job].share;
        Some(PoolRank {
            yields,
            has_min_share,
            usage,
            is_new,
            job,
        })
    }

    fn grant(&mut self, job: usize) {
        let claim = &self.claims[job];
        let pool = &mut self.pools[claim.pool];
        claim.add_worker_to(&mut pool.used);
        pool.workers += 1;
        self.allocations[job].share += 1;
        self.enqueue(job);
    }

    /// For a job with no worker, a limit that it needs and that an older job is waiting for.
    fn limit_awaited_by_older(&self, job: usize) -> Option<usize> {
        let claim = &self.claims[job];
        if self.allocations[job].share > 0 || claim.held > 0 {
            return None;
        }
        let older = self.blocked.iter().find(|blocked| {
            let competes = blocked.blocks_all_pools || self.claims[blocked.job].pool == claim.pool;
            blocked.job < job && claim.cost[blocked.limit] > 0 && competes
        })?;
        Some(older.limit)
    }

    /// Has younger jobs wait for one that `limit` stopped, unless it has a worker or can never fit.
    fn block_younger(&mut self, job: usize, limit: usize) {
        let claim = &self.claims[job];
        let can_fit = claim.first_exceeded(self.totals).is_none();
        if self.allocations[job].share == 0 && can_fit {
            let blocks_all_pools = self.pools[claim.pool].workers == 0;
            self.blocked.push(BlockedJob {
                job,
                limit,
                blocks_all_pools,
            });
        }
    }
}
