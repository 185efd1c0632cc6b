//! The chart's values and roles, its upgrade and its removal, and the binary as a kubectl plugin.

use std::process::Command;

use policyjob::api::yaml;
use serde_json::json;

use super::helm::{helm, with_chart};
use crate::harness::{
    SYSTEM, TestTenant, await_operator, get, items, kubeconfig, kubectl_succeeds, leader, succeeded, try_kubectl,
};
use crate::support::{BINARY, Lab, assert_whole, wait_until, with};

#[test]
#[ignore = "needs a cluster"]
fn every_value_renders_the_same_each_time_and_is_taken_by_the_server() {
    let _tenant = TestTenant::new("values");
    let lab = Lab::new();
    let term = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "pool", "operator": "Exists"}]}]});
    let placement = json!({
        "nodeSelector": {"disk": "ssd"},
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "high",
        "podAnnotations": {"mesh": "injected"},
        "podLabels": {"tier": "platform"},
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": term}},
    });
    let values = json!({
        "image": {"pullSecrets": [{"name": "registry"}], "digest": format!("sha256:{}", "0".repeat(64))},
        "commonLabels": {"owner": "analytics"},
        "dashboard": {"enabled": true},
        "watchNamespaces": ["default"],
        "controller": with(placement.clone(), json!({"replicas": 2})),
        "shuffle": with(placement, json!({"size": 50_000_000_000u64})),
        "networkPolicy": {"enabled": true, "metricsFrom": [{"podSelector": {}}]},
        "podDisruptionBudget": {"enabled": true},
    });
    let file = lab.write("values.json", values.to_string());
    let render = |more: &[&str]| with_chart("template", &[&["--values", file.to_str().unwrap()], more].concat());
    let rendered = succeeded(render(&[]));
    assert_eq!(rendered, succeeded(render(&[])));
    for part in [
        "registry",
        "ssd",
        "nodeAffinity",
        "high",
        "tolerations",
        "injected",
        "platform",
        "@sha256:",
        "linux",
    ] {
        assert!(
            rendered.lines().filter(|line| line.contains(part)).count() >= 2,
            "{part} must reach both kinds of pod"
        );
    }
    assert!(rendered.contains("--shuffle-size=50000000000"));
    let applied = succeeded(try_kubectl(
        &[
            "apply",
            "--server-side",
            "--force-conflicts",
            "--dry-run=server",
            "-f",
            "-",
        ],
        &rendered,
    ));
    assert_eq!(applied.matches("networkpolicy").count(), 2, "{applied}");
    assert!(applied.contains("poddisruptionbudget"), "{applied}");
    for object in yaml::documents(&rendered).unwrap() {
        let is_labelled = object["metadata"]["labels"]["owner"] == "analytics";
        assert!(is_labelled || object["kind"] == "CustomResourceDefinition", "{object}");
    }
    let rules = succeeded(render(&[
        "--set=prometheusRule.enabled=true,dashboard.enabled=false",
        "-s=templates/monitoring.yaml",
    ]));
    assert_eq!(
        yaml::documents(&rules).unwrap()[0]["spec"]["groups"][0]["name"],
        "policyjob"
    );
    let monitor = succeeded(render(&[
        "--set=serviceMonitor.enabled=true,serviceMonitor.labels.team=crm",
        "-s=templates/service-monitor.yaml",
    ]));
    assert_eq!(
        yaml::documents(&monitor).unwrap()[0]["metadata"]["labels"]["team"],
        "crm"
    );
    assert!(String::from_utf8_lossy(&render(&["--set=controller.replcas=2"]).stderr).contains("replcas"));
}

#[test]
#[ignore = "needs a cluster"]
fn viewers_read_editors_write_jobs_and_only_admins_write_pools() {
    let tenant = TestTenant::new("roles");
    let rights = |role: &str| {
        tenant.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user", role]);
        let can =
            |verb, resource| kubectl_succeeds(&["-n", &tenant.name, "auth", "can-i", verb, resource, "--as", role]);
        wait_until("the binding", 30, || can("list", "policypools"));
        [
            can("get", "policyjobs"),
            can("create", "policyjobs"),
            can("create", "policypools"),
        ]
    };
    assert_eq!(
        ["view", "edit", "admin"].map(rights),
        [[true, false, false], [true, true, false], [true; 3]]
    );
}

#[test]
#[ignore = "needs a cluster"]
fn an_upgrade_keeps_a_running_job_and_an_uninstall_keeps_jobs_and_results() {
    let tenant = TestTenant::alone("upgrade");
    let lab = Lab::new();
    let values = lab.write(
        "values.json",
        succeeded(helm(&["get", "values", "policyjob", "--output=json"])),
    );
    let values = format!("--values={}", values.display());
    let outcome = tenant.survives(|_| {
        let before = leader();
        succeeded(with_chart("upgrade", &[&values, "--set=shuffle.size=19Gi"]));
        wait_until("the new controller", 120, || {
            let now = leader();
            !now.is_empty() && now != before
        });
        tenant.assert_mid_run();
    });

    std::os::unix::fs::symlink(BINARY, lab.path("kubectl-policyjob")).unwrap();
    let mut plugin = Command::new("kubectl");
    plugin
        .env(
            "PATH",
            format!("{}:{}", lab.path("").display(), std::env::var("PATH").unwrap()),
        )
        .env("KUBECONFIG", kubeconfig());
    plugin.args(["policyjob", "wait", "job", "-n", &tenant.name]);
    assert!(succeeded(plugin.output().unwrap()).starts_with("job succeeded"));

    succeeded(helm(&["uninstall", "policyjob", "--wait"]));
    wait_until("the operator to go", 120, || {
        items(get(SYSTEM, &["daemonsets,pods,secrets,leases"])).is_empty()
    });
    let phase = tenant.status("job")["phase"].clone();
    succeeded(with_chart("install", &[&values, "--wait"]));
    await_operator();
    assert_eq!(phase, "Succeeded");
    assert_whole(&outcome.folder());
}
