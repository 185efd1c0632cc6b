//! `policyjob wait`: what `kubectl wait` cannot do, which is to wait for either Complete or Failed.

use std::time::{Duration, Instant};

use anyhow::anyhow;
use futures::StreamExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::watch_object;
use kube::{Api, Client};

use super::cluster::ClusterArguments;
use crate::api::job::job_resource;
use crate::api::status::PolicyJobStatus;
use crate::api::workers::Span;
use crate::cli::summary::{self, ResultStyle};
use crate::cli::{CommandError, note};

/// How long the API server may fail to answer, once it has answered.
const MAX_OUTAGE: Duration = Duration::from_secs(120);
/// How often the job is read where it cannot be watched.
const READ_INTERVAL: Duration = Duration::from_millis(500);
/// Even the shortest timeout leaves time for one look.
const MIN_TIMEOUT: Duration = Duration::from_secs(1);

/// What kubectl takes for a PolicyJob's kind, each also with the API group after it.
const KIND_NAMES: [&str; 3] = ["pj", "policyjob", "policyjobs"];

#[derive(clap::Args)]
pub(crate) struct WaitArguments {
    /// The PolicyJob's name, alone or as pj/NAME
    #[arg(value_parser = parse_job_name)]
    name: String,
    /// Give up after this long, such as 90s or 1h [default: never]
    #[arg(long, value_name = "T", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// Print the job's status as JSON, in place of the summary
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cluster: ClusterArguments,
}

fn parse_job_name(text: &str) -> Result<String, &'static str> {
    let Some((kind, name)) = text.split_once('/') else {
        return Ok(text.into());
    };
    let kind = kind.to_lowercase();
    if KIND_NAMES.contains(&kind.trim_end_matches(".policyjob.dev")) {
        Ok(name.into())
    } else {
        Err("write a PolicyJob's name, alone or as pj/NAME")
    }
}

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    if let Ok(seconds) = text.parse() {
        return Ok(Duration::from_secs(seconds));
    }
    Span(text.into())
        .duration()
        .ok_or("write a length of time such as 90s or 1h")
}

pub async fn wait(arguments: WaitArguments) -> Result<(), CommandError> {
    let mut follower = JobFollower::new(arguments.cluster.connect().await?, &arguments.name);
    let name = &arguments.name;
    let style = if arguments.json {
        ResultStyle::Json
    } else {
        ResultStyle::Summary
    };
    let timeout = arguments.timeout.unwrap_or(Duration::MAX).max(MIN_TIMEOUT);

    let Ok(followed) = tokio::time::timeout(timeout, follower.follow()).await else {
        summary::conclude(name, &follower.status, style)?;
        let progress = describe_progress(&follower.status);
        return Err(CommandError::Timeout(anyhow!(
            "timed out waiting for {name}: {progress}"
        )));
    };
    followed?;
    summary::conclude(name, &follower.status, style)
}

fn describe_progress(status: &PolicyJobStatus) -> String {
    let Some(phase) = status.phase else {
        return "the controller has not seen this generation yet; if that lasts, check that it is running and watches \
                this namespace"
            .into();
    };
    let detail = match status.condition("Ready") {
        Some(ready) if ready.reason != "Running" => ready.message.as_str(),
        _ => status.stage.as_deref().unwrap_or_default(),
    };
    format!("{phase:?}: {detail}")
}

/// Follows one job on a cluster.
struct JobFollower {
    api: Api<DynamicObject>,
    name: String,
    namespace: String,
    /// The newest status, or an empty one if that is not about the job's current generation.
    status: PolicyJobStatus,
    /// The last line of progress that was shown.
    shown: String,
}

impl JobFollower {
    fn new(client: Client, name: &str) -> Self {
        Self {
            name: name.into(),
            namespace: client.default_namespace().into(),
            api: Api::default_namespaced_with(client, &job_resource()),
            status: PolicyJobStatus::default(),
            shown: String::new(),
        }
    }

    /// Returns when the job's current generation has ended.
    async fn follow(&mut self) -> Result<(), CommandError> {
        let name = self.name.clone();
        let mut states = std::pin::pin!(watch_object(self.api.clone(), &name));
        let mut was_found = false;
        let mut failing_since = None;

        loop {
            // Only a watch is sure to see the last state before a deletion. A read serves whoever may not watch.
            let (job, pause) = match states.next().await {
                Some(Ok(job)) => (Ok(job), Duration::ZERO),
                _ => (self.api.get_opt(&name).await, READ_INTERVAL),
            };

            match job {
                Ok(Some(job)) => {
                    self.status = current_status(&job);
                    if self.status.is_finished() {
                        return Ok(());
                    }
                    self.show_news();
                    was_found = true;
                    failing_since = None;
                }
                Ok(None) if was_found => {
                    return Err(CommandError::Job(anyhow!(
                        "PolicyJob {name:?} was deleted before it ended"
                    )));
                }
                Ok(None) => {
                    let error = anyhow!(
                        "there is no PolicyJob {name:?} in namespace {:?}; kubectl get pj lists them, a schedule's too",
                        self.namespace
                    );
                    return Err(CommandError::Usage(error));
                }
                Err(error) => {
                    let outage = failing_since.get_or_insert_with(Instant::now).elapsed();
                    if !was_found || outage >= MAX_OUTAGE {
                        return Err(CommandError::Usage(anyhow!("cannot read PolicyJob {name:?}: {error}")));
                    }
                }
            }
            tokio::time::sleep(pause).await;
        }
    }

    fn show_news(&mut self) {
        let progress = describe_progress(&self.status);
        if progress != self.shown {
            note(&progress);
            self.shown = progress;
        }
    }
}

/// A job's status if it is about the current generation, and else an empty one.
fn current_status(job: &DynamicObject) -> PolicyJobStatus {
    match serde_json::from_value::<PolicyJobStatus>(job.data["status"].clone()) {
        Ok(status) if status.observed_generation == job.metadata.generation => status,
        _ => PolicyJobStatus::default(),
    }
}
