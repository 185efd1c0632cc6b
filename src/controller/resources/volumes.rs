//! Whether a worker's pod can reach the job's files, and from which nodes.

use std::path::Path;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, PodAffinityTerm, PodSpec, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use policyjob_learn::phrase::suggestion;
use policyjob_learn::{Invalid, refuse};
use policyjob_protocol::job::Job;
use policyjob_worker::storage::is_local;
use serde_json::{Value, json};

use super::labels::CLAIM_LABEL;
use crate::api::names::{MAX_LABEL_LENGTH, shortened};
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
    for (field, path) in job.read_paths() {
        check_path(&field, path, pod)?;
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

/// Refuses the slip in a template that would otherwise show only as a path on no volume.
pub(crate) fn check_mounts(pod: &PodSpec) -> Result<(), Invalid> {
    let volumes: Vec<&str> = pod
        .volumes
        .iter()
        .flatten()
        .map(|volume| volume.name.as_str())
        .collect();
    for container in &pod.containers {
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

/// A claim that only one node, or only one pod, can mount at a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ExclusiveClaim {
    name: String,
    pub is_for_one_pod: bool,
}

impl ExclusiveClaim {
    /// The strictest of those that a pod names.
    pub fn of(pod: &Pod, claims: &[Arc<PersistentVolumeClaim>]) -> Option<Self> {
        let volumes = pod.spec.as_ref()?.volumes.iter().flatten();
        let exclusive = volumes.filter_map(|volume| {
            let name = &volume.persistent_volume_claim.as_ref()?.claim_name;
            let claim = claims.iter().find(|claim| claim.metadata.name.as_ref() == Some(name))?;
            // A bound claim has the modes of its volume, which may be more than it asked for.
            let of_volume = claim.status.as_ref().and_then(|status| status.access_modes.as_ref());
            let modes = of_volume.or(claim.spec.as_ref()?.access_modes.as_ref())?;
            (!modes.iter().any(|mode| mode.ends_with("Many"))).then(|| Self {
                name: name.clone(),
                is_for_one_pod: modes.iter().any(|mode| mode == "ReadWriteOncePod"),
            })
        });
        exclusive.max_by_key(|claim| claim.is_for_one_pod)
    }

    pub fn warning(&self) -> String {
        let (mode, effect) = if self.is_for_one_pod {
            ("ReadWriteOncePod", "the job has one worker")
        } else {
            ("ReadWriteOnce", "all workers go on one node")
        };
        let name = &self.name;
        format!(
            "The claim {name:?} is {mode}, so {effect}. To use more, take a ReadWriteMany claim or an object store."
        )
    }

    /// The pod, bound to the node of any other worker that has the claim.
    pub fn confine(&self, pod: &Pod) -> Pod {
        let mut pod = pod.clone();
        let value = shortened(&self.name, MAX_LABEL_LENGTH);
        pod.labels_mut().insert(CLAIM_LABEL.into(), value.clone());
        let term = PodAffinityTerm {
            label_selector: Some(LabelSelector {
                match_labels: Some([(CLAIM_LABEL.into(), value)].into()),
                ..LabelSelector::default()
            }),
            topology_key: "kubernetes.io/hostname".into(),
            ..PodAffinityTerm::default()
        };
        let affinity = pod.spec.get_or_insert_default().affinity.get_or_insert_default();
        let to_pods = affinity.pod_affinity.get_or_insert_default();
        to_pods
            .required_during_scheduling_ignored_during_execution
            .get_or_insert_default()
            .push(term);
        pod
    }
}
