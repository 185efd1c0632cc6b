//! The Arrow Flight client of the shuffle services.

use std::collections::HashMap;
use std::time::Duration;

use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::{Action, FlightDescriptor, Ticket};
use bytes::Bytes;
use futures::StreamExt;
use parking_lot::Mutex;
use policyjob_protocol::id::AttemptId;
use policyjob_protocol::tls;
use policyjob_protocol::wire::{self, authorised};
use serde::Serialize;
use tokio::runtime::Handle;
use tonic::transport::Channel;

use crate::frames::{self, GetTicket, PutDescriptor};
use crate::store::StoreUsage;
use crate::{Order, ShardId, Shuffle, ShuffleError};

/// Connections find a dead service by pinging it. This only ends a call to one that answers pings and nothing else.
const CALL_TIMEOUT: Duration = Duration::from_secs(300);

/// More services than a cluster has at one time; past it, the connections to those that have gone are dropped.
const MAX_CONNECTIONS: usize = 5_000;

fn unavailable(error: impl std::fmt::Display) -> ShuffleError {
    ShuffleError::Unavailable(error.to_string())
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>, ShuffleError> {
    wire::encode(value).map_err(unavailable)
}

/// Connections to shuffle services, made when first used.
pub struct Client {
    /// The certificate, in PEM, of the authority that signed the services'.
    authority: String,
    channels: Mutex<HashMap<String, Channel>>,
}

impl Client {
    pub fn new(authority: String) -> Self {
        Self {
            authority,
            channels: Mutex::default(),
        }
    }

    fn connect(&self, service: &str) -> Result<FlightServiceClient<Channel>, ShuffleError> {
        let mut channels = self.channels.lock();
        if let Some(channel) = channels.get(service) {
            return Ok(FlightServiceClient::new(channel.clone()));
        }

        if channels.len() >= MAX_CONNECTIONS {
            channels.clear();
        }
        let endpoint = tls::endpoint(service, &self.authority).map_err(unavailable)?;
        let channel = endpoint.connect_lazy();
        channels.insert(service.into(), channel.clone());
        Ok(FlightServiceClient::new(channel))
    }

    pub async fn put(
        &self,
        service: &str,
        token: &str,
        scope: &str,
        attempt: AttemptId,
        shards: Vec<Bytes>,
    ) -> Result<(), ShuffleError> {
        let put = PutDescriptor {
            scope: scope.into(),
            attempt,
            bytes: shards.iter().map(|shard| shard.len() as u64).sum(),
        };
        let descriptor = FlightDescriptor::new_cmd(encode(&put)?);
        let frames = (0..).zip(shards).flat_map(|(index, shard)| frames::cut(index, shard));
        // A batch that cannot be encoded shortens the upload, which the service then refuses.
        let messages =
            frames::encode(Some(descriptor), frames.map(Ok)).filter_map(|message| std::future::ready(message.ok()));

        let mut connection = self.connect(service)?;
        let request = authorised(messages.boxed(), token)?;
        let mut answers = connection.do_put(request).await?.into_inner();
        match answers.message().await? {
            Some(_) => Ok(()),
            None => Err(unavailable("the put was not confirmed")),
        }
    }

    pub async fn get(
        &self,
        service: &str,
        token: &str,
        scope: &str,
        shards: &[ShardId],
    ) -> Result<Vec<Bytes>, ShuffleError> {
        let get = GetTicket {
            scope: scope.into(),
            shards: shards.into(),
        };
        let ticket = Ticket::new(encode(&get)?);

        let mut connection = self.connect(service)?;
        let request = authorised(ticket, token)?;
        let messages = connection.do_get(request).await?.into_inner();

        let mut chunks_by_shard = vec![Vec::new(); shards.len()];
        frames::decode(messages, |frame| {
            let Some(chunks) = chunks_by_shard.get_mut(frame.shard as usize) else {
                return Err(unavailable("a block came that was not asked for"));
            };
            chunks.push(frame.chunk);
            Ok(())
        })
        .await?;
        Ok(chunks_by_shard.into_iter().map(frames::join).collect())
    }

    pub async fn order(&self, service: &str, token: &str, order: &Order) -> Result<StoreUsage, ShuffleError> {
        let mut connection = self.connect(service)?;
        let request = authorised(Action::new("order", encode(order)?), token)?;
        let mut answers = connection.do_action(request).await?.into_inner();
        let answer = answers.message().await?.unwrap_or_default();
        wire::decode(&answer.body).map_err(unavailable)
    }
}

/// One scope's access to the services, for threads outside the runtime.
pub struct Remote {
    pub client: Client,
    pub runtime: Handle,
    pub scope: String,
    /// The driver replaces it before it expires.
    pub token: Mutex<String>,
}

async fn in_time<T>(call: impl Future<Output = Result<T, ShuffleError>>) -> Result<T, ShuffleError> {
    tokio::time::timeout(CALL_TIMEOUT, call).await.map_err(unavailable)?
}

impl Shuffle for Remote {
    fn put(&self, service: &str, attempt: AttemptId, shards: &[Bytes]) -> Result<(), ShuffleError> {
        let token = self.token.lock().clone();
        let put = self.client.put(service, &token, &self.scope, attempt, shards.to_vec());
        self.runtime.block_on(in_time(put))
    }

    fn get(&self, service: &str, shards: &[ShardId]) -> Result<Vec<Bytes>, ShuffleError> {
        let token = self.token.lock().clone();
        let get = self.client.get(service, &token, &self.scope, shards);
        self.runtime.block_on(in_time(get))
    }

    fn get_each(&self, wanted: &[(&str, &[ShardId])]) -> Vec<Result<Vec<Bytes>, ShuffleError>> {
        let token = self.token.lock().clone();
        let gets = wanted
            .iter()
            .map(|(service, shards)| in_time(self.client.get(service, &token, &self.scope, shards)));
        self.runtime.block_on(futures::future::join_all(gets))
    }
}
