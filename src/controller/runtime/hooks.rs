//! What a job's driver needs from the controller that runs it.

use std::sync::Arc;

use policyjob_engine::driver::TaskRecord;
use policyjob_engine::driver::runtime::DriverHooks;
use policyjob_protocol::id::AttemptId;
use policyjob_protocol::task::ServiceAddress;
use policyjob_shuffle::Order;
use tokio::sync::Notify;

use crate::controller::metrics::Metrics;
use crate::controller::shuffle::ShuffleServices;

pub(crate) struct ControllerHooks {
    pub(crate) shuffle_services: ShuffleServices,
    pub metrics: Arc<Metrics>,
    /// Wakes the task of the job's namespace.
    pub(crate) waker: Arc<Notify>,
}

impl DriverHooks for ControllerHooks {
    fn release(&self, scope: &str, service: ServiceAddress, attempts: Vec<AttemptId>) {
        let services = self.shuffle_services.clone();
        let order = Order::Release {
            scope: scope.into(),
            attempts,
        };
        tokio::spawn(async move { services.order(&service, &order).await });
    }

    fn record(&self, task: TaskRecord) {
        self.metrics.record(task);
    }

    fn changed(&self) {
        self.waker.notify_one();
    }
}
