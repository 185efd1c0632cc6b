//! Building a job's worker pod: the operator's defaults, then the job's template, then what must always hold.

use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use policyjob_learn::{Invalid, refuse};
use serde_json::{Value, json};

use super::ControllerSettings;
use super::command::JobUid;
use super::merge::{first_dropped, merge};
use super::volumes::check_references;
use crate::api::canonical::fingerprint;
use crate::api::job::PolicyJobSpec;
use crate::api::workers::CONTAINER;

const JOB_LABEL: &str = "policyjob.dev/job";
pub const JOB_UID_LABEL: &str = "policyjob.dev/job-uid";
/// A hash of all that a pod was built from. A pod with another is replaced.
pub const REVISION_LABEL: &str = "policyjob.dev/revision";

/// The audience of a worker's token. Neither the API server nor any other service takes a token for it.
pub const AUDIENCE: &str = "policyjob.dev";
const TOKEN_FOLDER: &str = "/var/run/secrets/policyjob.dev";

/// The job that a pod claims to work for.
pub fn job_of(pod: &Pod) -> JobUid {
    JobUid::new(pod.labels().get(JOB_UID_LABEL).map(String::as_str))
}

/// A name that fits `limit` characters, with a hash in place of what was cut.
fn shortened(name: &str, limit: usize) -> String {
    match name.get(..limit - 11).filter(|_| name.len() > limit) {
        Some(start) => format!("{}-{}", start.trim_end_matches(['.', '-']), fingerprint(&name)),
        None => name.into(),
    }
}

/// A pod template with one container that passes the `restricted` Pod Security level.
pub fn restricted(container: &str, settings: &ControllerSettings) -> Value {
    json!({"spec": {
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 10,
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": container,
            "image": settings.image,
            "imagePullPolicy": settings.image_pull_policy,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        }],
    }})
}

/// An environment variable with one of the container's limits, or with the node's capacity if it has none.
pub fn limit_variable(name: &str, resource: &str) -> Value {
    json!({"name": name, "valueFrom": {"resourceFieldRef": {"resource": resource}}})
}

