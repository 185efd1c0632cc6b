//! The shuffle service's Arrow Flight server: `DoPut` and `DoGet` for workers, and `DoAction` for the controller.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo, HandshakeRequest, HandshakeResponse,
    PollInfo, PutResult, SchemaResult, Ticket,
};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use policyjob_protocol::tls::{self, Identity};
use policyjob_protocol::token;
use policyjob_protocol::wire::{self, bearer};
use serde::de::DeserializeOwned;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tonic::{Request, Response, Status, Streaming};

use crate::frames::{self, Frame, GetTicket, PutDescriptor};
use crate::store::Store;
use crate::{Order, ShuffleError};

/// How long a job's shards stay once no worker uses them and no controller vouches for them.
const SCOPE_LIFETIME: Duration = Duration::from_secs(600);

/// How often the service looks for scopes that have expired.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(60);

/// Serves `store` until the listener fails.
///
/// It is boxed, so that it is compiled with this crate's optimisation and not its caller's.
pub fn serve(
    listener: TcpListener,
    identity: watch::Receiver<Identity>,
    store: Arc<Store>,
) -> BoxFuture<'static, Result<(), tonic::transport::Error>> {
    let service = FlightServiceServer::new(FlightServer {
        identity: identity.clone(),
        store: store.clone(),
    });
    let expiry = async move {
        loop {
            tokio::time::sleep(EXPIRY_INTERVAL).await;
            store.expire(Instant::now(), SCOPE_LIFETIME);
        }
    };
    Box::pin(async move {
        tokio::select! {
            result = tls::server().serve_with_incoming(service, tls::incoming(listener, identity)) => result,
            never = expiry => never,
        }
    })
}

struct FlightServer {
    identity: watch::Receiver<Identity>,
    store: Arc<Store>,
}

impl FlightServer {
    fn authorise(&self, token: &str, scope: &str) -> Result<(), Status> {
        let checked = self.identity.borrow().token_key.check(token, scope, SystemTime::now());
        checked.map_err(|cause| ShuffleError::Refused(cause.into()).into())
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Status> {
    wire::decode(bytes).map_err(|_| Status::invalid_argument("the request is not one of this protocol version"))
}

type FlightResponse<T> = Result<Response<T>, Status>;
type FlightStream<T> = BoxStream<'static, Result<T, Status>>;

/// A response that is a stream of one message.
fn respond_once<T: Send + 'static>(message: T) -> FlightResponse<FlightStream<T>> {
    Ok(Response::new(stream::iter([Ok(message)]).boxed()))
}

fn not_offered<T>() -> FlightResponse<T> {
    Err(Status::unimplemented("the shuffle service only puts and gets blocks"))
}

#[tonic::async_trait]
impl FlightService for FlightServer {
    type DoGetStream = FlightStream<FlightData>;
    type DoPutStream = FlightStream<PutResult>;
    type DoActionStream = FlightStream<arrow_flight::Result>;
    type HandshakeStream = FlightStream<HandshakeResponse>;
    type ListFlightsStream = FlightStream<FlightInfo>;
    type DoExchangeStream = FlightStream<FlightData>;
    type ListActionsStream = FlightStream<ActionType>;

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> FlightResponse<Self::DoPutStream> {
        let token = bearer(request.metadata())?.to_owned();
        let mut messages = request.into_inner();
        let first = messages.message().await?.unwrap_or_default();
        let descriptor = first.flight_descriptor.clone().unwrap_or_default();
        let put: PutDescriptor = parse(&descriptor.cmd)?;
        self.authorise(&token, &put.scope)?;

        let mut upload = self.store.upload(&put.scope);
        let mut received_bytes = 0;
        let messages = stream::iter([Ok(first)]).chain(messages);
        frames::decode(messages, |frame| {
            received_bytes += frame.chunk.len() as u64;
            upload.append(frame.shard, frame.chunk)
        })
        .await?;
        if received_bytes != put.bytes {
            return Err(Status::aborted("the upload was cut off"));
        }

        upload.finish(put.attempt);
        respond_once(PutResult::default())
    }

    async fn do_get(&self, request: Request<Ticket>) -> FlightResponse<Self::DoGetStream> {
        let token = bearer(request.metadata())?;
        let get: GetTicket = parse(&request.get_ref().ticket)?;
        self.authorise(token, &get.scope)?;

        let mut readers = Vec::new();
        for (shard, id) in (0..).zip(get.shards) {
            let chunks = self.store.find(&get.scope, id.attempt)?.read(id);
            readers.push(chunks.map(move |chunk| Ok(Frame { shard, chunk: chunk? })));
        }
        let messages = frames::encode(None, readers.into_iter().flatten());
        Ok(Response::new(messages.boxed()))
    }

    async fn do_action(&self, request: Request<Action>) -> FlightResponse<Self::DoActionStream> {
        self.authorise(bearer(request.metadata())?, token::CONTROLLER)?;
        let order: Order = parse(&request.get_ref().body)?;
        self.store.obey(&order);

        let usage = wire::encode(&self.store.usage()).map_err(|error| Status::internal(error.to_string()))?;
        respond_once(arrow_flight::Result::new(usage))
    }

    async fn handshake(&self, _: Request<Streaming<HandshakeRequest>>) -> FlightResponse<Self::HandshakeStream> {
        not_offered()
    }

    async fn list_flights(&self, _: Request<Criteria>) -> FlightResponse<Self::ListFlightsStream> {
        not_offered()
    }

    async fn get_flight_info(&self, _: Request<FlightDescriptor>) -> FlightResponse<FlightInfo> {
        not_offered()
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> FlightResponse<PollInfo> {
        not_offered()
    }

    async fn get_schema(&self, _: Request<FlightDescriptor>) -> FlightResponse<SchemaResult> {
        not_offered()
    }

    async fn do_exchange(&self, _: Request<Streaming<FlightData>>) -> FlightResponse<Self::DoExchangeStream> {
        not_offered()
    }

    async fn list_actions(&self, _: Request<Empty>) -> FlightResponse<Self::ListActionsStream> {
        not_offered()
    }
}
