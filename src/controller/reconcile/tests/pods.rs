//! Pods that admission changes, that wait for a node, that a kubelet rejects, or that take a pool's defaults.

use serde_json::json;

use super::*;

impl TestNamespace {
    /// Has the cache show every pod that was created, with `changes` merged over it.
    fn show_pods(&mut self, changes: Value) {
        self.reconcile(self.second);
        let changed = |pod: &Arc<Pod>| {
            let mut pod = json!(pod);
            merge(&mut pod, &changes);
            from_value(pod).unwrap()
        };
        self.cached_pods = self.reconciler.pod_tracker.pods().iter().map(changed).collect();
    }

    fn next_pod(&mut self, second: u64) -> Value {
        let pod = self.reconcile(second).into_iter().find_map(|command| match command {
            Command::CreatePod { pod, .. } => Some(pod),
            _ => None,
        });
        json!(pod)
    }
}

#[test]
fn a_job_whose_pod_has_no_node_uses_no_deadline_and_writes_no_status() {
    let gated = json!({"spec": {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}});
    let unschedulable = json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}});
    for (pod, state) in [
        (gated, (Phase::Queued, "SchedulingGated")),
        (unschedulable, (Phase::Pending, "Unschedulable")),
    ] {
        let mut namespace = TestNamespace::default();
        namespace.apply("a", 1, json!({"activeDeadlineSeconds": 5}));
        namespace.reconcile_and_create(0);
        namespace.show_pods(pod);
        namespace.reconcile(1);
        for second in (2..8000).step_by(50) {
            let writes = |command: &Command| matches!(command, Command::WriteJobStatus { .. });
            assert!(!namespace.reconcile(second).iter().any(writes), "at {second} s");
        }
        assert_eq!(namespace.state("a"), state);
        assert_eq!(namespace.status("a").usage, Some(WorkerUsage::default()));
    }
}

#[test]
fn usage_is_what_the_pods_request_while_they_are_on_a_node() {
    let mut namespace = TestNamespace::default();
    let resources = json!({"requests": {"cpu": "500m", "memory": "3Gi"}});
    namespace.apply("a", 1, json!({"workers": {"min": 2, "resources": resources}}));
    namespace.reconcile_and_create(0);
    namespace.show_pods(json!({"spec": {"nodeName": "node1"}}));
    namespace.reconcile(10);
    assert_eq!(
        json!(namespace.status("a").usage),
        json!({"cpuSeconds": 10.0, "memoryGibSeconds": 60.0})
    );
}

#[test]
fn rejected_pods_are_replaced_ever_more_slowly_and_fail_the_job_after_an_hour() {
    let mut namespace = TestNamespace::default();
    namespace.apply("a", 1, json!({"backoffLimit": 0}));
    for second in 0..3590 {
        namespace.reconcile_and_create(second);
        namespace.show_pods(json!({"status": {"phase": "Failed", "reason": "OutOfcpu", "message": "no room"}}));
        namespace.reconcile_and_create(second);
        namespace.cached_pods.clear();
        if second == 20 {
            assert_eq!(namespace.created, 5);
        }
    }
    assert_eq!(namespace.state("a"), (Phase::Pending, "WorkerLost"));
    namespace.reconcile(3700);
    assert_eq!(namespace.state("a"), (Phase::Failed, "WorkerLost"));
}

#[test]
fn what_admission_adds_to_a_pod_is_learnt_from_a_refusal() {
    let mut namespace = TestNamespace {
        quota: Some(json!({"requests.cpu": "2"})),
        ..TestNamespace::default()
    };
    namespace.apply("a", 1, json!({}));
    namespace.reconcile(0);
    let message = "exceeded quota: team, requested: requests.cpu=2500m, used: requests.cpu=0, limited: requests.cpu=2";
    namespace.refuse_pod("a", Refusal::classify(403, message), 0);
    assert!((1..60).all(|second| namespace.next_pod(second).is_null()));
    assert_eq!(namespace.state("a"), (Phase::Queued, "ExceedsQuota"));
    assert!(namespace.next_pod(60).is_object());
}

#[test]
fn a_pools_defaults_lie_under_the_jobs_own_and_may_come_after_the_job() {
    let env = |value: &str| json!({"name": "worker", "env": [{"name": "REGION", "value": value}]});
    let mut namespace = TestNamespace::default();
    let workers =
        json!({"resources": {"limits": {"memory": "8Gi"}}, "template": {"spec": {"containers": [env("own")]}}});
    namespace.apply("a", 1, json!({"output": {"path": "/data/out"}, "workers": workers}));
    namespace.jobs[0]["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "batch", "team": "crm"});
    namespace.reconcile(0);
    assert_eq!(namespace.state("a"), (Phase::Failed, "InvalidSpec"));

    let mut container = env("pool");
    container["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    let defaults = json!({
        "resources": {"limits": {"cpu": "2", "memory": "2Gi"}},
        "template": {"spec": {"containers": [container], "volumes": [volume]}},
    });
    namespace
        .pools
        .push(json!({"metadata": {"name": "default"}, "spec": {"workerDefaults": defaults}}));
    let pod = namespace.next_pod(1);
    let worker = &pod["spec"]["containers"][0];
    assert_eq!(worker["resources"], json!({"limits": {"cpu": "2", "memory": "8Gi"}}));
    assert_eq!(worker["env"][0]["value"], "own");
    let labels = &pod["metadata"]["labels"];
    assert_eq!(
        [&labels["kueue.x-k8s.io/queue-name"], &labels["team"]],
        [&json!("batch"), &Value::Null]
    );
    assert!(pod["spec"]["affinity"].is_null());

    namespace
        .claims
        .push(json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"]}}));
    assert!(namespace.next_pod(2)["spec"]["affinity"]["podAffinity"].is_object());
    assert!(namespace.status("a").warnings[0].contains("is ReadWriteOnce"));
}

#[test]
fn a_job_keeps_its_pools_credentials_beside_its_own_and_waits_out_a_slip_in_the_pool() {
    let with_source = |field: &str, name: &str| {
        let container = json!({"name": "worker", field: [{"secretRef": {"name": name}}]});
        json!({"template": {"spec": {"containers": [container]}}})
    };
    let pool = |generation: i64, field: &str| {
        let metadata = json!({"name": "default", "generation": generation});
        vec![json!({"metadata": metadata, "spec": {"workerDefaults": with_source(field, "storage")}})]
    };
    let mut namespace = TestNamespace {
        pools: pool(1, "envForm"),
        ..TestNamespace::default()
    };
    namespace.apply("job", 1, json!({"workers": with_source("envFrom", "own")}));
    namespace.reconcile(0);
    assert_eq!(namespace.state("job"), (Phase::Queued, "InvalidPool"));

    namespace.pools = pool(2, "envFrom");
    assert_eq!(
        namespace.next_pod(1)["spec"]["containers"][0]["envFrom"],
        json!([{"secretRef": {"name": "storage"}}, {"secretRef": {"name": "own"}}])
    );
}
