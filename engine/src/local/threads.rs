//! A worker and a shuffle service inside this process.

use std::path::Path;
use std::sync::Arc;

use policyjob_protocol::id::AttemptId;
use policyjob_protocol::job::Job;
use policyjob_protocol::task::ServiceAddress;
use policyjob_shuffle::Order;
use policyjob_shuffle::store::Store;
use policyjob_worker::meter::Meter;
use policyjob_worker::runtime::pool::Pool;
use policyjob_worker::tasks::Executor;

use super::{Crew, LIMITS, Options};
use crate::driver::runtime::{DriverHooks, DriverRuntime};
use crate::driver::{Arrival, Event, RetryPolicy, ShuffleService};

const NAME: &str = "local";

impl DriverHooks for Store {
    fn release(&self, _: &str, _: ServiceAddress, attempts: Vec<AttemptId>) {
        self.obey(&Order::Release {
            scope: String::new(),
            attempts,
        });
    }
}

pub struct Threads(Arc<DriverRuntime>);

impl Threads {
    pub fn start(
        job: Arc<Job>,
        retry_policy: RetryPolicy,
        options: Options,
        meter: Arc<Meter>,
        folder: &Path,
    ) -> anyhow::Result<Self> {
        let store = Arc::new(Store::open(folder.into(), LIMITS)?);
        let mut executor = Executor::new(Job::clone(&job), store.clone(), options.resources);
        executor.meter = meter;
        let executor = Arc::new(executor);
        let (pool, host) = (
            Pool::new(options.threads)?,
            DriverRuntime::start(job, options.tuning, retry_policy, store),
        );
        host.handle(Event::Services(vec![ShuffleService {
            node: NAME.into(),
            address: NAME.into(),
        }]));
        let reports = host.clone();
        let run = move |worker, assignment| {
            let host = reports.clone();
            pool.run(executor.clone(), assignment, move |report| {
                host.handle(Event::Reported { worker, report })
            });
        };
        host.join(
            Arrival {
                name: NAME.into(),
                node: NAME.into(),
                slots: options.threads as u32,
                cache_bytes: options.resources.block_bytes() as u64,
                remote: false,
            },
            Box::new(run),
        );
        Ok(Self(host))
    }
}

impl Crew for Threads {
    fn host(&self) -> &Arc<DriverRuntime> {
        &self.0
    }

    fn tend(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
}
