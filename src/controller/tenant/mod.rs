//! Deciding for one namespace: from a snapshot and what is remembered, to commands. It does no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_learn::phrase::{list, quote};

use super::allocation::quota::{Limit, charges, limits};
use super::allocation::share::{Claim, Room, Sharer};
use super::command::{Command, JobUid, Snapshot};
use super::health::has_ended;
use super::pod_tracker::PodTracker;
use super::run::{Offer, Run};
use super::tracked::Tracked;
use crate::api::pool::{self, PolicyPoolSpec, PolicyPoolStatus};
use crate::api::status::{JobState, Phase};

/// How often an active namespace is looked at, when nothing in it changes.
const TICK: Time = Time::from_millis(250);

#[derive(Default)]
pub struct Tenant {
    pub jobs: BTreeMap<JobUid, Tracked>,
    pub fleet: PodTracker,
    sharer: Sharer,
    arrivals: u64,
}

impl Tenant {
    pub fn decide(&mut self, seen: &Snapshot) -> Vec<Command> {
        let mut commands = Vec::new();
        self.fleet.observe(seen);
        self.observe_jobs(seen, &mut commands);
        self.fleet.dismiss_others(
            |job| self.jobs.get(job).is_some_and(|job| job.run.is_some()),
            seen,
            &mut commands,
        );
        self.share_out(seen, &mut commands);
        for job in self.jobs.values_mut() {
            // The last status is written first, so that whoever watches the job sees it.
            if job.ledger.is_written() && job.time_to_live(seen) == Some(Time::ZERO) {
                commands.push(Command::DeleteJob {
                    job: job.ledger.job.clone(),
                });
            }
            job.ledger.flush(seen.now, &mut commands);
        }
        commands
    }

    fn observe_jobs(&mut self, seen: &Snapshot, commands: &mut Vec<Command>) {
        let mut known = std::mem::take(&mut self.jobs);
        for object in seen
            .jobs
            .iter()
            .filter(|object| object.metadata.deletion_timestamp.is_none())
        {
            let uid = JobUid::new(object.metadata.uid.as_deref());
            let mut job = known.remove(&uid).unwrap_or_else(|| {
                self.arrivals += 1;
                Tracked::new(object, self.arrivals)
            });
            let before = commands.len();
            job.observe(object, seen, commands);
            let is_replaced = commands[before..]
                .iter()
                .any(|command| matches!(command, Command::StartDriver { .. }));
            if let Some(run) = &mut job.run {
                match run.observe(
                    seen.drivers.get(&uid).filter(|_| !is_replaced),
                    &mut self.fleet,
                    &mut job.ledger,
                    seen,
                    commands,
                ) {
                    Some(ending) => job.finish(with_way_out(ending), seen, commands),
                    None => run.release_idle(&mut self.fleet, &job.ledger, seen, commands),
                }
            }
            self.jobs.insert(uid, job);
        }
        commands.extend(
            known
                .into_iter()
                .filter(|(_, deleted)| deleted.run.is_some())
                .map(|(job, _)| Command::StopDriver { job }),
        );
    }

    /// What each limit has for workers. A quota's `used` can lag either way, so it never makes our pods count for less.
    fn rooms(&self, limits: &[Limit]) -> Vec<Room> {
        let (mut ours, mut freeing) = (vec![0; limits.len()], vec![0; limits.len()]);
        for (pod, spec) in self.fleet.pods.iter().filter_map(|pod| Some((pod, pod.spec.as_ref()?))) {
            let is_leaving = self.fleet.is_leaving(pod);
            for (limit, charge) in charges(limits, spec, has_ended(pod)).into_iter().enumerate() {
                ours[limit] += charge;
                freeing[limit] += if is_leaving { charge } else { 0 };
            }
        }
        let room = |(index, limit): (usize, &Limit)| {
            let free = limit.hard - limit.used.max(ours[index]);
            Room {
                total: free + ours[index],
                free,
                freeing: freeing[index],
            }
        };
        limits.iter().enumerate().map(room).collect()
    }

