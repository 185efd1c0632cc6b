//! The parts of a PolicyJob that say what to compute. Defaults live in [`crate::plan`] and not in the schema, so that
//! unset stays distinct from set.

pub mod input;
pub mod train;

use std::collections::BTreeMap;

use policyjob_protocol::job::OutputFormat;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::input::{InputSpec, PathSpec};
use self::train::TrainSpec;

/// All that a job computes, wherever it runs.
#[derive(Clone, Copy, Debug)]
pub struct Computation<'a> {
    pub train: Option<&'a TrainSpec>,
    pub decision: Option<&'a DecisionSpec>,
    pub score: Option<&'a ScoreSpec>,
    pub output: &'a OutputSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DecisionSpec {
    /// Money per unit of outcome. Default: 1.
    #[schemars(range(min = 0, max = 1e15), extend("x-kubernetes-validations" = [{"rule": "self > 0.0", "message": "must be above 0"}]))]
    pub(crate) outcome_value: Option<f64>,
    /// Money per row that is given an arm, by arm. Default: 0.
    pub costs: Option<BTreeMap<String, Cost>>,
    /// The most to spend over all scored rows. It is never inherited. Default: no limit.
    #[schemars(range(min = 0, max = 1e18))]
    pub budget: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minimum" = 0, "maximum" = 1e15))]
pub struct Cost(pub f64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScoreSpec {
    /// The rows to score. Features are matched by name.
    pub input: InputSpec,
    /// A saved policy, when the job does not train: an output folder, a run folder or a policy.json.
    pub policy: Option<PathSpec>,
    /// Columns to copy to the scores. Default: the id column, or all columns if there is none.
    pub keep: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!self.path.startsWith('http://') && !self.path.startsWith('https://')",
    "message": "path cannot be an http(s) URL, which is read only",
}]))]
pub struct OutputSpec {
    /// The folder that gets `runs/ID` and `latest.json`.
    pub path: PathSpec,
    /// The format of the scores. Default: Parquet.
    pub format: Option<OutputFormat>,
}
