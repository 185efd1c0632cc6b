//! The shuffle service's Arrow Flight server: `DoPut` and `DoGet` for workers, and `DoAction` for the controller.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo, HandshakeRequest, HandshakeResponse,
    PollInfo, PutResult, SchemaResult, Ticket,
};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use policyjob_protocol::tls::{self, Identity};
use policyjob_protocol::token;
use policyjob_protocol::wire::{self, bearer};
use serde::de::DeserializeOwned;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tonic::{Request, Response, Status, Streaming};

use crate::frames::{self, Get, Put};
use crate::store::Store;
use crate::{Order, ShuffleError};

/// How long a job's blocks stay once no worker uses them and no controller vouches for them.
const LIFETIME: Duration = Duration::from_secs(600);

/// Serves `store` until the listener fails.
pub async fn serve(
    listener: TcpListener,
    identity: watch::Receiver<Identity>,
    store: Arc<Store>,
) -> Result<(), tonic::transport::Error> {
    let service = FlightServiceServer::new(FlightServer {
        identity: identity.clone(),
        store: store.clone(),
    });
    let expiry = async {
        loop {
            tokio::time::sleep(LIFETIME / 10).await;
            store.expire(Instant::now(), LIFETIME);
        }
    };
    tokio::select! {
        result = tls::server().serve_with_incoming(service, tls::incoming(listener, identity)) => result,
        never = expiry => never,
    }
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

type Answer<T> = Result<Response<T>, Status>;
type Answers<T> = BoxStream<'static, Result<T, Status>>;

fn not_offered<T>() -> Answer<T> {
    Err(Status::unimplemented("the shuffle service only puts and gets blocks"))
}

#[tonic::async_trait]
impl FlightService for FlightServer {
    type DoGetStream = Answers<FlightData>;
    type DoPutStream = Answers<PutResult>;
    type DoActionStream = Answers<arrow_flight::Result>;
    type HandshakeStream = Answers<HandshakeResponse>;
    type ListFlightsStream = Answers<FlightInfo>;
    type DoExchangeStream = Answers<FlightData>;
    type ListActionsStream = Answers<ActionType>;

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Answer<Self::DoPutStream> {
        let token = bearer(request.metadata())?.to_owned();
        let mut messages = request.into_inner();
        let first = messages.message().await?.unwrap_or_default();
        let put: Put = parse(
            first
                .flight_descriptor
                .as_ref()
                .map_or(&[], |descriptor| &descriptor.cmd),
        )?;
        self.authorise(&token, &put.scope)?;
        let (mut upload, mut bytes) = (self.store.upload(&put.scope), 0);
        frames::decode(stream::iter([Ok(first)]).chain(messages), |(block, chunk)| {
            bytes += chunk.len() as u64;
            upload.append(block, chunk)
        })
        .await?;
        if bytes != put.bytes {
            return Err(Status::aborted("the upload was cut off"));
        }
        upload.finish(put.attempt);
        Ok(Response::new(stream::iter([Ok(PutResult::default())]).boxed()))
    }

    async fn do_get(&self, request: Request<Ticket>) -> Answer<Self::DoGetStream> {
        let token = bearer(request.metadata())?;
        let get: Get = parse(&request.get_ref().ticket)?;
        self.authorise(token, &get.scope)?;
        let found = get
            .blocks
            .into_iter()
            .map(|id| Ok((id, self.store.find(&get.scope, id.attempt)?)))
            .collect::<Result<Vec<_>, Status>>()?;
        let chunks = (0..)
            .zip(found)
            .flat_map(|(place, (id, blocks))| blocks.read(id).map(move |chunk| Ok((place, chunk?))));
        Ok(Response::new(frames::encode(None, chunks).boxed()))
    }

    async fn do_action(&self, request: Request<Action>) -> Answer<Self::DoActionStream> {
        self.authorise(bearer(request.metadata())?, token::CONTROLLER)?;
        self.store.obey(&parse::<Order>(&request.get_ref().body)?);
        let usage = wire::encode(&self.store.usage()).map_err(|error| Status::internal(error.to_string()))?;
        Ok(Response::new(
            stream::iter([Ok(arrow_flight::Result::new(usage))]).boxed(),
        ))
    }

    async fn handshake(&self, _: Request<Streaming<HandshakeRequest>>) -> Answer<Self::HandshakeStream> {
        not_offered()
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Answer<Self::ListFlightsStream> {
        not_offered()
    }

    async fn get_flight_info(&self, _: Request<FlightDescriptor>) -> Answer<FlightInfo> {
        not_offered()
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Answer<PollInfo> {
        not_offered()
    }

    async fn get_schema(&self, _: Request<FlightDescriptor>) -> Answer<SchemaResult> {
        not_offered()
    }

    async fn do_exchange(&self, _: Request<Streaming<FlightData>>) -> Answer<Self::DoExchangeStream> {
        not_offered()
    }

    async fn list_actions(&self, _: Request<Empty>) -> Answer<Self::ListActionsStream> {
        not_offered()
    }
}
