//! A worker process: it dials the driver, runs what it is given, and dials again if the driver goes away.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use parking_lot::Mutex;
use policyjob_protocol::failure::Failure;
use policyjob_protocol::task::{Assignment, Report};
use policyjob_protocol::tls;
use policyjob_protocol::wire::driver_client::DriverClient;
use policyjob_protocol::wire::from_worker::Message as WorkerMessage;
use policyjob_protocol::wire::to_worker::Message as DriverMessage;
use policyjob_protocol::wire::{self, FromWorker, Heartbeat, Hello, Leaving, ToWorker};
use policyjob_shuffle::client::{Client, Remote};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status, Streaming};

use super::pool::Pool;
use crate::storage::local_call_older_than;
use crate::tasks::{Executor, Resources};

/// How long a worker that is told to stop goes on with the tasks that it has. Its pod's grace period is longer.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a worker that has ended its stream waits for the driver to end its own.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// How long a worker tries to reach a driver. It outlasts a controller's restart, and then frees the quota.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(600);

/// The pause between two tries to reach a driver doubles from the one to the other.
const MIN_RECONNECT_PAUSE: Duration = Duration::from_millis(50);
const MAX_RECONNECT_PAUSE: Duration = Duration::from_secs(1);

/// How long one call to a disk may take. Calls to object stores and the shuffle service have timeouts of their own.
const DISK_CALL_TIMEOUT: Duration = Duration::from_secs(300);
const DISK_CALL_CHECK_INTERVAL: Duration = Duration::from_secs(30);

/// Room for what gRPC's message adds to a report.
const REPORT_ENVELOPE_BYTES: usize = 16;

pub struct WorkerSettings {
    /// The driver's address.
    pub driver: String,
    /// The UID of the job that the worker was started for.
    pub job: String,
    /// The certificate, in PEM, of the authority that signed the servers'.
    pub authority: String,
    /// Read anew for each call, since the kubelet renews it.
    pub token_file: PathBuf,
    /// Where blocks go that do not fit the cache.
    pub spill_folder: PathBuf,
    pub resources: Resources,
}

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error("cannot start the worker's threads: {0}")]
    Threads(#[from] std::io::Error),
    #[error("the controller does not take this worker: {0}")]
    Refused(String),
    #[error("a call to storage for {0} does not return")]
    Hung(String),
}

/// Works until `stop` is cancelled.
///
/// It is boxed, so that it is compiled with this crate's optimisation and not its caller's.
pub fn work<'a>(
    settings: &'a WorkerSettings,
    stop: &'a CancellationToken,
) -> LocalBoxFuture<'a, Result<(), WorkerError>> {
    Box::pin(work_for_each_driver(settings, stop))
}

async fn work_for_each_driver(settings: &WorkerSettings, stop: &CancellationToken) -> Result<(), WorkerError> {
    let pool = Pool::new(settings.resources.threads)?;
    let mut last_contact = Instant::now();
    let mut pause = Duration::ZERO;
    loop {
        let join = async {
            sleep(pause).await;
            WorkerSession::join(settings).await
        };
        let Some(joined) = stop.run_until_cancelled(join).await else {
            return Ok(());
        };
        pause = (pause * 2).clamp(MIN_RECONNECT_PAUSE, MAX_RECONNECT_PAUSE);

        match joined {
            Ok(session) => {
                let executor = session.executor.clone();
                let served = tokio::select! {
                    served = session.serve(&pool, stop) => served,
                    address = hung_disk_call() => return Err(WorkerError::Hung(address)),
                };
                executor.abandon();
                if let Err(status) = served {
                    tracing::warn!(cause = status.message(), "lost the controller");
                }
                last_contact = Instant::now();
                pause = MIN_RECONNECT_PAUSE;
            }
            Err(status) if status.code() == Code::FailedPrecondition => {
                return Err(WorkerError::Refused(status.message().into()));
            }
            Err(status) if last_contact.elapsed() > RECONNECT_TIMEOUT => {
                // Ending well keeps a controller that comes back from counting this as the job's crash.
                tracing::error!(cause = status.message(), "giving up on the controller");
                return Ok(());
            }
            Err(status) => tracing::info!(cause = status.message(), "waiting for the controller"),
        }
    }
}

/// Returns the path of a call to a disk that has hung. Only ending the process frees the task's thread.
async fn hung_disk_call() -> String {
    loop {
        sleep(DISK_CALL_CHECK_INTERVAL).await;
        if let Some(address) = local_call_older_than(DISK_CALL_TIMEOUT) {
            return address;
        }
    }
}

/// An error and all its causes, as a status after which the worker dials again.
fn unavailable(error: impl Error) -> Status {
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    let messages: Vec<String> = chain.map(ToString::to_string).collect();
    Status::unavailable(messages.join(": "))
}

fn send(outgoing: &UnboundedSender<FromWorker>, message: WorkerMessage) -> Result<(), Status> {
    let message = Some(message);
    outgoing.send(FromWorker { message }).map_err(unavailable)
}

