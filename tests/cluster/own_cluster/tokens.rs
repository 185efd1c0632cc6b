//! Which tokens the controller takes from a worker.

use std::process::Command;

use policyjob_protocol::tls;
use policyjob_protocol::wire::driver_client::DriverClient;
use policyjob_protocol::wire::from_worker::Message;
use policyjob_protocol::wire::{self, FromWorker, Hello};
use serde_json::json;
use tonic::Code;

use super::folder;
use crate::harness::{SYSTEM, TestTenant, get, kubectl, kubectl_succeeds, leader, name, succeeded, text};
use crate::support::{wait_until, with};

/// The token with another expiry, signed with the test cluster's own key. The API server issues none that short.
fn expiring(token: &str, in_seconds: i64) -> String {
    let script = r#"
import base64, json, subprocess, sys, time
encode = lambda data: base64.urlsafe_b64encode(data).rstrip(b"=").decode()
header, claims, _ = sys.argv[1].split(".")
claims = json.loads(base64.urlsafe_b64decode(claims + "==")) | {"exp": int(time.time()) + int(sys.argv[2])}
body = header + "." + encode(json.dumps(claims).encode())
print(body + "." + encode(subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", sys.argv[3]], input=body.encode())))
"#;
    succeeded(
        Command::new("python3")
            .args(["-c", script, token, &in_seconds.to_string()])
            .arg(folder().join("sa.key"))
            .output()
            .unwrap(),
    )
}

/// Calls the controller as a worker does, and returns its answer.
async fn greet(address: &str, authority: &str, token: Option<String>, hello: Hello) -> Code {
    let messages = tokio_stream::iter([FromWorker {
        message: Some(Message::Hello(hello)),
    }]);
    let request = match token {
        Some(token) => wire::authorised(messages, &token).unwrap(),
        None => tonic::Request::new(messages),
    };
    let channel = tls::endpoint(address, authority).unwrap().connect().await.unwrap();
    match DriverClient::new(channel).work(request).await {
        Ok(_) => Code::Ok,
        Err(status) => status.code(),
    }
}

#[test]
#[ignore = "needs a cluster"]
fn the_controller_takes_only_a_current_token_of_the_jobs_own_pod() {
    let ours = TestTenant::new("tokens");
    let theirs = ours.neighbour("tokens-other");
    let start = |tenant: &TestTenant, job: &str| {
        tenant.apply(job, with(tenant.endless_job(), json!({"workers": {"max": 1}})));
        tenant.await_running(job, 1);
        tenant
            .pods()
            .into_iter()
            .find(|pod| pod["metadata"]["labels"]["policyjob.dev/job"] == job)
            .unwrap()
    };
    let pod = start(&ours, "job");
    let sibling = start(&ours, "sibling");
    let job = text(&pod["metadata"]["labels"]["policyjob.dev/job-uid"]);
    let token = |tenant: &TestTenant, pod: &str, audience: &str| {
        tenant.kubectl(&[
            "create",
            "token",
            "default",
            "--bound-object-kind=Pod",
            "--bound-object-name",
            pod,
            "--audience",
            audience,
        ])
    };
    // A finalizer keeps this pod, which claims our job from another namespace, although the controller deletes it.
    let metadata = json!({
        "name": "impostor",
        "labels": {"policyjob.dev/job-uid": job},
        "finalizers": ["test.policyjob.dev/keep"],
    });
    let impostor = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"schedulerName": "none", "containers": [{"name": "c", "image": "none"}]},
    });
    wait_until("the service account", 30, || {
        kubectl_succeeds(&["-n", &theirs.name, "get", "sa", "default"])
    });
    theirs.apply_text(&impostor.to_string());

    let address = format!("{}:7070", text(&get(SYSTEM, &["pod", &leader()])["status"]["podIP"]));
    let authority = kubectl(&[
        "-n",
        SYSTEM,
        "get",
        "secret",
        "policyjob-credentials",
        "-o",
        "go-template={{index .data \"ca.crt\" | base64decode}}",
    ]);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let call = |token: Option<String>, version: &str| {
        let hello = Hello {
            protocol: version.into(),
            job: job.clone(),
            slots: 1,
            cache_bytes: 0,
        };
        runtime.block_on(greet(&address, &authority, token, hello))
    };
    let own = token(&ours, &name(&pod), "policyjob.dev");
    let cases = [
        (
            Some(token(&theirs, "impostor", "policyjob.dev")),
            Code::PermissionDenied,
        ),
        (
            Some(token(&ours, &name(&sibling), "policyjob.dev")),
            Code::PermissionDenied,
        ),
        (None, Code::Unauthenticated),
        (Some(expiring(&own, -600)), Code::Unauthenticated),
        (
            Some(token(&ours, &name(&pod), "https://kubernetes.default.svc")),
            Code::Unauthenticated,
        ),
        (
            Some(ours.kubectl(&["create", "token", "default", "--audience=policyjob.dev"])),
            Code::Unauthenticated,
        ),
        (Some(expiring(&own, 600)), Code::Ok),
    ];
    for (index, (token, expected)) in cases.into_iter().enumerate() {
        assert_eq!(call(token, wire::VERSION), expected, "case {index}");
    }
    assert_eq!(call(Some(own), "0/older"), Code::FailedPrecondition);
    theirs.kubectl(&[
        "patch",
        "pod",
        "impostor",
        "--type=merge",
        "-p",
        r#"{"metadata": {"finalizers": null}}"#,
    ]);
}
