//! The gRPC protocol between workers and the driver, and the encoding of its payloads.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tonic::{Request, Status};

use crate::failure::{Failure, Result};
use crate::job::Job;

tonic::include_proto!("policyjob");

/// Workers and driver must agree on this. Raise the first number with any change to tasks, shards or work files.
pub const VERSION: &str = concat!("8/", env!("CARGO_PKG_VERSION"));

/// How often a worker shows that it is alive.
pub const HEARTBEAT: Duration = Duration::from_secs(2);

/// The largest message that the driver takes from a worker.
pub const MAX_REPORT_BYTES: usize = 1 << 20;

/// The largest message that a worker takes from the driver.
pub const MAX_ASSIGNMENT_BYTES: usize = 64 << 20;

const AUTHORIZATION_HEADER: &str = "authorization";
const BEARER_PREFIX: &str = "Bearer ";

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(Failure::bug)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Failure::bug(format_args!("a message cannot be read: {error}")))
}

/// A job travels as JSON, since its amounts are each a number or text, which postcard cannot tell apart.
pub fn encode_job(job: &Job) -> Result<Vec<u8>> {
    serde_json::to_vec(job).map_err(Failure::bug)
}

pub fn decode_job(bytes: &[u8]) -> Result<Job> {
    serde_json::from_slice(bytes).map_err(|error| Failure::bug(format_args!("the job cannot be read: {error}")))
}

/// A request that carries a bearer token.
pub fn authorised<T>(message: T, token: &str) -> Result<Request<T>, Status> {
    let mut value: AsciiMetadataValue = format!("{BEARER_PREFIX}{}", token.trim())
        .parse()
        .map_err(|_| Status::unauthenticated("the token is not text"))?;
    value.set_sensitive(true);

    let mut request = Request::new(message);
    request.metadata_mut().insert(AUTHORIZATION_HEADER, value);
    Ok(request)
}

/// The bearer token of a request.
pub fn bearer(metadata: &MetadataMap) -> Result<&str, Status> {
    if let Some(value) = metadata.get(AUTHORIZATION_HEADER)
        && let Ok(value) = value.to_str()
        && let Some(token) = value.strip_prefix(BEARER_PREFIX)
        && !token.is_empty()
    {
        Ok(token)
    } else {
        Err(Status::unauthenticated("the call has no token"))
    }
}
