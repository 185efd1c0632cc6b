//! The reconcile loops: take a snapshot, decide, carry out the commands. Each namespace has a task of its own, so a
//! slow one delays no other.

mod execute;
mod hooks;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use policyjob_engine::Time;
use policyjob_engine::driver::runtime::DriverRuntime;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use super::Operator;
use super::reconcile::{NamespaceReconciler, Snapshot};
use super::resources::labels::JobUid;

/// The least time between two reconciles of a namespace, so that a burst of changes is taken together.
const DEBOUNCE: Time = Time::from_millis(20);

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
        let mut last_reconcile = Time::ZERO;
        loop {
            let snapshot = self.snapshot(&operator);
            let commands = self.reconciler.reconcile(&snapshot);

            let elapsed = snapshot.now - last_reconcile;
            last_reconcile = snapshot.now;
            operator
                .metrics
                .set_namespace(&self.namespace, &self.reconciler.stats(), elapsed);

            self.carry_out(commands).await;
            if snapshot.jobs.is_empty() && snapshot.pools.is_empty() && !self.reconciler.has_pods() {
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
        Snapshot {
            settings: &operator.settings,
            authority: &operator.authority,
            jobs: caches.jobs.within(namespace),
            pools: caches.readable_pools(namespace),
            pods: caches.pods.within(namespace),
            quotas: caches.quotas.within(namespace),
            limit_ranges: caches.limit_ranges.within(namespace),
            drivers: self
                .drivers
                .iter()
                .map(|(job, driver)| (job.clone(), driver.view()))
                .collect(),
            now: self.started.elapsed(),
            wall_clock: jiff::Timestamp::now(),
        }
    }
}
