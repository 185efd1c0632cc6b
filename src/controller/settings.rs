//! The controller's command line, and the names of objects that follow from it.

use std::net::SocketAddr;

use clap::Parser;

use crate::api::quantity;
use crate::tuning::TuningArguments;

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
    pub(crate) image_pull_policy: String,
    /// A namespace to run jobs in; without any, all of them
    #[arg(long = "watch")]
    pub(crate) watched: Vec<String>,
    /// A pod template, as JSON, to merge over the shuffle service's
    #[arg(long, default_value = "{}", value_parser = |text: &str| serde_json::from_str::<serde_json::Value>(text))]
    pub(crate) shuffle_template: serde_json::Value,
    /// The most bytes of blocks on one node
    #[arg(long, default_value = "20Gi", value_parser = quantity::bytes)]
    pub(crate) shuffle_size: u64,
    /// The most bytes of one namespace's blocks on one node [default: half of all, or one job's if that is more]
    #[arg(long, value_parser = quantity::bytes)]
    shuffle_namespace_size: Option<u64>,
    /// The most bytes of one job's blocks on one node
    #[arg(long, default_value = "10Gi", value_parser = quantity::bytes)]
    pub(crate) shuffle_job_size: u64,
    /// Where workers connect
    #[arg(long, default_value = "[::]:7070")]
    pub(crate) listen: SocketAddr,
    /// Where probes and metrics are served
    #[arg(long, default_value = "[::]:8080")]
    pub http: SocketAddr,
    #[command(flatten)]
    pub tuning: TuningArguments,
}

impl ControllerSettings {
    /// Settings for building pods that will never be created.
    pub(crate) fn placeholder() -> Self {
        #[derive(Parser)]
        struct OnlySettings {
            #[command(flatten)]
            settings: ControllerSettings,
        }
        let arguments = [
            "controller",
            "--namespace=system",
            "--pod=p",
            "--name=policyjob",
            "--image=policyjob:1",
        ];
        OnlySettings::parse_from(arguments).settings
    }

    /// A namespace that has the operator to itself may take all.
    pub(crate) fn shuffle_namespace_size(&self) -> u64 {
        self.shuffle_namespace_size.unwrap_or(match self.watched.len() {
            1 => self.shuffle_size,
            _ => self.shuffle_job_size.max(self.shuffle_size / 2),
        })
    }

    pub(crate) fn secret_name(&self) -> String {
        format!("{}-credentials", self.name)
    }

    pub(crate) fn daemon_set_name(&self) -> String {
        format!("{}-shuffle", self.name)
    }
}
