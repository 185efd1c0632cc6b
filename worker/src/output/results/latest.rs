//! `latest.json`, by which an output folder points at its newest result.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Latest {
    pub(crate) format_version: u32,
    pub run: String,
    /// The run's folder, from the output folder.
    pub path: String,
}
