//! Sharing a namespace's quota among its active jobs: from objects to the allocator's numbers, and from its answer to
//! each job's pods and each pool's status.

use std::sync::Arc;

use kube::ResourceExt;
use policyjob_engine::cause::Cause;

use super::active_job::{ActiveJob, Inadmissible};
use super::command::Command;
use super::job::JobReconciler;
use super::pod_health::has_ended;
use super::pod_tracker::PodTracker;
use super::snapshot::Snapshot;
use crate::api::pool::{self, PolicyPool, PolicyPoolSpec, PolicyPoolStatus};
use crate::controller::allocation::quota::{QuotaLimit, charges, charges_when_ended, limits};
use crate::controller::allocation::share::{Claim, QuotaAllocator, QuotaCapacity, WorkerAllocation};

/// The sums over one pool's jobs.
#[derive(Clone, Copy, Default)]
struct PoolTotals {
    jobs: u32,
    demand: u32,
    share: u32,
    used: u32,
}

impl PoolTotals {
    fn add(&mut self, claim: &Claim, allocation: &WorkerAllocation) {
        self.jobs += 1;
        self.demand += claim.demand;
        self.share += allocation.share;
        self.used += claim.held;
    }

    fn status(self, pool: &PolicyPool) -> PolicyPoolStatus {
        PolicyPoolStatus {
            observed_generation: pool.metadata.generation,
            jobs: Some(self.jobs),
            demand: Some(self.demand),
            share: Some(self.share),
            used: Some(self.used),
        }
    }
}

pub(crate) fn share_quota<'a>(
    jobs: impl Iterator<Item = &'a mut JobReconciler>,
    allocator: &mut QuotaAllocator,
    pod_tracker: &mut PodTracker,
    snapshot: &Snapshot,
    commands: &mut Vec<Command>,
) {
    let limits = limits(snapshot.quotas.iter().map(Arc::as_ref));
    let capacities = capacities(&limits, pod_tracker);

    // The default pool comes last, so that an object of its name is found first.
    let mut pool_names: Vec<String> = snapshot.pools.iter().map(ResourceExt::name_any).collect();
    let mut pools: Vec<PolicyPoolSpec> = snapshot.pools.iter().map(|pool| pool.spec.clone()).collect();
    pool_names.push(pool::DEFAULT.into());
    pools.push(PolicyPoolSpec::default());

    let mut jobs: Vec<&mut JobReconciler> = jobs.collect();
    jobs.sort_by_key(|job| job.arrival);
    let active_jobs: Vec<_> = jobs
        .into_iter()
        .filter_map(|job| Some((job.active.as_mut()?, &mut job.writer)))
        .collect();

    let claims: Vec<Result<Claim, Inadmissible>> = active_jobs
        .iter()
        .map(|(job, _)| claim(job, &pool_names, &limits, snapshot))
        .collect();
    let admissible: Vec<Claim> = claims.iter().flatten().cloned().collect();
    let mut allocations = allocator
        .allocate(&capacities, &pools, &admissible, snapshot.now)
        .into_iter();

    let mut totals = vec![PoolTotals::default(); pools.len()];
    for ((job, writer), claim) in active_jobs.into_iter().zip(claims) {
        let state = match claim {
            Ok(claim) => {
                let allocation = allocations.next().unwrap_or_default();
                totals[claim.pool].add(&claim, &allocation);
                let shortfall = shortfall(&claim, &allocation, &limits);
                job.scale(allocation, shortfall, pod_tracker, writer, snapshot, commands)
            }
            Err(inadmissible) => job.evict(inadmissible, pod_tracker, writer, snapshot, commands),
        };
        writer.enter(state, snapshot, commands);
    }

    for (pool, totals) in snapshot.pools.iter().zip(totals) {
        let status = totals.status(pool);
        if pool.status.as_ref() != Some(&status) {
            commands.push(Command::WritePoolStatus {
                name: pool.name_any(),
                status,
            });
        }
    }
}

/// What each limit has for workers. A quota's `used` can lag either way, so it never makes our pods count for less.
fn capacities(limits: &[QuotaLimit], pod_tracker: &PodTracker) -> Vec<QuotaCapacity> {
    let mut ours = vec![0; limits.len()];
    let mut freeing = vec![0; limits.len()];
    for pod in pod_tracker.pods() {
        let Some(spec) = &pod.spec else { continue };
        let is_leaving = pod_tracker.is_leaving(pod);
        let charges = if has_ended(pod) {
            charges_when_ended(limits, spec)
        } else {
            charges(limits, spec)
        };
        for (index, charge) in charges.into_iter().enumerate() {
            ours[index] += charge;
            if is_leaving {
                freeing[index] += charge;
            }
        }
    }

    let mut capacities = Vec::new();
    for (index, limit) in limits.iter().enumerate() {
        let free = limit.hard - limit.used.max(ours[index]);
        capacities.push(QuotaCapacity {
            total: free + ours[index],
            free,
            freeing: freeing[index],
        });
    }
    capacities
}

/// A job's claim, or why it can have no workers.
fn claim(
    job: &ActiveJob,
    pool_names: &[String],
    limits: &[QuotaLimit],
    snapshot: &Snapshot,
) -> Result<Claim, Inadmissible> {
    if let Some(message) = job.awaited_space() {
        return Err(Inadmissible {
            cause: Cause::new("WaitingForShuffleSpace", message),
            stalled: false,
        });
    }

    // A job whose pool is not there has no driver.
    let name = job.validated.spec.pool();
    let pool = pool_names.iter().position(|pool| pool == name).unwrap_or_default();
    let mut cost = charges(limits, &job.expected_pod(snapshot));
    for (charge, limit) in cost.iter_mut().zip(limits) {
        *charge = job.admission.charged_by(limit, snapshot.now).unwrap_or(*charge);
    }
    let exceeded = limits.iter().zip(&cost).find(|&(limit, &charge)| charge > limit.hard);
    if job.held() == 0
        && let Some((limit, &charge)) = exceeded
        // A quota of nothing is how a namespace is closed for a while, and no smaller worker would help.
        && limit.hard > 0
    {
        let message = format!(
            "one worker needs more than the whole quota: {}; lower workers.resources or raise the quota",
            limit.describe(charge)
        );
        return Err(Inadmissible {
            cause: Cause::new("ExceedsQuota", message),
            stalled: true,
        });
    }

    Ok(Claim {
        pool,
        demand: job.demand(),
        held: job.held(),
        cost,
        yields: job.yields(snapshot.now),
    })
}

/// Why a job gets fewer workers than it asks for, if it does.
fn shortfall(claim: &Claim, allocation: &WorkerAllocation, limits: &[QuotaLimit]) -> Option<Cause> {
    let limit = allocation.limited_by?;
    let workers = claim.held + allocation.create;
    let demand = claim.demand;
    if workers >= demand {
        return None;
    }

    let numbers = limits[limit].describe(claim.cost[limit]);
    let message = format!("the job has {workers} of the {demand} workers that it asks for: {numbers}");
    Some(Cause::new("WaitingForQuota", message))
}
