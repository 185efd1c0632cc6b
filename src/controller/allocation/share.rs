//! Sharing out a namespace's room among pools and jobs, and the moves that lead there.
//!
//! Shares are dealt one worker at a time, as if nobody had any. The next goes to a pool below its `minShare`, else to
//! the one with the least use for its weight, counted by its scarcest resource. A pool that wants no more drops out,
//! which lends its share to the others. Ties go to whoever has the worker now, so that equal claims never trade places.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use policyjob_engine::Time;

use crate::api::pool::{Mode, PolicyPoolSpec};
use crate::api::quantity::Millis;

/// How long a job must lack its share before others are drained for it. A quota's numbers lag by less than this.
const DRAIN_DELAY: Time = Time::from_secs(2);

/// One job's claim. Claims are given oldest first.
#[derive(Clone, Debug)]
pub struct Claim {
    pub pool: usize,
    pub demand: u32,
    /// Workers that it has, not counting those on their way out.
    pub held: u32,
    /// What one of its workers takes from each limit.
    pub cost: Vec<Millis>,
    /// Whether it gets only what no other job wants, since its pods do not start.
    pub yields: bool,
}

/// One limit of a quota, as far as workers may use it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Room {
    /// The limit, less what other pods use.
    pub total: Millis,
    /// What is unused now.
    pub free: Millis,
    /// What workers on their way out will give back.
    pub freeing: Millis,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allotment {
    pub share: u32,
    /// The limit that keeps the job below its demand.
    pub limited_by: Option<usize>,
    pub create: u32,
    pub drain: u32,
}

/// The first limit of which `cost` needs more than is `left`.
fn lacking(cost: &[Millis], left: &[Millis]) -> Option<usize> {
    cost.iter().zip(left).position(|(&cost, &left)| cost > 0 && cost > left)
}

fn add(total: &mut [Millis], cost: &[Millis], times: Millis) {
    total
        .iter_mut()
        .zip(cost)
        .for_each(|(total, cost)| *total += cost * times);
}

/// The largest fraction of any limit, in whole parts so that equal uses compare equal.
fn dominant(used: &[Millis], totals: &[Millis], divisor: u32) -> Millis {
    used.iter()
        .zip(totals)
        .map(|(used, total)| (used << 30) / (total.max(&1) * Millis::from(divisor)))
        .max()
        .unwrap_or(0)
}

/// A job's place in its pool's queue. The fields are compared in order, and the least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    yields: bool,
    /// False for a running job's first worker.
    is_spare: bool,
    /// What it has been dealt, unless the pool is Fifo.
    used: Millis,
    /// Whether the worker would be a new one, unless the pool is Fifo.
    is_new: bool,
    job: usize,
}

struct Dealer<'a> {
    pools: &'a [PolicyPoolSpec],
    claims: &'a [Claim],
    totals: Vec<Millis>,
    allotments: Vec<Allotment>,
    queues: Vec<BinaryHeap<Reverse<Turn>>>,
    /// Each pool's workers so far, and what they take.
    dealt: Vec<(u32, Vec<Millis>)>,
}

