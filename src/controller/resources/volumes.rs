//! Checks that a worker's pod can reach the job's files.

use std::path::Path;

use k8s_openapi::api::core::v1::{PodSpec, Volume};
use policyjob_learn::phrase::suggestion;
use policyjob_learn::{Invalid, refuse};
use policyjob_protocol::job::{Job, PolicySource};
use policyjob_worker::storage::is_local;
use serde_json::{Value, json};

use crate::api::workers::CONTAINER;

/// These are made anew for each pod, so even their files' versions differ from worker to worker.
const PER_POD_SOURCES: [&str; 6] = [
    "emptyDir",
    "ephemeral",
    "configMap",
    "secret",
    "projected",
    "downwardAPI",
];

/// Refuses a local path that is not on a volume which all workers share. A result there would die with its pod.
pub(crate) fn check_paths(job: &Job, pod: &PodSpec) -> Result<(), Invalid> {
    check_path("output.path", &job.output, pod)?;
    for (role, input) in job.inputs() {
        for path in input.all_paths() {
            check_path(&format!("{}.paths", role.field()), path, pod)?;
        }
    }
    if let Some(path) = job.score.as_ref().and_then(|score| score.policy.as_ref()) {
        check_path("score.policy", path, pod)?;
    }
    for (name, source) in job.evaluate.iter().flat_map(|evaluate| &evaluate.policies) {
        if let PolicySource::Saved(path) = source {
            check_path(&format!("evaluate.policies.{name}.path"), path, pod)?;
        }
    }
    Ok(())
}

fn check_path(field: &str, path: &str, pod: &PodSpec) -> Result<(), Invalid> {
    if is_local(path) && !volume_at(path, pod).is_some_and(is_shared) {
        refuse!(
            "{field}: {path} is not on a volume that all workers share; mount one in workers.template, or use an object store"
        );
    }
    Ok(())
}

/// The volume of the worker's innermost mount that holds `path`.
fn volume_at<'a>(path: &str, pod: &'a PodSpec) -> Option<&'a Volume> {
    let mount = pod
        .containers
        .iter()
        .filter(|container| container.name == CONTAINER)
        .flat_map(|worker| worker.volume_mounts.iter().flatten())
        .filter(|mount| Path::new(path).starts_with(&mount.mount_path))
        .max_by_key(|mount| mount.mount_path.len())?;
    pod.volumes.iter().flatten().find(|volume| volume.name == mount.name)
}

fn is_shared(volume: &Volume) -> bool {
    let Value::Object(fields) = json!(volume) else {
        return false;
    };
    // A volume with nothing but a name is an emptyDir.
    let has_source = fields.len() > 1;
    has_source && !PER_POD_SOURCES.iter().any(|&source| fields.contains_key(source))
}

/// Refuses the slips in a template that would otherwise show only as a path on no volume.
pub(crate) fn check_references(pod: &PodSpec) -> Result<(), Invalid> {
    let volumes: Vec<&str> = pod
        .volumes
        .iter()
        .flatten()
        .map(|volume| volume.name.as_str())
        .collect();
    for container in &pod.containers {
        if container.image.is_none() {
            refuse!(
                "workers.template: container {:?} has no image; the worker's own container is named {CONTAINER:?}",
                container.name
            );
        }
        for mount in container.volume_mounts.iter().flatten() {
            let name = mount.name.as_str();
            if !volumes.contains(&name) {
                let hint = suggestion(name, volumes.iter().copied());
                refuse!("workers.template: there is no volume {name:?} to mount{hint}");
            }
        }
    }
    Ok(())
}
