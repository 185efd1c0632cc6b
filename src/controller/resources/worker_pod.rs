//! Building a job's worker pod: the operator's defaults, then the pool's and the job's, and then what must always hold.

use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use policyjob_learn::{Invalid, refuse};
use policyjob_worker::runtime::pool::ARENAS_VARIABLE;
use serde_json::{Value, json};

use super::labels::{JOB_LABEL, JOB_UID_LABEL, REVISION_LABEL};
use super::merge::merge;
use super::pod_template::{limit_variable, restricted};
use crate::api::API_VERSION;
use crate::api::canonical::{drop_nulls, fingerprint};
use crate::api::names::{MAX_LABEL_LENGTH, queue_labels, shortened};
use crate::api::workers::{CONTAINER, WorkerDefaults, WorkersSpec};
use crate::controller::ControllerSettings;

/// The audience of a worker's token. Neither the API server nor any other service takes a token for it.
pub(crate) const AUDIENCE: &str = "policyjob.dev";
const TOKEN_FOLDER: &str = "/var/run/secrets/policyjob.dev";
const TOKEN_VOLUME: &str = "policyjob-token";

/// Where a worker puts the blocks that do not fit its memory.
const SPILL_FOLDER: &str = "/var/lib/policyjob.dev";
const SPILL_VOLUME: &str = "policyjob-spill";

/// Leaves room in a pod's name for `-worker-` and the five characters that the API server adds.
const MAX_NAME_PREFIX: usize = 50;

pub fn build(
    job: &ObjectMeta,
    workers: &WorkersSpec,
    defaults: &WorkerDefaults,
    settings: &ControllerSettings,
    authority: &str,
) -> Result<Pod, Invalid> {
    let owner = OwnerReference {
        api_version: API_VERSION.into(),
        kind: "PolicyJob".into(),
        name: job.name.clone().unwrap_or_default(),
        uid: job.uid.clone().unwrap_or_default(),
        controller: Some(true),
        block_owner_deletion: None,
    };

    let mut merged = restricted(CONTAINER, settings);
    let spill_volume = json!({"spec": {
        "containers": [{"name": CONTAINER, "volumeMounts": [{"name": SPILL_VOLUME, "mountPath": SPILL_FOLDER}]}],
        "volumes": [{"name": SPILL_VOLUME, "emptyDir": {}}],
    }});
    merge(&mut merged, &spill_volume);
    if let Some(template) = &defaults.template {
        merge(&mut merged, template);
    }
    merge(&mut merged, &json!({"metadata": {"labels": queue_labels(job)}}));
    if let Some(template) = &workers.template {
        merge(&mut merged, template);
    }
    merge(
        &mut merged,
        &enforced(&owner, resources(workers, defaults), settings, authority),
    );
    let template = parse_template(&merged)?;

    let ObjectMeta {
        labels, annotations, ..
    } = template.metadata.unwrap_or_default();
    let mut labels = labels.unwrap_or_default();
    labels.insert(REVISION_LABEL.into(), fingerprint(&merged));
    let metadata = ObjectMeta {
        generate_name: Some(format!("{}-worker-", shortened(&owner.name, MAX_NAME_PREFIX))),
        namespace: job.namespace.clone(),
        labels: Some(labels),
        annotations,
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    };
    Ok(Pod {
        metadata,
        spec: template.spec,
        status: None,
    })
}

/// The part of the pod that no template can change.
fn enforced(job: &OwnerReference, resources: Value, settings: &ControllerSettings, authority: &str) -> Value {
    let driver = format!(
        "{}.{}.svc:{}",
        settings.name,
        settings.namespace,
        settings.listen.port()
    );
    let token_file = format!("{TOKEN_FOLDER}/token");
    let mut arguments = vec!["worker", "--job", &job.uid, "--token-file", &token_file];
    arguments.extend(["--folder", SPILL_FOLDER, "--driver", &driver]);
    if resources["limits"]["memory"].is_null() {
        arguments.push("--shares-memory");
    }
    json!({
        "metadata": {"labels": {
            "app.kubernetes.io/name": "policyjob",
            "app.kubernetes.io/component": "worker",
            JOB_LABEL: shortened(&job.name, MAX_LABEL_LENGTH),
            JOB_UID_LABEL: job.uid,
        }},
        "spec": {
            "restartPolicy": "Never",
            "containers": [{
                "name": CONTAINER,
                "image": settings.image,
                "args": arguments,
                "resources": resources,
                "env": [
                    {"name": "POLICYJOB_AUTHORITY", "value": authority},
                    limit_variable("POLICYJOB_CPUS", "limits.cpu"),
                    limit_variable("POLICYJOB_MEMORY", "limits.memory"),
                    limit_variable(ARENAS_VARIABLE, "limits.cpu"),
                ],
                "volumeMounts": [{"name": TOKEN_VOLUME, "mountPath": TOKEN_FOLDER, "readOnly": true}],
            }],
            "volumes": [{
                "name": TOKEN_VOLUME,
                "projected": {"sources": [{"serviceAccountToken": {"audience": AUDIENCE, "path": "token"}}]},
            }],
        },
    })
}