impl Dealer<'_> {
    fn enqueue(&mut self, job: usize) {
        let (claim, share) = (&self.claims[job], self.allotments[job].share);
        if share < claim.demand {
            let fair = self.pools[claim.pool].mode != Some(Mode::Fifo);
            let used = if fair {
                Millis::from(share) * dominant(&claim.cost, &self.totals, 1).max(1)
            } else {
                0
            };
            let (is_spare, is_new) = (share > 0 || claim.held == 0, fair && claim.held <= share);
            self.queues[claim.pool].push(Reverse(Turn {
                yields: claim.yields,
                is_spare,
                used,
                is_new,
                job,
            }));
        }
    }

    fn next(&mut self) -> Option<usize> {
        let rank = |pool: usize| {
            let &Reverse(Turn { yields, job, .. }) = self.queues[pool].peek()?;
            let ((workers, used), spec) = (&self.dealt[pool], &self.pools[pool]);
            let (needy, usage) = match spec.min_share.filter(|min_share| workers < min_share) {
                Some(min_share) => (true, (Millis::from(*workers) << 30) / Millis::from(min_share)),
                None => (false, dominant(used, &self.totals, spec.weight.unwrap_or(1).max(1))),
            };
            Some((
                yields,
                !needy,
                usage,
                self.claims[job].held <= self.allotments[job].share,
                job,
            ))
        };
        let (.., job) = (0..self.pools.len()).filter_map(rank).min()?;
        self.queues[self.claims[job].pool].pop();
        Some(job)
    }

    /// Deals out the shares, and returns the job of each worker in the order dealt.
    fn deal(&mut self) -> Vec<usize> {
        let (mut left, mut order) = (self.totals.clone(), Vec::new());
        // Jobs that could not start, and the limit that stopped them. Younger jobs may not start ahead of them, or a
        // stream of small workers would starve a large one. One whose whole pool has nothing holds up other pools too.
        let mut waiting: Vec<(usize, usize, bool)> = Vec::new();
        (0..self.claims.len()).for_each(|job| self.enqueue(job));
        while let Some(job) = self.next() {
            let (claim, starting) = (&self.claims[job], self.allotments[job].share == 0);
            let holds_up = |&&(older, limit, everywhere): &&(usize, usize, bool)| {
                starting
                    && claim.held == 0
                    && older < job
                    && claim.cost[limit] > 0
                    && (everywhere || self.claims[older].pool == claim.pool)
            };
            let behind = waiting.iter().find(holds_up).map(|&(_, limit, _)| limit);
            let Some(limit) = behind.or_else(|| lacking(&claim.cost, &left)) else {
                add(&mut left, &claim.cost, -1);
                add(&mut self.dealt[claim.pool].1, &claim.cost, 1);
                self.dealt[claim.pool].0 += 1;
                self.allotments[job].share += 1;
                order.push(job);
                self.enqueue(job);
                continue;
            };
            self.allotments[job].limited_by = Some(limit);
            if starting && behind.is_none() && lacking(&claim.cost, &self.totals).is_none() {
                waiting.push((job, limit, self.dealt[claim.pool].0 == 0));
            }
        }
        order
    }
}

/// Decides for one namespace, again and again.
#[derive(Clone, Debug, Default)]
pub struct Sharer {
    /// Since when some job has lacked its share with no room on the way.
    short_since: Option<Time>,
}

impl Sharer {
    pub fn allot(&mut self, rooms: &[Room], pools: &[PolicyPoolSpec], claims: &[Claim], now: Time) -> Vec<Allotment> {
        let mut dealer = Dealer {
            pools,
            claims,
            totals: rooms.iter().map(|room| room.total).collect(),
            allotments: vec![Allotment::default(); claims.len()],
            queues: vec![BinaryHeap::new(); pools.len()],
            dealt: vec![(0, vec![0; rooms.len()]); pools.len()],
        };
        let order = dealer.deal();
        let mut allotments = dealer.allotments;

        // A worker that does not fit yet still takes its room, so that no later one takes it first.
        let (mut free, mut seen) = (
            rooms.iter().map(|room| room.free).collect::<Vec<_>>(),
            vec![0; claims.len()],
        );
        let mut wanted = vec![false; rooms.len()];
        for job in order {
            seen[job] += 1;
            if seen[job] > claims[job].held {
                match lacking(&claims[job].cost, &free) {
                    None => allotments[job].create += 1,
                    limit => allotments[job].limited_by = allotments[job].limited_by.or(limit),
                }
                add(&mut free, &claims[job].cost, -1);
                wanted
                    .iter_mut()
                    .zip(&claims[job].cost)
                    .for_each(|(wanted, &cost)| *wanted |= cost > 0);
            }
        }

        let coming = free.iter().zip(rooms).zip(wanted);
        let mut short: Vec<Millis> = coming
            .map(|((free, room), wanted)| if wanted { -(free + room.freeing) } else { 0 })
            .collect();
        self.short_since = short
            .iter()
            .any(|&short| short > 0)
            .then(|| self.short_since.unwrap_or(now));
        if self.short_since.is_some_and(|since| now - since >= DRAIN_DELAY) {
            drain(claims, &mut allotments, &mut short);
        }
        allotments
    }
}

