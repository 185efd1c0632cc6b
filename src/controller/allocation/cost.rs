//! What a pod costs, under each of the names that a ResourceQuota can count.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, LimitRange, PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::api::quantity::{self, Millis};

pub type Amounts = BTreeMap<String, Millis>;

pub fn amounts(quantities: Option<&BTreeMap<String, Quantity>>) -> Amounts {
    quantities
        .into_iter()
        .flatten()
        .filter_map(|(name, amount)| Some((name.clone(), quantity::parse(&amount.0)?)))
        .collect()
}

/// Fills in requests and limits as the API server and the namespace's LimitRanges will.
pub fn apply_defaults<'a>(pod: &mut PodSpec, ranges: impl Iterator<Item = &'a LimitRange> + Clone) {
    fn fill(set: &mut Option<BTreeMap<String, Quantity>>, defaults: &Option<BTreeMap<String, Quantity>>) {
        for (name, amount) in defaults.iter().flatten() {
            set.get_or_insert_default()
                .entry(name.clone())
                .or_insert_with(|| amount.clone());
        }
    }
    for container in pod
        .containers
        .iter_mut()
        .chain(pod.init_containers.iter_mut().flatten())
    {
        let resources = container.resources.get_or_insert_default();
        fill(&mut resources.requests, &resources.limits);
        for range in ranges
            .clone()
            .flat_map(|range| &range.spec)
            .flat_map(|spec| &spec.limits)
            .filter(|range| range.type_ == "Container")
        {
            fill(&mut resources.limits, &range.default);
            fill(&mut resources.requests, &range.default_request);
        }
    }
}

fn combine(total: &mut Amounts, other: &Amounts, operation: fn(Millis, Millis) -> Millis) {
    for (name, &amount) in other {
        let held = total.entry(name.clone()).or_default();
        *held = operation(*held, amount);
    }
}

type Pick = fn(&ResourceRequirements) -> Option<&BTreeMap<String, Quantity>>;

/// The most that the pod has at one time: its containers and sidecars, or an init container and the sidecars before it.
fn effective(pod: &PodSpec, pick: Pick) -> Amounts {
    let of = |container: &Container| amounts(container.resources.as_ref().and_then(pick));
    let (mut running, mut starting) = (Amounts::new(), Amounts::new());
    for container in pod.init_containers.iter().flatten() {
        let mut together = of(container);
        combine(&mut together, &running, |a, b| a + b);
        combine(&mut starting, &together, Millis::max);
        if container.restart_policy.as_deref() == Some("Always") {
            running = together;
        }
    }
    pod.containers
        .iter()
        .for_each(|container| combine(&mut running, &of(container), |a, b| a + b));
    combine(&mut running, &starting, Millis::max);
    running.extend(amounts(pod.resources.as_ref().and_then(pick)));
    running
}

/// A pod that has ended costs only its place among `count/pods`.
pub fn cost(pod: &PodSpec, ended: bool) -> Amounts {
    let mut cost = Amounts::from([("count/pods".into(), 1000)]);
    if ended {
        return cost;
    }
    cost.insert("pods".into(), 1000);
    let (mut requests, limits) = (
        effective(pod, |set| set.requests.as_ref()),
        effective(pod, |set| set.limits.as_ref()),
    );
    let overhead = amounts(pod.overhead.as_ref());
    combine(&mut requests, &overhead, |a, b| a + b);
    for (name, amount) in requests {
        cost.extend([(format!("requests.{name}"), amount), (name, amount)]);
    }
    cost.extend(
        limits
            .into_iter()
            .map(|(name, amount)| (format!("limits.{name}"), amount + overhead.get(&name).unwrap_or(&0))),
    );
    cost
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn defaults_sidecars_init_containers_and_overhead_all_count() {
        let cpu = |amount: &str| json!({"requests": {"cpu": amount}});
        let mut pod: PodSpec = from_value(json!({
            "overhead": {"cpu": "10m"},
            "initContainers": [{"name": "mesh", "restartPolicy": "Always"}, {"name": "fetch", "resources": cpu("2")}],
            "containers": [{"name": "worker", "resources": {"limits": {"cpu": "1", "example.com/gpu": "1"}}}],
        }))
        .unwrap();
        let range: LimitRange =
            from_value(json!({"spec": {"limits": [{"type": "Container", "default": {"memory": "1Mi"}, "defaultRequest": {"cpu": "50m"}}]}})).unwrap();
        apply_defaults(&mut pod, [&range].into_iter());
        let cost = cost(&pod, false);
        let names = [
            "pods",
            "cpu",
            "requests.cpu",
            "limits.cpu",
            "limits.memory",
            "requests.example.com/gpu",
        ];
        assert_eq!(
            names.map(|name| quantity::show(cost[name])),
            ["1", "2060m", "2060m", "1010m", "2Mi", "1"]
        );
    }
}
