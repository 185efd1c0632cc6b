//! Worker and shuffle processes on loopback, which speak gRPC and Flight under TLS as pods do.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use policyjob_protocol::certificates::Credentials;
use policyjob_protocol::id::{AttemptId, random_name};
use policyjob_protocol::job::Job;
use policyjob_protocol::task::ServiceAddress;
use policyjob_protocol::token::{CONTROLLER, TokenKey};
use policyjob_shuffle::Order;
use policyjob_shuffle::client::Client;
use tokio::net::TcpListener;
use tonic::Status;

use super::{Crew, Options};
use crate::driver::runtime::{DriverHooks, DriverRuntime};
use crate::driver::server::{self, Admitted, Authenticator};
use crate::driver::{Event, RetryPolicy, ShuffleService};

const NODE: &str = "local";

/// A child that is killed when dropped. It also watches its standard input, so it ends if this process is killed.
struct ChildProcess(Child);

impl ChildProcess {
    fn spawn(subcommand: &str, configure: impl FnOnce(&mut Command) -> &mut Command) -> Result<Self> {
        use std::os::unix::process::CommandExt;
        let mut command = Command::new(std::env::current_exe()?);
        // In a group of its own, Ctrl-C reaches this process alone, which then ends the others.
        command
            .args([subcommand, "--child"])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        Ok(Self(
            configure(&mut command)
                .spawn()
                .with_context(|| format!("cannot start a {subcommand} process"))?,
        ))
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        // These fail only if the child has ended and been waited for.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

struct Orders {
    client: Arc<Client>,
    key: TokenKey,
    runtime: tokio::runtime::Handle,
}

impl DriverHooks for Orders {
    fn release(&self, scope: &str, service: ServiceAddress, attempts: Vec<AttemptId>) {
        let (client, token) = (self.client.clone(), self.key.issue(CONTROLLER, SystemTime::now()));
        let order = Order::Release {
            scope: scope.into(),
            attempts,
        };
        self.runtime
            .spawn(async move { client.order(&service, &token, &order).await });
    }
}

/// Each worker's name, by the random token that it was given.
struct Tokens {
    host: Arc<DriverRuntime>,
    names: Mutex<HashMap<String, String>>,
}

#[tonic::async_trait]
impl Authenticator for Tokens {
    async fn admit(&self, token: &str, _: &str) -> Result<Admitted, Status> {
        let name = self
            .names
            .lock()
            .get(token)
            .cloned()
            .ok_or_else(|| Status::unauthenticated("the token is not known"))?;
        Ok(Admitted {
            host: self.host.clone(),
            name,
            node: NODE.into(),
        })
    }
}

pub struct Processes {
    tokens: Arc<Tokens>,
    workers: Vec<(String, ChildProcess)>,
    shuffle: ChildProcess,
    wanted: usize,
    threads: usize,
    driver: String,
    authority: String,
    folder: PathBuf,
}

impl Processes {
    pub async fn start(
        job: Arc<Job>,
        retry_policy: RetryPolicy,
        options: Options,
        wanted: usize,
        folder: &Path,
    ) -> Result<Self> {
        std::fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        let credentials = Credentials::default().renewed(jiff::Timestamp::now())?;
        credentials
            .0
            .iter()
            .try_for_each(|(name, part)| std::fs::write(folder.join(name), part))?;
        let mut shuffle = ChildProcess::spawn("shuffle", |command| {
            command.args(["--listen", "127.0.0.1:0"]);
            command.arg("--credentials").arg(folder).arg("--folder").arg(folder)
        })?;
        let address = shuffle
            .0
            .stdout
            .take()
            .and_then(|output| BufReader::new(output).lines().next()?.ok());
        let address = address.context("the shuffle process did not start")?;

        let (identity, authority) = (credentials.identity()?, credentials.authority()?);
        let orders = Orders {
            client: Arc::new(Client::new(authority.clone())),
            key: identity.token_key.clone(),
            runtime: tokio::runtime::Handle::current(),
        };
        let host = DriverRuntime::start(job, options.tuning, retry_policy, Arc::new(orders));
        host.handle(Event::Services(vec![ShuffleService {
            node: NODE.into(),
            address: address.into(),
        }]));
        let tokens = Arc::new(Tokens {
            host,
            names: Mutex::default(),
        });
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let driver = listener.local_addr()?.to_string();
        tokio::spawn(server::serve(
            listener,
            tokio::sync::watch::channel(identity).1,
            tokens.clone(),
        ));
        Ok(Self {
            tokens,
            workers: Vec::new(),
            shuffle,
            wanted,
            threads: options.threads,
            driver,
            authority,
            folder: folder.into(),
        })
    }

    fn add_worker(&mut self) -> Result<()> {
        let (mut names, token) = (self.tokens.names.lock(), random_name());
        let name = format!("worker-{}", names.len() + 1);
        std::fs::write(self.folder.join(&name), &token)?;
        names.insert(token, name.clone());
        let process = ChildProcess::spawn("worker", |command| {
            command.args([
                "--driver",
                &self.driver,
                "--job",
                NODE,
                "--threads",
                &self.threads.to_string(),
            ]);
            command
                .arg("--token-file")
                .arg(self.folder.join(&name))
                .env("POLICYJOB_AUTHORITY", &self.authority)
        })?;
        self.workers.push((name, process));
        Ok(())
    }
}

impl Crew for Processes {
    fn host(&self) -> &Arc<DriverRuntime> {
        &self.tokens.host
    }

    fn tend(&mut self) -> Result<()> {
        ensure!(
            self.shuffle.0.try_wait()?.is_none(),
            "the shuffle process ended; run the job again to go on from its checkpoint"
        );
        self.workers.retain_mut(|(name, process)| match process.0.try_wait() {
            Ok(Some(exit)) => {
                self.tokens.host.handle(Event::Crashed {
                    name: name.clone(),
                    cause: format!("{name} ended ({exit})"),
                });
                false
            }
            _ => true,
        });
        (self.workers.len()..self.wanted).try_for_each(|_| self.add_worker())
    }
}
