//! A job on a real S3 server.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::harness::{SYSTEM, TestTenant, kubectl, leader};
use crate::support::table::Table;
use crate::support::{Lab, spec, wait_until, with};

/// Where pods reach a server that a test starts.
const ADDRESS: &str = "10.77.0.1:9000";
const KEY_ID: &str = "test-key-id";
const SECRET_KEY: &str = "test-secret-key";
const WRONG_KEY: &str = "wrong-secret-key";

struct Minio(Child);

impl Minio {
    fn start(folder: &Path) -> Self {
        let mut server = Command::new("minio");
        server
            .args(["server", "--quiet", "--address", ADDRESS])
            .arg(folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        server.envs([
            ("MINIO_ROOT_USER", KEY_ID),
            ("MINIO_ROOT_PASSWORD", SECRET_KEY),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
        ]);
        Self(server.spawn().unwrap())
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Puts the files that a pattern of curl's names into `s3://bucket/in/`.
fn upload(files: &Path) -> bool {
    let mut curl = Command::new("curl");
    curl.args([
        "-sf",
        "--fail-early",
        "--noproxy",
        "*",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
        "--user",
        &format!("{KEY_ID}:{SECRET_KEY}"),
    ]);
    curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-T"])
        .arg(files)
        .arg(format!("http://{ADDRESS}/bucket/in/"));
    curl.status().unwrap().success()
}

#[test]
#[ignore = "needs a cluster"]
fn a_job_lists_1100_objects_outlasts_a_restart_and_leaks_no_credentials() {
    let tenant = TestTenant::new("s3");
    let lab = Lab::new();
    std::fs::create_dir_all(lab.path("store/bucket")).unwrap();
    let server = Minio::start(&lab.path("store"));
    for (index, part) in Table::experiment(11_000, 4).parts(1100).iter().enumerate() {
        lab.write(&format!("in/{index:04}.csv"), part.csv());
    }
    wait_until("the upload", 120, || upload(&lab.path("in/[0000-1099].csv")));
    let job = |path: &str| with(spec(path), json!({"train": {"learner": {"trees": 400}}}));
    for (name, key) in [("right", SECRET_KEY), ("wrong", WRONG_KEY)] {
        let data = json!({
            "AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": key,
            "AWS_ENDPOINT": format!("http://{ADDRESS}"), "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1",
        });
        tenant.apply_text(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}).to_string(),
        );
        let template =
            json!({"spec": {"containers": [{"name": "worker", "envFrom": [{"secretRef": {"name": name}}]}]}});
        tenant.apply(
            name,
            with(
                job("s3://bucket/in/"),
                json!({"output": {"path": "s3://bucket/out"}, "workers": {"template": template}}),
            ),
        );
    }
    assert!(
        tenant
            .wait("wrong")
            .failure()
            .contains("access was denied; check the credentials")
    );

    wait_until("the first work file", 120, || {
        lab.path("store/bucket/out/work").exists()
    });
    drop(server);
    assert!(
        !lab.path("store/bucket/out/latest.json").exists(),
        "the restart came too late"
    );
    let _server = Minio::start(&lab.path("store"));
    let right = tenant.wait("right").bits();
    assert_eq!(right["rows"]["scored"], 11_000);
    assert_eq!(right, lab.run(&job("in")).bits());

    tenant.patch("right", json!({"trigger": "again"}));
    assert_eq!(tenant.wait("right").result()["reused"], true);
    assert!(lab.path("store/bucket/out/latest.json").exists());
    assert!(!lab.path("store/bucket/out/work").exists());
    let public = [
        kubectl(&["-n", SYSTEM, "logs", &leader()]),
        tenant.kubectl(&["get", "pj,events", "-o", "json"]),
    ]
    .concat();
    assert!(public.contains("s3://bucket/out"));
    for key in [KEY_ID, SECRET_KEY, WRONG_KEY] {
        assert!(!public.contains(key));
    }
}
