//! Reaching the operator and the API server: over IPv6, through a proxy, and as Prometheus does.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::process_of;
use crate::harness::{SYSTEM, TestTenant, get, kubeconfig, leader, succeeded, system_pods, text};
use crate::support::{BINARY, Lab, Outcome, eventually, object, read_json, repository, spec, with};

#[test]
#[ignore = "needs a cluster"]
fn the_three_servers_answer_on_the_ipv6_loopback() {
    let _tenant = TestTenant::new("ipv6");
    let controller = get(SYSTEM, &["pod", &leader()]);
    let shuffle = &system_pods("shuffle")[0];
    for (pod, url) in [
        (&controller, "http://[::1]:8080/healthz"),
        (&controller, "https://[::1]:7070"),
        (shuffle, "https://[::1]:7071"),
    ] {
        let mut curl = Command::new("nsenter");
        curl.args(["--net", "--target", &process_of(pod).to_string()]);
        curl.args([
            "curl",
            "-sSk",
            "--noproxy",
            "*",
            "-o",
            "/dev/null",
            "-w",
            "%{http_code}",
            url,
        ]);
        assert_eq!(succeeded(curl.output().unwrap()), "200", "{url}");
    }
}

/// Tunnels each `CONNECT` to the API server, and to nothing else.
fn serve_proxy(listener: &TcpListener, api_server: &str) {
    for client in listener.incoming() {
        let mut client = client.unwrap();
        let lines = BufReader::new(&client).lines().map(Result::unwrap);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        assert_eq!(head[0], format!("CONNECT {api_server} HTTP/1.1"));
        let server = TcpStream::connect(api_server).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        for (mut from, mut to) in [
            (client.try_clone().unwrap(), server.try_clone().unwrap()),
            (server, client),
        ] {
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        }
    }
}

#[test]
#[ignore = "needs a cluster"]
fn wait_goes_through_a_proxy_unless_it_is_told_not_to() {
    let tenant = TestTenant::new("proxy");
    tenant.apply("job", tenant.job(1));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || serve_proxy(&listener, "10.77.0.1:6443"));

    let wait = |proxy: &str, exempt: &str| {
        let mut command = Command::new(BINARY);
        command.args(["wait", "job", "-n", &tenant.name, "--kubeconfig", &kubeconfig()]);
        command.envs([("HTTPS_PROXY", proxy), ("NO_PROXY", exempt), ("no_proxy", exempt)]);
        Outcome::from(command.output().unwrap()).code
    };
    let closed = "http://127.0.0.1:9";
    assert_eq!(
        [wait(&proxy, ""), wait(closed, "10.77.0.1"), wait(closed, "")],
        [Some(0), Some(0), Some(2)]
    );
}

struct Prometheus(Child);

impl Prometheus {
    const ADDRESS: &str = "127.0.0.1:9090";

    /// One that scrapes the leader, with the chart's rules.
    fn start(lab: &Lab) -> Self {
        let target = format!("{}:8080", text(&get(SYSTEM, &["pod", &leader()])["status"]["podIP"]));
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [repository("charts/policyjob/files/alerts.yaml")],
            "scrape_configs": [{"job_name": "policyjob", "honor_labels": true, "static_configs": [{"targets": [target]}]}],
        });
        let mut server = Command::new("prometheus");
        server
            .arg("--config.file")
            .arg(lab.write("prometheus.yaml", config.to_string()));
        server.arg("--storage.tsdb.path").arg(lab.path("data"));
        Self(
            server
                .args(["--web.listen-address", Self::ADDRESS])
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }

    #[track_caller]
    fn await_series(&self, query: &str) {
        eventually(query, 90, || {
            let mut curl = Command::new("curl");
            curl.args(["-s", "--noproxy", "*", "--data-urlencode", &format!("query={query}")]);
            let answer = curl
                .arg(format!("http://{}/api/v1/query", Self::ADDRESS))
                .output()
                .unwrap();
            let answer: Value = serde_json::from_slice(&answer.stdout).ok()?;
            answer["data"]["result"].get(0).map(drop)
        });
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
#[ignore = "needs a cluster"]
fn prometheus_scrapes_the_controller_fires_an_alert_and_answers_the_dashboard() {
    let tenant = TestTenant::new("prometheus");
    let lab = Lab::new();
    let prometheus = Prometheus::start(&lab);
    let schedule = |name: &str, job: Value| {
        let spec = json!({"schedule": "@yearly", "jobTemplate": {"spec": tenant.complete(name, job)}});
        tenant.apply_text(&object("PolicySchedule", name, &spec));
    };
    schedule("sound", tenant.job(1));
    schedule("broken", spec(tenant.folder.join("absent.csv")));
    prometheus.await_series(&format!(
        "policyjob_schedule_interval_seconds{{namespace={:?}}}",
        tenant.name
    ));
    for name in ["sound", "broken"] {
        let mut trigger = Command::new(BINARY);
        trigger.args(["trigger", name, "-n", &tenant.name, "--kubeconfig", &kubeconfig()]);
        tenant.wait(succeeded(trigger.output().unwrap()).trim());
    }
    for alert in ["PolicyJobFailed", "PolicyScheduleFailing"] {
        prometheus.await_series(&format!(
            "ALERTS{{alertname={alert:?}, alertstate='firing', namespace={:?}}}",
            tenant.name
        ));
    }

    tenant.quota("team", json!({"hard": {"pods": "1"}}));
    tenant.apply("endless", with(tenant.endless_job(), json!({"workers": {"min": 2}})));
    let dashboard = read_json(repository("charts/policyjob/files/dashboard.json"));
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    // No job waits for space here. The test of that reads its gauge.
    for query in targets
        .map(|target| text(&target["expr"]))
        .filter(|query| !query.contains("shuffle_waiting_jobs"))
    {
        prometheus.await_series(&query.replace("$namespace", &tenant.name));
    }
}
