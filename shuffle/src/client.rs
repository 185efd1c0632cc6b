//! The Arrow Flight client of the shuffle services.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::time::Duration;

use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::{Action, FlightDescriptor, Ticket};
use bytes::Bytes;
use futures::StreamExt;
use policyjob_protocol::id::AttemptId;
use policyjob_protocol::tls;
use policyjob_protocol::wire::{self, authorised};
use serde::Serialize;
use tokio::runtime::Handle;
use tonic::transport::Channel;

use crate::frames::{self, Get, Put};
use crate::store::StoreUsage;
use crate::{Order, ShardId, Shuffle, ShuffleError};

/// Connections find a dead service by pinging it. This only ends a call to one that answers pings and nothing else.
const CALL_LIMIT: Duration = Duration::from_secs(300);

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

    fn service(&self, address: &str) -> Result<FlightServiceClient<Channel>, ShuffleError> {
        let mut channels = self.channels.lock();
        if !channels.contains_key(address) {
            if channels.len() >= MAX_CONNECTIONS {
                channels.clear();
            }
            channels.insert(
                address.into(),
                tls::endpoint(address, &self.authority)
                    .map_err(unavailable)?
                    .connect_lazy(),
            );
        }
        Ok(FlightServiceClient::new(channels[address].clone()))
    }

    pub async fn put(
        &self,
        service: &str,
        token: &str,
        scope: &str,
        attempt: AttemptId,
        blocks: Vec<Bytes>,
    ) -> Result<(), ShuffleError> {
        let put = Put {
            scope: scope.into(),
            attempt,
            bytes: blocks.iter().map(|block| block.len() as u64).sum(),
        };
        let chunks = (0..)
            .zip(blocks)
            .flat_map(|(index, block)| frames::cut(index, block))
            .map(Ok);
        // A batch that cannot be encoded shortens the upload, which the service then refuses.
        let messages = frames::encode(Some(FlightDescriptor::new_cmd(encode(&put)?)), chunks)
            .filter_map(|message| std::future::ready(message.ok()));
        let mut answers = self
            .service(service)?
            .do_put(authorised(messages.boxed(), token)?)
            .await?
            .into_inner();
        answers
            .message()
            .await?
            .map(drop)
            .ok_or_else(|| unavailable("the put was not confirmed"))
    }

    pub async fn get(
        &self,
        service: &str,
        token: &str,
        scope: &str,
        blocks: &[ShardId],
    ) -> Result<Vec<Bytes>, ShuffleError> {
        let ticket = Ticket::new(encode(&Get {
            scope: scope.into(),
            blocks: blocks.into(),
        })?);
        let messages = self
            .service(service)?
            .do_get(authorised(ticket, token)?)
            .await?
            .into_inner();
        let mut chunks = vec![Vec::new(); blocks.len()];
        frames::decode(messages, |(place, chunk)| {
            chunks
                .get_mut(place as usize)
                .ok_or_else(|| unavailable("a block came that was not asked for"))?
                .push(chunk);
            Ok(())
        })
        .await?;
        Ok(chunks.into_iter().map(frames::join).collect())
    }

    pub async fn order(&self, service: &str, token: &str, order: &Order) -> Result<StoreUsage, ShuffleError> {
        let mut answers = self
            .service(service)?
            .do_action(authorised(Action::new("order", encode(order)?), token)?)
            .await?
            .into_inner();
        wire::decode(&answers.message().await?.unwrap_or_default().body).map_err(unavailable)
    }
}

/// One scope's access to the services, for threads outside the runtime.
pub struct Remote {
    pub client: Client,
    pub runtime: Handle,
    pub scope: String,
    pub token: Mutex<String>,
}

impl Remote {
    fn wait<T>(&self, call: impl Future<Output = Result<T, ShuffleError>>) -> Result<T, ShuffleError> {
        self.runtime
            .block_on(async { tokio::time::timeout(CALL_LIMIT, call).await.map_err(unavailable)? })
    }
}

impl Shuffle for Remote {
    fn put(&self, service: &str, attempt: AttemptId, blocks: &[Bytes]) -> Result<(), ShuffleError> {
        let token = self.token.lock().clone();
        self.wait(self.client.put(service, &token, &self.scope, attempt, blocks.to_vec()))
    }

    fn get(&self, service: &str, blocks: &[ShardId]) -> Result<Vec<Bytes>, ShuffleError> {
        let token = self.token.lock().clone();
        self.wait(self.client.get(service, &token, &self.scope, blocks))
    }
}
