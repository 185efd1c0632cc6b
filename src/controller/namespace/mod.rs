//! The task that looks after one namespace: snapshot, decide, carry out. A slow tenant thus delays no other.

mod execute;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use policyjob_engine::Time;
use policyjob_engine::driver::runtime::DriverRuntime;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use super::Operator;
use super::command::{JobUid, Snapshot};
use super::tenant::Tenant;

/// The least time between two looks at a namespace, so that a burst of changes is taken together.
const SETTLE: Time = Time::from_millis(20);

/// Wakes each touched namespace's task, and starts one where there is none.
pub async fn dispatch(operator: Arc<Operator>, mut touched: UnboundedReceiver<String>) -> anyhow::Result<()> {
    let (mut tasks, mut wakers) = (JoinSet::new(), HashMap::<String, Arc<Notify>>::new());
    loop {
        let name = tokio::select! {
            Some(name) = touched.recv() => name,
            // A task ends when its namespace is empty. Something may have arrived just then, so that is checked again.
            Some(ended) = tasks.join_next() => {
                let name = ended?;
                wakers.remove(&name);
                name
            }
            else => return Ok(()),
        };
        let caches = &operator.caches;
        match wakers.get(&name) {
            Some(waker) => waker.notify_one(),
            None if caches.jobs.within(&name).is_empty()
                && caches.pools.within(&name).is_empty()
                && caches.pods.within(&name).is_empty() => {}
            None => {
                let waker = wakers.entry(name.clone()).or_default().clone();
                let (operator, started) = (operator.clone(), Instant::now());
                tasks.spawn(
                    Namespace {
                        operator,
                        name,
                        waker,
                        started,
                        tenant: Tenant::default(),
                        hosts: BTreeMap::new(),
                    }
                    .run(),
                );
            }
        }
    }
}

struct Namespace {
    operator: Arc<Operator>,
    name: String,
    waker: Arc<Notify>,
    started: Instant,
    tenant: Tenant,
    hosts: BTreeMap<JobUid, Arc<DriverRuntime>>,
}

impl Namespace {
    async fn run(mut self) -> String {
        let (operator, mut last) = (self.operator.clone(), Time::ZERO);
        loop {
            let seen = self.snapshot(&operator);
            let commands = self.tenant.decide(&seen);
            operator.metrics.set_census(
                &self.name,
                &self.tenant.census(),
                seen.now - std::mem::replace(&mut last, seen.now),
            );
            self.carry_out(commands).await;
            if seen.jobs.is_empty() && seen.pools.is_empty() && self.tenant.fleet.pods.is_empty() {
                return self.name;
            }
            let pause = self.tenant.next_look(&seen);
            drop(seen);
            tokio::time::sleep(SETTLE).await;
            let _ = tokio::time::timeout(pause, self.waker.notified()).await;
        }
    }

    fn snapshot<'a>(&self, operator: &'a Operator) -> Snapshot<'a> {
        let caches = &operator.caches;
        Snapshot {
            settings: &operator.settings,
            authority: &operator.authority,
            jobs: caches.jobs.within(&self.name),
            pools: caches
                .pools
                .within(&self.name)
                .iter()
                .filter_map(|pool| pool.0.clone().ok())
                .collect(),
            pods: caches.pods.within(&self.name),
            quotas: caches.quotas.within(&self.name),
            limit_ranges: caches.limit_ranges.within(&self.name),
            drivers: self
                .hosts
                .iter()
                .map(|(job, host)| (job.clone(), host.view()))
                .collect(),
            now: self.started.elapsed(),
            wall_clock: jiff::Timestamp::now(),
        }
    }
}
