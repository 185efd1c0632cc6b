//! The moves that bring each job to its fair share: creating workers where the quota has room, and preempting workers
//! of jobs above their share where it has none.

use policyjob_engine::Time;

pub use super::claim::{Claim, QuotaCapacity, WorkerAllocation};
use super::fair_share::{FairShares, fair_shares};
use crate::api::pool::PolicyPoolSpec;
use crate::api::quantity::Millis;

/// How long a job must lack its share before others are drained for it. A quota's numbers lag by less than this.
const DRAIN_DELAY: Time = Time::from_secs(2);

/// Decides for one namespace, again and again.
#[derive(Clone, Debug, Default)]
pub struct QuotaAllocator {
    /// Since when some job has lacked its share with no quota on the way.
    short_since: Option<Time>,
}

impl QuotaAllocator {
    /// One allocation for each claim.
    pub fn allocate(
        &mut self,
        capacities: &[QuotaCapacity],
        pools: &[PolicyPoolSpec],
        claims: &[Claim],
        now: Time,
    ) -> Vec<WorkerAllocation> {
        let totals: Vec<Millis> = capacities.iter().map(|capacity| capacity.total).collect();
        let FairShares { mut allocations, order } = fair_shares(&totals, pools, claims);
        let deficits = create_workers(&order, capacities, claims, &mut allocations);

        if deficits.iter().any(|&deficit| deficit > 0) {
            let since = *self.short_since.get_or_insert(now);
            if now - since >= DRAIN_DELAY {
                preempt(deficits, claims, &mut allocations);
            }
        } else {
            self.short_since = None;
        }
        allocations
    }
}

/// Creates the missing workers that fit now, in the order in which they were granted.
///
/// Returns what each limit lacks for the rest, even when the workers that are on their way out have gone.
fn create_workers(
    order: &[usize],
    capacities: &[QuotaCapacity],
    claims: &[Claim],
    allocations: &mut [WorkerAllocation],
) -> Vec<Millis> {
    let mut free: Vec<Millis> = capacities.iter().map(|capacity| capacity.free).collect();
    let mut is_wanted = vec![false; capacities.len()];
    let mut granted = vec![0; claims.len()];
    for &job in order {
        let claim = &claims[job];
        granted[job] += 1;
        if granted[job] <= claim.held {
            continue;
        }

        let allocation = &mut allocations[job];
        if let Some(limit) = claim.first_exceeded(&free) {
            allocation.limited_by.get_or_insert(limit);
        } else {
            allocation.create += 1;
        }
        // A worker that does not fit yet still takes its quota, so that no later one takes it first.
        claim.subtract_worker_from(&mut free);
        for (is_wanted, &cost) in is_wanted.iter_mut().zip(&claim.cost) {
            *is_wanted |= cost > 0;
        }
    }

    let mut deficits = vec![0; capacities.len()];
    for (limit, capacity) in capacities.iter().enumerate() {
        if is_wanted[limit] {
            deficits[limit] = -(free[limit] + capacity.freeing);
        }
    }
    deficits
}

/// A job that could lose a worker. The fields are compared in order, and the greatest loses first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PreemptionCandidate {
    has_unwanted: bool,
    has_several: bool,
    above_share: u32,
    job: usize,
}

impl PreemptionCandidate {
    /// `None` unless the job is above its share, and its worker would give back something that is lacking.
    fn new(job: usize, claim: &Claim, allocation: &WorkerAllocation, deficits: &[Millis]) -> Option<Self> {
        let remaining = claim.held - allocation.drain;
        let helps = claim
            .cost
            .iter()
            .zip(deficits)
            .any(|(&cost, &deficit)| cost > 0 && deficit > 0);
        if !helps || remaining <= allocation.share {
            return None;
        }
        Some(Self {
            has_unwanted: remaining > claim.demand,
            has_several: remaining > 1,
            above_share: remaining - allocation.share,
            job,
        })
    }
}

