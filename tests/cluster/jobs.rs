//! Applying jobs: what is refused, what the status says of trouble, and what is left afterwards.

use serde_json::json;

use crate::harness::{
    SYSTEM, TestTenant, await_operator, get, items, kubectl, kubectl_succeeds, metric, metric_sum, succeeded,
    system_pods, try_kubectl,
};
use crate::support::mistakes::{bad_inputs, bad_specs};
use crate::support::table::Table;
use crate::support::{Lab, eventually, manifest, programme, shipped, spec, wait_until, with};

#[test]
#[ignore = "needs a cluster"]
fn the_specs_that_run_refuses_are_refused_at_apply() {
    let tenant = TestTenant::new("specs");
    for (spec, word) in bad_specs() {
        let output = try_kubectl(&["-n", &tenant.name, "apply", "-f", "-"], &manifest("bad", &spec));
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success(), "{word}: {errors}");
        assert!(errors.contains(word), "{word}: {errors}");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn the_api_server_takes_the_docs_and_examples_and_each_number_at_its_bounds() {
    let tenant = TestTenant::new("docs");
    let bare_pool = "apiVersion: policyjob.dev/v1\nkind: PolicyPool\nmetadata: {name: bare}".to_owned();
    let extremes = json!({
        "train": {
            "boundaries": {"x": [-9_000_000_000_000_000_000i64, 0, 0.5, 9e18]},
            "holdout": 0,
            "learner": {"rowShare": 1, "seed": u32::MAX},
        },
        "decision": {"outcomeValue": 1e15, "costs": {"a": 0, "b": 1e15}, "budget": 1e18},
        "output": {"path": "/data/out"},
    });
    let unset = manifest(
        "unset",
        &json!({"score": {"input": {"paths": ["/in"], "format": null}, "policy": "/p"}, "output": {"path": "/out"}}),
    );
    let extremes = manifest("extremes", &with(spec("/in"), extremes));
    for text in shipped::manifests().into_iter().chain([bare_pool, unset, extremes]) {
        succeeded(try_kubectl(
            &["-n", &tenant.name, "apply", "--dry-run=server", "-f", "-"],
            &text,
        ));
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_whole_programme_gives_the_local_bits() {
    const ROWS: usize = 50_000;

    let tenant = TestTenant::new("programme");
    let data = tenant.folder.join("data.csv");
    std::fs::write(&data, programme::table(ROWS).csv()).unwrap();
    let tree = json!({"train": {"learner": {"kind": "Tree", "trees": null, "maxDepth": 2}}, "score": {"reasons": 2}});
    let job = with(with(programme::job(data), programme::limits(ROWS)), tree);
    tenant.apply("job", job.clone());
    let lab = Lab::new();
    let local = lab.run(&job);
    let outcome = tenant.wait("job");
    assert_eq!(outcome.bits(), local.bits());
    assert!(outcome.scores() == local.scores());
}

#[test]
#[ignore = "needs a cluster"]
fn folds_and_a_comparison_give_the_local_bits_and_a_finding_can_fail_the_job() {
    let tenant = TestTenant::new("evidence");
    let data = tenant.folder.join("data.csv");
    std::fs::write(&data, programme::table(20_000).csv()).unwrap();
    let job = with(programme::job(&data), programme::evidence(&data));
    tenant.apply("job", job.clone());
    let lab = Lab::new();
    let local = lab.run(&job);
    let outcome = tenant.wait("job");
    assert_eq!(outcome.bits(), local.bits());
    assert_eq!(outcome.evaluation(), local.evaluation());
    assert_eq!(outcome.result()["doubts"][0]["code"], "SeenRows");

    tenant.patch("job", json!({"failOn": ["SeenRows"]}));
    assert!(tenant.wait("job").failure().contains("SeenRows"));
}

#[test]
#[ignore = "needs a cluster"]
fn bad_data_fails_the_job_with_its_cause_and_commits_nothing() {
    let tenant = TestTenant::new("inputs");
    let mut cases = bad_inputs(&tenant.folder);
    cases.push((
        spec("/elsewhere/data.csv"),
        "/elsewhere/data.csv is not on a volume that all workers share",
    ));
    for (index, (spec, _)) in cases.iter().enumerate() {
        tenant.apply(&format!("job{index}"), spec.clone());
    }
    for (index, (_, message)) in cases.iter().enumerate() {
        let outcome = tenant.wait(&format!("job{index}"));
        assert!(outcome.failure().contains(message), "{message}: {outcome:?}");
        assert!(outcome.errors.contains(message), "{message}: {outcome:?}");
        for name in ["latest.json", "runs"] {
            assert!(!tenant.folder.join(format!("job{index}/{name}")).exists());
        }
    }
    assert_eq!(tenant.events("job0", "InvalidInput").len(), 1);
    tenant.await_no_pods();
}

#[test]
#[ignore = "needs a cluster"]
fn no_pod_or_block_is_left_after_a_job_ends_or_is_deleted() {
    let tenant = TestTenant::alone("tidy");
    let stored = || metric("policyjob_shuffle_stored_bytes");
    let await_tidy = || {
        tenant.await_no_pods();
        wait_until("the shards to go", 60, || {
            let nodes = stored();
            !nodes.is_empty() && nodes.iter().all(|&bytes| bytes == 0.0)
        });
    };
    let job = tenant.job(20);
    tenant.apply("ends", job.clone());
    assert_eq!(tenant.wait("ends").bits(), Lab::new().run(&job).bits());
    await_tidy();
    for reason in ["Starting", "ScaledUp", "Running", "Succeeded"] {
        assert!(!tenant.events("ends", reason).is_empty(), "{reason}");
    }
    let listed = tenant.kubectl(&["get", "pj", "ends"]);
    let words: Vec<&str> = listed.split_whitespace().take(11).collect();
    assert_eq!(
        words.join(" "),
        "NAME PHASE STAGE PROGRESS WORKERS AGE ends Succeeded Commit 100% 0"
    );

    tenant.apply("deleted", with(tenant.endless_job(), json!({"workers": {"max": 2}})));
    wait_until("shards to be stored", 90, || stored().iter().any(|&bytes| bytes > 0.0));
    let here = format!("{{namespace=\"{}\"", tenant.name);
    let gauges =
        ["policyjob_jobs", "policyjob_workers", "policyjob_backlog_tasks"].map(|gauge| format!("{gauge}{here}"));
    for series in gauges.iter().map(String::as_str).chain([
        "policyjob_task_seconds_count",
        "policyjob_shuffle_bytes_total",
        "policyjob_rows_total",
    ]) {
        wait_until(series, 60, || metric_sum(series) > 0.0);
    }
    tenant.kubectl(&["delete", "pj", "deleted"]);
    await_tidy();
}

#[test]
#[ignore = "needs a cluster"]
fn the_controller_puts_the_shuffle_service_back() {
    let _tenant = TestTenant::alone("daemon");
    let uid = || {
        items(get(SYSTEM, &["daemonsets"]))
            .pop()
            .map(|set| set["metadata"]["uid"].clone())
    };
    let before = uid();
    kubectl(&[
        "-n",
        SYSTEM,
        "delete",
        "daemonset",
        "policyjob-shuffle",
        "--cascade=foreground",
    ]);
    eventually("a new DaemonSet", 60, || {
        uid().filter(|uid| Some(uid) != before.as_ref())
    });
    await_operator();
    assert_eq!(
        system_pods("shuffle")[0]["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"],
        true
    );
}

#[test]
#[ignore = "needs a cluster"]
fn a_pod_that_cannot_run_shows_its_cause_in_the_status() {
    let tenant = TestTenant::new("trouble");
    let job = |workers| with(tenant.job(2), json!({"workers": workers, "backoffLimit": 1}));
    let helper = |policy: &str| {
        let container = json!({"name": "helper", "image": "localhost/absent:1", "imagePullPolicy": policy});
        json!({"template": {"spec": {"initContainers": [container]}}})
    };
    tenant.apply(
        "huge",
        job(json!({"resources": {"requests": {"cpu": 999}, "limits": {"cpu": 999}}})),
    );
    tenant.apply("pull", job(helper("Always")));
    tenant.apply("never", job(helper("Never")));
    // Reading one input split of this takes more memory than the worker has.
    let wide = tenant.folder.join("wide.csv");
    let huge_id = format!("{},", "x".repeat(40 << 20));
    std::fs::write(&wide, Table::experiment(40, 2).csv().replacen("c7,", &huge_id, 1)).unwrap();
    tenant.apply(
        "oom",
        with(
            job(json!({"resources": {"requests": {"memory": "48Mi"}, "limits": {"memory": "48Mi"}}})),
            spec(&wide),
        ),
    );

    assert!(
        tenant
            .await_reason("huge", "Unschedulable")
            .contains("Insufficient cpu")
    );
    assert!(
        tenant
            .kubectl(&["get", "pj", "huge", "-o", "wide"])
            .contains("Unschedulable")
    );
    assert!(
        tenant
            .await_reason("pull", "ImagePullFailed")
            .contains("localhost/absent:1")
    );
    assert!(
        tenant
            .wait("never")
            .failure()
            .contains("cannot pull the image localhost/absent:1")
    );
    assert!(
        tenant
            .wait("oom")
            .failure()
            .contains("ran out of memory (OOMKilled); raise workers.resources.limits.memory")
    );
    assert_eq!(tenant.wait_for("huge", "1s").code, Some(3));
    assert_eq!(tenant.wait("absent").code, Some(2));
    assert!(!tenant.events("huge", "Unschedulable").is_empty());
    assert!(!tenant.events("oom", "OOMKilled").is_empty());

    tenant.patch(
        "never",
        json!({"workers": {"template": {"spec": {"initContainers": null}}}}),
    );
    tenant.wait("never").result();
}

#[test]
#[ignore = "needs a cluster"]
fn the_operator_can_read_no_secret_but_its_own_and_cannot_write_a_spec() {
    let tenant = TestTenant::new("rbac");
    let may = |what: &str, namespace: &str| {
        let arguments = format!("auth can-i {what} -n {namespace} --as=system:serviceaccount:{SYSTEM}:policyjob");
        kubectl_succeeds(&arguments.split(' ').collect::<Vec<_>>())
    };
    assert!(may("create pods", &tenant.name));
    assert!(may("get secrets/policyjob-credentials", SYSTEM));
    let forbidden = [
        "get secrets",
        "list secrets",
        "patch policyjobs",
        "create pods --subresource=exec",
        "get pods --subresource=log",
    ];
    for what in forbidden {
        assert!(!may(what, &tenant.name), "{what}");
    }
    assert!(!may("list secrets", SYSTEM));
    assert!(!may("get secrets/other", SYSTEM));
}
