//! What the API server's refusal of a worker pod means.

use policyjob_engine::cause::Cause;

/// Why the API server did not create a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// There is no room now.
    Quota(Cause),
    /// The namespace's rules forbid this pod, until they or the job are changed.
    Policy(Cause),
    /// No namespace would take this pod.
    Invalid(Cause),
    /// It is not the job's fault, and should pass.
    Passing(Cause),
}

pub fn refusal(code: u16, message: &str) -> Refusal {
    // The name that the API server made up for the pod changes with each try, and says nothing.
    let message = message
        .split_once("\" is forbidden: ")
        .or_else(|| message.split_once("\" is invalid: "))
        .map_or(message, |(_, cause)| cause);
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let set = |field: &str| {
        Cause::new(
            "WorkerRefused",
            format!("the namespace refuses the worker pod: {message}; set {field}"),
        )
    };
    let passing = Refusal::Passing(Cause::new(
        "WorkerRefused",
        format!("the API server does not create the worker pod: {message}"),
    ));
    match code {
        403 if says(&["exceeded quota"]) => Refusal::Quota(Cause::new("WaitingForQuota", message)),
        403 if says(&[
            "status unknown for quota",
            "being terminated",
            "serviceaccount \"default\" not found",
        ]) =>
        {
            passing
        }
        403 if says(&["must specify", "usage per", "limit to request ratio"]) => {
            Refusal::Policy(set("workers.resources"))
        }
        403 => Refusal::Policy(set("workers.template")),
        400 | 422 => Refusal::Invalid(Cause::new(
            "InvalidSpec",
            format!("workers.resources or workers.template: the pod is not valid: {message}"),
        )),
        _ => passing,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_say_whether_to_wait_or_what_to_set() {
        assert!(
            matches!(refusal(403, "pods \"w\" is forbidden: exceeded quota: q"), Refusal::Quota(cause) if cause.message == "exceeded quota: q")
        );
        assert!(
            matches!(refusal(403, "failed quota: q: must specify limits.cpu"), Refusal::Policy(cause) if cause.message.ends_with("workers.resources"))
        );
        assert!(
            [refusal(403, "status unknown for quota: q"), refusal(409, "conflict")]
                .iter()
                .all(|refusal| matches!(refusal, Refusal::Passing(_)))
        );
    }
}