/// Takes workers from jobs above their share, no more than are needed: unwanted ones first, and a job's last one last.
fn preempt(mut deficits: Vec<Millis>, claims: &[Claim], allocations: &mut [WorkerAllocation]) {
    loop {
        let candidate = |job| PreemptionCandidate::new(job, &claims[job], &allocations[job], &deficits);
        let Some(victim) = (0..claims.len()).filter_map(candidate).max() else {
            return;
        };
        allocations[victim.job].drain += 1;
        claims[victim.job].subtract_worker_from(&mut deficits);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::pool::Mode;

    fn pool(weight: u32, min_share: u32, mode: Mode) -> PolicyPoolSpec {
        PolicyPoolSpec {
            worker_defaults: None,
            weight: Some(weight),
            min_share: Some(min_share),
            mode: Some(mode),
        }
    }

    fn claim(pool: usize, demand: u32, held: u32, cost: Millis) -> Claim {
        Claim {
            pool,
            demand,
            held,
            cost: vec![cost],
            yields: false,
        }
    }

    /// Each claim's (share, create, drain) under a single limit, once draining is due.
    fn allocate(total: Millis, pools: &[PolicyPoolSpec], claims: &[Claim]) -> Vec<(u32, u32, u32)> {
        let used: Millis = claims
            .iter()
            .map(|claim| Millis::from(claim.held) * claim.cost[0])
            .sum();
        let capacities = [QuotaCapacity {
            total,
            free: total - used,
            freeing: 0,
        }];
        let mut allocator = QuotaAllocator::default();

        let at_first = allocator.allocate(&capacities, pools, claims, Time::ZERO);
        assert!(at_first.iter().all(|allocation| allocation.drain == 0));

        let when_due = allocator.allocate(&capacities, pools, claims, DRAIN_DELAY);
        when_due
            .iter()
            .map(|allocation| (allocation.share, allocation.create, allocation.drain))
            .collect()
    }

    #[test]
    fn pools_share_by_weight_after_min_share_and_lend_what_they_do_not_use() {
        let heavy = pool(3, 0, Mode::Fair);
        let light = pool(1, 0, Mode::Fair);
        assert_eq!(
            allocate(
                4,
                &[heavy.clone(), light.clone()],
                &[claim(1, 9, 4, 1), claim(0, 9, 0, 1)]
            ),
            [(1, 0, 3), (3, 0, 0)]
        );
        assert_eq!(
            allocate(4, &[heavy.clone(), light], &[claim(0, 1, 0, 1), claim(1, 9, 0, 1)]),
            [(1, 1, 0), (3, 3, 0)]
        );
        assert_eq!(
            allocate(
                4,
                &[heavy, pool(1, 3, Mode::Fair)],
                &[claim(0, 9, 0, 1), claim(1, 9, 0, 1)]
            ),
            [(1, 1, 0), (3, 3, 0)]
        );
    }

    #[test]
    fn shares_count_resources_and_not_workers() {
        assert_eq!(
            allocate(
                16,
                &[pool(1, 0, Mode::Fair), pool(1, 0, Mode::Fair)],
                &[claim(0, 99, 0, 4), claim(1, 99, 0, 1)]
            ),
            [(2, 2, 0), (8, 8, 0)]
        );
    }

    #[test]
    fn a_fair_pool_makes_room_for_a_newcomer_and_a_fifo_pool_does_not() {
        let claims = [claim(0, 9, 4, 1), claim(0, 1, 0, 1)];
        assert_eq!(allocate(4, &[pool(1, 0, Mode::Fair)], &claims), [(3, 0, 1), (1, 0, 0)]);
        assert_eq!(allocate(4, &[pool(1, 0, Mode::Fifo)], &claims), [(4, 0, 0), (0, 0, 0)]);
    }

    #[test]
    fn a_last_worker_is_never_drained_for_the_same_pool_and_ties_do_not_trade() {
        for mode in [Mode::Fair, Mode::Fifo] {
            assert_eq!(
                allocate(1, &[pool(1, 0, mode)], &[claim(0, 9, 0, 1), claim(0, 9, 1, 1)]),
                [(0, 0, 0), (1, 0, 0)]
            );
        }
        assert_eq!(
            allocate(3, &[pool(1, 0, Mode::Fair)], &[claim(0, 9, 1, 1), claim(0, 9, 2, 1)]),
            [(1, 0, 0), (2, 0, 0)]
        );
    }

    #[test]
    fn small_workers_do_not_start_ahead_of_an_older_large_one_unless_it_can_never_fit() {
        let fair = [pool(1, 0, Mode::Fair)];
        assert_eq!(
            allocate(4, &fair, &[claim(0, 1, 1, 1), claim(0, 1, 0, 4), claim(0, 1, 0, 1)]),
            [(1, 0, 0), (0, 0, 0), (0, 0, 0)]
        );
        assert_eq!(
            allocate(4, &fair, &[claim(0, 1, 0, 5), claim(0, 1, 0, 1)]),
            [(0, 0, 0), (1, 1, 0)]
        );
    }
}
