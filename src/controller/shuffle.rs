//! The controller's dealings with the shuffle services: knowing where they are, and telling them what to drop.

use parking_lot::Mutex;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use policyjob_engine::driver::{Event, ShuffleService};
use policyjob_protocol::token::{CONTROLLER, TokenKey};
use policyjob_shuffle::Order;
use policyjob_shuffle::client::Client;
use policyjob_shuffle::store::StoreUsage;
use tokio::sync::Notify;

use super::Operator;
use super::daemon_set::{LABEL, PORT};

const SWEEP: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Shuffles {
    client: Arc<Client>,
    key: TokenKey,
    ready: Arc<Mutex<Vec<ShuffleService>>>,
    /// Asks for a sweep now.
    pub sweep: Arc<Notify>,
}

impl Shuffles {
    pub fn new(authority: String, key: TokenKey) -> Self {
        Self {
            client: Arc::new(Client::new(authority)),
            key,
            ready: Arc::default(),
            sweep: Arc::default(),
        }
    }

    pub fn ready(&self) -> Vec<ShuffleService> {
        self.ready.lock().clone()
    }

    /// An order that fails is not repeated: the next sweep, or the service's own expiry, drops the blocks.
    pub async fn order(&self, service: &str, order: &Order) -> Option<StoreUsage> {
        let token = self.key.issue(CONTROLLER, SystemTime::now());
        let answer = tokio::time::timeout(SWEEP, self.client.order(service, &token, order))
            .await
            .ok()?;
        answer
            .inspect_err(|error| tracing::debug!(service, %error, "a shuffle service did not take an order"))
            .ok()
    }
}

fn service(pod: &Pod) -> Option<ShuffleService> {
    let status = pod
        .status
        .as_ref()
        .filter(|_| pod.metadata.deletion_timestamp.is_none())?;
    status
        .conditions
        .iter()
        .flatten()
        .find(|condition| condition.type_ == "Ready" && condition.status == "True")?;
    let address = SocketAddr::new(status.pod_ip.as_ref()?.parse().ok()?, PORT);
    Some(ShuffleService {
        node: pod.spec.as_ref()?.node_name.clone()?,
        address: address.to_string().into(),
    })
}

/// Tells every driver when the ready services change.
pub async fn follow(operator: &Operator) {
    let api = Api::<Pod>::namespaced(operator.client.clone(), &operator.settings.namespace);
    let (pods, writer) = reflector::store();
    let config = watcher::Config::default().labels(&format!("{LABEL}={}", operator.settings.name));
    let mut changes = watcher(api, config).default_backoff().reflect(writer).boxed();
    while changes.next().await.is_some() {
        let mut ready: Vec<ShuffleService> = pods.state().iter().filter_map(|pod| service(pod)).collect();
        ready.sort();
        // Drivers start under this lock too, so none misses a change.
        let hosts = operator.hosts.lock();
        if std::mem::replace(&mut *operator.shuffles.ready.lock(), ready.clone()) != ready {
            tracing::info!(ready = ready.len(), "the shuffle services changed");
            hosts
                .values()
                .for_each(|(_, host)| host.handle(Event::Services(ready.clone())));
        }
    }
}

/// Tells the services which jobs are running, so that they drop the blocks of all others.
pub async fn sweep(operator: &Operator) {
    let shuffles = &operator.shuffles;
    loop {
        let _ = tokio::time::timeout(SWEEP, shuffles.sweep.notified()).await;
        if !operator.leadership.holds() {
            continue;
        }
        let retain = |service: ShuffleService| async move {
            let live = operator
                .hosts
                .lock()
                .values()
                .map(|(_, host)| host.scope.clone())
                .collect();
            Some((
                service.node,
                shuffles.order(&service.address, &Order::Retain(live)).await?,
            ))
        };
        let usage: Vec<_> = futures::stream::iter(shuffles.ready())
            .map(retain)
            .buffer_unordered(64)
            .collect()
            .await;
        operator.metrics.set_stored(usage.into_iter().flatten());
    }
}
