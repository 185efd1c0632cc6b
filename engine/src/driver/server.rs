//! The gRPC server that workers dial. It checks who they are, and joins each to its job's driver.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures::FutureExt;
use futures::future::BoxFuture;
use policyjob_learn::phrase::quote;
use policyjob_protocol::id::AttemptId;
use policyjob_protocol::task::Assignment;
use policyjob_protocol::tls::{self, Identity};
use policyjob_protocol::token;
use policyjob_protocol::wire::driver_server::{Driver, DriverServer};
use policyjob_protocol::wire::from_worker::Message as WorkerMessage;
use policyjob_protocol::wire::to_worker::Message as DriverMessage;
use policyjob_protocol::wire::{self, FromWorker, Hello, ToWorker, Welcome, bearer};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use super::runtime::DriverRuntime;
use super::{Arrival, Event, WorkerId};

/// More messages than a worker has slots and steps. One that lets this many pile up is not reading, and is dropped.
const OUTBOX_MESSAGES: usize = 512;

/// More attempts than a worker has slots and steps. Any that a heartbeat lists past these are ignored.
const MAX_HEARTBEAT_ATTEMPTS: usize = 512;

/// A worker needs one stream. With the size of a report, this bounds what a connection can make the server buffer.
const MAX_STREAMS_PER_CONNECTION: u32 = 4;

/// How long a caller has to say who it is.
const HELLO_TIMEOUT: Duration = Duration::from_secs(10);

/// How often a worker gets a new shuffle token within the lifetime of one.
const RENEWALS_PER_TOKEN_LIFETIME: u32 = 12;

/// A worker that has proved who it is.
pub struct Admitted {
    pub runtime: Arc<DriverRuntime>,
    pub name: String,
    pub node: String,
}

/// Decides whether the holder of a token may work for a job.
#[tonic::async_trait]
pub trait Authenticator: Send + Sync + 'static {
    async fn admit(&self, token: &str, job: &str) -> Result<Admitted, Status>;
}

/// Serves workers until the listener fails.
///
/// It is boxed, so that it is compiled with this crate's optimisation and not its caller's.
pub fn serve(
    listener: TcpListener,
    identity: watch::Receiver<Identity>,
    authenticator: Arc<dyn Authenticator>,
) -> BoxFuture<'static, Result<(), tonic::transport::Error>> {
    let service = DriverService {
        authenticator,
        identity: identity.clone(),
    };
    let service = DriverServer::new(service).max_decoding_message_size(wire::MAX_REPORT_BYTES);

    let window_bytes = wire::MAX_REPORT_BYTES as u32;
    tls::server()
        .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
        .initial_stream_window_size(window_bytes)
        .initial_connection_window_size(window_bytes)
        .serve_with_incoming(service, tls::incoming(listener, identity))
        .boxed()
}

struct DriverService {
    authenticator: Arc<dyn Authenticator>,
    identity: watch::Receiver<Identity>,
}

#[tonic::async_trait]
impl Driver for DriverService {
    type WorkStream = ReceiverStream<Result<ToWorker, Status>>;

    async fn work(&self, request: Request<Streaming<FromWorker>>) -> Result<Response<Self::WorkStream>, Status> {
        let token = bearer(request.metadata())?.to_owned();
        let mut incoming = request.into_inner();
        let hello = read_hello(&mut incoming).await?;
        let admitted = self.authenticator.admit(&token, &hello.job).await?;
        check_protocol(&hello)?;

        let (outgoing, stream) = mpsc::channel(OUTBOX_MESSAGES);
        let session = DriverSession {
            runtime: admitted.runtime,
            name: admitted.name.clone(),
            outgoing,
            identity: self.identity.clone(),
        };
        session.welcome()?;

        let arrival = Arrival {
            name: admitted.name,
            node: admitted.node,
            slots: hello.slots,
            cache_bytes: hello.cache_bytes,
            remote: true,
        };
        tokio::spawn(session.run(arrival, incoming));
        Ok(Response::new(ReceiverStream::new(stream)))
    }
}

async fn read_hello(incoming: &mut Streaming<FromWorker>) -> Result<Hello, Status> {
    let first = tokio::time::timeout(HELLO_TIMEOUT, incoming.message())
        .await
        .unwrap_or(Ok(None))?;
    match first.and_then(|first| first.message) {
        Some(WorkerMessage::Hello(hello)) => Ok(hello),
        _ => Err(Status::invalid_argument("a worker must start with Hello")),
    }
}

