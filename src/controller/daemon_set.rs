//! The shuffle service's DaemonSet, which the controller deploys and puts back if it is changed or deleted.

use std::time::Duration;

use anyhow::Context;
use futures::StreamExt;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde_json::{Value, json};

use super::merge::merge;
use super::{ControllerSettings, MANAGER, Operator, pods, secret};
use crate::api::canonical::fingerprint;

pub const PORT: u16 = 7071;
/// The label of the service's pods, whose value is the operator's name.
pub const LABEL: &str = "policyjob.dev/shuffle";

/// The controller's own Deployment. What it owns goes when the chart is uninstalled.
pub async fn owner(client: &Client, settings: &ControllerSettings) -> anyhow::Result<OwnerReference> {
    let deployment = Api::<Deployment>::namespaced(client.clone(), &settings.namespace)
        .get(&settings.name)
        .await;
    deployment
        .context("cannot read the controller's own Deployment")?
        .owner_ref(&())
        .context("the controller's Deployment has no UID")
}

fn name(settings: &ControllerSettings) -> String {
    format!("{}-shuffle", settings.name)
}

fn build(settings: &ControllerSettings, owner: &OwnerReference, authority: &str) -> Value {
    let labels =
        json!({LABEL: settings.name, "app.kubernetes.io/name": "policyjob", "app.kubernetes.io/component": "shuffle"});
    let served = [
        policyjob_protocol::tls::CERTIFICATE,
        policyjob_protocol::tls::PRIVATE_KEY,
        policyjob_protocol::tls::TOKEN_KEY,
    ];
    let mut template = pods::restricted("shuffle", settings);
    let ours = json!({
        "metadata": {"labels": labels, "annotations": {"policyjob.dev/authority": fingerprint(&authority)}},
        "spec": {
            "containers": [{
                "name": "shuffle",
                "args": [
                    "shuffle", "--listen", format!("0.0.0.0:{PORT}"), "--credentials", "/credentials", "--folder", "/blocks",
                    "--size", settings.shuffle_size.to_string(), "--job-size", settings.shuffle_job_size.to_string(),
                ],
                "env": [pods::limit_variable("POLICYJOB_MEMORY", "limits.memory")],
                "ports": [{"name": "flight", "containerPort": PORT}],
                "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 2, "timeoutSeconds": 2, "failureThreshold": 5},
                "volumeMounts": [{"name": "credentials", "mountPath": "/credentials", "readOnly": true}, {"name": "blocks", "mountPath": "/blocks"}],
            }],
            "volumes": [
                {"name": "credentials", "secret": {"secretName": secret::name(settings), "items": served.map(|key| json!({"key": key, "path": key}))}},
                // The service refuses blocks before the kubelet would evict it.
                {"name": "blocks", "emptyDir": {"sizeLimit": (settings.shuffle_size + (256 << 20)).to_string()}},
            ],
        },
    });
    merge(&mut template, &settings.shuffle_template);
    merge(&mut template, &ours);
    json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name(settings), "labels": labels, "ownerReferences": [owner]},
        "spec": {"selector": {"matchLabels": {LABEL: settings.name}}, "template": template},
    })
}

/// Applies the DaemonSet after each change to it, and now and then. An apply that changes nothing is no change.
pub async fn keep(operator: &Operator, owner: &OwnerReference) {
    let Operator { client, settings, .. } = operator;
    let (api, name) = (
        Api::<DaemonSet>::namespaced(client.clone(), &settings.namespace),
        name(settings),
    );
    let wanted = Patch::Apply(build(settings, owner, &operator.authority));
    let mut changes = watcher(
        api.clone(),
        watcher::Config::default().fields(&format!("metadata.name={name}")),
    )
    .default_backoff()
    .boxed();
    loop {
        if operator.leadership.holds()
            && let Err(error) = api.patch(&name, &PatchParams::apply(MANAGER).force(), &wanted).await
        {
            tracing::error!(%error, "cannot apply the shuffle DaemonSet");
        }
        let _ = tokio::time::timeout(Duration::from_secs(30), changes.next()).await;
    }
}
