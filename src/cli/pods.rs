//! `policyjob worker` and `policyjob shuffle`.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use policyjob_protocol::tls::Identity;
use policyjob_shuffle::server;
use policyjob_shuffle::store::{Limits, Store};
use policyjob_worker::runtime::session::{self, WorkerSettings};
use policyjob_worker::tasks::Resources;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{CommandError, allocator, print, stop_on_signal};
use crate::api::quantity::bytes;
use crate::listen::listen;
use crate::local::machine::cores;
use crate::local::{MAX_THREADS, kernel};

/// The shuffle service keeps shards in one of this many equal shares of its memory, up to a limit.
const SHARES_OF_SHUFFLE_MEMORY: u64 = 4;
const MAX_SHUFFLE_MEMORY_BYTES: u64 = 1 << 30;

/// How often the shuffle service looks for renewed credentials.
const RELOAD_INTERVAL: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct ProcessArguments {
    /// The memory that this process may use
    #[arg(long, env = "POLICYJOB_MEMORY", default_value = "4Gi", value_parser = bytes)]
    memory: u64,
    /// Log little, and end when standard input closes
    #[arg(long, hide = true)]
    pub child: bool,
}

impl ProcessArguments {
    /// A token that is cancelled when this process should stop. A child also exits at once when its parent has gone.
    fn stop_token(&self) -> std::io::Result<CancellationToken> {
        if self.child {
            std::thread::spawn(|| {
                let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
                std::process::exit(0)
            });
        }
        stop_on_signal()
    }
}

#[derive(clap::Args)]
pub(crate) struct WorkerArguments {
    /// The controller, as HOST:PORT
    #[arg(long)]
    driver: String,
    /// The UID of the job to work for
    #[arg(long)]
    job: String,
    /// The file with the token that proves this worker's job
    #[arg(long)]
    token_file: PathBuf,
    /// The certificate, in PEM, of the operator's authority
    #[arg(
        long,
        env = "POLICYJOB_AUTHORITY",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    authority: String,
    /// The most threads to run tasks on; fewer if the memory would not hold them
    #[arg(long, env = "POLICYJOB_CPUS")]
    threads: Option<usize>,
    /// Where blocks go that do not fit in memory [default: the temporary folder]
    #[arg(long)]
    folder: Option<PathBuf>,
    /// The memory is the whole node's, so leave most of it to others
    #[arg(long)]
    shares_memory: bool,
    #[command(flatten)]
    pub process: ProcessArguments,
}

pub async fn worker(arguments: WorkerArguments) -> Result<(), CommandError> {
    let process = arguments.process;
    let wanted_threads = arguments.threads.unwrap_or_else(cores).min(MAX_THREADS.into());
    let mut resources = Resources::within(process.memory, wanted_threads, kernel().map_err(CommandError::Usage)?);
    if arguments.shares_memory {
        resources.cache_bytes = Resources::least_cache(process.memory) as usize;
    }
    allocator::keep_within(process.memory, resources.threads);
    let settings = WorkerSettings {
        driver: arguments.driver,
        job: arguments.job,
        authority: arguments.authority,
        token_file: arguments.token_file,
        spill_folder: arguments.folder.unwrap_or_else(std::env::temp_dir),
        resources,
    };
    Ok(session::work(&settings, &process.stop_token()?).await?)
}

#[derive(clap::Args)]
pub(crate) struct ShuffleArguments {
    /// Where workers connect
    #[arg(long)]
    listen: SocketAddr,
    /// The folder with tls.crt, tls.key and token.key
    #[arg(long)]
    credentials: PathBuf,
    /// Where blocks go that do not fit in memory
    #[arg(long)]
    folder: PathBuf,
    /// The most bytes of blocks in all
    #[arg(long, value_parser = bytes)]
    size: Option<u64>,
    /// The most bytes of one namespace's blocks
    #[arg(long, value_parser = bytes)]
    namespace_size: Option<u64>,
    /// The most bytes of one job's blocks
    #[arg(long, value_parser = bytes)]
    job_size: Option<u64>,
    #[command(flatten)]
    pub process: ProcessArguments,
}

pub async fn shuffle(arguments: ShuffleArguments) -> Result<(), CommandError> {
    let limits = Limits {
        memory_bytes: (arguments.process.memory / SHARES_OF_SHUFFLE_MEMORY).min(MAX_SHUFFLE_MEMORY_BYTES),
        node_bytes: arguments.size.unwrap_or(u64::MAX),
        namespace_bytes: arguments.namespace_size.unwrap_or(u64::MAX),
        job_bytes: arguments.job_size.unwrap_or(u64::MAX),
    };
    let store = Store::open(arguments.folder.clone(), limits)
        .with_context(|| format!("cannot keep blocks in {}", arguments.folder.display()))?;

    let credentials = &arguments.credentials;
    let identity = Identity::read(credentials)
        .with_context(|| format!("cannot read the credentials in {}", credentials.display()))?;
    let identity = watch::Sender::new(identity);

    let stop = arguments.process.stop_token()?;
    let listener = listen(arguments.listen)
        .and_then(TcpListener::from_std)
        .with_context(|| format!("cannot listen on {}", arguments.listen))?;
    print(format!("{}\n", listener.local_addr()?))?;

    tokio::select! {
        ended = server::serve(listener, identity.subscribe(), Arc::new(store)) => Ok(ended?),
        () = stop.cancelled() => Ok(()),
        never = keep_reloading(credentials, &identity) => match never {},
    }
}

/// Keeps `identity` up to date with the files in the folder `credentials`.
async fn keep_reloading(credentials: &Path, identity: &watch::Sender<Identity>) -> Infallible {
    loop {
        tokio::time::sleep(RELOAD_INTERVAL).await;
        match Identity::read(credentials) {
            Ok(renewed) => {
                identity.send_replace(renewed);
            }
            Err(error) => tracing::warn!(%error, "cannot read the credentials again"),
        }
    }
}