/// Takes workers from jobs above their share, no more than are needed: unwanted ones first, and a job's last one last.
fn drain(claims: &[Claim], allotments: &mut [Allotment], short: &mut [Millis]) {
    loop {
        let rank = |(job, (claim, allotment)): (usize, (&Claim, &Allotment))| {
            let left = claim.held - allotment.drain;
            let helps = claim
                .cost
                .iter()
                .zip(&*short)
                .any(|(&cost, &short)| cost > 0 && short > 0);
            (helps && left > allotment.share).then(|| (left > claim.demand, left > 1, left - allotment.share, job))
        };
        let Some((.., job)) = claims.iter().zip(&*allotments).enumerate().filter_map(rank).max() else {
            return;
        };
        allotments[job].drain += 1;
        add(short, &claims[job].cost, -1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(weight: u32, min_share: u32, mode: Mode) -> PolicyPoolSpec {
        PolicyPoolSpec {
            weight: Some(weight),
            min_share: Some(min_share),
            mode: Some(mode),
        }
    }

    /// Each claim is (pool, demand, held, cost); each answer (share, create, drain), once draining is due.
    fn allot(total: Millis, pools: &[PolicyPoolSpec], claims: &[(usize, u32, u32, Millis)]) -> Vec<(u32, u32, u32)> {
        let free = total
            - claims
                .iter()
                .map(|&(_, _, held, cost)| Millis::from(held) * cost)
                .sum::<Millis>();
        let claims: Vec<Claim> = claims
            .iter()
            .map(|&(pool, demand, held, cost)| Claim {
                pool,
                demand,
                held,
                cost: vec![cost],
                yields: false,
            })
            .collect();
        let (mut sharer, rooms) = (
            Sharer::default(),
            [Room {
                total,
                free,
                freeing: 0,
            }],
        );
        assert!(
            sharer
                .allot(&rooms, pools, &claims, Time::ZERO)
                .iter()
                .all(|allotment| allotment.drain == 0)
        );
        sharer
            .allot(&rooms, pools, &claims, DRAIN_DELAY)
            .iter()
            .map(|given| (given.share, given.create, given.drain))
            .collect()
    }

    #[test]
    fn pools_share_by_weight_after_min_share_and_lend_what_they_do_not_use() {
        let (heavy, light) = (pool(3, 0, Mode::Fair), pool(1, 0, Mode::Fair));
        assert_eq!(
            allot(4, &[heavy.clone(), light.clone()], &[(1, 9, 4, 1), (0, 9, 0, 1)]),
            [(1, 0, 3), (3, 0, 0)]
        );
        assert_eq!(
            allot(4, &[heavy.clone(), light], &[(0, 1, 0, 1), (1, 9, 0, 1)]),
            [(1, 1, 0), (3, 3, 0)]
        );
        assert_eq!(
            allot(4, &[heavy, pool(1, 3, Mode::Fair)], &[(0, 9, 0, 1), (1, 9, 0, 1)]),
            [(1, 1, 0), (3, 3, 0)]
        );
    }

    #[test]
    fn shares_count_resources_and_not_workers() {
        assert_eq!(
            allot(
                16,
                &[pool(1, 0, Mode::Fair), pool(1, 0, Mode::Fair)],
                &[(0, 99, 0, 4), (1, 99, 0, 1)]
            ),
            [(2, 2, 0), (8, 8, 0)]
        );
    }

    #[test]
    fn a_fair_pool_makes_room_for_a_newcomer_and_a_fifo_pool_does_not() {
        let claims = [(0, 9, 4, 1), (0, 1, 0, 1)];
        assert_eq!(allot(4, &[pool(1, 0, Mode::Fair)], &claims), [(3, 0, 1), (1, 0, 0)]);
        assert_eq!(allot(4, &[pool(1, 0, Mode::Fifo)], &claims), [(4, 0, 0), (0, 0, 0)]);
    }

    #[test]
    fn a_last_worker_is_never_drained_for_the_same_pool_and_ties_do_not_trade() {
        for mode in [Mode::Fair, Mode::Fifo] {
            assert_eq!(
                allot(1, &[pool(1, 0, mode)], &[(0, 9, 0, 1), (0, 9, 1, 1)]),
                [(0, 0, 0), (1, 0, 0)]
            );
        }
        assert_eq!(
            allot(3, &[pool(1, 0, Mode::Fair)], &[(0, 9, 1, 1), (0, 9, 2, 1)]),
            [(1, 0, 0), (2, 0, 0)]
        );
    }

    #[test]
    fn small_workers_do_not_start_ahead_of_an_older_large_one_unless_it_can_never_fit() {
        let fair = [pool(1, 0, Mode::Fair)];
        assert_eq!(
            allot(4, &fair, &[(0, 1, 1, 1), (0, 1, 0, 4), (0, 1, 0, 1)]),
            [(1, 0, 0), (0, 0, 0), (0, 0, 0)]
        );
        assert_eq!(allot(4, &fair, &[(0, 1, 0, 5), (0, 1, 0, 1)]), [(0, 0, 0), (1, 1, 0)]);
    }
}
