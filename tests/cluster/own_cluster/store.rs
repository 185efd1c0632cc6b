//! Jobs on a real S3 server.

use std::time::Duration;

use serde_json::{Value, json};

use super::minio::{KEY_ID, Minio, SECRET_KEY, with_secret};
use crate::harness::{SYSTEM, TestTenant, kubectl, leader};
use crate::support::table::Table;
use crate::support::{Lab, outside, spec, wait_until, with};

const WRONG_KEY: &str = "wrong-secret-key";
const OUTAGE: Duration = Duration::from_secs(90);

/// Applies a job that writes to `s3://bucket/out`, with a Secret of its name that holds the credentials.
fn apply_on_s3(tenant: &TestTenant, name: &str, store: &Minio, key: &str, job: Value) {
    tenant.apply_text(&store.secret(name, key));
    let changes = json!({"output": {"path": "s3://bucket/out"}, "workers": {"template": with_secret(name)}});
    tenant.apply(name, with(job, changes));
}

/// Puts a file, or all that is below a folder, at the same path in the bucket.
fn upload_tree(store: &Minio, lab: &Lab, path: &str) {
    let Ok(entries) = std::fs::read_dir(lab.path(path)) else {
        return store.upload(&lab.path(path), &format!("bucket/{path}"));
    };
    for entry in entries {
        upload_tree(store, lab, &format!("{path}/{}", entry.unwrap().file_name().display()));
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_delta_table_and_a_join_of_three_give_the_bits_of_their_plain_tables() {
    let tenant = TestTenant::new("tables");
    let lab = outside::lab_with(&["delta", "joins"], 40_000);
    let store = Minio::new(9002, &["bucket"]);
    for path in ["edited", "assignments.parquet", "customers.csv", "orders"] {
        upload_tree(&store, &lab, path);
    }

    let delta = outside::job_on(json!({"paths": ["s3://bucket/edited"]}), "id");
    apply_on_s3(&tenant, "delta", &store, SECRET_KEY, delta);
    apply_on_s3(
        &tenant,
        "joined",
        &store,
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
fn a_job_lists_1100_objects_outlasts_an_outage_and_leaks_no_credentials() {
    let tenant = TestTenant::new("s3");
    let lab = Lab::new();
    let mut store = Minio::new(9000, &["bucket"]);
    for (index, part) in Table::experiment(11_000, 4).parts(1100).iter().enumerate() {
        lab.write(&format!("in/{index:04}.csv"), part.csv());
    }
    store.upload(&lab.path("in/[0000-1099].csv"), "bucket/in/");
    let job = |path: &str| with(spec(path), json!({"train": {"learner": {"trees": 400}}}));
    for (name, key) in [("right", SECRET_KEY), ("wrong", WRONG_KEY)] {
        apply_on_s3(
            &tenant,
            name,
            &store,
            key,
            with(job("s3://bucket/in/"), json!({"backoffLimit": 0})),
        );
    }
    assert!(
        tenant
            .wait("wrong")
            .failure()
            .contains("access was denied; check the credentials")
    );

    wait_until("the first work file", 120, || store.path("bucket/out/work").exists());
    store.stop();
    assert!(
        !store.path("bucket/out/latest.json").exists(),
        "the outage came too late"
    );
    std::thread::sleep(OUTAGE);
    assert!(
        tenant
            .await_reason("right", "WaitingForStorage")
            .contains("s3://bucket/")
    );
    store.start();
    let right = tenant.wait("right").bits();
    assert_eq!(right["rows"]["scored"], 11_000);
    assert_eq!(right, lab.run(&job("in")).bits());

    tenant.patch("right", json!({"trigger": "again"}));
    assert_eq!(tenant.wait("right").result()["reused"], true);
    assert!(store.path("bucket/out/latest.json").exists());
    assert!(!store.path("bucket/out/work").exists());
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
