//! A namespace and a shared folder for one test, and the jobs in them.

use std::any::Any;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{PoisonError, RwLock};

use arrow_schema::DataType;
use policyjob_protocol::id::random_name;
use serde_json::{Value, json};

use super::kubectl::{get, items, kubeconfig, kubectl, succeeded, text, try_kubectl};
use super::operator::await_operator;
use crate::support::table::Table;
use crate::support::{BINARY, Lab, Outcome, condition, eventually, manifest, saved_trees, spec, wait_until, with};

/// The trees of the job that a fault strikes: enough that it is far from over when the fault lands.
const STRUCK_TREES: usize = 500;

/// Tests that disturb the operator, or that need the machine's cores, hold this alone.
static CLUSTER: RwLock<()> = RwLock::new(());

pub struct TestTenant {
    pub name: String,
    pub folder: PathBuf,
    /// Its hold on [`CLUSTER`].
    _turn: Box<dyn Any>,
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

    fn open(name: &str, turn: Box<dyn Any>) -> Self {
        await_operator();
        let name = format!("test-{name}-{}", &random_name()[..5]);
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

    /// Applies a quota, and waits until it is in force.
    pub fn quota(&self, name: &str, spec: Value) {
        self.apply_object("v1", "ResourceQuota", name, spec.clone());
        wait_until("the quota's status", 60, || {
            get(&self.name, &["quota", name])["status"]["hard"] == spec["hard"]
        });
    }

    pub fn pool(&self, name: &str, spec: Value) {
        self.apply_object("policyjob.dev/v1", "PolicyPool", name, spec);
    }

    /// The shared folder as a pod's volume source.
    pub fn volume(&self) -> Value {
        let shared = self.folder.parent().unwrap();
        match std::env::var("POLICYJOB_TEST_VOLUME") {
            Ok(volume) => serde_json::from_str(&volume).unwrap(),
            Err(_) => json!({"hostPath": {"path": shared}}),
        }
    }

    /// A spec with an output path, and one-thread workers that mount the shared folder and spread over the nodes.
    pub fn complete(&self, name: &str, spec: Value) -> Value {
        let spread = json!({
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "DoNotSchedule",
            "nodeTaintsPolicy": "Honor",
            "labelSelector": {"matchLabels": {"policyjob.dev/job": name}},
        });
        let template = json!({"spec": {
            "containers": [{"name": "worker", "volumeMounts": [{"name": "shared", "mountPath": self.folder.parent()}]}],
            "volumes": [with(json!({"name": "shared"}), self.volume())],
            "topologySpreadConstraints": [spread],
        }});
        let resources =
            json!({"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}});
        with(
            json!({
                "output": {"path": self.folder.join(name)},
                "workers": {"max": 2, "resources": resources, "template": template},
            }),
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
        let data = self.folder.join("data");
        if std::fs::create_dir(&data).is_ok() {
            std::fs::write(data.join("first.csv"), Table::experiment(40_000, 8).csv()).unwrap();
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
            std::fs::write(&data, Table::experiment(150_000, 8).parquet(DataType::Float32, 30_000)).unwrap();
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
        let status = self.await_status(name, reason, |status| ready(status).is_some());
        text(&ready(&status).unwrap()["message"])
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
        wait_until("the pods to go", 90, || self.pods().is_empty());
    }

    /// The messages of a job's events with this reason, oldest first.
    pub fn events(&self, name: &str, reason: &str) -> Vec<String> {
        let selector = format!("involvedObject.name={name},reason={reason}");
        let mut events = items(get(&self.name, &["events", "--field-selector", &selector]));
        events.sort_by_key(|event| text(&event["eventTime"]));
        events.iter().map(|event| text(&event["message"])).collect()
    }

    /// Runs a job on two workers, strikes while its trees grow, and checks that it ends with a local run's bits.
    pub fn survives(&self, strike: impl FnOnce(&[Value])) -> Outcome {
        let job = self.job(STRUCK_TREES);
        let saved = || saved_trees(&self.folder.join("job"));
        let expected = Lab::new().run(&job).bits();
        self.apply("job", with(job, json!({"workers": {"min": 2}})));
        self.await_running("job", 2);
        wait_until("the first trees", 120, || saved() >= 20);
        let pods = self.pods();
        assert!(saved() < STRUCK_TREES / 2, "the job was nearly over before the fault");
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
        assert!((1..STRUCK_TREES).contains(&saved_trees(&self.folder.join("job"))));
        assert!(!self.folder.join("job/latest").exists());
    }

    /// Prints what helps to see why a test failed.
    fn print_state(&self) {
        let queries: [&[&str]; 4] = [
            &["get", "pj,pods,quota,policypools", "-o", "wide"],
            &["get", "pj", "-o", "jsonpath={..status}"],
            &["events"],
            &["logs", "-l", "policyjob.dev/job", "--tail=5"],
        ];
        for query in queries {
            let output = try_kubectl(&[&["-n", &self.name, "--request-timeout=10s"], query].concat(), "");
            eprintln!("{}", String::from_utf8_lossy(&output.stdout));
        }
    }
}

impl Drop for TestTenant {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_state();
        }
        try_kubectl(&["-n", &self.name, "delete", "pj", "--all", "--wait=false"], "");
        try_kubectl(&["delete", "namespace", &self.name, "--wait=false"], "");
        // Workers that are still stopping may write a last file, which the cluster's own folder takes with it.
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}