fn resources(workers: &WorkersSpec, defaults: &WorkerDefaults) -> Value {
    if workers.resources.is_none() && defaults.resources.is_none() {
        let default = json!({"cpu": "1", "memory": "1Gi"});
        return json!({"requests": default, "limits": default});
    }
    let mut resources = json!({});
    for layer in defaults.resources.iter().chain(&workers.resources) {
        let mut layer = json!(layer);
        drop_nulls(&mut layer);
        merge(&mut resources, &layer);
    }
    resources
}

fn parse_template(merged: &Value) -> Result<PodTemplateSpec, Invalid> {
    let template: PodTemplateSpec =
        serde_json::from_value(merged.clone()).map_err(|error| Invalid(format!("workers.template: {error}")))?;
    if let Some(path) = first_unknown_field(merged, &json!(template)) {
        refuse!("workers.template{path}: a pod has no such field");
    }
    let mut containers = template.spec.iter().flat_map(|pod| &pod.containers);
    if let Some(container) = containers.find(|container| container.image.is_none()) {
        refuse!(
            "workers.template: container {:?} has no image; the worker's own container is named {CONTAINER:?}",
            container.name
        );
    }
    Ok(template)
}

/// The path of a field that `written` sets and `parsed` lacks.
fn first_unknown_field(written: &Value, parsed: &Value) -> Option<String> {
    match written {
        Value::Object(fields) => fields.iter().find_map(|(name, field)| {
            let rest = match parsed.get(name) {
                Some(parsed) => first_unknown_field(field, parsed)?,
                None => String::new(),
            };
            Some(format!(".{name}{rest}"))
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            let rest = first_unknown_field(item, &parsed[index])?;
            Some(format!("[{index}]{rest}"))
        }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::check;
    use crate::controller::fixtures::spec;
    use crate::controller::resources::volumes::check_mounts;

    fn pod_for(name: &str, template: Value) -> Result<Pod, Invalid> {
        let job = ObjectMeta {
            name: Some(name.into()),
            uid: Some("u1".into()),
            ..ObjectMeta::default()
        };
        let spec = check::spec(spec(json!({"workers": {"template": template}})))?;
        let settings = ControllerSettings::placeholder();
        let pod = build(&job, spec.workers(), &WorkerDefaults::default(), &settings, "CA")?;
        check_mounts(pod.spec.as_ref().unwrap())?;
        Ok(pod)
    }

    #[test]
    fn a_template_adds_to_the_pod_but_cannot_undo_the_operators_part() {
        let env =
            json!([{"name": "POLICYJOB_AUTHORITY", "value": "mine"}, {"name": "AWS_REGION", "value": "eu-west-1"}]);
        let template = json!({
            "metadata": {"name": "mine", "labels": {"team": "crm", JOB_UID_LABEL: "other"}},
            "spec": {"restartPolicy": "Always", "containers": [{"name": "proxy", "image": "mesh"}, {"name": "worker", "env": env}]},
        });
        let pod = json!(pod_for("spring", template).unwrap());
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
    fn a_template_may_give_the_spill_volume_another_source() {
        let volume = json!({"name": SPILL_VOLUME, "emptyDir": {"sizeLimit": "50Gi"}});
        let pod = json!(pod_for("spring", json!({"spec": {"volumes": [volume]}})).unwrap());
        assert_eq!(pod["spec"]["volumes"][0], volume);
    }

    #[test]
    fn a_misspelt_template_field_is_refused() {
        let refusal = pod_for(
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
            pod_for(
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
            pod_for(&format!("{}{end}", "a.".repeat(100)), json!({}))
                .unwrap()
                .metadata
                .labels
                .unwrap()[JOB_LABEL]
                .clone()
        };
        assert!(label("x").len() <= 63 && label("x") != label("y") && !label("x").contains(".-"));
    }
}
