//! The Secret that holds the operator's credentials. It is the only Secret that the controller may read.

use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::PostParams;
use kube::{Api, Client};
use policyjob_protocol::certificates::Credentials;
use policyjob_protocol::tls::Identity;
use tokio::sync::watch;

use super::{ControllerSettings, Operator};

pub fn name(settings: &ControllerSettings) -> String {
    format!("{}-credentials", settings.name)
}

/// The stored credentials, after making or renewing what is needed.
pub async fn ensure(client: &Client, settings: &ControllerSettings, owner: &OwnerReference) -> Result<Credentials> {
    let (api, name) = (
        Api::<Secret>::namespaced(client.clone(), &settings.namespace),
        name(settings),
    );
    let found = api.get_opt(&name).await?;
    let (exists, mut secret) = (found.is_some(), found.unwrap_or_default());
    let parts = secret
        .data
        .iter()
        .flatten()
        .map(|(name, part)| (name.clone(), String::from_utf8_lossy(&part.0).into()));
    let stored = Credentials(parts.collect());
    let (renewed, owners) = (stored.renewed(jiff::Timestamp::now())?, Some(vec![owner.clone()]));
    if renewed != stored || secret.metadata.owner_references != owners {
        (secret.metadata.name, secret.metadata.owner_references) = (Some(name.clone()), owners);
        secret.data = Some(
            renewed
                .0
                .iter()
                .map(|(name, part)| (name.clone(), ByteString(part.clone().into())))
                .collect(),
        );
        let params = PostParams::default();
        if exists {
            api.replace(&name, &params, &secret).await
        } else {
            api.create(&params, &secret).await
        }?;
        tracing::info!("renewed the operator's certificates");
    }
    Ok(renewed)
}

/// Keeps the certificate fresh. A new authority ends the controller, whose successor replaces the pods that trust the old.
pub async fn renew(operator: &Operator, owner: &OwnerReference, identity: &watch::Sender<Identity>) -> Result<()> {
    loop {
        tokio::time::sleep(Duration::from_secs(30)).await;
        ensure!(operator.leadership.holds(), "the lease was lost");
        match ensure(&operator.client, &operator.settings, owner).await {
            Ok(credentials) => {
                ensure!(
                    credentials.authority()? == operator.authority,
                    "the operator's certificate authority changed"
                );
                identity.send_replace(credentials.identity()?);
            }
            Err(error) => tracing::warn!(%error, "cannot check the operator's certificates"),
        }
    }
}
