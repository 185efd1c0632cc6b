//! The gRPC protocol between workers and the driver, and the encoding of its payloads.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::failure::{Failure, Result};

tonic::include_proto!("policyjob");

/// Workers and driver must agree on this. Raise the first number with any change to tasks, blocks or work files.
pub const VERSION: &str = concat!("2/", env!("CARGO_PKG_VERSION"));

/// How often a worker shows that it is alive.
pub const HEARTBEAT: Duration = Duration::from_secs(2);

/// The largest message that the driver takes from a worker.
pub const MAX_REPORT_BYTES: usize = 1 << 20;

/// The largest message that a worker takes from the driver.
pub const MAX_ASSIGNMENT_BYTES: usize = 64 << 20;

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(Failure::bug)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Failure::bug(format_args!("a message cannot be read: {error}")))
}

/// A request that carries a bearer token.
pub fn authorised<T>(message: T, token: &str) -> Result<tonic::Request<T>, tonic::Status> {
    let mut value: tonic::metadata::AsciiMetadataValue = format!("Bearer {}", token.trim())
        .parse()
        .map_err(|_| tonic::Status::unauthenticated("the token is not text"))?;
    value.set_sensitive(true);
    let mut request = tonic::Request::new(message);
    request.metadata_mut().insert("authorization", value);
    Ok(request)
}

/// The bearer token of a request.
pub fn bearer(metadata: &tonic::metadata::MetadataMap) -> Result<&str, tonic::Status> {
    let token = metadata
        .get("authorization")
        .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    token
        .filter(|token| !token.is_empty())
        .ok_or_else(|| tonic::Status::unauthenticated("the call has no token"))
}
