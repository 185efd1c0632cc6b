//! A real S3 server that pods can reach.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Lab, wait_until};

/// Where pods reach a server that a test starts.
const HOST: &str = "10.77.0.1";
pub const KEY_ID: &str = "test-key-id";
pub const SECRET_KEY: &str = "test-secret-key";

pub struct Minio {
    port: u16,
    lab: Lab,
    server: Option<Child>,
}

impl Minio {
    /// Tests that run at one time need different ports.
    pub fn new(port: u16, buckets: &[&str]) -> Self {
        let mut minio = Self {
            port,
            lab: Lab::new(),
            server: None,
        };
        for bucket in buckets {
            std::fs::create_dir_all(minio.path(bucket)).unwrap();
        }
        minio.start();
        minio
    }

    /// The folder in which the server keeps `BUCKET/KEY`, or all below it.
    pub fn path(&self, key: &str) -> PathBuf {
        self.lab.path("store").join(key)
    }

    pub fn start(&mut self) {
        let mut server = Command::new("minio");
        server
            .args(["server", "--quiet", "--address", &format!("{HOST}:{}", self.port)])
            .arg(self.path(""))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        server.envs([
            ("MINIO_ROOT_USER", KEY_ID),
            ("MINIO_ROOT_PASSWORD", SECRET_KEY),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
        ]);
        self.server = Some(server.spawn().unwrap());
    }

    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().unwrap();
            server.wait().unwrap();
        }
    }

    /// Calls `BUCKET/KEY` until it answers well, and returns the answer.
    #[track_caller]
    fn call(&self, key: &str, upload: Option<&Path>) -> Vec<u8> {
        let key = key.replace('%', "%25").replace('=', "%3D");
        let mut curl = Command::new("curl");
        curl.args([
            "-sf",
            "--fail-early",
            "--noproxy",
            "*",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
        ])
        .args(["--user", &format!("{KEY_ID}:{SECRET_KEY}")])
        .args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        if let Some(files) = upload {
            curl.arg("-T").arg(files);
        }
        curl.arg(format!("http://{HOST}:{}/{key}", self.port));

        let mut answer = Vec::new();
        wait_until(&key, 120, || {
            let output = curl.output().unwrap();
            answer = output.stdout;
            output.status.success()
        });
        answer
    }

    /// Puts the files that a pattern of curl's names at `BUCKET/KEY`, or below it if it ends in a slash.
    pub fn upload(&self, files: &Path, key: &str) {
        self.call(key, Some(files));
    }

    pub fn write(&self, key: &str, content: impl AsRef<[u8]>) {
        self.upload(&self.lab.write("upload", content), key);
    }

    #[track_caller]
    pub fn read_json(&self, key: &str) -> Value {
        serde_json::from_slice(&self.call(key, None)).unwrap()
    }

    /// A Secret with the variables that a worker needs.
    pub fn secret(&self, name: &str, key: &str) -> String {
        let data = json!({
            "AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": key,
            "AWS_ENDPOINT": format!("http://{HOST}:{}", self.port), "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1",
        });
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}).to_string()
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A pod template that takes its variables from a Secret.
pub fn with_secret(name: &str) -> Value {
    json!({"spec": {"containers": [{"name": "worker", "envFrom": [{"secretRef": {"name": name}}]}]}})
}
