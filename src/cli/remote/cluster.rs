//! The flags by which a command finds a cluster and a namespace, as kubectl does.

use std::path::PathBuf;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use crate::cli::CommandError;

#[derive(clap::Args)]
pub(crate) struct ClusterArguments {
    /// [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// [default: as kubectl finds it]
    #[arg(long)]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long)]
    context: Option<String>,
}

impl ClusterArguments {
    /// A client whose default namespace is the one that is meant.
    pub async fn connect(&self) -> Result<Client, CommandError> {
        let client = self.client().await.context("cannot find the cluster");
        client.map_err(CommandError::Usage)
    }

    async fn client(&self) -> anyhow::Result<Client> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        };
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        Ok(Client::try_from(config)?)
    }
}
