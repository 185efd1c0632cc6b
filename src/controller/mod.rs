//! The controller: it turns PolicySchedules into PolicyJobs and those into worker pods and a status,
//! runs each job's driver, and keeps the shuffle service deployed. It never opens a tenant's data.
//!
//! Quota is shared within a namespace, so the namespace is the unit of work. Deciding is apart from writing:
//!
//! - [`reconcile`] turns a snapshot of a namespace into commands, with no I/O. It asks [`allocation`] how many workers
//!   each job gets, and [`resources`] what their pods look like.
//! - [`runtime`] takes the snapshots from the [`cache`], and carries out the commands while the [`lease`] is held.
//! - [`auth`] keeps the certificates, and decides which workers may connect.

pub mod allocation;
mod auth;
mod cache;
mod lease;
mod metrics;
mod reconcile;
mod resources;
mod runtime;
mod settings;
mod shuffle;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use policyjob_engine::driver::runtime::DriverRuntime;
use policyjob_engine::driver::server;
use policyjob_protocol::tls::Identity;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::allocation::space::SpaceLedger;
use self::auth::secret;
use self::cache::{ListingState, WatchCaches};
use self::lease::Leadership;
use self::metrics::Metrics;
pub(crate) use self::reconcile::Validator;
use self::resources::labels::JobUid;
pub use self::settings::ControllerSettings;
use self::shuffle::ShuffleServices;
use crate::listen::listen;

/// The field manager of every server-side apply.
const FIELD_MANAGER: &str = "policyjob";

/// The threads that carry workers' messages. Each driver has one more.
const WORKER_SERVER_THREADS: usize = 4;

/// How often the leader looks for namespaces that it cannot list.
const LISTING_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// What the leader's tasks share.
struct Operator {
    client: Client,
    settings: ControllerSettings,
    leadership: Arc<Leadership>,
    metrics: Arc<Metrics>,
    caches: WatchCaches,
    shuffle_services: ShuffleServices,
    space: Mutex<SpaceLedger>,
    /// The certificate of the authority, for workers' pods.
    authority: String,
    drivers: Mutex<HashMap<JobUid, RunningDriver>>,
}

/// A running job's driver, and the namespace that its workers must come from.
#[derive(Clone)]
struct RunningDriver {
    namespace: String,
    runtime: Arc<DriverRuntime>,
}

/// Runs until `stop`, or until this replica loses the lease. It must then exit, since its drivers are out of date.
pub async fn run(settings: ControllerSettings, stop: &CancellationToken) -> Result<()> {
    let client = Client::try_default().await.context("cannot reach the API server")?;
    let owner = own_deployment(&client, &settings).await?;
    let metrics = Arc::new(Metrics::new());
    let leadership = Arc::new(Leadership::new(client.clone(), &settings, owner.clone()));
    let http = listen(settings.http)
        .and_then(TcpListener::from_std)
        .context("cannot listen for probes")?;

    let work = async {
        leadership.acquire().await;
        metrics.leader.set(1);
        tokio::select! {
            lost = leadership.keep() => Err(lost),
            ended = lead(client, settings, owner, leadership.clone(), metrics.clone()) => ended,
        }
    };
    let ended = tokio::select! {
        ended = work => ended,
        ended = metrics::serve(http, metrics.clone()) => ended.context("the probe server failed"),
        () = stop.cancelled() => Ok(()),
    };

    leadership.release().await;
    ended
}

/// The controller's own Deployment, as an owner. What it owns goes when the chart is uninstalled.
async fn own_deployment(client: &Client, settings: &ControllerSettings) -> Result<OwnerReference> {
    let deployment = Api::<Deployment>::namespaced(client.clone(), &settings.namespace)
        .get(&settings.name)
        .await
        .context("cannot read the controller's own Deployment")?;
    deployment
        .owner_ref(&())
        .context("the controller's Deployment has no UID")
}

/// Does all that only the leader does, until a part of it fails.
async fn lead(
    client: Client,
    settings: ControllerSettings,
    owner: OwnerReference,
    leadership: Arc<Leadership>,
    metrics: Arc<Metrics>,
) -> Result<()> {
    let credentials = secret::ensure(&client, &settings, &owner)
        .await
        .context("cannot keep the operator's Secret")?;
    let identity = watch::Sender::new(credentials.identity()?);
    let authority = credentials.authority()?;

    let (caches, changed_namespaces) = WatchCaches::start(&client, &settings.watched);
    let shuffle_services = ShuffleServices::new(authority.clone(), identity.borrow().token_key.clone());
    let listener = listen(settings.listen).context("cannot listen for workers")?;
    let operator = Arc::new(Operator {
        client,
        settings,
        leadership,
        metrics,
        caches,
        shuffle_services,
        space: Mutex::default(),
        authority,
        drivers: Mutex::default(),
    });

    tracing::info!("leading");
    let worker_server = serve_workers(listener, identity.subscribe(), operator.clone());
    tokio::select! {
        ended = worker_server => ended.context("the worker server failed"),
        ended = secret::renew(&operator, &owner, &identity) => ended,
        ended = runtime::dispatch(operator.clone(), changed_namespaces) => ended,
        () = shuffle::keep_deployed(&operator, &owner) => Ok(()),
        () = shuffle::watch_ready(&operator) => Ok(()),
        () = shuffle::sweep(&operator) => Ok(()),
        () = report_unlisted(&operator) => Ok(()),
    }
}

/// Keeps the metrics and the readiness probe told of the namespaces that cannot be listed. The empty name stands for all.
async fn report_unlisted(operator: &Operator) {
    let mut watched = operator.settings.watched.clone();
    if watched.is_empty() {
        watched.push(String::new());
    }
    loop {
        let is_failing = |namespace: &&String| operator.caches.listing(namespace) == ListingState::Failing;
        let failing: Vec<&String> = watched.iter().filter(is_failing).collect();
        operator.metrics.set_unlisted(&failing, failing.len() == watched.len());
        tokio::time::sleep(LISTING_CHECK_INTERVAL).await;
    }
}

/// Serves workers on a runtime of their own, so that no job's traffic can hold up the lease or the reconciling.
async fn serve_workers(
    listener: std::net::TcpListener,
    identity: watch::Receiver<Identity>,
    operator: Arc<Operator>,
) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(WORKER_SERVER_THREADS)
        .enable_all()
        .build()?;
    let served = runtime
        .spawn(async move { anyhow::Ok(server::serve(TcpListener::from_std(listener)?, identity, operator).await?) });
    // It lasts as long as the process, which exits when it stops leading.
    std::mem::forget(runtime);
    served.await?
}

#[cfg(test)]
mod fixtures;
