//! A schedule's jobs: at its times, and by hand.

use std::process::Command;

use serde_json::json;

use crate::harness::{TestTenant, get, items, kubeconfig, metric_sum, succeeded};
use crate::support::{BINARY, condition, eventually, object, read_json, with};

#[test]
#[ignore = "needs a cluster"]
fn a_mended_schedule_runs_at_its_time_and_by_hand_and_one_job_at_a_time() {
    let tenant = TestTenant::new("schedule");
    let job = tenant.complete("out", tenant.job(3));
    let defaults = with(job["workers"].clone(), json!({"max": null}));
    tenant.pool("default", json!({"workerDefaults": defaults}));
    let dated = json!({"workers": null, "score": {"input": {"where": "DATE '$(date)' > DATE '2020-01-01'"}}});
    let apply = |changes| {
        let spec = json!({
            "schedule": "@yearly",
            "concurrencyPolicy": "Forbid",
            "successfulJobsHistoryLimit": 2,
            "jobTemplate": {"spec": with(job.clone(), dated.clone())},
        });
        tenant.apply_text(&object("PolicySchedule", "nightly", &with(spec, changes)));
    };
    let await_condition = |type_: &str| {
        tenant.kubectl(&[
            "wait",
            "policyschedule/nightly",
            &format!("--for=condition={type_}"),
            "--timeout=60s",
        ]);
        get(&tenant.name, &["policyschedule", "nightly"])["status"].clone()
    };
    let trigger = |flags: &[&str]| {
        let mut command = Command::new(BINARY);
        command.args(["trigger", "nightly", "-n", &tenant.name, "--kubeconfig", &kubeconfig()]);
        succeeded(command.args(flags).output().unwrap()).trim().to_owned()
    };

    apply(json!({"timeZone": "Mars/Olympus"}));
    assert_eq!(
        condition(&await_condition("Stalled"), "Stalled").unwrap()["reason"],
        "InvalidSpec"
    );
    apply(json!({}));
    assert!(
        await_condition("Ready")["nextScheduleTime"]
            .as_str()
            .unwrap()
            .ends_with("-01-01T00:00:00Z")
    );

    let past = [trigger(&["--date=2024-02-28"]), trigger(&["--date=2024-02-29"])];
    let [first, second] = past.map(|name| tenant.wait(&name).status);
    assert!(first["completionTime"].as_str() <= second["startTime"].as_str());
    assert!(first["runId"] != second["runId"]);
    assert!(!tenant.folder.join("out/latest.json").exists());

    apply(json!({"schedule": "* * * * *"}));
    let selector = ["pj", "-l", "policyjob.dev/scheduled-time"];
    let scheduled = eventually("a scheduled job", 90, || items(get(&tenant.name, &selector)).pop());
    apply(json!({"schedule": "* * * * *", "suspend": true}));
    let outcome = tenant.wait(scheduled["metadata"]["name"].as_str().unwrap());
    assert_eq!(
        read_json(tenant.folder.join("out/latest.json"))["run"],
        outcome.status["runId"]
    );
    eventually("the oldest job to go", 30, || {
        (items(get(&tenant.name, &["pj"])).len() == 2).then_some(())
    });
    assert_eq!(
        await_condition("Suspended")["lastSuccessfulTime"],
        outcome.status["completionTime"]
    );

    let of_tenant = |name: &str| metric_sum(&format!("policyjob_{name}{{namespace=\"{}\"", tenant.name));
    assert_eq!(of_tenant("job_outcomes_total"), 3.0);
    assert!(of_tenant("worker_cpu_seconds_total") > 0.0);
    assert!(of_tenant("schedule_last_success_timestamp_seconds") > 0.0);
    tenant.kubectl(&["delete", "policyschedule", "nightly", "--cascade=foreground"]);
    assert!(items(get(&tenant.name, &["pj"])).is_empty());
}
