//! Worker and shuffle processes on loopback, which speak gRPC and Flight under TLS as pods do.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::Permissions;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use policyjob_protocol::certificates::Credentials;
use policyjob_protocol::id::{AttemptId, random_name};
use policyjob_protocol::job::Job;
use policyjob_protocol::task::ServiceAddress;
use policyjob_protocol::token::{CONTROLLER, TokenKey};
use policyjob_shuffle::Order;
use policyjob_shuffle::client::Client;
use policyjob_worker::runtime::pool::ARENAS_VARIABLE;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tonic::Status;

use super::{LOCAL, LocalWorkers, Options, Resources};
use crate::driver::runtime::{DriverHooks, DriverRuntime};
use crate::driver::server::{self, Admitted, Authenticator};
use crate::driver::{Driver, Event, RetryPolicy, ShuffleService};

/// Loopback, on a port that the system chooses.
const LISTEN_ADDRESS: &str = "127.0.0.1:0";

const MEMORY_VARIABLE: &str = "POLICYJOB_MEMORY";

/// The mode of the run's folder, which holds keys and tokens.
const OWNER_ONLY: u32 = 0o700;

static OWN_COMMAND: OnceLock<Vec<OsString>> = OnceLock::new();

/// Says how this program is started, where that is not by its executable alone, as under Python.
pub fn set_own_command(words: Vec<OsString>) {
    OWN_COMMAND.get_or_init(|| words);
}

/// A child that is killed when dropped. It also watches its standard input, so it ends if this process is killed.
struct ChildProcess(Child);

impl ChildProcess {
    /// Runs a subcommand of this program, with whatever `configure` adds.
    fn spawn(subcommand: &str, configure: impl FnOnce(&mut Command)) -> Result<Self> {
        let mut command = match OWN_COMMAND.get().map(Vec::as_slice) {
            Some([program, arguments @ ..]) => {
                let mut command = Command::new(program);
                command.args(arguments);
                command
            }
            _ => Command::new(std::env::current_exe()?),
        };
        // In a group of its own, Ctrl-C reaches this process alone, which then ends the others.
        command
            .args([subcommand, "--child"])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        configure(&mut command);

        let child = command
            .spawn()
            .with_context(|| format!("cannot start a {subcommand} process"))?;
        Ok(Self(child))
    }

