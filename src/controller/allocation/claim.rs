//! What jobs ask of a quota, what it has, and what they get. A list of amounts has one for each of the quota's limits.

use crate::api::quantity::Millis;

/// One job's claim. Claims are given oldest first.
#[derive(Clone, Debug)]
pub struct Claim {
    /// Its place in the list of pools.
    pub pool: usize,
    /// Workers that it asks for.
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
pub struct QuotaCapacity {
    /// The limit, less what other pods use.
    pub total: Millis,
    /// What is unused now.
    pub free: Millis,
    /// What workers on their way out will give back.
    pub freeing: Millis,
}

/// The answer to one claim.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WorkerAllocation {
    /// Workers that the job is entitled to.
    pub share: u32,
    /// The limit that keeps the job below its demand.
    pub(crate) limited_by: Option<usize>,
    /// Workers to create now.
    pub create: u32,
    /// Workers to drain now, for jobs below their share.
    pub drain: u32,
}

impl Claim {
    /// The first limit of which one worker needs more than is `available`.
    pub(super) fn first_exceeded(&self, available: &[Millis]) -> Option<usize> {
        self.cost
            .iter()
            .zip(available)
            .position(|(&cost, &available)| cost > 0 && cost > available)
    }

    pub(super) fn add_worker_to(&self, amounts: &mut [Millis]) {
        for (amount, cost) in amounts.iter_mut().zip(&self.cost) {
            *amount += cost;
        }
    }

    pub(super) fn subtract_worker_from(&self, amounts: &mut [Millis]) {
        for (amount, cost) in amounts.iter_mut().zip(&self.cost) {
            *amount -= cost;
        }
    }
}
