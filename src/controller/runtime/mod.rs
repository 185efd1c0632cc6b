//! The reconcile loops: take a snapshot, decide, carry out the commands. Each namespace has a task of its own, so a
//! slow one delays no other.

mod execute;
mod hooks;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use policyjob_engine::Time;
use policyjob_engine::driver::View;
use policyjob_engine::driver::runtime::DriverRuntime;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use super::Operator;
use super::allocation::space::{SpaceAnswer, SpaceLimits};
use super::cache::ListingState;
use super::reconcile::{NamespaceReconciler, Snapshot, Validator};
use super::resources::labels::JobUid;

/// The least time between two reconciles of a namespace, so that a burst of changes is taken together.
const DEBOUNCE: Time = Time::from_millis(20);

/// How often a namespace whose objects are not all listed yet is looked at.
const LISTING_POLL: Time = Time::from_millis(100);

/// Wakes each changed namespace's task, and starts one where there is none.
pub(crate) async fn dispatch(operator: Arc<Operator>, mut changed: UnboundedReceiver<String>) -> anyhow::Result<()> {
    let mut tasks = JoinSet::new();
    let mut wakers = HashMap::<String, Arc<Notify>>::new();
    loop {
        let namespace = tokio::select! {
            Some(namespace) = changed.recv() => namespace,
            // A task ends when its namespace is empty. Something may have arrived just then, so that is checked again.
            Some(ended) = tasks.join_next() => {
                let namespace = ended?;
                wakers.remove(&namespace);
                namespace
            }
            else => return Ok(()),
        };

        if let Some(waker) = wakers.get(&namespace) {
            waker.notify_one();
        } else if operator.caches.has_own_objects(&namespace) {
            let task = NamespaceTask::new(operator.clone(), namespace.clone());
            wakers.insert(namespace, task.waker.clone());
            tasks.spawn(task.run());
        }
    }
}

struct NamespaceTask {
    operator: Arc<Operator>,
    namespace: String,
    waker: Arc<Notify>,
    /// The zero of the snapshots' clock.
    started: Instant,
    reconciler: NamespaceReconciler,
    drivers: BTreeMap<JobUid, Arc<DriverRuntime>>,
}

impl NamespaceTask {
    fn new(operator: Arc<Operator>, namespace: String) -> Self {
        Self {
            operator,
            namespace,
            waker: Arc::default(),
            started: Instant::now(),
            reconciler: NamespaceReconciler::default(),
            drivers: BTreeMap::new(),
        }
    }

    /// Reconciles until the namespace is empty, and returns its name.
    async fn run(mut self) -> String {
        let operator = self.operator.clone();
        while operator.caches.listing(&self.namespace) != ListingState::Done {
            tokio::time::sleep(LISTING_POLL).await;
        }

        let mut last_reconcile = Time::ZERO;
        loop {
            let snapshot = self.snapshot(&operator);
            let commands = self.reconciler.reconcile(&snapshot);

            let elapsed = snapshot.now - last_reconcile;
            last_reconcile = snapshot.now;
            let stats = self.reconciler.stats(snapshot.wall_clock);
            let reserved = operator.space.lock().reserved_by(&self.namespace);
            operator
                .metrics
                .set_namespace(&self.namespace, &stats, reserved, elapsed);

            self.carry_out(commands).await;
            let has_objects = !(snapshot.jobs.is_empty() && snapshot.schedules.is_empty() && snapshot.pools.is_empty());
            if !has_objects && !self.reconciler.has_pods() && snapshot.drivers.is_empty() {
                return self.namespace;
            }

            let requeue_after = self.reconciler.requeue_after(&snapshot);
            drop(snapshot);
            tokio::time::sleep(DEBOUNCE).await;
            let _ = tokio::time::timeout(requeue_after, self.waker.notified()).await;
        }
    }

    fn snapshot<'a>(&self, operator: &'a Operator) -> Snapshot<'a> {
        let caches = &operator.caches;
        let namespace = &self.namespace;
        let drivers = self
            .drivers
            .iter()
            .map(|(job, driver)| (job.clone(), driver.view()))
            .collect();
        Snapshot {
            validator: Validator {
                settings: &operator.settings,
                authority: &operator.authority,
            },
            jobs: caches.jobs.within(namespace),
            schedules: caches.schedules.within(namespace),
            pools: caches.readable_pools(namespace),
            pods: caches.pods.within(namespace),
            quotas: caches.quotas.within(namespace),
            limit_ranges: caches.limit_ranges.within(namespace),
            volume_claims: caches.volume_claims.within(namespace),
            space: self.ask_for_space(&drivers),
            drivers,
            now: self.started.elapsed(),
            wall_clock: jiff::Timestamp::now(),
        }
    }

    fn ask_for_space(&self, drivers: &BTreeMap<JobUid, View>) -> BTreeMap<JobUid, SpaceAnswer> {
        let settings = &self.operator.settings;
        let nodes = self.operator.shuffle_services.ready().len().max(1) as u64;
        let limits = SpaceLimits {
            total: settings.shuffle_size.saturating_mul(nodes),
            namespace: settings.shuffle_namespace_size().saturating_mul(nodes),
            job: settings.shuffle_job_size.saturating_mul(nodes),
        };
        let wanted = drivers
            .iter()
            .map(|(job, view)| (job.clone(), view.space.bytes))
            .collect();
        self.operator.space.lock().update(&self.namespace, &wanted, limits)
    }
}
