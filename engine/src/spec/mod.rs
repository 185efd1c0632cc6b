//! The parts of a PolicyJob that say what to compute. Defaults live in [`crate::plan`] and not in the schema, so that
//! unset stays distinct from set.

pub mod decision;
pub mod evaluate;
pub mod input;
pub mod output;
pub mod train;

use policyjob_learn::finding::FindingCode;
use policyjob_learn::limits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::decision::DecisionSpec;
use self::evaluate::{EvaluateSpec, ReportSpec};
use self::input::{InputSpec, PathSpec};
use self::output::OutputSpec;
use self::train::TrainSpec;

/// All that a job computes, wherever it runs.
#[derive(Clone, Copy, Debug)]
pub struct Computation<'a> {
    pub train: Option<&'a TrainSpec>,
    pub decision: Option<&'a DecisionSpec>,
    pub score: Option<&'a ScoreSpec>,
    pub evaluate: Option<&'a EvaluateSpec>,
    pub report: Option<&'a ReportSpec>,
    pub fail_on: &'a [FindingCode],
    pub output: &'a OutputSpec,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScoreSpec {
    /// The rows to score. Features are matched by name.
    pub input: InputSpec,
    /// A saved policy, when the job does not train: an output folder, a run folder or a policy.json.
    pub policy: Option<PathSpec>,
    /// Columns to copy to the scores. Default: the id column, or all columns if there is none.
    pub keep: Option<Vec<String>>,
    /// How many features to name for each row, by what they add to its arm's lead over the next best. Default: 0.
    #[schemars(range(max = limits::REASONS))]
    pub reasons: Option<u32>,
}
