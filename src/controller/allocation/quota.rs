//! A namespace's ResourceQuotas as a list of limits, and what a pod takes from each.

use k8s_openapi::api::core::v1::{PodAffinityTerm, PodSpec, ResourceQuota, WeightedPodAffinityTerm};

use super::cost::{amounts, cost};
use crate::api::quantity::{Millis, show};

/// One resource of one quota.
#[derive(Clone, Debug)]
pub struct Limit<'a> {
    quota: &'a ResourceQuota,
    resource: String,
    pub hard: Millis,
    pub used: Millis,
}

impl Limit<'_> {
    /// The quota's name and numbers, beside what one worker takes.
    pub fn describe(&self, worker: Millis) -> String {
        let (name, used, hard) = (
            self.quota.metadata.name.as_deref().unwrap_or_default(),
            show(self.used),
            show(self.hard),
        );
        format!(
            "ResourceQuota {name} has {used} of {hard} {} in use, and a worker takes {}",
            self.resource,
            show(worker)
        )
    }
}

/// Admission goes by a quota's status, which trails its spec for a moment after an edit; so the lower one holds.
pub fn limits<'a>(quotas: impl IntoIterator<Item = &'a ResourceQuota>) -> Vec<Limit<'a>> {
    let mut limits = Vec::new();
    for quota in quotas {
        let (spec, status) = (quota.spec.as_ref(), quota.status.as_ref());
        let (enforced, used) = (
            amounts(status.and_then(|status| status.hard.as_ref())),
            amounts(status.and_then(|status| status.used.as_ref())),
        );
        for (resource, hard) in amounts(spec.and_then(|spec| spec.hard.as_ref())) {
            let hard = hard.min(*enforced.get(&resource).unwrap_or(&hard));
            limits.push(Limit {
                quota,
                hard,
                used: *used.get(&resource).unwrap_or(&0),
                resource,
            });
        }
    }
    limits
}

/// What a pod takes from each limit: nothing where the quota's scopes leave it out.
pub fn charges(limits: &[Limit], pod: &PodSpec, ended: bool) -> Vec<Millis> {
    let cost = cost(pod, ended);
    limits
        .iter()
        .map(|limit| {
            cost.get(&limit.resource)
                .copied()
                .filter(|_| covers(limit.quota, pod))
                .unwrap_or(0)
        })
        .collect()
}

fn covers(quota: &ResourceQuota, pod: &PodSpec) -> bool {
    let Some(spec) = &quota.spec else { return true };
    let mut selected = spec
        .scope_selector
        .iter()
        .flat_map(|selector| selector.match_expressions.iter().flatten());
    spec.scopes
        .iter()
        .flatten()
        .all(|scope| in_scope(pod, scope, "Exists", &[]))
        && selected.all(|rule| {
            in_scope(
                pod,
                &rule.scope_name,
                &rule.operator,
                rule.values.as_deref().unwrap_or_default(),
            )
        })
}

fn in_scope(pod: &PodSpec, scope: &str, operator: &str, values: &[String]) -> bool {
    let best_effort = || {
        cost(pod, false)
            .iter()
            .all(|(name, &amount)| amount == 0 || !(name.ends_with("cpu") || name.ends_with("memory")))
    };
    let class = pod.priority_class_name.as_ref().filter(|class| !class.is_empty());
    match (scope, operator) {
        ("Terminating", _) => pod.active_deadline_seconds.is_some(),
        ("NotTerminating", _) => pod.active_deadline_seconds.is_none(),
        ("BestEffort", _) => best_effort(),
        ("NotBestEffort", _) => !best_effort(),
        ("PriorityClass", "Exists") => class.is_some(),
        ("PriorityClass", "DoesNotExist") => class.is_none(),
        ("PriorityClass", _) => class.is_some_and(|class| values.contains(class)) == (operator == "In"),
        ("CrossNamespacePodAffinity", _) => crosses_namespaces(pod),
        _ => false,
    }
}

fn crosses_namespaces(pod: &PodSpec) -> bool {
    let crosses = |required: &Option<Vec<PodAffinityTerm>>, preferred: &Option<Vec<WeightedPodAffinityTerm>>| {
        let mut terms = required
            .iter()
            .flatten()
            .chain(preferred.iter().flatten().map(|weighted| &weighted.pod_affinity_term));
        terms.any(|term| {
            term.namespace_selector.is_some() || term.namespaces.as_ref().is_some_and(|names| !names.is_empty())
        })
    };
    let Some(affinity) = &pod.affinity else { return false };
    affinity.pod_affinity.as_ref().is_some_and(|rules| {
        crosses(
            &rules.required_during_scheduling_ignored_during_execution,
            &rules.preferred_during_scheduling_ignored_during_execution,
        )
    }) || affinity.pod_anti_affinity.as_ref().is_some_and(|rules| {
        crosses(
            &rules.required_during_scheduling_ignored_during_execution,
            &rules.preferred_during_scheduling_ignored_during_execution,
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_pod_is_charged_only_by_the_quotas_whose_scopes_it_is_in() {
        let class = |operator: &str| json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": ["batch"]}]});
        let quota = |key: &str, scope: Value| {
            from_value::<ResourceQuota>(json!({"spec": {"hard": {"pods": "4"}, key: scope}})).unwrap()
        };
        let quotas = [
            quota("scopes", json!([])),
            quota("scopes", json!(["NotTerminating", "NotBestEffort"])),
            quota("scopeSelector", class("In")),
            quota("scopes", json!(["Terminating"])),
            quota("scopes", json!(["BestEffort"])),
            quota("scopes", json!(["CrossNamespacePodAffinity"])),
            quota("scopeSelector", class("NotIn")),
        ];
        let pod = from_value(json!({"priorityClassName": "batch", "containers": [{"name": "w", "resources": {"requests": {"cpu": "1"}}}]})).unwrap();
        assert_eq!(charges(&limits(&quotas), &pod, false), [1000, 1000, 1000, 0, 0, 0, 0]);
        assert_eq!(charges(&limits(&quotas), &pod, true), [0; 7]);
    }
}
