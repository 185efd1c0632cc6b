//! The controller's dealings with the shuffle services: deploying them, knowing where they are, and telling them what
//! to drop.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::StreamExt;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Api;
use kube::api::{Patch, PatchParams};
use kube::runtime::{WatchStreamExt, reflector, watcher};
use parking_lot::Mutex;
use policyjob_engine::driver::{Event, ShuffleService};
use policyjob_protocol::token::{CONTROLLER, TokenKey};
use policyjob_shuffle::Order;
use policyjob_shuffle::client::Client;
use policyjob_shuffle::store::StoreUsage;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::resources::daemon_set::{self, SHUFFLE_PORT};
use super::resources::labels::SHUFFLE_LABEL;
use super::{FIELD_MANAGER, Operator};

/// How often the DaemonSet is applied when nothing changes it.
const RESYNC_INTERVAL: Duration = Duration::from_secs(30);
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
const ORDER_TIMEOUT: Duration = Duration::from_secs(5);
/// How many services are swept at one time.
const SWEEP_CONCURRENCY: usize = 64;

/// The ready services, and a client for them.
#[derive(Clone)]
pub(crate) struct ShuffleServices {
    client: Arc<Client>,
    key: TokenKey,
    ready: Arc<Mutex<Vec<ShuffleService>>>,
    sweep_requested: Arc<Notify>,
}

impl ShuffleServices {
    pub fn new(authority: String, key: TokenKey) -> Self {
        Self {
            client: Arc::new(Client::new(authority)),
            key,
            ready: Arc::default(),
            sweep_requested: Arc::default(),
        }
    }

    pub(crate) fn ready(&self) -> Vec<ShuffleService> {
        self.ready.lock().clone()
    }

    pub(crate) fn request_sweep(&self) {
        self.sweep_requested.notify_one();
    }

    /// An order that fails is not repeated: the next sweep, or the service's own expiry, drops the shards.
    pub async fn order(&self, service: &str, order: &Order) -> Option<StoreUsage> {
        let token = self.key.issue(CONTROLLER, SystemTime::now());
        let answer = timeout(ORDER_TIMEOUT, self.client.order(service, &token, order))
            .await
            .ok()?;
        answer
            .inspect_err(|error| tracing::debug!(service, %error, "a shuffle service did not take an order"))
            .ok()
    }
}

/// Applies the DaemonSet after each change to it, and now and then. An apply that changes nothing is no change.
pub(crate) async fn keep_deployed(operator: &Operator, owner: &OwnerReference) {
    let settings = &operator.settings;
    let api = Api::<DaemonSet>::namespaced(operator.client.clone(), &settings.namespace);
    let name = settings.daemon_set_name();
    let desired = Patch::Apply(daemon_set::build(settings, owner, &operator.authority));

    let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let mut changes = watcher(api.clone(), config).default_backoff().boxed();
    loop {
        if operator.leadership.holds()
            && let Err(error) = api
                .patch(&name, &PatchParams::apply(FIELD_MANAGER).force(), &desired)
                .await
        {
            tracing::error!(%error, "cannot apply the shuffle DaemonSet");
        }
        let _ = timeout(RESYNC_INTERVAL, changes.next()).await;
    }
}

/// The service in a pod, if it is ready and not being deleted.
fn ready_service(pod: &Pod) -> Option<ShuffleService> {
    let status = pod.status.as_ref()?;
    let mut conditions = status.conditions.iter().flatten();
    let is_ready = conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True");
    if !is_ready || pod.metadata.deletion_timestamp.is_some() {
        return None;
    }

    let ip = status.pod_ip.as_ref()?.parse().ok()?;
    Some(ShuffleService {
        node: pod.spec.as_ref()?.node_name.clone()?,
        address: SocketAddr::new(ip, SHUFFLE_PORT).to_string().into(),
    })
}

/// Tells every driver when the ready services change.
pub(crate) async fn watch_ready(operator: &Operator) {
    let api = Api::<Pod>::namespaced(operator.client.clone(), &operator.settings.namespace);
    let (pods, writer) = reflector::store();
    let config = watcher::Config::default().labels(&format!("{SHUFFLE_LABEL}={}", operator.settings.name));
    let mut changes = watcher(api, config).default_backoff().reflect(writer).boxed();

    while changes.next().await.is_some() {
        let mut ready: Vec<ShuffleService> = pods.state().iter().filter_map(|pod| ready_service(pod)).collect();
        ready.sort();

        // Drivers start under this lock too, so none misses a change.
        let drivers = operator.drivers.lock();
        let previous = std::mem::replace(&mut *operator.shuffle_services.ready.lock(), ready.clone());
        if previous != ready {
            tracing::info!(ready = ready.len(), "the shuffle services changed");
            for driver in drivers.values() {
                driver.runtime.handle(Event::Services(ready.clone()));
            }
        }
    }
}

/// Tells the services which jobs are running, so that they drop the shards of all others.
pub(crate) async fn sweep(operator: &Operator) {
    let services = &operator.shuffle_services;
    loop {
        let _ = timeout(SWEEP_INTERVAL, services.sweep_requested.notified()).await;
        if !operator.leadership.holds() {
            continue;
        }

        let usage_by_node: Vec<_> = futures::stream::iter(services.ready())
            .map(|service| sweep_one(operator, service))
            .buffer_unordered(SWEEP_CONCURRENCY)
            .collect()
            .await;
        operator.metrics.set_stored(usage_by_node.into_iter().flatten());
    }
}

/// Sweeps one service, and returns its node's name with what it still holds.
async fn sweep_one(operator: &Operator, service: ShuffleService) -> Option<(String, StoreUsage)> {
    let running = operator
        .drivers
        .lock()
        .values()
        .map(|driver| driver.runtime.scope.clone())
        .collect();
    let usage = operator
        .shuffle_services
        .order(&service.address, &Order::Retain(running))
        .await?;
    Some((service.node, usage))
}
