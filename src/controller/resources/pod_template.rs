//! What the pods of workers and of the shuffle service have in common.

use serde_json::{Value, json};

use crate::controller::ControllerSettings;

/// A pod template with one container that passes the `restricted` Pod Security level.
pub(crate) fn restricted(container: &str, settings: &ControllerSettings) -> Value {
    json!({"spec": {
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "terminationGracePeriodSeconds": 10,
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": container,
            "image": settings.image,
            "imagePullPolicy": settings.image_pull_policy,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
        }],
    }})
}

/// An environment variable with one of the container's limits, or with the node's capacity if it has none.
pub(crate) fn limit_variable(name: &str, resource: &str) -> Value {
    json!({"name": name, "valueFrom": {"resourceFieldRef": {"resource": resource}}})
}
