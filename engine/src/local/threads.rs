//! A worker and a shuffle service inside this process.

use std::path::Path;
use std::sync::Arc;

use policyjob_protocol::id::AttemptId;
use policyjob_protocol::job::Job;
use policyjob_protocol::task::ServiceAddress;
use policyjob_shuffle::Order;
use policyjob_shuffle::store::{LOCAL_SCOPE, Limits, Store};
use policyjob_worker::meter::Meter;
use policyjob_worker::runtime::pool::Pool;
use policyjob_worker::tasks::Executor;

use super::{LOCAL, LocalWorkers, Options};
use crate::driver::runtime::{DriverHooks, DriverRuntime, Outbox};
use crate::driver::{Arrival, Driver, Event, RetryPolicy, ShuffleService};

/// A local run's shards spill to disk past this much memory, and only the disk limits them. Training passes many small
/// ones back and forth. Scoring has only large ones, which it reads in order.
const TRAINING_MEMORY_BYTES: u64 = 1 << 30;
const SCORING_MEMORY_BYTES: u64 = 64 << 20;

fn store_limits(job: &Job) -> Limits {
    Limits {
        memory_bytes: if job.train.is_some() || job.evaluate.is_some() {
            TRAINING_MEMORY_BYTES
        } else {
            SCORING_MEMORY_BYTES
        },
        node_bytes: u64::MAX,
        namespace_bytes: u64::MAX,
        job_bytes: u64::MAX,
    }
}

impl DriverHooks for Store {
    fn release(&self, _scope: &str, _service: ServiceAddress, attempts: Vec<AttemptId>) {
        let scope = LOCAL_SCOPE.into();
        self.obey(&Order::Release { scope, attempts });
    }
}

pub(crate) struct ThreadWorker {
    runtime: Arc<DriverRuntime>,
}

impl ThreadWorker {
    pub fn start(
        job: Arc<Job>,
        retry_policy: RetryPolicy,
        options: Options,
        meter: Arc<Meter>,
        folder: &Path,
    ) -> anyhow::Result<Self> {
        let store = Arc::new(Store::open(folder.into(), store_limits(&job))?);
        let mut executor = Executor::new(Job::clone(&job), store.clone(), options.resources, folder.into())?;
        executor.meter = meter;
        let pool = Pool::new(options.resources.threads)?;

        let runtime = DriverRuntime::start(Driver::new(job, options.tuning, retry_policy), store);
        let service = ShuffleService {
            node: LOCAL.into(),
            address: LOCAL.into(),
        };
        runtime.handle(Event::Services(vec![service]));

        let arrival = Arrival {
            name: LOCAL.into(),
            node: LOCAL.into(),
            slots: options.resources.threads as u32,
            cache_bytes: options.resources.cache_bytes as u64,
            remote: false,
        };
        runtime.join(arrival, pool_outbox(pool, Arc::new(executor), runtime.clone()));
        Ok(Self { runtime })
    }
}

/// Runs each task on the pool, and hands its report straight to the driver.
fn pool_outbox(pool: Pool, executor: Arc<Executor>, runtime: Arc<DriverRuntime>) -> Outbox {
    Box::new(move |worker, assignment| {
        let runtime = runtime.clone();
        pool.run(executor.clone(), assignment, move |report| {
            runtime.handle(Event::Reported { worker, report });
        });
    })
}

impl LocalWorkers for ThreadWorker {
    fn runtime(&self) -> &Arc<DriverRuntime> {
        &self.runtime
    }

    fn supervise(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
}
