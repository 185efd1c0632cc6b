//! `policyjob wait`: what `kubectl wait` cannot do, which is to wait for either Complete or Failed.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::watcher::watch_object;
use kube::{Api, Client, Config};

use super::{CommandError, note, summary};
use crate::api::job::PolicyJob;
use crate::api::status::PolicyJobStatus;
use crate::api::workers::Span;

/// How long the API server may fail to answer, once it has answered.
const OUTAGE: Duration = Duration::from_secs(120);
const READ_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct WaitArguments {
    /// The PolicyJob's name, alone or as pj/NAME
    #[arg(value_parser = job_name)]
    name: String,
    /// [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Give up after this long, such as 90s or 1h [default: never]
    #[arg(long, value_name = "T", value_parser = span)]
    timeout: Option<Duration>,
    /// Print the job's status as JSON, in place of the summary
    #[arg(long)]
    json: bool,
    /// [default: as kubectl finds it]
    #[arg(long)]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long)]
    context: Option<String>,
}

fn job_name(text: &str) -> Result<String, &'static str> {
    let (kind, name) = text.split_once('/').unwrap_or(("pj", text));
    let is_job = ["pj", "policyjob", "policyjobs"].contains(&kind.to_lowercase().trim_end_matches(".policyjob.dev"));
    if is_job {
        Ok(name.into())
    } else {
        Err("write a PolicyJob's name, alone or as pj/NAME")
    }
}

fn span(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .map(Duration::from_secs)
        .ok()
        .or_else(|| Span(text.into()).duration())
        .ok_or("write a length of time such as 90s or 1h")
}

async fn connect(arguments: &WaitArguments) -> anyhow::Result<(Api<DynamicObject>, String)> {
    let options = KubeConfigOptions {
        context: arguments.context.clone(),
        ..KubeConfigOptions::default()
    };
    let config = match (&arguments.kubeconfig, &arguments.context) {
        (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
        (None, Some(_)) => Config::from_kubeconfig(&options).await?,
        (None, None) => Config::infer().await?,
    };
    let namespace = arguments
        .namespace
        .clone()
        .unwrap_or_else(|| config.default_namespace.clone());
    Ok((
        Api::namespaced_with(
            Client::try_from(config)?,
            &namespace,
            &ApiResource::erase::<PolicyJob>(&()),
        ),
        namespace,
    ))
}

fn describe(status: &PolicyJobStatus) -> String {
    let Some(phase) = status.phase else {
        return "the controller has not seen this generation yet; if that lasts, check that it is running and watches this namespace".into();
    };
    let ready = status.condition("Ready").filter(|ready| ready.reason != "Running");
    let detail = ready
        .map(|ready| ready.message.clone())
        .or_else(|| status.stage.clone());
    format!("{phase:?}: {}", detail.unwrap_or_default())
}

/// Takes a job's status, if it is about the current generation, shows any news, and says whether the job has ended.
fn update(status: &mut PolicyJobStatus, shown: &mut String, job: &DynamicObject) -> bool {
    let stored = serde_json::from_value::<PolicyJobStatus>(job.data["status"].clone()).ok();
    *status = stored
        .filter(|status| status.observed_generation == job.metadata.generation)
        .unwrap_or_default();
    if !status.is_finished() && std::mem::replace(shown, describe(status)) != *shown {
        note(&shown);
    }
    status.is_finished()
}

/// Follows the job until its current generation ends, and keeps the newest status in `status`.
async fn follow(
    api: &Api<DynamicObject>,
    name: &str,
    namespace: &str,
    status: &mut PolicyJobStatus,
) -> Result<(), CommandError> {
    let mut states = std::pin::pin!(watch_object(api.clone(), name));
    let (mut found, mut failing_since, mut shown) = (false, None, String::new());
    loop {
        // Only a watch is sure to see the last state before a deletion. A read serves whoever may not watch.
        let (job, pause) = match states.next().await {
            Some(Ok(job)) => (Ok(job), Duration::ZERO),
            _ => (api.get_opt(name).await, READ_INTERVAL),
        };
        match job {
            Ok(Some(job)) if update(status, &mut shown, &job) => return Ok(()),
            Ok(Some(_)) => (found, failing_since) = (true, None),
            Ok(None) if found => {
                return Err(CommandError::Job(anyhow!(
                    "PolicyJob {name:?} was deleted before it ended"
                )));
            }
            Ok(None) => {
                return Err(CommandError::Usage(anyhow!(
                    "there is no PolicyJob {name:?} in namespace {namespace:?}"
                )));
            }
            Err(_) if found && failing_since.get_or_insert_with(Instant::now).elapsed() < OUTAGE => {}
            Err(error) => return Err(CommandError::Usage(anyhow!("cannot read PolicyJob {name:?}: {error}"))),
        }
        tokio::time::sleep(pause).await;
    }
}

pub async fn wait(arguments: WaitArguments) -> Result<(), CommandError> {
    let (api, namespace) = connect(&arguments)
        .await
        .context("cannot find the cluster")
        .map_err(CommandError::Usage)?;
    let (name, mut status) = (&arguments.name, PolicyJobStatus::default());
    // Even the shortest timeout leaves time for one look.
    let limit = arguments
        .timeout
        .map_or(Duration::MAX, |limit| limit.max(Duration::from_secs(1)));
    match tokio::time::timeout(limit, follow(&api, name, &namespace, &mut status)).await {
        Ok(ended) => ended.and_then(|()| summary::conclude(name, &status, arguments.json)),
        Err(_) => {
            summary::conclude(name, &status, arguments.json)?;
            Err(CommandError::Timeout(anyhow!(
                "timed out waiting for {name}: {}",
                describe(&status)
            )))
        }
    }
}
