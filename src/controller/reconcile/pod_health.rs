//! What a worker pod's status says.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodCondition, PodStatus};
use kube::ResourceExt;
use policyjob_engine::cause::Cause;
use policyjob_learn::phrase::{list, shorten};

use crate::api::workers::CONTAINER;

const UNSCHEDULABLE: &str = "Unschedulable";
pub(crate) const GATED: &str = "SchedulingGated";
/// What a kubelet says of a container that it has lost track of, as when its node has restarted.
const UNKNOWN_ENDINGS: [&str; 2] = ["Unknown", "ContainerStatusUnknown"];
/// How much of the last line of a crashed container's log is shown.
const MAX_LOG_LINE: usize = 300;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PodHealth {
    Starting,
    /// It has no node, and may wait for one for any time.
    Unplaced(Cause),
    /// It has not started, for a cause that may pass.
    Stuck(Cause),
    /// It can never start.
    Fatal(Cause),
    Running,
    /// It ended through the job's own fault.
    Crashed(Cause),
    /// It was rejected, evicted, preempted or told to stop, or its node has restarted.
    Gone(Cause),
}

impl PodHealth {
    pub fn of(pod: &Pod) -> Self {
        let name = pod.name_any();
        let gates = pod.spec.iter().flat_map(|spec| spec.scheduling_gates.iter().flatten());
        let gates = list(gates.map(|gate| gate.name.clone()));
        if !gates.is_empty() {
            let message = format!("pod {name} waits behind the scheduling gate {gates}");
            return Self::Unplaced(Cause::new(GATED, message));
        }
        let Some(status) = &pod.status else {
            return Self::Starting;
        };
        let containers = status.container_statuses.as_deref().unwrap_or_default();
        let init_containers = status.init_container_statuses.as_deref().unwrap_or_default();

        // A sidecar may keep the pod running after the worker has ended, so the worker's own container decides.
        let worker = containers.iter().find(|container| container.name == CONTAINER);
        let state = worker.and_then(|worker| worker.state.as_ref());
        if has_ended(pod) || state.is_some_and(|state| state.terminated.is_some()) {
            let disruption = condition(status, "DisruptionTarget", "True");
            let was_disrupted = status.reason.is_some() || disruption.is_some();
            let steps = init_containers
                .iter()
                .filter(|container| !is_sidecar(pod, &container.name));
            let crash = worker
                .into_iter()
                .chain(steps)
                .find_map(|container| crash(&name, container));
            if let Some(cause) = crash.filter(|_| !was_disrupted) {
                return Self::Crashed(cause);
            }
            let detail = status
                .message
                .as_ref()
                .or(disruption.and_then(|disruption| disruption.message.as_ref()));
            let detail = detail.map_or("it was stopped, or its node restarted", String::as_str);
            return Self::Gone(Cause::new(
                "WorkerLost",
                format!("pod {name} has ended: {}", detail.trim()),
            ));
        }
        if state.is_some_and(|state| state.running.is_some()) {
            return Self::Running;
        }

        if let Some(unscheduled) = condition(status, "PodScheduled", "False") {
            // The condition outlasts the last gate for a moment.
            if unscheduled.reason.as_deref() == Some(GATED) {
                return Self::Starting;
            }
            let detail = unscheduled.message.as_deref().unwrap_or_default();
            let message = format!("pod {name} cannot be scheduled: {detail}");
            return Self::Unplaced(Cause::new(UNSCHEDULABLE, message));
        }
        init_containers
            .iter()
            .chain(containers)
            .find_map(|container| start_failure(&name, container))
            .unwrap_or(Self::Starting)
    }
}

pub(crate) fn has_ended(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

/// Such a container is killed when the worker has ended, so its exit code says nothing.
fn is_sidecar(pod: &Pod, name: &str) -> bool {
    let mut init_containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    init_containers.any(|container| container.name == name && container.restart_policy.as_deref() == Some("Always"))
}

fn condition<'a>(status: &'a PodStatus, type_: &str, value: &str) -> Option<&'a PodCondition> {
    let mut conditions = status.conditions.iter().flatten();
    conditions.find(|condition| condition.type_ == type_ && condition.status == value)
}