pub fn worker(
    job: &ObjectMeta,
    spec: &PolicyJobSpec,
    settings: &ControllerSettings,
    authority: &str,
) -> Result<Pod, Invalid> {
    let (name, uid) = (
        job.name.as_deref().unwrap_or_default(),
        job.uid.as_deref().unwrap_or_default(),
    );
    let one = json!({"cpu": "1", "memory": "1Gi"});
    let mut resources = spec
        .workers()
        .resources
        .as_ref()
        .map_or(json!({"requests": one, "limits": one}), |set| json!(set));
    crate::api::canonical::drop_nulls(&mut resources);
    let mut pod = restricted(CONTAINER, settings);
    merge(&mut pod, spec.workers().template.as_ref().unwrap_or(&json!({})));
    let enforced = json!({
        "metadata": {"labels": {"app.kubernetes.io/name": "policyjob", "app.kubernetes.io/component": "worker", JOB_LABEL: shortened(name, 63), JOB_UID_LABEL: uid}},
        "spec": {
            "restartPolicy": "Never",
            "containers": [{
                "name": CONTAINER,
                "image": settings.image,
                "args": [
                    "worker", "--job", uid, "--token-file", format!("{TOKEN_FOLDER}/token"),
                    "--driver", format!("{}.{}.svc:{}", settings.name, settings.namespace, settings.listen.port()),
                ],
                "resources": resources,
                "env": [
                    {"name": "POLICYJOB_AUTHORITY", "value": authority},
                    limit_variable("POLICYJOB_CPUS", "limits.cpu"),
                    limit_variable("POLICYJOB_MEMORY", "limits.memory"),
                ],
                "volumeMounts": [{"name": "policyjob-token", "mountPath": TOKEN_FOLDER, "readOnly": true}],
            }],
            "volumes": [{"name": "policyjob-token", "projected": {"sources": [{"serviceAccountToken": {"audience": AUDIENCE, "path": "token"}}]}}],
        },
    });
    merge(&mut pod, &enforced);
    let template: PodTemplateSpec =
        serde_json::from_value(pod.clone()).map_err(|error| Invalid(format!("workers.template: {error}")))?;
    if let Some(path) = first_dropped(&pod, &json!(template)) {
        refuse!("workers.template{path}: a pod has no such field");
    }
    template.spec.iter().try_for_each(check_references)?;
    let ObjectMeta {
        labels, annotations, ..
    } = template.metadata.unwrap_or_default();
    let mut labels = labels.unwrap_or_default();
    labels.insert(REVISION_LABEL.into(), fingerprint(&pod));
    let owner =
        json!({"apiVersion": "policyjob.dev/v1", "kind": "PolicyJob", "name": name, "uid": uid, "controller": true});
    let metadata = ObjectMeta {
        generate_name: Some(format!("{}-worker-", shortened(name, 50))),
        namespace: job.namespace.clone(),
        labels: Some(labels),
        annotations,
        owner_references: serde_json::from_value(json!([owner])).ok(),
        ..ObjectMeta::default()
    };
    Ok(Pod {
        metadata,
        spec: template.spec,
        status: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controller::tenant::tests::{settings, spec};

    fn build(name: &str, template: Value) -> Result<Pod, Invalid> {
        let job = ObjectMeta {
            name: Some(name.into()),
            uid: Some("u1".into()),
            ..ObjectMeta::default()
        };
        worker(
            &job,
            &crate::api::check::spec(spec(json!({"workers": {"template": template}})))?,
            &settings(),
            "CA",
        )
    }

    #[test]
    fn a_template_adds_to_the_pod_but_cannot_undo_the_operators_part() {
        let env =
            json!([{"name": "POLICYJOB_AUTHORITY", "value": "mine"}, {"name": "AWS_REGION", "value": "eu-west-1"}]);
        let template = json!({
            "metadata": {"name": "mine", "labels": {"team": "crm", JOB_UID_LABEL: "other"}},
            "spec": {"restartPolicy": "Always", "containers": [{"name": "proxy", "image": "mesh"}, {"name": "worker", "env": env}]},
        });
        let pod = json!(build("spring", template).unwrap());
        assert_eq!(
            [
                &pod["metadata"]["labels"]["team"],
                &pod["metadata"]["labels"][JOB_UID_LABEL]
            ],
            ["crm", "u1"]
        );
        assert_eq!(
            [&pod["metadata"]["name"], &pod["spec"]["restartPolicy"]],
            [&Value::Null, &json!("Never")]
        );
        let containers = &pod["spec"]["containers"];
        assert_eq!(
            [
                &containers[0]["env"][0]["value"],
                &containers[0]["env"][1]["value"],
                &containers[1]["image"]
            ],
            ["CA", "eu-west-1", "mesh"]
        );
    }

    #[test]
    fn a_misspelt_template_field_is_refused() {
        let refusal = build(
            "spring",
            json!({"spec": {"containers": [{"name": "worker", "volumeMount": []}]}}),
        )
        .unwrap_err();
        assert_eq!(
            refusal.0,
            "workers.template.spec.containers[0].volumeMount: a pod has no such field"
        );
    }

    #[test]
    fn a_misnamed_container_or_volume_is_named() {
        let refusal = |name: &str, volume: &str| {
            let container = json!({"name": name, "volumeMounts": [{"name": volume, "mountPath": "/data"}]});
            build(
                "spring",
                json!({"spec": {"containers": [container], "volumes": [{"name": "data"}]}}),
            )
            .unwrap_err()
            .0
        };
        assert!(refusal("main", "data").ends_with("the worker's own container is named \"worker\""));
        assert!(refusal("worker", "dat").ends_with("no volume \"dat\" to mount\n  did you mean \"data\"?"));
    }

    #[test]
    fn long_names_fit_a_label_and_stay_distinct() {
        let label = |end: &str| {
            build(&format!("{}{end}", "a.".repeat(100)), json!({}))
                .unwrap()
                .metadata
                .labels
                .unwrap()[JOB_LABEL]
                .clone()
        };
        assert!(label("x").len() <= 63 && label("x") != label("y") && !label("x").contains(".-"));
    }
}
