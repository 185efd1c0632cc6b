//! `latest.json`, by which an output folder points at its newest result.

use policyjob_learn::policy::check_format;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::RunId;
use serde::{Deserialize, Serialize};

use crate::storage::Storage;

/// The folder, in an output, of the empty files whose times say when an older run was made `latest` again.
pub(super) const PROMOTIONS: &str = ".promoted";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Latest {
    pub(crate) format_version: u32,
    pub run: String,
    /// The run's folder, from the output folder.
    pub path: String,
}

/// The run behind an output's `latest`, if it has one.
pub(crate) fn latest_run(storage: &Storage, output: &str) -> Result<Option<RunId>> {
    let address = format!("{output}/latest.json");
    let Some(bytes) = storage.read(&address)? else {
        return Ok(None);
    };
    let unusable = |cause: String| Failure::Invalid(format!("{address} cannot be used: {cause}"));
    check_format(&bytes).map_err(|cause| unusable(cause.to_string()))?;
    let latest: Latest = serde_json::from_slice(&bytes).map_err(|cause| unusable(cause.to_string()))?;
    match RunId::parse(&latest.run) {
        Some(run) if latest.path == format!("runs/{run}") => Ok(Some(run)),
        _ => Err(unusable("its run and its path do not name the same run".into())),
    }
}