fn check_protocol(hello: &Hello) -> Result<(), Status> {
    if hello.protocol == wire::VERSION {
        return Ok(());
    }
    Err(Status::failed_precondition(format!(
        "it speaks protocol {}, and the controller {:?}",
        quote(&hello.protocol),
        wire::VERSION
    )))
}

type Outgoing = mpsc::Sender<Result<ToWorker, Status>>;

/// Queues a message for a worker. False if the worker has gone or is not reading.
fn try_send(outgoing: &Outgoing, message: DriverMessage) -> bool {
    outgoing.try_send(Ok(ToWorker { message: Some(message) })).is_ok()
}

/// One worker's connection.
struct DriverSession {
    runtime: Arc<DriverRuntime>,
    name: String,
    outgoing: Outgoing,
    identity: watch::Receiver<Identity>,
}

impl DriverSession {
    fn shuffle_token(&self) -> String {
        let identity = self.identity.borrow();
        identity.token_key.issue(&self.runtime.scope, SystemTime::now())
    }

    fn welcome(&self) -> Result<(), Status> {
        let welcome = Welcome {
            job: wire::encode_job(&self.runtime.job).map_err(|error| Status::internal(error.to_string()))?,
            scope: self.runtime.scope.clone(),
            shuffle_token: self.shuffle_token(),
        };
        try_send(&self.outgoing, DriverMessage::Welcome(welcome));
        Ok(())
    }

    /// Keeps the worker joined to its driver until it leaves, it is dismissed, or the job ends.
    async fn run(self, arrival: Arrival, incoming: Streaming<FromWorker>) {
        let dismissed = CancellationToken::new();
        let worker = self.join(arrival, dismissed.clone());
        let listening = dismissed.run_until_cancelled(self.listen(worker, incoming));
        self.runtime.ended.run_until_cancelled(listening).await;
        self.runtime.post(Event::Left { worker }).await;
    }

    /// `dismissed` is cancelled when a task cannot be sent, or when the driver drops the worker's outbox.
    fn join(&self, arrival: Arrival, dismissed: CancellationToken) -> WorkerId {
        let outgoing = self.outgoing.clone();
        let dismiss_on_drop = dismissed.drop_guard();
        let outbox = move |_, assignment: Assignment| {
            let sent = match wire::encode(&assignment) {
                Ok(bytes) => {
                    tracing::trace!(task = assignment.task.kind(), bytes = bytes.len(), "assigned");
                    try_send(&outgoing, DriverMessage::Assignment(bytes))
                }
                Err(_) => false,
            };
            if !sent {
                dismiss_on_drop.token().cancel();
            }
        };
        self.runtime.join(arrival, Box::new(outbox))
    }

    /// Passes the worker's messages on, until its stream ends or holds one that makes no sense.
    async fn listen(&self, worker: WorkerId, mut incoming: Streaming<FromWorker>) {
        let mut token_issued = Instant::now();
        while let Ok(Some(received)) = incoming.message().await
            && let Some(event) = self.event(worker, received)
        {
            self.runtime.post(event).await;
            if token_issued.elapsed() > token::LIFETIME / RENEWALS_PER_TOKEN_LIFETIME {
                token_issued = Instant::now();
                try_send(&self.outgoing, DriverMessage::ShuffleToken(self.shuffle_token()));
            }
        }
    }

    /// What a message means to the driver; none if it makes no sense.
    fn event(&self, worker: WorkerId, received: FromWorker) -> Option<Event> {
        match received.message? {
            WorkerMessage::Report(bytes) => {
                tracing::trace!(bytes = bytes.len(), "reported");
                let report = wire::decode(&bytes).ok()?;
                Some(Event::Reported { worker, report })
            }
            WorkerMessage::Heartbeat(heartbeat) => {
                let listed = heartbeat.attempts.into_iter().take(MAX_HEARTBEAT_ATTEMPTS);
                let attempts = listed.map(AttemptId).collect();
                Some(Event::Heartbeat { worker, attempts })
            }
            WorkerMessage::Leaving(_) => {
                let name = self.name.clone();
                Some(Event::Drain { name })
            }
            WorkerMessage::Hello(_) => None,
        }
    }
}
