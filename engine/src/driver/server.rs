//! The gRPC server that workers dial. It checks who they are, and joins each to its job's driver.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use policyjob_protocol::id::AttemptId;
use policyjob_protocol::task::Assignment;
use policyjob_protocol::tls::{self, Identity};
use policyjob_protocol::token;
use policyjob_protocol::wire::driver_server::{Driver, DriverServer};
use policyjob_protocol::wire::from_worker::Message as Said;
use policyjob_protocol::wire::to_worker::Message as Told;
use policyjob_protocol::wire::{self, FromWorker, Hello, ToWorker, Welcome, bearer};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use super::runtime::DriverRuntime;
use super::{Arrival, Event, WorkerId};

/// More messages than a worker has slots. One that lets this many pile up is not reading, and is dropped.
const OUTBOX: usize = 512;

/// A worker that has proved who it is.
pub struct Admitted {
    pub host: Arc<DriverRuntime>,
    pub name: String,
    pub node: String,
}

/// Decides whether the holder of a token may work for a job.
#[tonic::async_trait]
pub trait Authenticator: Send + Sync + 'static {
    async fn admit(&self, token: &str, job: &str) -> Result<Admitted, Status>;
}

pub async fn serve(
    listener: TcpListener,
    identity: watch::Receiver<Identity>,
    gate: Arc<dyn Authenticator>,
) -> Result<(), tonic::transport::Error> {
    let service = DriverServer::new(DriverService {
        gate,
        identity: identity.clone(),
    })
    .max_decoding_message_size(wire::MAX_REPORT_BYTES);
    let window = wire::MAX_REPORT_BYTES as u32;
    let server = tls::server()
        .max_concurrent_streams(4)
        .initial_stream_window_size(window)
        .initial_connection_window_size(window);
    server
        .serve_with_incoming(service, tls::incoming(listener, identity))
        .await
}

struct DriverService {
    gate: Arc<dyn Authenticator>,
    identity: watch::Receiver<Identity>,
}

type Outgoing = mpsc::Sender<Result<ToWorker, Status>>;

fn tell(outgoing: &Outgoing, message: Told) -> bool {
    outgoing.try_send(Ok(ToWorker { message: Some(message) })).is_ok()
}

#[tonic::async_trait]
impl Driver for DriverService {
    type WorkStream = ReceiverStream<Result<ToWorker, Status>>;

    async fn work(&self, request: Request<Streaming<FromWorker>>) -> Result<Response<Self::WorkStream>, Status> {
        let token = bearer(request.metadata())?.to_owned();
        let mut incoming = request.into_inner();
        let first = tokio::time::timeout(Duration::from_secs(10), incoming.message())
            .await
            .unwrap_or(Ok(None))?;
        let Some(Said::Hello(hello)) = first.and_then(|first| first.message) else {
            return Err(Status::invalid_argument("a worker must start with Hello"));
        };
        let Admitted { host, name, node } = self.gate.admit(&token, &hello.job).await?;
        if hello.protocol != wire::VERSION {
            let theirs = policyjob_learn::phrase::quote(&hello.protocol);
            return Err(Status::failed_precondition(format!(
                "it speaks protocol {theirs}, and the controller {:?}",
                wire::VERSION
            )));
        }
        let (outgoing, stream) = mpsc::channel(OUTBOX);
        let stay = DriverSession {
            host,
            name,
            outgoing,
            identity: self.identity.clone(),
            dismissed: CancellationToken::new(),
        };
        let job = wire::encode(&*stay.host.job).map_err(|error| Status::internal(error.to_string()))?;
        tell(
            &stay.outgoing,
            Told::Welcome(Welcome {
                job,
                scope: stay.host.scope.clone(),
                shuffle_token: stay.shuffle_token(),
            }),
        );
        tokio::spawn(async move {
            let worker = stay.join(node, &hello);
            stay.host
                .ended
                .run_until_cancelled(stay.dismissed.run_until_cancelled(stay.listen(worker, incoming)))
                .await;
            stay.host.leave(worker);
        });
        Ok(Response::new(ReceiverStream::new(stream)))
    }
}

/// One worker's connection.
struct DriverSession {
    host: Arc<DriverRuntime>,
    name: String,
    outgoing: Outgoing,
    identity: watch::Receiver<Identity>,
    dismissed: CancellationToken,
}

impl DriverSession {
    fn shuffle_token(&self) -> String {
        self.identity
            .borrow()
            .token_key
            .issue(&self.host.scope, SystemTime::now())
    }

    fn join(&self, node: String, &Hello { slots, cache_bytes, .. }: &Hello) -> WorkerId {
        let (outgoing, dismissed) = (self.outgoing.clone(), self.dismissed.clone().drop_guard());
        let send = move |_, assignment: Assignment| {
            if !wire::encode(&assignment).is_ok_and(|bytes| tell(&outgoing, Told::Assignment(bytes))) {
                dismissed.token().cancel();
            }
        };
        self.host.join(
            Arrival {
                name: self.name.clone(),
                node,
                slots,
                cache_bytes,
                remote: true,
            },
            Box::new(send),
        )
    }

    /// Passes the worker's messages on, until its stream ends or holds one that makes no sense.
    async fn listen(&self, worker: WorkerId, mut incoming: Streaming<FromWorker>) -> Option<()> {
        let mut renewed = std::time::Instant::now();
        loop {
            self.host.handle(match incoming.message().await.ok()??.message? {
                Said::Report(bytes) => Event::Reported {
                    worker,
                    report: wire::decode(&bytes).ok()?,
                },
                Said::Heartbeat(beat) => Event::Heartbeat {
                    worker,
                    attempts: beat.attempts.into_iter().take(OUTBOX).map(AttemptId).collect(),
                },
                Said::Leaving(_) => Event::Drain {
                    name: self.name.clone(),
                },
                Said::Hello(_) => return None,
            });
            if renewed.elapsed() > token::LIFETIME / 12 {
                renewed = std::time::Instant::now();
                tell(&self.outgoing, Told::ShuffleToken(self.shuffle_token()));
            }
        }
    }
}
