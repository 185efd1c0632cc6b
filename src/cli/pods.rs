//! `policyjob worker` and `policyjob shuffle`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use policyjob_protocol::tls::Identity;
use policyjob_shuffle;
use policyjob_shuffle::store::{Limits, Store};
use policyjob_worker::runtime::session;
use policyjob_worker::tasks::Resources;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::machine::cores;
use super::{CommandError, kernel, print, stop_on_signal};
use crate::api::quantity::bytes;

/// The memory that one running task may take, beside the cache.
const TASK_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct ProcessArguments {
    /// The memory that this process may use
    #[arg(long, env = "POLICYJOB_MEMORY", default_value = "4Gi", value_parser = bytes)]
    memory: u64,
    /// Log little, and end when standard input closes
    #[arg(long, hide = true)]
    pub child: bool,
}

impl ProcessArguments {
    fn stop(&self) -> std::io::Result<CancellationToken> {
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
pub struct WorkerArguments {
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
    #[command(flatten)]
    pub process: ProcessArguments,
}

pub async fn worker(
    WorkerArguments {
        driver,
        job,
        token_file,
        authority,
        threads,
        process,
    }: WorkerArguments,
) -> Result<(), CommandError> {
    let threads = threads
        .unwrap_or_else(cores)
        .min((process.memory / 4 * 3 / TASK_BYTES) as usize)
        .clamp(1, 256);
    let resources = Resources {
        kernel: kernel()?,
        cache_bytes: (process.memory / 4) as usize,
    };
    Ok(session::work(
        &session::WorkerSettings {
            driver,
            job,
            authority,
            token_file,
            threads,
            resources,
        },
        &process.stop()?,
    )
    .await?)
}

#[derive(clap::Args)]
pub struct ShuffleArguments {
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
    /// The most bytes of one job's blocks
    #[arg(long, value_parser = bytes)]
    job_size: Option<u64>,
    #[command(flatten)]
    pub process: ProcessArguments,
}

pub async fn shuffle(
    ShuffleArguments {
        listen,
        credentials,
        folder,
        size,
        job_size,
        process,
    }: ShuffleArguments,
) -> Result<(), CommandError> {
    let limits = Limits {
        memory_bytes: (process.memory / 4).min(1 << 30),
        node_bytes: size.unwrap_or(u64::MAX),
        job_bytes: job_size.unwrap_or(u64::MAX),
    };
    let store =
        Store::open(folder.clone(), limits).with_context(|| format!("cannot keep blocks in {}", folder.display()))?;
    let identity = watch::Sender::new(
        Identity::read(&credentials)
            .with_context(|| format!("cannot read the credentials in {}", credentials.display()))?,
    );
    let (stop, listener) = (
        process.stop()?,
        TcpListener::bind(listen)
            .await
            .with_context(|| format!("cannot listen on {listen}"))?,
    );
    print(format!("{}\n", listener.local_addr()?))?;
    let reload = async {
        loop {
            tokio::time::sleep(Duration::from_secs(30)).await;
            match Identity::read(&credentials) {
                Ok(renewed) => drop(identity.send_replace(renewed)),
                Err(error) => tracing::warn!(%error, "cannot read the credentials again"),
            }
        }
    };
    tokio::select! {
        ended = policyjob_shuffle::server::serve(listener, identity.subscribe(), Arc::new(store)) => Ok(ended?),
        () = stop.cancelled() => Ok(()),
        never = reload => never,
    }
}
