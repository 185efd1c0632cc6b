//! Suspending, editing, triggering and recreating a job, its deadline and time to live, and waiting for it.

use serde_json::{Value, json};

use crate::harness::{TestTenant, get, items, kubectl};
use crate::support::{Lab, condition, saved_trees, wait_until, with};

#[test]
#[ignore = "needs a cluster"]
fn a_suspended_job_loses_its_pods_and_resumes_from_its_checkpoint() {
    let tenant = TestTenant::alone("suspend");
    let outcome = tenant.survives(|_| {
        tenant.patch("job", json!({"suspend": true}));
        tenant.await_no_pods();
        tenant.assert_mid_run();
        let status = tenant.status("job");
        assert_eq!(status["phase"], "Suspended");
        assert!(condition(&status, "Suspended").is_some());
        assert!(saved_trees(&tenant.folder.join("job")) > 0);
        tenant.patch("job", json!({"suspend": false}));
    });
    assert_eq!(outcome.tasks("Profile"), 0);
}

#[test]
#[ignore = "needs a cluster"]
fn edits_triggers_and_recreation_run_only_what_has_changed() {
    let tenant = TestTenant::new("edits");
    let job = tenant.job(3);
    let scoring = with(
        tenant.job(3),
        json!({"train": null, "score": {"policy": tenant.folder.join("train")}}),
    );
    tenant.apply("train", job.clone());
    let first = tenant.wait("train");
    tenant.apply("score", scoring.clone());
    assert_eq!(
        tenant.wait("score").bits()["scoresSignature"],
        first.bits()["scoresSignature"]
    );

    tenant.patch("train", json!({"workers": {"max": 5}}));
    let same = tenant.wait("train").status;
    assert_eq!(same["observedGeneration"], 2);
    assert_eq!(same["completionTime"], first.status["completionTime"]);
    assert_eq!(condition(&same, "Ready").unwrap()["observedGeneration"], 2);

    tenant.kubectl(&["delete", "pj", "train", "score"]);
    tenant.apply("train", job);
    assert_eq!(
        tenant.wait("train").result(),
        &with(first.result().clone(), json!({"reused": true}))
    );

    tenant.patch("train", json!({"train": {"learner": {"seed": 1}}}));
    let retrained = tenant.wait("train").bits();
    assert!(retrained["policySignature"] != first.bits()["policySignature"]);
    assert!(first.folder().join("result.json").exists());
    tenant.apply("score", scoring);
    assert_eq!(
        tenant.wait("score").bits()["scoresSignature"],
        retrained["scoresSignature"]
    );

    let data = tenant.folder.join("data/first.csv");
    let aside = tenant.folder.join("aside.csv");
    std::fs::rename(&data, &aside).unwrap();
    tenant.patch("train", json!({"trigger": "a"}));
    assert!(tenant.wait("train").failure().contains("does not exist"));
    std::fs::copy(&aside, &data).unwrap();
    tenant.patch("train", json!({"trigger": "b"}));
    assert_eq!(tenant.wait("train").bits(), retrained);
}

#[test]
#[ignore = "needs a cluster"]
fn a_job_fails_at_its_deadline_and_is_deleted_after_its_time_to_live() {
    let tenant = TestTenant::new("deadline");
    tenant.apply(
        "job",
        with(
            tenant.endless_job(),
            json!({"activeDeadlineSeconds": 6, "workers": {"max": 1}}),
        ),
    );
    assert!(
        tenant
            .wait("job")
            .failure()
            .contains("longer than activeDeadlineSeconds, 6")
    );
    tenant.await_no_pods();
    tenant.patch("job", json!({"ttlSecondsAfterFinished": 5}));
    tenant.apply("brief", with(tenant.job(2), json!({"ttlSecondsAfterFinished": 0})));
    tenant.wait("pj/brief").result();
    wait_until("the jobs to be deleted", 60, || {
        items(get(&tenant.name, &["pj"])).is_empty()
    });
}

#[test]
#[ignore = "needs a cluster"]
fn wait_needs_no_right_but_to_get_the_job() {
    let tenant = TestTenant::new("reader");
    tenant.kubectl(&["create", "serviceaccount", "reader"]);
    tenant.kubectl(&[
        "create",
        "role",
        "reader",
        "--verb=get",
        "--resource=policyjobs.policyjob.dev",
    ]);
    let account = format!("--serviceaccount={}:reader", tenant.name);
    tenant.kubectl(&["create", "rolebinding", "reader", "--role=reader", &account]);
    let mut config: Value =
        serde_json::from_str(&kubectl(&["config", "view", "--minify", "--flatten", "-o", "json"])).unwrap();
    config["users"][0]["user"] = json!({"token": tenant.kubectl(&["create", "token", "reader"]).trim()});
    let lab = Lab::new();
    let config = lab.write("kubeconfig", config.to_string());

    tenant.apply("job", tenant.job(2));
    tenant.wait_as(&config, "job", "6m").result();
    let absent = tenant.wait_as(&config, "absent", "6m");
    assert_eq!(absent.code, Some(2), "{absent:?}");
    assert!(absent.errors.contains("there is no PolicyJob \"absent\""), "{absent:?}");
}
