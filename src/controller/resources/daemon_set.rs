//! Building the shuffle service's DaemonSet: the operator's defaults, then the chart's template, then what must always
//! hold.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use policyjob_protocol::tls::{CERTIFICATE, PRIVATE_KEY, TOKEN_KEY};
use serde_json::{Value, json};

use super::labels::SHUFFLE_LABEL;
use super::merge::merge;
use super::pod_template::{limit_variable, restricted};
use crate::api::canonical::fingerprint;
use crate::controller::ControllerSettings;

pub(crate) const SHUFFLE_PORT: u16 = 7071;
const CONTAINER: &str = "shuffle";
/// The volume is this much larger than the service may fill, so that it refuses shards before the kubelet would evict it.
const VOLUME_HEADROOM: u64 = 256 << 20;

pub fn build(settings: &ControllerSettings, owner: &OwnerReference, authority: &str) -> Value {
    let labels = json!({
        SHUFFLE_LABEL: settings.name,
        "app.kubernetes.io/name": "policyjob",
        "app.kubernetes.io/component": "shuffle",
    });
    let enforced = json!({
        "metadata": {"labels": labels, "annotations": {"policyjob.dev/authority": fingerprint(&authority)}},
        "spec": {"containers": [container(settings)], "volumes": volumes(settings)},
    });

    let mut template = restricted(CONTAINER, settings);
    let disk = json!({"requests": {"ephemeral-storage": volume_bytes(settings).to_string()}});
    merge(
        &mut template,
        &json!({"spec": {"containers": [{"name": CONTAINER, "resources": disk}]}}),
    );
    merge(&mut template, &settings.shuffle_template);
    merge(&mut template, &enforced);

    json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": settings.daemon_set_name(), "labels": labels, "ownerReferences": [owner]},
        "spec": {
            "selector": {"matchLabels": {SHUFFLE_LABEL: settings.name}},
            "template": template,
            // A change comes with a new controller, whose drivers make their blocks anew. So all pods may go at once,
            // and one that cannot be scheduled holds up no other.
            "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "100%"}},
        },
    })
}

fn container(settings: &ControllerSettings) -> Value {
    json!({
        "name": CONTAINER,
        "args": [
            "shuffle",
            "--listen", format!("[::]:{SHUFFLE_PORT}"),
            "--credentials", "/credentials",
            "--folder", "/blocks",
            "--size", settings.shuffle_size.to_string(),
            "--namespace-size", settings.shuffle_namespace_size().to_string(),
            "--job-size", settings.shuffle_job_size.to_string(),
        ],
        "env": [limit_variable("POLICYJOB_MEMORY", "limits.memory")],
        "ports": [{"name": "flight", "containerPort": SHUFFLE_PORT}],
        "readinessProbe": {
            "tcpSocket": {"port": SHUFFLE_PORT},
            "periodSeconds": 2,
            "timeoutSeconds": 2,
            "failureThreshold": 5,
        },
        "volumeMounts": [
            {"name": "credentials", "mountPath": "/credentials", "readOnly": true},
            {"name": "blocks", "mountPath": "/blocks"},
        ],
    })
}

fn volume_bytes(settings: &ControllerSettings) -> u64 {
    settings.shuffle_size + VOLUME_HEADROOM
}

fn volumes(settings: &ControllerSettings) -> Value {
    let items = [CERTIFICATE, PRIVATE_KEY, TOKEN_KEY].map(|key| json!({"key": key, "path": key}));
    json!([
        {"name": "credentials", "secret": {"secretName": settings.secret_name(), "items": items}},
        {"name": "blocks", "emptyDir": {"sizeLimit": volume_bytes(settings).to_string()}},
    ])
}
