//! What a release left on the API server, once the definitions and the controller are today's.

use serde_json::json;

use crate::harness::{SYSTEM, TestTenant, await_operator, get, kubectl, system_pods};
use crate::support::{manifest, repository, wait_until};

/// What the controller of 0.1.0 writes for the spec below.
const RELEASED_HASH: &str = "9e446af153-ab3808b8a6";

fn apply_definitions(path: &str) {
    kubectl(&["apply", "-f", repository(path).to_str().unwrap()]);
}

fn scale_controller(replicas: u32) {
    kubectl(&[
        "-n",
        SYSTEM,
        "scale",
        "deployment/policyjob",
        &format!("--replicas={replicas}"),
    ]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_job_that_ended_under_the_first_release_keeps_its_hash_and_does_not_run_again() {
    let tenant = TestTenant::alone("stored");
    // Its files are on no volume, so a new run would fail at once.
    let spec = json!({
        "train": {
            "input": {"paths": ["/gone/experiment.csv"]},
            "features": ["x*"],
            "treatment": {"column": "arm", "control": "none"},
            "outcome": {"column": "y"},
        },
        "decision": {"outcomeValue": 20, "costs": {"mail": 1, "call": 0.5}, "budget": 300},
        "score": {"input": {"paths": ["/gone/customers.csv"]}},
        "output": {"path": "/gone/out"},
    });
    let ended = json!({"phase": "Succeeded", "specHash": RELEASED_HASH, "completionTime": "2026-01-01T00:00:00Z"});

    scale_controller(0);
    wait_until("the controller to go", 120, || system_pods("controller").is_empty());
    apply_definitions("tests/fixtures/0.1.0/crds.yaml");
    tenant.apply_text(&manifest("stored", &spec));
    let patch = json!({"status": ended}).to_string();
    tenant.kubectl(&[
        "patch",
        "pj",
        "stored",
        "--subresource=status",
        "--type=merge",
        "-p",
        &patch,
    ]);
    apply_definitions("crds/crds.yaml");
    scale_controller(1);
    await_operator();

    let status = tenant.await_status("stored", "to be seen", |status| status["observedGeneration"] == 1);
    for field in ["phase", "specHash", "completionTime"] {
        assert_eq!(status[field], ended[field], "{status}");
    }
    assert_eq!(get(&tenant.name, &["pj", "stored"])["spec"], spec);
    assert!(tenant.pods().is_empty());
}
