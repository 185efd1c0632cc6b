//! Paths, and the `input` of `train`, `evaluate` and `score`.

use std::collections::BTreeMap;

use policyjob_learn::data::contract::request::ColumnType;
use policyjob_protocol::input::{CsvSettings, InputFormat};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A local path, or a URL that starts with s3://, s3a://, gs://, az://, abfs(s):// or http(s)://.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minLength" = 1, "maxLength" = 1024, "x-kubernetes-validations" = [{
    "rule": "!self.contains('://') || self.matches('^((s3a?|gs|az)://[^/@]+(/.*)?|abfss?://[^/:]+(/.*)?|https?://[^@?]+)$')",
    "message": "must be a local path, or an s3://, gs://, az:// or http(s):// URL with no password or query in it",
}]))]
pub struct PathSpec(pub String);

/// Files to read. Several are united by column name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InputSpec {
    /// Files, folders and globs. A folder with a _delta_log is read as that Delta table.
    #[schemars(length(min = 1, max = 500))]
    pub paths: Vec<PathSpec>,
    /// Default: Auto, which tells each file's format from its first bytes.
    pub format: Option<InputFormat>,
    /// The version of a Delta table. Default: the newest, pinned for the run.
    #[schemars(range(min = 0))]
    pub version: Option<i64>,
    /// The sheet of a workbook. Default: the only one with data.
    #[schemars(length(min = 1, max = 255))]
    pub sheet: Option<String>,
    /// Tables to left-join, in order, before derive and where.
    #[schemars(length(max = 16))]
    pub join: Option<Vec<JoinSpec>>,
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

/// A table whose columns, or aggregates of them, are added to each row with the same keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JoinSpec {
    /// Files, folders and globs, or a Delta table.
    #[schemars(length(min = 1, max = 20))]
    pub paths: Vec<PathSpec>,
    /// Default: Auto, which tells each file's format from its first bytes.
    pub format: Option<InputFormat>,
    /// The version of a Delta table. Default: the newest, pinned for the run.
    #[schemars(range(min = 0))]
    pub version: Option<i64>,
    /// The sheet of a workbook. Default: the only one with data.
    #[schemars(length(min = 1, max = 255))]
    pub sheet: Option<String>,
    /// Only to overrule what is detected in text.
    pub csv: Option<CsvSettings>,
    /// A SQL condition that a row of this table must meet.
    #[serde(rename = "where")]
    #[schemars(length(min = 1, max = 100_000))]
    pub filter: Option<String>,
    /// The columns that must be equal: each one name, or "left = right".
    #[schemars(length(min = 1, max = 16))]
    pub keys: Vec<String>,
    /// Without aggregate, the columns to add. Default: all but the keys.
    #[schemars(length(max = 10_000))]
    pub columns: Option<Vec<String>>,
    /// Columns to add, by name, each a sum, count, min, max or avg over the matching rows, with an optional FILTER.
    #[schemars(extend("minProperties" = 1, "maxProperties" = 200))]
    pub aggregate: Option<BTreeMap<String, String>>,
}