    fn share_out(&mut self, seen: &Snapshot, commands: &mut Vec<Command>) {
        let limits = limits(seen.quotas.iter().map(Arc::as_ref));
        let rooms = self.rooms(&limits);
        let (mut names, mut pools): (Vec<String>, Vec<PolicyPoolSpec>) = seen
            .pools
            .iter()
            .map(|pool| (pool.name_any(), pool.spec.clone()))
            .unzip();
        names.push(pool::DEFAULT.into());
        pools.push(PolicyPoolSpec::default());

        let mut active: Vec<_> = self
            .jobs
            .values_mut()
            .filter_map(|job| Some((job.arrival, job.run.as_mut()?, &mut job.ledger)))
            .collect();
        active.sort_by_key(|(arrival, ..)| *arrival);
        let claimed: Vec<_> = active
            .iter()
            .map(|(_, run, _)| claim(run, &names, &limits, seen))
            .collect();
        let claims: Vec<Claim> = claimed.iter().flatten().cloned().collect();
        let mut allotments = self.sharer.allot(&rooms, &pools, &claims, seen.now).into_iter();

        let mut totals = vec![[0; 4]; pools.len()];
        for ((_, run, ledger), claim) in active.into_iter().zip(claimed) {
            let offer = claim.map_or_else(
                |(cause, stalled)| Offer::Nothing(cause, stalled),
                |claim| {
                    let allotment = allotments.next().unwrap_or_default();
                    let numbers = [1, claim.demand, allotment.share, claim.held];
                    totals[claim.pool]
                        .iter_mut()
                        .zip(numbers)
                        .for_each(|(total, number)| *total += number);
                    let has = claim.held + allotment.create;
                    let quota = allotment.limited_by.filter(|_| has < claim.demand).map(|limit| {
                        let numbers = limits[limit].describe(claim.cost[limit]);
                        Cause::new(
                            "WaitingForQuota",
                            format!(
                                "the job has {has} of the {} workers that it asks for: {numbers}",
                                claim.demand
                            ),
                        )
                    });
                    Offer::Share(allotment, quota)
                },
            );
            let state = run.accept(offer, &mut self.fleet, ledger, seen, commands);
            ledger.enter(state, seen, commands);
        }
        for (pool, totals) in seen.pools.iter().zip(totals) {
            let [jobs, demand, share, used] = totals.map(Some);
            let status = PolicyPoolStatus {
                observed_generation: pool.metadata.generation,
                jobs,
                demand,
                share,
                used,
            };
            commands.extend((pool.status.as_ref() != Some(&status)).then(|| Command::WritePool {
                name: pool.name_any(),
                status,
            }));
        }
    }

    /// How long the namespace can be left alone if nothing in it changes.
    pub fn next_look(&self, seen: &Snapshot) -> Time {
        if !self.fleet.pods.is_empty()
            || self
                .jobs
                .values()
                .any(|job| job.run.is_some() || !job.ledger.is_written())
        {
            return TICK;
        }
        self.jobs
            .values()
            .filter_map(|job| job.time_to_live(seen))
            .fold(Time::from_secs(60), Time::min)
            .max(4 * TICK)
    }

    pub fn census(&self) -> Census {
        let mut census = Census::default();
        for Tracked { ledger, run, .. } in self.jobs.values() {
            ledger
                .status
                .phase
                .into_iter()
                .for_each(|phase| *census.phases.entry(phase).or_default() += 1);
            census.quota_limited += i64::from(ledger.status.holds("QuotaLimited").is_some());
            if let Some(run) = run {
                census.running_workers += run.view.workers.len() as i64;
                census.target_workers += i64::from(run.target());
                census.backlog += i64::from(run.view.waiting);
            }
        }
        census
    }
}

/// Applying a failed job again changes nothing, which surprises whoever has just mended its files.
fn with_way_out(ending: JobState) -> JobState {
    match ending {
        JobState::Failed(Cause { reason, message }) => JobState::Failed(Cause {
            reason,
            message: message + "\n  to run the job again as it is, change spec.trigger",
        }),
        other => other,
    }
}

/// A job's claim, or why it has none and whether someone must act on that.
fn claim(run: &Run, pools: &[String], limits: &[Limit], seen: &Snapshot) -> Result<Claim, (Cause, bool)> {
    let name = run.prepared.spec.pool();
    let Some(pool) = pools.iter().position(|pool| pool == name) else {
        let known = list(pools.iter().map(|pool| quote(pool)));
        let message = format!("the job waits for a PolicyPool {name:?}; this namespace has {known}");
        return Err((Cause::new("PoolNotFound", message), false));
    };
    let cost = charges(limits, &run.expected_pod(seen), false);
    match limits
        .iter()
        .zip(&cost)
        .find(|(limit, cost)| **cost > limit.hard && run.held() == 0)
    {
        // A quota of nothing is how a namespace is closed for a while, and no smaller worker would help.
        Some((limit, &cost)) if limit.hard > 0 => {
            let message = format!(
                "one worker needs more than the whole quota: {}; lower workers.resources or raise the quota",
                limit.describe(cost)
            );
            Err((Cause::new("ExceedsQuota", message), true))
        }
        _ => Ok(Claim {
            pool,
            demand: run.demand(),
            held: run.held(),
            cost,
            yields: run.yields(seen.now),
        }),
    }
}

/// One namespace's jobs, in numbers.
#[derive(Clone, Debug, Default)]
pub struct Census {
    pub phases: BTreeMap<Phase, i64>,
    pub running_workers: i64,
    pub target_workers: i64,
    pub backlog: i64,
    pub quota_limited: i64,
}

#[cfg(test)]
pub(super) mod tests;
