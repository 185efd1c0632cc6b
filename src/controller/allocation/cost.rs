//! What a pod costs, under each of the names that a ResourceQuota can count.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{LimitRange, LimitRangeItem, PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::api::quantity::{self, Millis, ONE};

/// Quantities by the resource's name, as objects hold them.
type ResourceList = BTreeMap<String, Quantity>;
/// The same, parsed.
pub(crate) type Amounts = BTreeMap<String, Millis>;

/// Leaves out any quantity that cannot be read.
pub(crate) fn amounts(quantities: Option<&ResourceList>) -> Amounts {
    quantities
        .into_iter()
        .flatten()
        .filter_map(|(name, amount)| Some((name.clone(), quantity::parse(&amount.0)?)))
        .collect()
}

/// Fills in requests and limits as the API server and the namespace's LimitRanges will.
pub(crate) fn apply_defaults(pod: &mut PodSpec, ranges: &[Arc<LimitRange>]) {
    let container_ranges: Vec<&LimitRangeItem> = ranges
        .iter()
        .flat_map(|range| &range.spec)
        .flat_map(|spec| &spec.limits)
        .filter(|range| range.type_ == "Container")
        .collect();

    let init_containers = pod.init_containers.iter_mut().flatten();
    for container in pod.containers.iter_mut().chain(init_containers) {
        let resources = container.resources.get_or_insert_default();
        fill_missing(&mut resources.requests, resources.limits.as_ref());
        for range in &container_ranges {
            fill_missing(&mut resources.limits, range.default.as_ref());
            fill_missing(&mut resources.requests, range.default_request.as_ref());
        }
    }
}

fn fill_missing(list: &mut Option<ResourceList>, defaults: Option<&ResourceList>) {
    for (name, amount) in defaults.into_iter().flatten() {
        let list = list.get_or_insert_default();
        list.entry(name.clone()).or_insert_with(|| amount.clone());
    }
}

fn add(total: &mut Amounts, other: &Amounts) {
    for (name, amount) in other {
        *total.entry(name.clone()).or_default() += amount;
    }
}

fn raise_to(peak: &mut Amounts, other: &Amounts) {
    for (name, &amount) in other {
        let peak = peak.entry(name.clone()).or_default();
        *peak = amount.max(*peak);
    }
}

/// The most that the pod has at one time: its containers and sidecars, or an init container and the sidecars before it.
///
/// `select` picks the requests or the limits.
fn effective(pod: &PodSpec, select: fn(&ResourceRequirements) -> Option<&ResourceList>) -> Amounts {
    let selected = |resources: &Option<ResourceRequirements>| amounts(resources.as_ref().and_then(select));

    let mut sidecars = Amounts::new();
    let mut init_peak = Amounts::new();
    for container in pod.init_containers.iter().flatten() {
        let mut with_sidecars = selected(&container.resources);
        add(&mut with_sidecars, &sidecars);
        raise_to(&mut init_peak, &with_sidecars);
        if container.restart_policy.as_deref() == Some("Always") {
            sidecars = with_sidecars;
        }
    }

    let mut total = sidecars;
    for container in &pod.containers {
        add(&mut total, &selected(&container.resources));
    }
    raise_to(&mut total, &init_peak);
    // What is set for the pod as a whole overrides its containers.
    total.extend(selected(&pod.resources));
    total
}

/// A pod that has ended costs only its place among `count/pods`.
pub(crate) fn cost_when_ended() -> Amounts {
    Amounts::from([("count/pods".into(), ONE)])
}

/// The cost of a pod that has not ended.
pub fn cost(pod: &PodSpec) -> Amounts {
    let mut cost = cost_when_ended();
    cost.insert("pods".into(), ONE);
    let overhead = amounts(pod.overhead.as_ref());

    let mut requests = effective(pod, |resources| resources.requests.as_ref());
    add(&mut requests, &overhead);
    for (name, amount) in requests {
        cost.insert(format!("requests.{name}"), amount);
        cost.insert(name, amount);
    }

    for (name, amount) in effective(pod, |resources| resources.limits.as_ref()) {
        let overhead = overhead.get(&name).unwrap_or(&0);
        cost.insert(format!("limits.{name}"), amount + overhead);
    }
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
        let defaults = json!({"type": "Container", "default": {"memory": "1Mi"}, "defaultRequest": {"cpu": "50m"}});
        let range: LimitRange = from_value(json!({"spec": {"limits": [defaults]}})).unwrap();

        apply_defaults(&mut pod, &[Arc::new(range)]);
        let cost = cost(&pod);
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
