//! The controller: it turns PolicyJobs into worker pods and a status, runs each job's driver, and keeps the shuffle
//! service deployed. It never opens a tenant's data.
//!
//! Quota is shared within a namespace, so the namespace is the unit of work. Each has a task of its own
//! ([`namespace`]) that takes a snapshot, lets a pure function decide ([`tenant`]), and carries out the commands.

pub mod allocation;
pub mod authenticator;
mod cache;
mod command;
mod daemon_set;
mod health;
mod lease;
mod merge;
mod metrics;
mod namespace;
pub mod pod_tracker;
mod pods;
mod prepared;
mod refusal;
mod run;
mod secret;
mod shuffle;
pub mod status_writer;
mod tenant;
mod tracked;
mod volumes;

use parking_lot::Mutex;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use crate::tuning::TuningArguments;
use anyhow::{Context, Result};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Client;
use policyjob_engine::driver::runtime::DriverRuntime;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::cache::WatchCaches;
use self::command::JobUid;
use self::lease::Leadership;
use self::metrics::Metrics;
use self::shuffle::Shuffles;

/// The field manager and reporting controller in all that is written.
const MANAGER: &str = "policyjob";

/// What the chart tells the controller.
#[derive(Clone, Debug, clap::Args)]
pub struct ControllerSettings {
    /// The controller's own namespace
    #[arg(long, env = "POD_NAMESPACE")]
    pub namespace: String,
    /// The controller's own pod
    #[arg(long, env = "POD_NAME")]
    pub pod: String,
    /// The name of the controller's Deployment and Service, after which its other objects are named
    #[arg(long)]
    pub name: String,
    /// The image of workers and of the shuffle service
    #[arg(long)]
    pub image: String,
    #[arg(long, default_value = "IfNotPresent")]
    pub image_pull_policy: String,
    /// A namespace to run jobs in; without any, all of them
    #[arg(long = "watch")]
    pub watched: Vec<String>,
    /// A pod template, as JSON, to merge over the shuffle service's
    #[arg(long, default_value = "{}", value_parser = |text: &str| serde_json::from_str::<serde_json::Value>(text))]
    pub shuffle_template: serde_json::Value,
    /// The most bytes of blocks on one node
    #[arg(long, default_value = "20Gi", value_parser = crate::api::quantity::bytes)]
    pub shuffle_size: u64,
    /// The most bytes of one job's blocks on one node
    #[arg(long, default_value = "10Gi", value_parser = crate::api::quantity::bytes)]
    pub shuffle_job_size: u64,
    /// Where workers connect
    #[arg(long, default_value = "0.0.0.0:7070")]
    pub listen: SocketAddr,
    /// Where probes and metrics are served
    #[arg(long, default_value = "0.0.0.0:8080")]
    pub http: SocketAddr,
    #[command(flatten)]
    pub tuning: TuningArguments,
}

/// What the leader's tasks share.
struct Operator {
    client: Client,
    settings: ControllerSettings,
    leadership: Arc<Leadership>,
    metrics: Arc<Metrics>,
    caches: WatchCaches,
    shuffles: Shuffles,
    /// The certificate of the authority, for workers' pods.
    authority: String,
    /// Each running job's namespace and driver.
    hosts: Mutex<HashMap<JobUid, (String, Arc<DriverRuntime>)>>,
}

/// Runs until `stop`, or until this replica loses the lease. It must then exit, since its drivers are out of date.
pub async fn run(settings: ControllerSettings, stop: &CancellationToken) -> Result<()> {
    let client = Client::try_default().await.context("cannot reach the API server")?;
    let owner = daemon_set::owner(&client, &settings).await?;
    let (metrics, leadership) = (
        Arc::new(Metrics::new()),
        Arc::new(Leadership::new(client.clone(), &settings, owner.clone())),
    );
    let http = TcpListener::bind(settings.http)
        .await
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
    let (identity, authority) = (watch::Sender::new(credentials.identity()?), credentials.authority()?);
    let (caches, touched) = WatchCaches::start(&client, &settings.watched).await?;
    let shuffles = Shuffles::new(authority.clone(), identity.borrow().token_key.clone());
    let listener = TcpListener::bind(settings.listen)
        .await
        .context("cannot listen for workers")?;
    let operator = Arc::new(Operator {
        client,
        settings,
        leadership,
        metrics,
        caches,
        shuffles,
        authority,
        hosts: Mutex::default(),
    });
    tracing::info!("leading");
    tokio::select! {
        ended = policyjob_engine::driver::server::serve(listener, identity.subscribe(), operator.clone()) => ended.context("the worker server failed"),
        ended = secret::renew(&operator, &owner, &identity) => ended,
        ended = namespace::dispatch(operator.clone(), touched) => ended,
        () = daemon_set::keep(&operator, &owner) => Ok(()),
        () = shuffle::follow(&operator) => Ok(()),
        () = shuffle::sweep(&operator) => Ok(()),
    }
}
