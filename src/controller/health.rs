//! What a worker pod's status says.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodStatus};
use kube::ResourceExt;
use policyjob_engine::cause::Cause;
use policyjob_learn::phrase::shorten;

use crate::api::workers::CONTAINER;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Starting,
    /// It has not started, for a cause that may pass.
    Stuck(Cause),
    /// It can never start.
    Hopeless(Cause),
    Running,
    /// It ended through the job's own fault.
    Crashed(Cause),
    /// It was evicted, preempted or told to stop.
    Gone,
}

pub const UNSCHEDULABLE: &str = "Unschedulable";

pub fn has_ended(pod: &Pod) -> bool {
    matches!(
        pod.status.as_ref().and_then(|status| status.phase.as_deref()),
        Some("Succeeded" | "Failed")
    )
}

fn crash(pod: &str, container: &ContainerStatus) -> Option<Health> {
    let end = container
        .state
        .as_ref()?
        .terminated
        .as_ref()
        .filter(|end| end.exit_code != 0)?;
    Some(Health::Crashed(if end.reason.as_deref() == Some("OOMKilled") {
        Cause::new(
            "OOMKilled",
            format!("pod {pod} ran out of memory (OOMKilled); raise workers.resources.limits.memory"),
        )
    } else {
        let last_words = shorten(
            end.message
                .as_deref()
                .and_then(|message| message.lines().last())
                .unwrap_or_default(),
            300,
        );
        Cause::new(
            "WorkerCrashed",
            format!(
                "container {} of pod {pod} ended with exit code {}: {last_words}",
                container.name, end.exit_code
            ),
        )
    }))
}

fn obstacle(pod: &str, container: &ContainerStatus) -> Option<Health> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    let (name, image, detail) = (
        &container.name,
        &container.image,
        waiting.message.as_deref().unwrap_or_default(),
    );
    let pull = || {
        Cause::new(
            "ImagePullFailed",
            format!("pod {pod} cannot pull the image {image} of container {name}: {detail}"),
        )
    };
    match waiting.reason.as_deref()? {
        "InvalidImageName" | "ErrImageNeverPull" => Some(Health::Hopeless(pull())),
        "ErrImagePull" | "ImagePullBackOff" => Some(Health::Stuck(pull())),
        "CreateContainerConfigError" | "CreateContainerError" => Some(Health::Stuck(Cause::new(
            "ContainerNotCreated",
            format!("container {name} of pod {pod} cannot be created: {detail}"),
        ))),
        _ => None,
    }
}

pub fn assess(pod: &Pod) -> Health {
    let (name, unset) = (pod.name_any(), PodStatus::default());
    let status = pod.status.as_ref().unwrap_or(&unset);
    let condition = |type_: &str, value: &str| {
        status
            .conditions
            .iter()
            .flatten()
            .find(|condition| condition.type_ == type_ && condition.status == value)
    };
    let (containers, init) = (
        status.container_statuses.iter().flatten(),
        status.init_container_statuses.iter().flatten(),
    );
    // A sidecar may keep the pod running after the worker has ended, so the worker's own container decides.
    let worker = containers.clone().find(|container| container.name == CONTAINER);
    let state = worker.and_then(|worker| worker.state.as_ref());
    if has_ended(pod) || state.is_some_and(|state| state.terminated.is_some()) {
        let disrupted = status.reason.is_some() || condition("DisruptionTarget", "True").is_some();
        return worker
            .into_iter()
            .chain(init)
            .find_map(|container| crash(&name, container))
            .filter(|_| !disrupted)
            .unwrap_or(Health::Gone);
    }
    if state.is_some_and(|state| state.running.is_some()) {
        return Health::Running;
    }
    if let Some(condition) = condition("PodScheduled", "False") {
        let detail = condition.message.as_deref().unwrap_or_default();
        return Health::Stuck(Cause::new(
            UNSCHEDULABLE,
            format!("pod {name} cannot be scheduled: {detail}"),
        ));
    }
    init.chain(containers)
        .find_map(|container| obstacle(&name, container))
        .unwrap_or(Health::Starting)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ended(mut status: Value, reason: &str) -> Health {
        let state = json!({"terminated": {"exitCode": 137, "reason": reason}});
        status["containerStatuses"] =
            json!([{"name": "worker", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state}]);
        assess(&serde_json::from_value(json!({"status": status})).unwrap())
    }

    #[test]
    fn only_the_jobs_own_faults_are_crashes() {
        assert!(matches!(
            ended(json!({"phase": "Running"}), "OOMKilled"),
            Health::Crashed(Cause {
                reason: "OOMKilled",
                ..
            })
        ));
        assert_eq!(
            ended(json!({"phase": "Failed", "reason": "Evicted"}), "Error"),
            Health::Gone
        );
        assert_eq!(
            ended(
                json!({"conditions": [{"type": "DisruptionTarget", "status": "True"}]}),
                "Error"
            ),
            Health::Gone
        );
    }
}
