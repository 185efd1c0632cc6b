//! Pods that are gated, denied or rejected: the job waits with a reason, and goes on.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{TestTenant, force_delete, get, kubectl, name, names};
use crate::support::{Lab, eventually, manifest, with};

fn with_pod_spec(job: Value, spec: Value) -> Value {
    with(job, json!({"workers": {"template": {"spec": spec}}}))
}

#[test]
#[ignore = "needs a cluster"]
fn a_job_whose_pod_is_gated_or_unschedulable_uses_no_deadline_and_writes_no_status() {
    let tenant = TestTenant::new("gates");
    let job = with(
        tenant.job(2),
        json!({"workers": {"max": 1}, "activeDeadlineSeconds": 5}),
    );
    let gate = json!({"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]});
    let gated = manifest("gated", &tenant.complete("gated", with_pod_spec(job.clone(), gate)));
    let labels = json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "batch"}}});
    tenant.apply_text(&with(serde_json::from_str(&gated).unwrap(), labels).to_string());
    tenant.apply(
        "nowhere",
        with_pod_spec(job.clone(), json!({"nodeSelector": {"disk": "tape"}})),
    );
    assert!(
        tenant
            .await_reason("gated", "SchedulingGated")
            .contains("kueue.x-k8s.io/admission")
    );
    tenant.await_reason("nowhere", "Unschedulable");

    // That nothing happens can only be shown by waiting.
    let versions = || tenant.kubectl(&["get", "pj", "-o", "jsonpath={..metadata.resourceVersion}"]);
    std::thread::sleep(Duration::from_secs(2));
    let before = versions();
    std::thread::sleep(Duration::from_secs(8));
    assert_eq!(versions(), before);
    assert_eq!(tenant.status("gated")["phase"], "Queued");

    tenant.patch("gated", json!({"activeDeadlineSeconds": 300}));
    let pod = &get(&tenant.name, &["pods", "-l", "kueue.x-k8s.io/queue-name=batch"])["items"][0];
    tenant.kubectl(&[
        "patch",
        "pod",
        &name(pod),
        "--type=merge",
        "-p",
        r#"{"spec": {"schedulingGates": null}}"#,
    ]);
    let outcome = tenant.wait("gated");
    assert_eq!(outcome.bits(), Lab::new().run(&job).bits());
    let usage = |field: &str| outcome.status["usage"][field].as_f64().unwrap();
    assert!(usage("cpuSeconds") > 0.0, "{outcome:?}");
    assert!(
        (usage("memoryGibSeconds") / usage("cpuSeconds") - 1.25).abs() < 0.05,
        "{outcome:?}"
    );
}

#[test]
#[ignore = "needs a cluster"]
fn pods_that_the_kubelet_rejects_are_replaced_after_a_pause_and_use_up_no_retry() {
    let tenant = TestTenant::new("rejected");
    let changes =
        json!({"backoffLimit": 0, "workers": {"resources": {"requests": {"cpu": 999}, "limits": {"cpu": 999}}}});
    let node = name(&get("default", &["nodes"])["items"][0]);
    tenant.apply(
        "job",
        with_pod_spec(with(tenant.job(2), changes), json!({"nodeName": node})),
    );
    assert!(tenant.await_reason("job", "WorkerLost").contains("cpu"));
    assert_eq!(tenant.wait_for("job", "20s").code, Some(3));
    let created = tenant.events("job", "ScaledUp").len();
    assert!((3..=6).contains(&created), "{created}");

    tenant.apply("job", with(tenant.job(2), json!({"backoffLimit": 0})));
    tenant.wait("job").result();
}

#[test]
#[ignore = "needs a cluster"]
fn a_running_job_waits_while_an_admission_policy_denies_its_pods() {
    let tenant = TestTenant::new("denied");
    tenant.apply(
        "job",
        with(tenant.endless_job(), json!({"backoffLimit": 0, "workers": {"max": 1}})),
    );
    tenant.await_running("job", 1);

    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let namespace = json!({"matchLabels": {"kubernetes.io/metadata.name": tenant.name}});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": namespace},
        "validations": [{"expression": "false", "message": "a change freeze"}],
    });
    let binding = json!({"policyName": tenant.name, "validationActions": ["Deny"]});
    let version = "admissionregistration.k8s.io/v1";
    tenant.apply_object(version, "ValidatingAdmissionPolicy", &tenant.name, policy);
    tenant.apply_object(version, "ValidatingAdmissionPolicyBinding", &tenant.name, binding);
    // The policy takes a moment to come into force.
    eventually("a pod to be denied", 60, || {
        let pods = names(&tenant.pods());
        if !pods.is_empty() {
            force_delete(&tenant.name, &pods);
        }
        tenant
            .status("job")
            .to_string()
            .contains("a change freeze")
            .then_some(())
    });
    tenant.await_reason("job", "WorkerRefused");

    kubectl(&[
        "delete",
        "validatingadmissionpolicy,validatingadmissionpolicybinding",
        &tenant.name,
    ]);
    tenant.await_reason("job", "Running");
}
