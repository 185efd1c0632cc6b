//! A worker process: it dials the driver, runs what it is given, and dials again if the driver goes away.

use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use policyjob_protocol::failure::Failure;
use policyjob_protocol::task::{Assignment, Report};
use policyjob_protocol::tls;
use policyjob_protocol::wire::driver_client::DriverClient;
use policyjob_protocol::wire::from_worker::Message as Said;
use policyjob_protocol::wire::to_worker::Message as Heard;
use policyjob_protocol::wire::{self, FromWorker, Heartbeat, Hello, Leaving, ToWorker, Welcome};
use policyjob_shuffle::client::{Client, Remote};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status, Streaming};

use super::pool::Pool;
use crate::tasks::{Executor, Resources};

/// How long a worker that is told to stop goes on with the tasks that it has. Its pod's grace period is longer.
pub const LAST_TASKS: Duration = Duration::from_secs(5);

/// How long a worker tries to reach a driver. It outlasts a controller's restart, and then frees the quota.
const GIVE_UP: Duration = Duration::from_secs(600);

/// How long one call to a disk may take. Calls to object stores and the shuffle service have timeouts of their own.
const HUNG: Duration = Duration::from_secs(300);

pub struct WorkerSettings {
    pub driver: String,
    pub job: String,
    /// The certificate, in PEM, of the authority that signed the servers'.
    pub authority: String,
    /// Read anew for each call, since the kubelet renews it.
    pub token_file: PathBuf,
    pub threads: usize,
    pub resources: Resources,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start the worker's threads: {0}")]
    Threads(#[from] std::io::Error),
    #[error("the controller does not take this worker: {0}")]
    Refused(String),
    #[error("a call to storage for {0} does not return")]
    Hung(String),
}

/// Works until `stop` is cancelled.
pub async fn work(settings: &WorkerSettings, stop: &CancellationToken) -> Result<(), Error> {
    let pool = Pool::new(settings.threads)?;
    let (mut last_contact, mut pause) = (Instant::now(), Duration::ZERO);
    while let Some(joined) = stop
        .run_until_cancelled(async {
            sleep(pause).await;
            WorkerSession::join(settings).await
        })
        .await
    {
        pause = (pause * 2).clamp(Duration::from_millis(50), Duration::from_secs(1));
        match joined {
            Ok(stay) => {
                let executor = stay.executor.clone();
                let served = tokio::select! {
                    served = stay.serve(&pool, stop) => served,
                    address = hung_call() => return Err(Error::Hung(address)),
                };
                executor.abandon();
                if let Err(status) = served {
                    tracing::warn!(cause = status.message(), "lost the controller");
                }
                (last_contact, pause) = (Instant::now(), Duration::from_millis(50));
            }
            Err(status) if status.code() == Code::FailedPrecondition => {
                return Err(Error::Refused(status.message().into()));
            }
            Err(status) if last_contact.elapsed() > GIVE_UP => {
                // Ending well keeps a controller that comes back from counting this as the job's crash.
                tracing::error!(cause = status.message(), "giving up on the controller");
                return Ok(());
            }
            Err(status) => tracing::info!(cause = status.message(), "waiting for the controller"),
        }
    }
    Ok(())
}

/// Returns the path of a call to a disk that has hung. Only ending the process frees the task's thread.
async fn hung_call() -> String {
    loop {
        sleep(HUNG / 10).await;
        if let Some(address) = crate::storage::local_call_older_than(HUNG) {
            return address;
        }
    }
}

fn broken(error: impl std::error::Error) -> Status {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    Status::unavailable(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

/// One connection to one driver.
struct WorkerSession {
    outgoing: UnboundedSender<FromWorker>,
    incoming: Streaming<ToWorker>,
    shuffle: Arc<Remote>,
    executor: Arc<Executor>,
}

impl WorkerSession {
    async fn join(settings: &WorkerSettings) -> Result<Self, Status> {
        let token = std::fs::read_to_string(&settings.token_file).map_err(broken)?;
        let channel = tls::endpoint(&settings.driver, &settings.authority)
            .map_err(broken)?
            .connect()
            .await
            .map_err(broken)?;
        let mut client = DriverClient::new(channel).max_decoding_message_size(wire::MAX_ASSIGNMENT_BYTES);
        let (outgoing, queue) = unbounded_channel();
        let hello = Hello {
            protocol: wire::VERSION.into(),
            job: settings.job.clone(),
            slots: settings.threads as u32,
            cache_bytes: settings.resources.block_bytes() as u64,
        };
        outgoing
            .send(FromWorker {
                message: Some(Said::Hello(hello)),
            })
            .map_err(broken)?;
        let mut incoming = client
            .work(wire::authorised(UnboundedReceiverStream::new(queue), &token)?)
            .await?
            .into_inner();
        let Some(Heard::Welcome(Welcome {
            job,
            scope,
            shuffle_token,
        })) = incoming.message().await?.and_then(|first| first.message)
        else {
            return Err(Status::unavailable("the controller sent no welcome"));
        };
        tracing::info!(threads = settings.threads, "joined the job");
        let (client, runtime) = (
            Client::new(settings.authority.clone()),
            tokio::runtime::Handle::current(),
        );
        let shuffle = Arc::new(Remote {
            client,
            runtime,
            scope,
            token: Mutex::new(shuffle_token),
        });
        let executor = Arc::new(Executor::new(
            wire::decode(&job).map_err(broken)?,
            shuffle.clone(),
            settings.resources,
        ));
        Ok(Self {
            outgoing,
            incoming,
            shuffle,
            executor,
        })
    }

    fn say(&self, message: Said) -> Result<(), Status> {
        self.outgoing
            .send(FromWorker { message: Some(message) })
            .map_err(broken)
    }

    fn report(&self, report: &Report) -> Result<(), Status> {
        let mut bytes = wire::encode(report).map_err(broken)?;
        if bytes.len() + 16 > wire::MAX_REPORT_BYTES {
            let cause = format!(
                "a task's report takes {} bytes, past the limit of {}",
                bytes.len(),
                wire::MAX_REPORT_BYTES
            );
            bytes = wire::encode(&Report {
                attempt: report.attempt,
                outcome: Err(Failure::Invalid(cause)),
            })
            .map_err(broken)?;
        }
        self.say(Said::Report(bytes))
    }

    async fn serve(mut self, pool: &Pool, stop: &CancellationToken) -> Result<(), Status> {
        let (done, mut reports) = unbounded_channel();
        let mut heartbeat = tokio::time::interval(wire::HEARTBEAT);
        let (mut attempts, mut deadline) = (BTreeSet::new(), None);
        while deadline.is_none() || !attempts.is_empty() {
            tokio::select! {
                heard = self.incoming.message() => match heard?.and_then(|heard| heard.message) {
                    Some(Heard::Assignment(bytes)) => {
                        let (assignment, done): (Assignment, _) = (wire::decode(&bytes).map_err(broken)?, done.clone());
                        if attempts.insert(assignment.attempt.0) {
                            pool.run(self.executor.clone(), assignment, move |report| drop(done.send(report)));
                        }
                    }
                    Some(Heard::ShuffleToken(token)) => *self.shuffle.token.lock() = token,
                    Some(Heard::Welcome(_)) | None => return Ok(()),
                },
                Some(report) = reports.recv() => {
                    attempts.remove(&report.attempt.0);
                    self.report(&report)?;
                }
                _ = heartbeat.tick() => self.say(Said::Heartbeat(Heartbeat { attempts: attempts.iter().copied().collect() }))?,
                () = stop.cancelled(), if deadline.is_none() => {
                    deadline = Some(Instant::now() + LAST_TASKS);
                    self.say(Said::Leaving(Leaving {}))?;
                }
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => break,
            }
        }
        // Ending the stream hands back what is unfinished. The driver ends its side once it has read the last report.
        drop(self.outgoing);
        let _ = tokio::time::timeout(Duration::from_secs(1), async {
            while let Ok(Some(_)) = self.incoming.message().await {}
        })
        .await;
        Ok(())
    }
}
