//! Paths, and the `input` of both `train` and `score`.

use std::collections::BTreeMap;

use policyjob_learn::data::contract::request::ColumnType;
use policyjob_protocol::input::{CsvSettings, InputFormat};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A local path, or a URL that starts with s3://, gs://, az://, http:// or https://.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minLength" = 1, "maxLength" = 1024, "x-kubernetes-validations" = [{
    "rule": "!self.contains('://') || self.matches('^((s3|gs|az)://[^/@]+(/.*)?|https?://[^@?]+)$')",
    "message": "must be a local path, or an s3://, gs://, az:// or http(s):// URL with no password or query in it",
}]))]
pub struct PathSpec(pub String);

/// Files to read. Several are united by column name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InputSpec {
    /// Files, folders and globs.
    #[schemars(length(min = 1, max = 500))]
    pub paths: Vec<PathSpec>,
    /// Default: Auto, which tells each file's format from its first bytes.
    pub format: Option<InputFormat>,
    /// A SQL condition that a row must meet.
    #[serde(rename = "where")]
    #[schemars(length(min = 1, max = 100_000))]
    pub filter: Option<String>,
    /// Further columns, by name, each as a SQL expression. Scoring repeats those that the policy's features need.
    #[schemars(extend("maxProperties" = 1000))]
    pub derive: Option<BTreeMap<String, String>>,
    /// Takes only the first rows that meet the condition, in the order of the paths.
    #[schemars(range(min = 1))]
    pub limit: Option<i64>,
    /// The type of a feature, where the guess would be wrong. Scoring takes the types from the policy.
    pub types: Option<BTreeMap<String, ColumnType>>,
    /// Only to overrule what is detected in text.
    pub csv: Option<CsvSettings>,
}
