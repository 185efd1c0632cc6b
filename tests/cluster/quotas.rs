//! Scaling with the work, inside quotas, shared among pools.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{TestTenant, get, kubectl, metric, text};
use crate::support::{Lab, condition, manifest, wait_until, with};

fn quota_message(status: &Value) -> String {
    condition(status, "QuotaLimited")
        .map(|limited| text(&limited["message"]))
        .unwrap_or_default()
}

/// A pool's demand, share and use.
fn pool_numbers(tenant: &TestTenant, pool: &str) -> [Value; 3] {
    let pool = get(&tenant.name, &["policypool", pool]);
    ["demand", "share", "used"].map(|field| pool["status"][field].clone())
}

#[test]
#[ignore = "needs a cluster"]
fn a_job_grows_to_its_quota_and_further_when_that_is_raised() {
    let tenant = TestTenant::alone("grow");
    // It has the rows for eight blocks, and so has work for eight workers.
    let job = with(tenant.endless_job(), json!({"train": {"learner": {"trees": 400}}}));
    let refused = || metric("policyjob_pod_creates_total{result=\"refused_for_quota\"}");
    let expected = Lab::new().run(&job).bits();
    let refused_before = refused();
    tenant.quota("team", json!({"hard": {"requests.cpu": "300m"}}));
    tenant.apply(
        "large",
        with(
            job,
            json!({"workers": {"max": 8, "resources": {"requests": {"cpu": 0.1}}}}),
        ),
    );
    let message = "the job has 3 of the 8 workers that it asks for: ResourceQuota team has 300m of 300m requests.cpu in use, and a worker takes 100m";
    let status = tenant.await_status("large", "the quota to limit it", |status| {
        status["workers"]["running"] == 3 && quota_message(status) == message
    });
    assert_eq!(status["phase"], "Running");
    assert_eq!(tenant.pods().len(), 3);
    let steps = tenant.events("large", "TargetRaised");
    assert!(steps[0].contains("from 1 to 2 workers"), "{steps:?}");
    assert!(steps.len() >= 3, "{steps:?}");
    assert_eq!(tenant.events("large", "ScaledUp").len(), 3);

    tenant.quota("team", json!({"hard": {"requests.cpu": "500m"}}));
    tenant.await_running("large", 5);
    let outcome = tenant.wait("large");
    assert_eq!(outcome.bits(), expected);
    assert_eq!(outcome.status["workers"]["peak"], 5);
    tenant.await_no_pods();
    assert_eq!(refused(), refused_before);
    let waited = format!("policyjob_quota_wait_seconds_total{{namespace=\"{}\"", tenant.name);
    assert!(metric(&waited)[0] > 0.0);
}

#[test]
#[ignore = "needs a cluster"]
fn busy_pools_settle_at_their_weights() {
    let tenant = TestTenant::alone("pools");
    tenant.quota("team", json!({"hard": {"pods": "4"}}));
    tenant.pool("light", json!({"weight": 1}));
    tenant.apply("first", with(tenant.endless_job(), json!({"pool": "light"})));
    tenant.apply("second", with(tenant.endless_job(), json!({"pool": "heavy"})));
    assert!(
        tenant
            .await_reason("second", "PoolNotFound")
            .ends_with("PolicyPool \"heavy\"; this namespace has \"light\", \"default\"")
    );
    tenant.await_running("first", 4);

    tenant.pool("heavy", json!({"weight": 3}));
    tenant.await_running("second", 3);
    tenant.await_running("first", 1);
    wait_until("the pools' status", 60, || {
        ["heavy", "light"].map(|pool| pool_numbers(&tenant, pool)) == [[8, 3, 3], [8, 1, 1]]
    });
    let before = tenant.status("second")["activeSeconds"].as_u64().unwrap();
    tenant.await_status("second", "ten more seconds", |status| {
        status["activeSeconds"].as_u64() > Some(before + 10)
    });
    assert_eq!(
        ["first", "second"].map(|job| tenant.events(job, "ScaledUp").len()),
        [4, 3],
        "workers changed hands again"
    );
}

#[test]
#[ignore = "needs a cluster"]
fn a_small_job_waits_in_a_fifo_pool_and_overtakes_in_a_fair_one() {
    let tenant = TestTenant::alone("modes");
    tenant.quota("team", json!({"hard": {"count/pods": "2"}}));
    tenant.pool("shared", json!({"mode": "Fifo"}));
    tenant.apply("large", with(tenant.endless_job(), json!({"pool": "shared"})));
    tenant.await_status("large", "the growing of trees", |status| {
        status["workers"]["running"] == 2 && status["stage"] == "Grow"
    });
    tenant.apply("small", with(tenant.job(2), json!({"pool": "shared"})));
    let waiting = tenant.wait_for("small", "12s");
    assert_eq!(waiting.code, Some(3));
    assert_eq!(waiting.status["phase"], "Queued");
    assert!(tenant.events("small", "ScaledUp").is_empty());

    tenant.pool("shared", json!({"mode": "Fair"}));
    tenant.wait("small").bits();
    assert_eq!(tenant.await_running("large", 2)["phase"], "Running");
    assert!(tenant.events("large", "ScaledDown")[0].contains("drained for a job below its share"));
}

