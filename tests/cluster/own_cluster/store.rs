//! Jobs on a real S3 server.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::harness::{SYSTEM, TestTenant, kubectl, leader};
use crate::support::table::Table;
use crate::support::{Lab, outside, spec, wait_until, with};

/// Where pods reach a server that a test starts.
const ADDRESS: &str = "10.77.0.1:9000";
const OTHER_ADDRESS: &str = "10.77.0.1:9002";
const KEY_ID: &str = "test-key-id";
const SECRET_KEY: &str = "test-secret-key";
const WRONG_KEY: &str = "wrong-secret-key";

struct Minio(Child);

impl Minio {
    fn start(address: &str, folder: &Path) -> Self {
        let mut server = Command::new("minio");
        server
            .args(["server", "--quiet", "--address", address])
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

/// Puts the files that a pattern of curl's names at a key of `s3://bucket/`, or below it if it ends in a slash.
fn upload(address: &str, files: &Path, key: &str) -> bool {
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
        .arg(format!("http://{address}/bucket/{key}"));
    curl.status().unwrap().success()
}

/// Applies a job that writes to `s3://bucket/out`, with a Secret of its name that holds the credentials.
fn apply_on_s3(tenant: &TestTenant, name: &str, address: &str, key: &str, job: Value) {
    let data = json!({
        "AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": key,
        "AWS_ENDPOINT": format!("http://{address}"), "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1",
    });
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
    tenant.apply_text(&secret.to_string());
    let template = json!({"spec": {"containers": [{"name": "worker", "envFrom": [{"secretRef": {"name": name}}]}]}});
    tenant.apply(
        name,
        with(
            job,
            json!({"output": {"path": "s3://bucket/out"}, "workers": {"template": template}}),
        ),
    );
}

/// Puts a file, or all that is below a folder, at the same path in the bucket.
fn upload_tree(lab: &Lab, path: &str) {
    let Ok(entries) = std::fs::read_dir(lab.path(path)) else {
        let key = path.replace('%', "%25").replace('=', "%3D");
        return wait_until("the upload", 120, || upload(OTHER_ADDRESS, &lab.path(path), &key));
    };
    for entry in entries {
        upload_tree(lab, &format!("{path}/{}", entry.unwrap().file_name().display()));
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_delta_table_and_a_join_of_three_give_the_bits_of_their_plain_tables() {
    let tenant = TestTenant::new("tables");
    let lab = outside::lab_with(&["delta", "joins"], 40_000);
    std::fs::create_dir_all(lab.path("store/bucket")).unwrap();
    let _server = Minio::start(OTHER_ADDRESS, &lab.path("store"));
    for path in ["edited", "assignments.parquet", "customers.csv", "orders"] {
        upload_tree(&lab, path);
    }

    let delta = outside::job_on(json!({"paths": ["s3://bucket/edited"]}), "id");
    apply_on_s3(&tenant, "delta", OTHER_ADDRESS, SECRET_KEY, delta);
    apply_on_s3(
        &tenant,
        "joined",
        OTHER_ADDRESS,
        SECRET_KEY,
        outside::three_table_job("s3a://bucket/"),
    );
    for (name, plain, id) in [
        ("delta", "edited.parquet", "id"),
        ("joined", "joined.parquet", "customer_id"),
    ] {
        let plain = lab.run(&outside::job_on(json!({"paths": [plain]}), id));
        assert_eq!(tenant.wait(name).bits_of_rows(), plain.bits());
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_job_lists_1100_objects_outlasts_a_restart_and_leaks_no_credentials() {
    let tenant = TestTenant::new("s3");
    let lab = Lab::new();
    std::fs::create_dir_all(lab.path("store/bucket")).unwrap();
    let server = Minio::start(ADDRESS, &lab.path("store"));
    for (index, part) in Table::experiment(11_000, 4).parts(1100).iter().enumerate() {
        lab.write(&format!("in/{index:04}.csv"), part.csv());
    }
    wait_until("the upload", 120, || {
        upload(ADDRESS, &lab.path("in/[0000-1099].csv"), "in/")
    });
    let job = |path: &str| with(spec(path), json!({"train": {"learner": {"trees": 400}}}));
    for (name, key) in [("right", SECRET_KEY), ("wrong", WRONG_KEY)] {
        apply_on_s3(&tenant, name, ADDRESS, key, job("s3://bucket/in/"));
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
    let _server = Minio::start(ADDRESS, &lab.path("store"));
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