/// A report in the wire's encoding, or a failure in its place if the driver would not take one so large.
fn encode_report(report: &Report) -> Result<Vec<u8>, Status> {
    let bytes = wire::encode(report).map_err(unavailable)?;
    if bytes.len() + REPORT_ENVELOPE_BYTES <= wire::MAX_REPORT_BYTES {
        return Ok(bytes);
    }

    let cause = format!(
        "a task's report takes {} bytes, past the limit of {}",
        bytes.len(),
        wire::MAX_REPORT_BYTES
    );
    let failure = Report {
        attempt: report.attempt,
        outcome: Err(Failure::Invalid(cause)),
    };
    wire::encode(&failure).map_err(unavailable)
}

/// One connection to one driver.
struct WorkerSession {
    outgoing: UnboundedSender<FromWorker>,
    incoming: Streaming<ToWorker>,
    shuffle: Arc<Remote>,
    executor: Arc<Executor>,
}

impl WorkerSession {
    /// Dials the driver, says hello, and waits for its welcome.
    async fn join(settings: &WorkerSettings) -> Result<Self, Status> {
        let token = std::fs::read_to_string(&settings.token_file).map_err(unavailable)?;
        let endpoint = tls::endpoint(&settings.driver, &settings.authority).map_err(unavailable)?;
        let channel = endpoint.connect().await.map_err(unavailable)?;
        let mut driver = DriverClient::new(channel).max_decoding_message_size(wire::MAX_ASSIGNMENT_BYTES);

        let (outgoing, queue) = unbounded_channel();
        let hello = Hello {
            protocol: wire::VERSION.into(),
            job: settings.job.clone(),
            slots: settings.resources.threads as u32,
            cache_bytes: settings.resources.cache_bytes as u64,
        };
        send(&outgoing, WorkerMessage::Hello(hello))?;

        let request = wire::authorised(UnboundedReceiverStream::new(queue), &token)?;
        let mut incoming = driver.work(request).await?.into_inner();
        let first = incoming.message().await?.and_then(|first| first.message);
        let Some(DriverMessage::Welcome(welcome)) = first else {
            return Err(Status::unavailable("the controller sent no welcome"));
        };
        tracing::info!(threads = settings.resources.threads, "joined the job");

        let shuffle = Arc::new(Remote {
            client: Client::new(settings.authority.clone()),
            runtime: tokio::runtime::Handle::current(),
            scope: welcome.scope,
            token: Mutex::new(welcome.shuffle_token),
        });
        let job = wire::decode_job(&welcome.job).map_err(unavailable)?;
        let executor = Executor::new(job, shuffle.clone(), settings.resources, settings.spill_folder.clone());
        let executor = Arc::new(executor.map_err(unavailable)?);
        Ok(Self {
            outgoing,
            incoming,
            shuffle,
            executor,
        })
    }

    /// Runs the driver's tasks until it ends the session, or until `stop` is cancelled and the last tasks are done.
    async fn serve(mut self, pool: &Pool, stop: &CancellationToken) -> Result<(), Status> {
        let (report_sender, mut reports) = unbounded_channel();
        let mut heartbeat = tokio::time::interval(wire::HEARTBEAT);
        let mut running = BTreeSet::new();
        let mut drain_deadline = None;

        while drain_deadline.is_none() || !running.is_empty() {
            tokio::select! {
                received = self.incoming.message() => match received?.and_then(|received| received.message) {
                    Some(DriverMessage::Assignment(bytes)) => {
                        let assignment: Assignment = wire::decode(&bytes).map_err(unavailable)?;
                        if running.insert(assignment.attempt) {
                            self.start(pool, assignment, report_sender.clone());
                        }
                    }
                    Some(DriverMessage::ShuffleToken(token)) => *self.shuffle.token.lock() = token,
                    Some(DriverMessage::Welcome(_)) | None => return Ok(()),
                },
                Some(report) = reports.recv() => {
                    running.remove(&report.attempt);
                    send(&self.outgoing, WorkerMessage::Report(encode_report(&report)?))?;
                }
                _ = heartbeat.tick() => {
                    let attempts = running.iter().map(|attempt| attempt.0).collect();
                    send(&self.outgoing, WorkerMessage::Heartbeat(Heartbeat { attempts }))?;
                }
                () = stop.cancelled(), if drain_deadline.is_none() => {
                    drain_deadline = Some(Instant::now() + DRAIN_TIMEOUT);
                    send(&self.outgoing, WorkerMessage::Leaving(Leaving {}))?;
                }
                () = sleep_until(drain_deadline.unwrap_or_else(Instant::now)), if drain_deadline.is_some() => break,
            }
        }
        self.close().await;
        Ok(())
    }

    fn start(&self, pool: &Pool, assignment: Assignment, reports: UnboundedSender<Report>) {
        pool.run(self.executor.clone(), assignment, move |report| {
            // A session that has ended no longer listens.
            let _ = reports.send(report);
        });
    }

    /// Ending the stream hands back what is unfinished. The driver ends its side once it has read the last report.
    async fn close(mut self) {
        drop(self.outgoing);
        let driver_ended = async { while let Ok(Some(_)) = self.incoming.message().await {} };
        let _ = timeout(CLOSE_TIMEOUT, driver_ended).await;
    }
}
