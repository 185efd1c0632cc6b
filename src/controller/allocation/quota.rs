//! A namespace's ResourceQuotas as a list of limits, and what a pod takes from each.

use k8s_openapi::api::core::v1::{PodAffinityTerm, PodSpec, ResourceQuota, WeightedPodAffinityTerm};

use super::cost::{Amounts, amounts, cost, cost_when_ended};
use crate::api::quantity::{Millis, show};

/// One resource of one quota.
#[derive(Clone, Debug)]
pub(crate) struct QuotaLimit<'a> {
    quota: &'a ResourceQuota,
    pub resource: String,
    pub hard: Millis,
    pub used: Millis,
}

impl QuotaLimit<'_> {
    pub(crate) fn quota_name(&self) -> &str {
        self.quota.metadata.name.as_deref().unwrap_or_default()
    }

    /// The quota's name and numbers, beside what one worker takes.
    pub(crate) fn describe(&self, worker: Millis) -> String {
        let name = self.quota_name();
        let resource = &self.resource;
        let used = show(self.used);
        let hard = show(self.hard);
        let worker = show(worker);
        format!("ResourceQuota {name} has {used} of {hard} {resource} in use, and a worker takes {worker}")
    }
}

/// Admission goes by a quota's status, which trails its spec for a moment after an edit; so the lower one holds.
pub fn limits<'a>(quotas: impl IntoIterator<Item = &'a ResourceQuota>) -> Vec<QuotaLimit<'a>> {
    let mut limits = Vec::new();
    for quota in quotas {
        let status = quota.status.as_ref();
        let specified = amounts(quota.spec.as_ref().and_then(|spec| spec.hard.as_ref()));
        let enforced = amounts(status.and_then(|status| status.hard.as_ref()));
        let used = amounts(status.and_then(|status| status.used.as_ref()));

        for (resource, specified) in specified {
            let enforced = enforced.get(&resource).copied().unwrap_or(specified);
            let used = used.get(&resource).copied().unwrap_or(0);
            limits.push(QuotaLimit {
                quota,
                resource,
                hard: specified.min(enforced),
                used,
            });
        }
    }
    limits
}

/// What a pod takes from each limit: nothing where the quota's scopes leave it out.
pub(crate) fn charges(limits: &[QuotaLimit], pod: &PodSpec) -> Vec<Millis> {
    charge(limits, pod, &cost(pod))
}

/// As [`charges`], for a pod that has ended.
pub(crate) fn charges_when_ended(limits: &[QuotaLimit], pod: &PodSpec) -> Vec<Millis> {
    charge(limits, pod, &cost_when_ended())
}

fn charge(limits: &[QuotaLimit], pod: &PodSpec, cost: &Amounts) -> Vec<Millis> {
    limits
        .iter()
        .map(|limit| match cost.get(&limit.resource) {
            Some(&amount) if covers(limit.quota, pod) => amount,
            _ => 0,
        })
        .collect()
}

fn covers(quota: &ResourceQuota, pod: &PodSpec) -> bool {
    let Some(spec) = &quota.spec else { return true };
    let mut scopes = spec.scopes.iter().flatten();
    if !scopes.all(|scope| in_scope(pod, scope, "Exists", &[])) {
        return false;
    }

    let Some(selector) = &spec.scope_selector else {
        return true;
    };
    selector.match_expressions.iter().flatten().all(|rule| {
        let values = rule.values.as_deref().unwrap_or_default();
        in_scope(pod, &rule.scope_name, &rule.operator, values)
    })
}

fn in_scope(pod: &PodSpec, scope: &str, operator: &str, values: &[String]) -> bool {
    match scope {
        "Terminating" => pod.active_deadline_seconds.is_some(),
        "NotTerminating" => pod.active_deadline_seconds.is_none(),
        "BestEffort" => is_best_effort(pod),
        "NotBestEffort" => !is_best_effort(pod),
        "PriorityClass" => has_priority_class(pod, operator, values),
        "CrossNamespacePodAffinity" => has_cross_namespace_affinity(pod),
        _ => false,
    }
}

fn is_best_effort(pod: &PodSpec) -> bool {
    let is_compute = |name: &str| name.ends_with("cpu") || name.ends_with("memory");
    cost(pod).iter().all(|(name, &amount)| amount == 0 || !is_compute(name))
}

fn has_priority_class(pod: &PodSpec, operator: &str, values: &[String]) -> bool {
    let class = pod.priority_class_name.as_ref().filter(|class| !class.is_empty());
    let is_listed = class.is_some_and(|class| values.contains(class));
    match operator {
        "Exists" => class.is_some(),
        "DoesNotExist" => class.is_none(),
        "In" => is_listed,
        _ => !is_listed,
    }
}

fn has_cross_namespace_affinity(pod: &PodSpec) -> bool {
    let Some(affinity) = &pod.affinity else { return false };
    let by_affinity = affinity.pod_affinity.as_ref().is_some_and(|rules| {
        any_crosses_namespaces(
            &rules.required_during_scheduling_ignored_during_execution,
            &rules.preferred_during_scheduling_ignored_during_execution,
        )
    });
    let by_anti_affinity = affinity.pod_anti_affinity.as_ref().is_some_and(|rules| {
        any_crosses_namespaces(
            &rules.required_during_scheduling_ignored_during_execution,
            &rules.preferred_during_scheduling_ignored_during_execution,
        )
    });
    by_affinity || by_anti_affinity
}

fn any_crosses_namespaces(
    required: &Option<Vec<PodAffinityTerm>>,
    preferred: &Option<Vec<WeightedPodAffinityTerm>>,
) -> bool {
    let preferred = preferred.iter().flatten().map(|weighted| &weighted.pod_affinity_term);
    required.iter().flatten().chain(preferred).any(|term| {
        let names_namespaces = term.namespaces.as_ref().is_some_and(|names| !names.is_empty());
        term.namespace_selector.is_some() || names_namespaces
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_pod_is_charged_only_by_the_quotas_whose_scopes_it_is_in() {
        let class = |operator: &str| {
            let rule = json!({"scopeName": "PriorityClass", "operator": operator, "values": ["batch"]});
            json!({"matchExpressions": [rule]})
        };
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
        let container = json!({"name": "w", "resources": {"requests": {"cpu": "1"}}});
        let pod = from_value(json!({"priorityClassName": "batch", "containers": [container]})).unwrap();

        assert_eq!(charges(&limits(&quotas), &pod), [1000, 1000, 1000, 0, 0, 0, 0]);
        assert_eq!(charges_when_ended(&limits(&quotas), &pod), [0; 7]);
    }
}