/// Why a container ended, if it failed.
fn crash(pod: &str, container: &ContainerStatus) -> Option<Cause> {
    let terminated = container.state.as_ref()?.terminated.as_ref()?;
    let code = terminated.exit_code;
    let reason = terminated.reason.as_deref().unwrap_or_default();
    if code == 0 || UNKNOWN_ENDINGS.contains(&reason) {
        return None;
    }
    if reason == "OOMKilled" {
        let message = format!("pod {pod} ran out of memory (OOMKilled); raise workers.resources.limits.memory");
        return Some(Cause::new("OOMKilled", message));
    }

    let name = &container.name;
    let log = terminated.message.as_deref().unwrap_or_default();
    let last_line = shorten(log.lines().last().unwrap_or_default(), MAX_LOG_LINE);
    let message = format!("container {name} of pod {pod} ended with exit code {code}: {last_line}");
    Some(Cause::new("WorkerCrashed", message))
}

/// The pod's health, if this container waits for a reason that means trouble.
fn start_failure(pod: &str, container: &ContainerStatus) -> Option<PodHealth> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    let detail = waiting.message.as_deref().unwrap_or_default();
    let ContainerStatus { name, image, .. } = container;
    let pull_failed = || {
        let message = format!("pod {pod} cannot pull the image {image} of container {name}: {detail}");
        Cause::new("ImagePullFailed", message)
    };

    match waiting.reason.as_deref()? {
        "InvalidImageName" | "ErrImageNeverPull" => Some(PodHealth::Fatal(pull_failed())),
        "ErrImagePull" | "ImagePullBackOff" => Some(PodHealth::Stuck(pull_failed())),
        "CreateContainerConfigError" | "CreateContainerError" => {
            let message = format!("container {name} of pod {pod} cannot be created: {detail}");
            Some(PodHealth::Stuck(Cause::new("ContainerNotCreated", message)))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ended(mut status: Value, reason: &str) -> PodHealth {
        let state = json!({"terminated": {"exitCode": 137, "reason": reason}});
        status["containerStatuses"] =
            json!([{"name": "worker", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state}]);
        PodHealth::of(&serde_json::from_value(json!({"status": status})).unwrap())
    }

    #[test]
    fn only_the_jobs_own_faults_are_crashes() {
        assert!(matches!(
            ended(json!({"phase": "Running"}), "OOMKilled"),
            PodHealth::Crashed(Cause {
                reason: "OOMKilled",
                ..
            })
        ));
        for (status, reason) in [
            (json!({"phase": "Failed", "reason": "Evicted"}), "Error"),
            (
                json!({"conditions": [{"type": "DisruptionTarget", "status": "True"}]}),
                "Error",
            ),
            (json!({"phase": "Failed"}), "Unknown"),
            (json!({"phase": "Failed"}), "ContainerStatusUnknown"),
        ] {
            assert!(matches!(ended(status, reason), PodHealth::Gone(_)));
        }
    }

    #[test]
    fn an_init_containers_exit_code_counts_and_a_sidecars_does_not() {
        let health = |restart_policy: Value| {
            let state = json!({"terminated": {"exitCode": 143}});
            let container =
                json!({"name": "mesh", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
            let pod = json!({
                "spec": {"containers": [], "initContainers": [{"name": "mesh", "restartPolicy": restart_policy}]},
                "status": {"phase": "Failed", "initContainerStatuses": [container]},
            });
            PodHealth::of(&serde_json::from_value(pod).unwrap())
        };
        assert!(matches!(health(Value::Null), PodHealth::Crashed(_)));
        assert!(matches!(health(json!("Always")), PodHealth::Gone(_)));
    }
}