#[test]
#[ignore = "needs a cluster"]
fn a_strict_namespace_runs_a_job_while_anothers_quota_is_full() {
    let full = TestTenant::new("full");
    full.quota("team", json!({"hard": {"pods": "0"}}));
    full.apply("stuck", full.job(2));
    assert!(
        full.await_reason("stuck", "WaitingForQuota")
            .contains("ResourceQuota team has 0 of 0 pods")
    );

    let strict = full.neighbour("strict");
    kubectl(&[
        "label",
        "namespace",
        &strict.name,
        "pod-security.kubernetes.io/enforce=restricted",
    ]);
    let range = json!({
        "type": "Container",
        "default": {"cpu": "1", "memory": "400Mi"},
        "defaultRequest": {"cpu": "150m", "memory": "100Mi"},
        "max": {"cpu": "2"},
    });
    strict.apply_object("v1", "LimitRange", "defaults", json!({"limits": [range]}));
    strict.quota(
        "long-running",
        json!({"hard": {"limits.memory": "500Mi", "requests.cpu": "1"}, "scopes": ["NotTerminating"]}),
    );
    strict.quota("deadlined", json!({"hard": {"pods": "0"}, "scopes": ["Terminating"]}));
    // The restricted level forbids hostPath, so the shared folder comes through a claim.
    let size = json!({"storage": "1Gi"});
    let claim = json!({"accessModes": ["ReadWriteMany"], "storageClassName": ""});
    let source = json!({
        "hostPath": {"path": strict.folder.parent()},
        "capacity": size,
        "claimRef": {"namespace": strict.name, "name": "data"},
    });
    strict.apply_object("v1", "PersistentVolume", &strict.name, with(claim.clone(), source));
    strict.apply_object(
        "v1",
        "PersistentVolumeClaim",
        "data",
        with(
            claim,
            json!({"resources": {"requests": size}, "volumeName": strict.name}),
        ),
    );
    let template = json!({"spec": {"volumes": [{"name": "shared", "persistentVolumeClaim": {"claimName": "data"}}]}});
    let job = |resources| {
        with(
            with(
                strict.complete("job", strict.job(10)),
                json!({"workers": {"min": 2, "resources": null, "template": template}}),
            ),
            json!({"workers": {"resources": resources}}),
        )
    };
    let apply = |resources| strict.apply_text(&manifest("job", &job(resources)));

    apply(json!({"limits": {"memory": "600Mi"}}));
    assert!(
        strict
            .await_reason("job", "ExceedsQuota")
            .contains("long-running has 0 of 500Mi limits.memory in use, and a worker takes 600Mi")
    );
    apply(json!({"requests": {"cpu": "100m"}, "limits": {"cpu": "3"}}));
    assert!(
        strict
            .await_reason("job", "WorkerRefused")
            .ends_with("set workers.resources")
    );
    apply(json!({}));
    assert_eq!(strict.wait("job").status["workers"]["peak"], 1);
    assert!(strict.wait("job").bits().is_object());
    assert_eq!(full.status("stuck")["phase"], "Queued");
    kubectl(&["delete", "pv", &strict.name, "--wait=false"]);

    full.kubectl(&["delete", "quota", "team"]);
    full.wait("stuck").bits();
}

#[test]
#[ignore = "needs a cluster"]
fn idle_workers_are_released_and_new_bounds_apply_in_place() {
    let tenant = TestTenant::alone("idle");
    tenant.apply("job", with(tenant.endless_job(), json!({"workers": {"max": 3}})));
    let started = tenant.await_running("job", 3)["startTime"].clone();
    tenant.await_status("job", "to grow trees", |status| status["stage"] == "Grow");
    tenant.patch("job", json!({"workers": {"max": 1}}));
    let status = tenant.await_running("job", 1);
    assert_eq!(status["startTime"], started);
    assert_eq!(status["observedGeneration"], 2);
    assert_eq!(status["stage"], "Grow");
    tenant.kubectl(&["delete", "pj", "job"]);

    // Opening a named pipe blocks, so this job has one task that never ends, and work for one worker.
    let policy = tenant.folder.join("policy");
    std::fs::create_dir(&policy).unwrap();
    let made = Command::new("mkfifo").arg(policy.join("latest.json")).status().unwrap();
    assert!(made.success());
    let changes = json!({
        "train": null,
        "score": {"policy": policy},
        "workers": {"max": 3, "initial": 3, "idleTimeout": "3s"},
    });
    tenant.apply("narrow", with(tenant.job(1), changes));
    tenant.await_running("narrow", 3);
    tenant.await_running("narrow", 1);
    assert!(tenant.events("narrow", "ScaledDown")[0].contains("released as idle"));
    assert!(!tenant.events("narrow", "TargetLowered").is_empty());
}
