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

use crate::controller::{ControllerSettings, Operator};

/// How often the certificates are checked.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);

/// The stored credentials, after making or renewing what is needed.
pub(crate) async fn ensure(
    client: &Client,
    settings: &ControllerSettings,
    owner: &OwnerReference,
) -> Result<Credentials> {
    let api = Api::<Secret>::namespaced(client.clone(), &settings.namespace);
    let name = settings.secret_name();
    let found = api.get_opt(&name).await?;
    let exists = found.is_some();
    let mut secret = found.unwrap_or_default();

    let stored = read_credentials(&secret);
    let renewed = stored.renewed(jiff::Timestamp::now())?;
    let owners = Some(vec![owner.clone()]);
    if renewed == stored && secret.metadata.owner_references == owners {
        return Ok(renewed);
    }

    secret.metadata.name = Some(name.clone());
    secret.metadata.owner_references = owners;
    write_credentials(&mut secret, &renewed);
    if exists {
        api.replace(&name, &PostParams::default(), &secret).await?;
    } else {
        api.create(&PostParams::default(), &secret).await?;
    }
    tracing::info!("renewed the operator's certificates");
    Ok(renewed)
}

fn read_credentials(secret: &Secret) -> Credentials {
    let entries = secret.data.iter().flatten();
    let texts = entries.map(|(key, ByteString(bytes))| (key.clone(), String::from_utf8_lossy(bytes).into()));
    Credentials(texts.collect())
}

fn write_credentials(secret: &mut Secret, Credentials(texts): &Credentials) {
    let entries = texts
        .iter()
        .map(|(key, text)| (key.clone(), ByteString(text.clone().into())));
    secret.data = Some(entries.collect());
}

/// Keeps the certificate fresh. A new authority ends the controller, whose successor replaces the pods that trust the old.
pub(crate) async fn renew(
    operator: &Operator,
    owner: &OwnerReference,
    identity: &watch::Sender<Identity>,
) -> Result<()> {
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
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
