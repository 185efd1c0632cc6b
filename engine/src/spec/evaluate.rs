//! The `evaluate` and `report` parts of a PolicyJob.

use std::collections::BTreeMap;

use policyjob_learn::limits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::input::{InputSpec, PathSpec};
use super::train::{OutcomeSpec, TreatmentSpec, any_type_schema};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EvaluateSpec {
    /// The log: one row for each time that someone was given an arm. No policy may have learned from these rows.
    pub input: InputSpec,
    /// A column whose value names a unit. Rows that share one are not independent.
    pub id: Option<String>,
    /// The columns of its outcome models: names or patterns. Default: those that the policies read.
    #[schemars(length(min = 1, max = limits::FEATURES))]
    pub features: Option<Vec<String>>,
    /// Who got what.
    pub treatment: TreatmentSpec,
    /// What came of it. Its goal defaults to that of a policy that was trained on the same outcome.
    pub outcome: OutcomeSpec,
    /// A column that says how much each row counts. Rows that weigh 0 are skipped.
    pub weight: Option<String>,
    /// A column that says how many independent, identical rows each one stands for.
    pub count: Option<String>,
    /// The policies to compare, by name. One that the job trains is added as "trained".
    #[schemars(extend("maxProperties" = limits::POLICIES))]
    pub policies: Option<BTreeMap<String, PolicySpec>>,
    /// The policy or the arm that each is compared with. Default: control.
    #[serde(default)]
    #[schemars(schema_with = "any_type_schema")]
    pub baseline: Option<serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.path) != has(self.sql)",
    "message": "set path or sql, and not both",
}]))]
pub struct PolicySpec {
    /// A saved policy: an output folder, a run folder or a policy.json. It chooses by its own saved decision.
    pub path: Option<PathSpec>,
    /// A rule: SQL over the row, whose value is the name of an arm.
    #[schemars(length(min = 1, max = 100_000))]
    pub sql: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReportSpec {
    /// Columns within whose values, or whose quarters, the effects and the policy's gain are given.
    #[schemars(length(max = limits::REPORTED_COLUMNS))]
    pub segments: Option<Vec<String>>,
    /// Other outcomes, on which the arms' and the policy's effects are given. They are not optimised.
    #[schemars(length(max = limits::REPORTED_COLUMNS))]
    pub outcomes: Option<Vec<String>>,
}
