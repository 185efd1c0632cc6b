//! A namespace and a shared folder for one test, and the operator as kubectl sees it.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{PoisonError, RwLock};

use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{BINARY, Lab, Outcome, condition, eventually, manifest, saved_trees, spec, with};

pub const SYSTEM: &str = "policyjob-system";

/// Tests that disturb the operator, or that need the machine's cores, hold this alone.
static CLUSTER: RwLock<()> = RwLock::new(());

pub fn kubeconfig() -> String {
    std::env::var("POLICYJOB_TEST_KUBECONFIG").expect("run these tests with tests/cluster/run")
}

pub fn try_kubectl(arguments: &[&str], input: &str) -> Output {
    let mut command = Command::new("kubectl");
    command
        .args(["--kubeconfig", &kubeconfig()])
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

#[track_caller]
pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn kubectl(arguments: &[&str]) -> String {
    succeeded(try_kubectl(arguments, ""))
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

#[track_caller]
pub fn get(namespace: &str, what: &[&str]) -> Value {
    serde_json::from_str(&kubectl(&[&["-n", namespace, "get", "-o", "json"], what].concat())).unwrap()
}

pub fn items(list: Value) -> Vec<Value> {
    list["items"].as_array().unwrap().clone()
}

pub fn system_pods(component: &str) -> Vec<Value> {
    items(get(
        SYSTEM,
        &["pods", "-l", &format!("app.kubernetes.io/component={component}")],
    ))
}

pub fn leader() -> String {
    text(&get(SYSTEM, &["lease", "policyjob"])["spec"]["holderIdentity"])
}

/// The values of the leader's series that start with `prefix`.
pub fn metric(prefix: &str) -> Vec<f64> {
    let page = try_kubectl(
        &[
            "get",
            "--raw",
            &format!("/api/v1/namespaces/{SYSTEM}/pods/{}:8080/proxy/metrics", leader()),
            "--request-timeout=5s",
        ],
        "",
    );
    let page = String::from_utf8_lossy(&page.stdout).into_owned();
    page.lines()
        .filter(|line| line.starts_with(prefix))
        .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
        .collect()
}

/// Waits until a controller leads and has heard from a shuffle service on every node.
pub fn await_operator() {
    let nodes = items(get(SYSTEM, &["nodes"])).len();
    eventually("the operator", 180, || {
        let settled = get(SYSTEM, &["daemonsets"])["items"][0]["status"]["updatedNumberScheduled"] == nodes;
        (settled && metric("policyjob_shuffle_stored_bytes").len() == nodes).then_some(())
    });
}

pub struct TestTenant {
    pub name: String,
    pub folder: PathBuf,
    _turn: Box<dyn std::any::Any>,
}

impl TestTenant {
    pub fn new(name: &str) -> Self {
        Self::open(name, Box::new(CLUSTER.read().unwrap_or_else(PoisonError::into_inner)))
    }

    /// A tenant that has the cluster to itself.
    pub fn alone(name: &str) -> Self {
        Self::open(name, Box::new(CLUSTER.write().unwrap_or_else(PoisonError::into_inner)))
    }

    /// A second tenant in the same test.
    pub fn neighbour(&self, name: &str) -> Self {
        Self::open(name, Box::new(()))
    }

    fn open(name: &str, turn: Box<dyn std::any::Any>) -> Self {
        await_operator();
        let name = format!("test-{name}-{}", &policyjob_protocol::id::random_name()[..5]);
        let folder = Path::new(&std::env::var("POLICYJOB_TEST_FOLDER").unwrap()).join(&name);
        std::fs::create_dir(&folder).unwrap();
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
        kubectl(&["create", "namespace", &name]);
        Self {
            name,
            folder,
            _turn: turn,
        }
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        kubectl(&[&["-n", &self.name], arguments].concat())
    }

    #[track_caller]
    pub fn apply_text(&self, text: &str) {
        succeeded(try_kubectl(&["-n", &self.name, "apply", "-f", "-"], text));
    }

    #[track_caller]
    pub fn apply_object(&self, api_version: &str, kind: &str, name: &str, spec: Value) {
        self.apply_text(
            &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string(),
        );
    }

    pub fn quota(&self, name: &str, spec: Value) {
        self.apply_object("v1", "ResourceQuota", name, spec.clone());
        eventually("the quota's status", 60, || {
            (get(&self.name, &["quota", name])["status"]["hard"] == spec["hard"]).then_some(())
        });
    }

    pub fn pool(&self, name: &str, spec: Value) {
        self.apply_object("policyjob.dev/v1", "PolicyPool", name, spec);
    }

    pub fn volume(&self) -> Value {
        let shared = self.folder.parent().unwrap();
        std::env::var("POLICYJOB_TEST_VOLUME").map_or(json!({"hostPath": {"path": shared}}), |volume| {
            serde_json::from_str(&volume).unwrap()
        })
    }

    /// A spec with an output path, and one-thread workers that mount the shared folder and spread over the nodes.
    pub fn complete(&self, name: &str, spec: Value) -> Value {
        let spread = json!({"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor",
            "labelSelector": {"matchLabels": {"policyjob.dev/job": name}}});
        let template = json!({"spec": {
            "containers": [{"name": "worker", "volumeMounts": [{"name": "shared", "mountPath": self.folder.parent()}]}],
            "volumes": [with(json!({"name": "shared"}), self.volume())],
            "topologySpreadConstraints": [spread],
        }});
        let resources =
            json!({"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}});
        with(
            json!({"output": {"path": self.folder.join(name)}, "workers": {"max": 2, "resources": resources, "template": template}}),
            spec,
        )
    }

    #[track_caller]
    pub fn apply(&self, name: &str, spec: Value) {
        self.apply_text(&manifest(name, &self.complete(name, spec)));
    }

    #[track_caller]
    pub fn patch(&self, name: &str, spec: Value) {
        self.kubectl(&[
            "patch",
            "pj",
            name,
            "--type=merge",
            "-p",
            &json!({"spec": spec}).to_string(),
        ]);
    }

    /// A job on a made-up experiment, whose length follows its trees.
    pub fn job(&self, trees: usize) -> Value {
        let data = self.folder.join("data.csv");
        if !data.exists() {
            std::fs::write(&data, Table::experiment(40_000, 8).csv()).unwrap();
        }
        with(
            spec(data),
            json!({"train": {"learner": {"trees": trees, "maxDepth": 6}}}),
        )
    }

    /// A job that goes on for minutes, until the test deletes it.
    pub fn endless_job(&self) -> Value {
        let data = self.folder.join("large.parquet");
        if !data.exists() {
            std::fs::write(
                &data,
                Table::experiment(150_000, 8).parquet(arrow_schema::DataType::Float32, 30_000),
            )
            .unwrap();
        }
        with(
            spec(data),
            json!({"train": {"learner": {"trees": 3800}}, "workers": {"max": 8}}),
        )
    }

    pub fn status(&self, name: &str) -> Value {
        get(&self.name, &["pj", name])["status"].clone()
    }

    #[track_caller]
    pub fn await_status(&self, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(what, 150, || Some(self.status(name)).filter(&holds))
    }

    #[track_caller]
    pub fn await_running(&self, name: &str, workers: u32) -> Value {
        self.await_status(name, &format!("{name} to have {workers} workers"), |status| {
            status["workers"]["running"] == workers
        })
    }

    /// Waits until the job's Ready condition has this reason, and returns its message.
    #[track_caller]
    pub fn await_reason(&self, name: &str, reason: &str) -> String {
        let ready = |status: &Value| {
            status["conditions"]
                .as_array()?
                .iter()
                .find(|ready| ready["type"] == "Ready" && ready["reason"] == reason)
                .cloned()
        };
        text(&ready(&self.await_status(name, reason, |status| ready(status).is_some())).unwrap()["message"])
    }

    pub fn wait_as(&self, kubeconfig: &Path, name: &str, timeout: &str) -> Outcome {
        let arguments = [
            "wait",
            name,
            "-n",
            &self.name,
            "--json",
            "--timeout",
            timeout,
            "--kubeconfig",
        ];
        Command::new(BINARY)
            .args(arguments)
            .arg(kubeconfig)
            .output()
            .unwrap()
            .into()
    }

    pub fn wait_for(&self, name: &str, timeout: &str) -> Outcome {
        self.wait_as(Path::new(&kubeconfig()), name, timeout)
    }

    pub fn wait(&self, name: &str) -> Outcome {
        self.wait_for(name, "6m")
    }

    pub fn pods(&self) -> Vec<Value> {
        items(get(&self.name, &["pods", "-l", "policyjob.dev/job"]))
    }

    #[track_caller]
    pub fn await_no_pods(&self) {
        eventually("the pods to go", 90, || self.pods().is_empty().then_some(()));
    }

    /// The messages of a job's events with this reason, oldest first.
    pub fn events(&self, name: &str, reason: &str) -> Vec<String> {
        let mut events = items(get(
            &self.name,
            &[
                "events",
                "--field-selector",
                &format!("involvedObject.name={name},reason={reason}"),
            ],
        ));
        events.sort_by_key(|event| text(&event["eventTime"]));
        events.iter().map(|event| text(&event["message"])).collect()
    }

    /// Runs a job on two workers, strikes while its trees grow, and checks that it ends with a local run's bits.
    pub fn survives(&self, strike: impl FnOnce(&[Value])) -> Outcome {
        const TREES: usize = 500;
        let (job, saved) = (self.job(TREES), || saved_trees(&self.folder.join("job")));
        let expected = Lab::new().run(&job).bits();
        self.apply("job", with(job, json!({"workers": {"min": 2}})));
        self.await_running("job", 2);
        eventually("the first trees", 120, || (saved() >= 20).then_some(()));
        let pods = self.pods();
        assert!(saved() < TREES / 2, "the job was nearly over before the fault");
        strike(&pods);
        let outcome = self.wait("job");
        assert_eq!(outcome.bits(), expected);
        assert!(condition(&outcome.status, "Complete").is_some());
        self.await_no_pods();
        outcome
    }

    /// Proves that a fault has landed while trees were still to be grown.
    #[track_caller]
    pub fn assert_mid_run(&self) {
        assert!((1..500).contains(&saved_trees(&self.folder.join("job"))) && !self.folder.join("job/latest").exists());
    }
}

impl Drop for TestTenant {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for what in [
                &["get", "pj,pods,quota,policypools", "-o", "wide"][..],
                &["get", "pj", "-o", "jsonpath={..status}"],
                &["events"],
                &["logs", "-l", "policyjob.dev/job", "--tail=5"],
            ] {
                eprintln!(
                    "{}",
                    String::from_utf8_lossy(
                        &try_kubectl(&[&["-n", &self.name, "--request-timeout=10s"], what].concat(), "").stdout
                    )
                );
            }
        }
        try_kubectl(&["-n", &self.name, "delete", "pj", "--all", "--wait=false"], "");
        try_kubectl(&["delete", "namespace", &self.name, "--wait=false"], "");
        // Workers that are still stopping may write a last file, which the cluster's own folder takes with it.
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

/// The names and nodes of the workers that ran tasks for a result.
pub fn workers(outcome: &Outcome) -> Vec<(String, String)> {
    outcome.record()["timings"]["workers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|worker| (text(&worker["name"]), text(&worker["node"])))
        .collect()
}

pub fn name(object: &Value) -> String {
    text(&object["metadata"]["name"])
}
