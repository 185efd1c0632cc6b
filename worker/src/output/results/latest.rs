//! `latest.json`, by which an output folder points at its newest result.

use policyjob_protocol::failure::Result;
use policyjob_protocol::id::RunId;
use serde::{Deserialize, Serialize};

use super::json::{parse, unusable};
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

impl Latest {
    /// An output's pointer, if it has one.
    pub fn read(storage: &Storage, output: &str) -> Result<Option<Self>> {
        let address = format!("{output}/latest.json");
        let bytes = storage.read(&address)?;
        bytes.map(|bytes| parse(&address, &bytes)).transpose()
    }
}

/// The run behind an output's `latest`, if it has one.
pub(crate) fn latest_run(storage: &Storage, output: &str) -> Result<Option<RunId>> {
    let Some(latest) = Latest::read(storage, output)? else {
        return Ok(None);
    };
    match RunId::parse(&latest.run) {
        Some(run) if latest.path == format!("runs/{run}") => Ok(Some(run)),
        _ => Err(unusable(
            &format!("{output}/latest.json"),
            "its run and its path do not name the same run",
        )),
    }
}