    /// Waits for the first line that the child prints.
    fn first_line(&mut self) -> Option<String> {
        let output = self.0.stdout.take()?;
        BufReader::new(output).lines().next()?.ok()
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        // These fail only if the child has ended and been waited for.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Passes the driver's orders on to the shuffle process.
struct ShuffleProcessHooks {
    client: Arc<Client>,
    token_key: TokenKey,
    tokio: tokio::runtime::Handle,
}

impl DriverHooks for ShuffleProcessHooks {
    fn release(&self, scope: &str, service: ServiceAddress, attempts: Vec<AttemptId>) {
        let client = self.client.clone();
        let token = self.token_key.issue(CONTROLLER, SystemTime::now());
        let order = Order::Release {
            scope: scope.into(),
            attempts,
        };
        self.tokio
            .spawn(async move { client.order(&service, &token, &order).await });
    }
}

/// Knows each worker by the random token that it was given.
struct LocalAuthenticator {
    runtime: Arc<DriverRuntime>,
    names_by_token: Mutex<HashMap<String, String>>,
}

#[tonic::async_trait]
impl Authenticator for LocalAuthenticator {
    async fn admit(&self, token: &str, _job: &str) -> Result<Admitted, Status> {
        let Some(name) = self.names_by_token.lock().get(token).cloned() else {
            return Err(Status::unauthenticated("the token is not known"));
        };
        Ok(Admitted {
            runtime: self.runtime.clone(),
            name,
            node: LOCAL.into(),
        })
    }
}

struct WorkerProcess {
    name: String,
    process: ChildProcess,
}

pub(crate) struct ProcessWorkers {
    runtime: Arc<DriverRuntime>,
    authenticator: Arc<LocalAuthenticator>,
    workers: Vec<WorkerProcess>,
    shuffle: ChildProcess,
    wanted_workers: usize,
    /// The threads of each worker, and the cache of all.
    resources: Resources,
    driver_address: String,
    /// The authority's certificate, in PEM.
    authority: String,
    folder: PathBuf,
}

impl ProcessWorkers {
    /// Starts the shuffle process, the driver and its server. The workers start when they are first supervised.
    pub async fn start(
        job: Arc<Job>,
        retry_policy: RetryPolicy,
        options: Options,
        wanted_workers: usize,
        folder: &Path,
    ) -> Result<Self> {
        let credentials = write_credentials(folder)?;
        let mut shuffle = ChildProcess::spawn("shuffle", |command| {
            command.args(["--listen", LISTEN_ADDRESS]);
            command.arg("--credentials").arg(folder);
            command.arg("--folder").arg(folder);
        })?;
        let shuffle_address = shuffle.first_line().context("the shuffle process did not start")?;

        let identity = credentials.identity()?;
        let authority = credentials.authority()?;
        let hooks = ShuffleProcessHooks {
            client: Arc::new(Client::new(authority.clone())),
            token_key: identity.token_key.clone(),
            tokio: tokio::runtime::Handle::current(),
        };
        let runtime = DriverRuntime::start(Driver::new(job, options.tuning, retry_policy), Arc::new(hooks));
        let service = ShuffleService {
            node: LOCAL.into(),
            address: shuffle_address.into(),
        };
        runtime.handle(Event::Services(vec![service]));

        let authenticator = Arc::new(LocalAuthenticator {
            runtime: runtime.clone(),
            names_by_token: Mutex::default(),
        });
        let listener = TcpListener::bind(LISTEN_ADDRESS).await?;
        let driver_address = listener.local_addr()?.to_string();
        let (_, identity) = watch::channel(identity);
        tokio::spawn(server::serve(listener, identity, authenticator.clone()));

        Ok(Self {
            runtime,
            authenticator,
            workers: Vec::new(),
            shuffle,
            wanted_workers,
            resources: options.resources,
            driver_address,
            authority,
            folder: folder.into(),
        })
    }

    fn add_worker(&mut self) -> Result<()> {
        let mut names_by_token = self.authenticator.names_by_token.lock();
        let name = format!("worker-{}", names_by_token.len() + 1);
        let token = random_name();
        let token_file = self.folder.join(&name);
        std::fs::write(&token_file, &token)?;
        names_by_token.insert(token, name.clone());

        let process = ChildProcess::spawn("worker", |command| {
            command.args(["--driver", &self.driver_address]);
            command.args(["--job", LOCAL]);
            command.args(["--threads", &self.resources.threads.to_string()]);
            command.arg("--folder").arg(&self.folder);
            command.arg("--token-file").arg(&token_file);
            command.env("POLICYJOB_AUTHORITY", &self.authority);
            command.env(ARENAS_VARIABLE, self.resources.threads.to_string());
            if std::env::var_os(MEMORY_VARIABLE).is_none() {
                let memory = self.resources.memory_for_each(self.wanted_workers);
                command.env(MEMORY_VARIABLE, memory.to_string());
            }
        })?;
        self.workers.push(WorkerProcess { name, process });
        Ok(())
    }

    /// Drops the workers that have ended, and tells the driver that they crashed.
    fn reap_workers(&mut self) {
        self.workers.retain_mut(|WorkerProcess { name, process }| {
            let Ok(Some(exit)) = process.0.try_wait() else {
                return true;
            };
            self.runtime.handle(Event::Crashed {
                name: name.clone(),
                cause: format!("{name} ended ({exit})"),
            });
            false
        });
    }
}

/// Makes credentials for one run, and leaves them in `folder` for the shuffle process.
fn write_credentials(folder: &Path) -> Result<Credentials> {
    std::fs::set_permissions(folder, Permissions::from_mode(OWNER_ONLY))?;
    let credentials = Credentials::default().renewed(SystemTime::now())?;
    for (name, part) in &credentials.0 {
        std::fs::write(folder.join(name), part)?;
    }
    Ok(credentials)
}

impl LocalWorkers for ProcessWorkers {
    fn runtime(&self) -> &Arc<DriverRuntime> {
        &self.runtime
    }

    fn supervise(&mut self) -> Result<()> {
        ensure!(
            self.shuffle.0.try_wait()?.is_none(),
            "the shuffle process ended; run the job again to go on from its checkpoint"
        );
        self.reap_workers();
        while self.workers.len() < self.wanted_workers {
            self.add_worker()?;
        }
        Ok(())
    }
}
