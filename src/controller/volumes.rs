//! Checks that a worker's pod can reach the job's files.

use std::path::Path;

use k8s_openapi::api::core::v1::PodSpec;
use policyjob_learn::phrase::suggestion;
use policyjob_learn::{Invalid, refuse};
use policyjob_protocol::job::Job;
use policyjob_worker::storage::is_local;
use serde_json::json;

use crate::api::workers::CONTAINER;

/// Refuses a local path that is not on a volume which all workers share. A result there would die with its pod.
pub fn check_paths(job: &Job, pod: &PodSpec) -> Result<(), Invalid> {
    let mounts = pod
        .containers
        .iter()
        .filter(|container| container.name == CONTAINER)
        .flat_map(|worker| worker.volume_mounts.iter().flatten());
    let is_shared = |path: &str| {
        let mount = mounts
            .clone()
            .filter(|mount| Path::new(path).starts_with(&mount.mount_path))
            .max_by_key(|mount| mount.mount_path.len());
        let volume = mount.and_then(|mount| pod.volumes.iter().flatten().find(|volume| volume.name == mount.name));
        // These are made anew for each pod, so even their files' versions differ from worker to worker.
        let kinds = [
            "emptyDir",
            "ephemeral",
            "configMap",
            "secret",
            "projected",
            "downwardAPI",
        ];
        volume.map(|volume| json!(volume)).is_some_and(|volume| {
            volume.as_object().is_some_and(|fields| fields.len() > 1)
                && kinds.iter().all(|kind| volume.get(kind).is_none())
        })
    };
    let mut paths = vec![("output.path", &job.output)];
    paths.extend(
        job.train
            .iter()
            .flat_map(|train| &train.input.paths)
            .map(|path| ("train.input.paths", path)),
    );
    paths.extend(
        job.score
            .iter()
            .flat_map(|score| &score.input.paths)
            .map(|path| ("score.input.paths", path)),
    );
    paths.extend(
        job.score
            .iter()
            .flat_map(|score| &score.policy)
            .map(|path| ("score.policy", path)),
    );
    match paths.into_iter().find(|(_, path)| is_local(path) && !is_shared(path)) {
        Some((field, path)) => refuse!(
            "{field}: {path} is not on a volume that all workers share; mount one in workers.template, or use an object store"
        ),
        None => Ok(()),
    }
}

/// Refuses the slips in a template that would otherwise show only as a path on no volume.
pub fn check_references(pod: &PodSpec) -> Result<(), Invalid> {
    for container in &pod.containers {
        if container.image.is_none() {
            refuse!(
                "workers.template: container {:?} has no image; the worker's own container is named {CONTAINER:?}",
                container.name
            );
        }
        let volumes = || pod.volumes.iter().flatten().map(|volume| volume.name.as_str());
        let mut mounts = container
            .volume_mounts
            .iter()
            .flatten()
            .map(|mount| mount.name.as_str());
        if let Some(name) = mounts.find(|mount| volumes().all(|volume| volume != *mount)) {
            refuse!(
                "workers.template: there is no volume {name:?} to mount{}",
                suggestion(name, volumes())
            );
        }
    }
    Ok(())
}
