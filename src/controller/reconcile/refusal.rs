//! What the API server's refusal of a worker pod means.

use policyjob_engine::cause::Cause;

use crate::api::quantity;
use crate::controller::allocation::cost::Amounts;

const BAD_REQUEST: u16 = 400;
const FORBIDDEN: u16 = 403;
const UNPROCESSABLE: u16 = 422;

/// What the API server says while a namespace is being set up or removed.
const TRANSIENT_PHRASES: [&str; 3] = [
    "status unknown for quota",
    "being terminated",
    "serviceaccount \"default\" not found",
];
/// What it says when a quota or a LimitRange objects to a pod's requests and limits.
const RESOURCE_PHRASES: [&str; 3] = ["must specify", "usage per", "limit to request ratio"];

/// What it says when a webhook or a ValidatingAdmissionPolicy denies a pod. They choose their own status codes.
const DENIAL_PHRASES: [&str; 2] = ["denied the request", "denied request"];

/// Why the API server did not create a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// There is no quota for it now.
    Quota(Cause),
    /// The namespace's rules forbid this pod, until they or the job are changed.
    Forbidden(Cause),
    /// No namespace would take this pod.
    Invalid(Cause),
    /// It is not the job's fault, and should pass.
    Transient(Cause),
}

impl Refusal {
    pub(crate) fn classify(code: u16, message: &str) -> Self {
        let message = without_pod_name(message);
        let says_any = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        match code {
            _ if says_any(&DENIAL_PHRASES) => {
                Self::forbidden(message, "workers.template, or wait for the rule to change")
            }
            FORBIDDEN if message.contains("exceeded quota") => Self::Quota(Cause::new("WaitingForQuota", message)),
            FORBIDDEN if says_any(&TRANSIENT_PHRASES) => Self::transient(message),
            FORBIDDEN if says_any(&RESOURCE_PHRASES) => Self::forbidden(message, "workers.resources"),
            FORBIDDEN => Self::forbidden(message, "workers.template"),
            BAD_REQUEST | UNPROCESSABLE => {
                let message = format!(
                    "workers.resources or workers.template, over any workerDefaults: the pod is not valid: {message}"
                );
                Self::Invalid(Cause::new("InvalidSpec", message))
            }
            _ => Self::transient(message),
        }
    }

    fn forbidden(message: &str, field_to_set: &str) -> Self {
        let message = format!("the namespace refuses the worker pod: {message}; set {field_to_set}");
        Self::Forbidden(Cause::new("WorkerRefused", message))
    }

    fn transient(message: &str) -> Self {
        let message = format!("the API server does not create the worker pod: {message}");
        Self::Transient(Cause::new("WorkerRefused", message))
    }
}

/// What a refusal for quota says that the pod would take, after admission has changed it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct QuotaCharge {
    pub quota: String,
    pub amounts: Amounts,
}

impl QuotaCharge {
    /// From `exceeded quota: NAME, requested: pods=1,requests.cpu=2, used: …`.
    pub fn in_message(message: &str) -> Option<Self> {
        let (_, rest) = message.split_once("exceeded quota: ")?;
        let (quota, rest) = rest.split_once(", requested: ")?;
        let (requested, _) = rest.split_once(", used: ")?;
        let amount = |item: &str| {
            let (resource, amount) = item.split_once('=')?;
            Some((resource.to_owned(), quantity::parse(amount)?))
        };
        Some(Self {
            quota: quota.into(),
            amounts: requested.split(',').map(amount).collect::<Option<_>>()?,
        })
    }
}

/// The name that the API server made up for the pod changes with each try, and says nothing.
fn without_pod_name(message: &str) -> &str {
    for separator in ["\" is forbidden: ", "\" is invalid: "] {
        if let Some((_, cause)) = message.split_once(separator) {
            return cause;
        }
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_say_whether_to_wait_or_what_to_set() {
        let full = Refusal::classify(403, "pods \"w\" is forbidden: exceeded quota: q");
        assert!(matches!(full, Refusal::Quota(cause) if cause.message == "exceeded quota: q"));

        let unlimited = Refusal::classify(403, "failed quota: q: must specify limits.cpu");
        assert!(matches!(unlimited, Refusal::Forbidden(cause) if cause.message.ends_with("workers.resources")));

        let by_policy = "pods \"w\" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no";
        for (code, message) in [
            (422, by_policy),
            (400, "admission webhook \"w\" denied the request: no"),
        ] {
            assert!(matches!(Refusal::classify(code, message), Refusal::Forbidden(_)));
        }

        for (code, message) in [(403, "status unknown for quota: q"), (409, "conflict")] {
            assert!(matches!(Refusal::classify(code, message), Refusal::Transient(_)));
        }
    }
}
