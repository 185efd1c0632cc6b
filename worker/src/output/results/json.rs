//! Reading a result's JSON files.

use std::fmt::Display;

use policyjob_learn::policy::check_format;
use policyjob_protocol::failure::{Failure, Result};
use serde::de::DeserializeOwned;

/// Parses a JSON file of a result, if this release reads its format.
pub(super) fn parse<T: DeserializeOwned>(address: &str, bytes: &[u8]) -> Result<T> {
    check_format(bytes).map_err(|cause| unusable(address, cause))?;
    serde_json::from_slice(bytes).map_err(|cause| unusable(address, cause))
}

pub(super) fn unusable(address: &str, cause: impl Display) -> Failure {
    Failure::Invalid(format!("{address} cannot be used: {cause}"))
}
