//! Tenants and releases side by side: none can take from another what it needs.

use std::process::Command;

use serde_json::{Value, json};

use super::helm::{ChangedRelease, chart, helm_in};
use crate::harness::{SYSTEM, TestTenant, get, items, kubeconfig, kubectl, metric_sum, names, succeeded, text};
use crate::support::{BINARY, Lab, condition, wait_until, with};

#[test]
#[ignore = "needs a cluster"]
fn six_jobs_of_one_tenant_queue_for_shuffle_space_and_hold_up_no_other_tenant() {
    let tenant = TestTenant::alone("crowd");
    let _release = ChangedRelease::new("shuffle.size=20Mi,shuffle.jobSize=10Mi");
    let jobs: Vec<String> = (0..6).map(|index| format!("job{index}")).collect();
    for job in &jobs {
        tenant.apply(
            job,
            with(tenant.endless_job(), json!({"backoffLimit": 0, "workers": {"max": 2}})),
        );
    }
    let of_tenant = |name: &str| metric_sum(&format!("policyjob_shuffle_{name}{{namespace=\"{}\"", tenant.name));
    wait_until("five jobs to queue", 120, || {
        of_tenant("waiting_jobs") == 5.0 && of_tenant("namespace_bytes") > 0.0
    });
    assert_eq!(of_tenant("reserved_bytes"), f64::from(20 << 20));

    let neighbour = tenant.neighbour("beside");
    neighbour.apply("job", neighbour.job(2));
    neighbour.wait("job").result();
    assert!(neighbour.events("job", "WaitingForShuffleSpace").is_empty());

    let is_queued = |job: &&String| tenant.status(job)["phase"] == "Queued";
    let (queued, running): (Vec<&String>, Vec<&String>) = jobs.iter().partition(is_queued);
    assert!(
        tenant
            .await_reason(queued[0], "WaitingForShuffleSpace")
            .contains("shuffle.namespaceSize")
    );
    assert_eq!(running.len(), 1);

    let brief = json!({"train": {"learner": {"trees": 3}}});
    for job in &jobs {
        tenant.patch(job, brief.clone());
    }
    let expected = Lab::new().run(&with(tenant.endless_job(), brief)).bits();
    for job in &jobs {
        assert_eq!(tenant.wait(job).bits(), expected);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn workers_of_a_high_priority_fill_the_nodes_and_preempt_nothing_of_the_operator() {
    let tenant = TestTenant::alone("priority");
    kubectl(&["create", "priorityclass", &tenant.name, "--value=1000000000"]);
    let operator = || names(&items(get(SYSTEM, &["pods"])));
    let before = operator();

    // Two such workers fit a node only without the operator's pods.
    let cores: f64 = text(&get(SYSTEM, &["node", "node1"])["status"]["allocatable"]["cpu"])
        .parse()
        .unwrap();
    let half = json!({"cpu": cores / 2.0});
    let template = json!({"spec": {"priorityClassName": tenant.name}});
    let workers = json!({"min": 4, "max": 4, "resources": {"requests": half, "limits": half}, "template": template});
    tenant.apply("job", with(tenant.job(30), json!({"workers": workers})));
    let outcome = tenant.wait("job");
    kubectl(&["delete", "priorityclass", &tenant.name]);
    outcome.result();
    assert!(!tenant.events("job", "Unschedulable").is_empty());
    assert_eq!(operator(), before);
}

#[test]
#[ignore = "needs a cluster"]
fn a_second_release_runs_its_own_tenants_jobs_though_another_of_its_namespaces_is_deleted() {
    let tenant = TestTenant::alone("second");
    let system = tenant.neighbour("system");
    let deleted = tenant.neighbour("deleted");
    let _first = ChangedRelease::new("watchNamespaces={default}");

    let image = &super::helm::values()["image"];
    let settings = format!(
        "--set=image.repository={},image.tag={},controller.replicas=0,watchNamespaces={{{},{}}}",
        text(&image["repository"]),
        text(&image["tag"]),
        tenant.name,
        deleted.name
    );
    succeeded(helm_in(&system.name, &["install", "second", &chart(), &settings]));
    starts_with_no_ipv6(&system);

    kubectl(&["delete", "namespace", &deleted.name]);
    system.kubectl(&["scale", "deployment/second-policyjob", "--replicas=1"]);
    tenant.apply("job", tenant.job(2));
    let outcome = tenant.wait("job");
    let metrics = format!(
        "/api/v1/namespaces/{}/services/second-policyjob:http/proxy/metrics",
        system.name
    );
    let unlisted = format!("policyjob_unlisted_namespaces{{namespace=\"{}\"}} 1", deleted.name);
    wait_until("the deleted namespace to be shown", 30, || {
        kubectl(&["get", "--raw", &metrics]).contains(&unlisted)
    });

    succeeded(helm_in(&system.name, &["uninstall", "second"]));
    assert!(condition(&outcome.status, "Complete").is_some());
    let definitions: Vec<Value> = items(get(SYSTEM, &["crds"]));
    let owners = definitions
        .iter()
        .map(|crd| &crd["metadata"]["annotations"]["meta.helm.sh/release-name"]);
    assert_eq!(owners.collect::<Vec<_>>(), ["policyjob"; 3]);
}

/// Runs the second release's controller here, where every first try at a port fails as it does with no IPv6.
fn starts_with_no_ipv6(system: &TestTenant) {
    let mut command = Command::new("strace");
    command.args([
        "-o",
        "/dev/null",
        "-e",
        "trace=bind",
        "-e",
        "inject=bind:error=EAFNOSUPPORT:when=1+2",
        BINARY,
    ]);
    command.args([
        "controller",
        "--name=second-policyjob",
        "--pod=here",
        "--image=localhost/absent:1",
    ]);
    command.args([
        "--namespace",
        &system.name,
        "--watch",
        &system.name,
        "--listen=[::]:17070",
        "--http=[::]:18080",
    ]);
    let mut controller = command.env("KUBECONFIG", kubeconfig()).spawn().unwrap();

    let answers = |host: &str, port: u16| std::net::TcpStream::connect((host, port)).is_ok();
    wait_until("both ports", 60, || {
        answers("127.0.0.1", 17070) && answers("127.0.0.1", 18080)
    });
    assert!(!answers("::1", 17070) && !answers("::1", 18080));
    let children = format!("/proc/{0}/task/{0}/children", controller.id());
    succeeded(
        Command::new("kill")
            .arg(std::fs::read_to_string(children).unwrap().trim())
            .output()
            .unwrap(),
    );
    assert!(controller.wait().unwrap().success());
}
