//! The content of `result.json`, and the summary of it that becomes a job's status.

use std::collections::BTreeMap;

use policyjob_learn::decision::supply::ShadowPrices;
use policyjob_learn::evaluation::summary::{Details, Estimate, Evaluation};
use policyjob_learn::evaluation::surrogate::SurrogateTree;
use policyjob_learn::tree::split::Side;
use policyjob_protocol::timings::Timings;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A committed result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The run's folder.
    pub path: String,
    /// Whether an earlier job had already committed this result.
    pub reused: bool,
    /// A hash of the features, arms, categories and boundaries.
    pub contract_signature: String,
    /// A hash of the contract, the trees and the decision rule.
    pub policy_signature: String,
    /// A hash of the scored rows and their scores, the same in any order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scores_signature: Option<String>,
    pub rows: RowCounts,
    /// The columns that the policy was learned from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<RoleColumns>,
    /// For each join, how many rows found no match.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub joins: Vec<JoinMatches>,
    /// The version that was read of each Delta table.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delta_tables: Vec<TableVersion>,
    /// The first split of the first tree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root_split: Option<RootSplit>,
    /// What the policy decided for the scored rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decided>,
    /// Net value per row, on the holdout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evaluation: Option<Evaluation>,
}

impl Summary {
    /// What an arm is "over" if it cannot be given to all.
    pub fn limits_name(&self) -> &'static str {
        match &self.decision {
            Some(decided) if !decided.capacity_prices.is_empty() => "the limits",
            _ => "budget",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RoleColumns {
    pub treatment: String,
    /// The control arm.
    pub control: String,
    pub outcome: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct JoinMatches {
    /// Such as train.input.join[0].
    pub join: String,
    /// The rows that were looked up.
    pub rows: u64,
    pub unmatched: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TableVersion {
    pub path: String,
    pub version: u64,
}

/// Row counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RowCounts {
    /// Rows of the training input, or of the scored input when nothing is trained.
    pub read: u64,
    /// Rows with no arm or no outcome.
    pub skipped: u64,
    pub trained: u64,
    pub held_out: u64,
    pub scored: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RootSplit {
    pub feature: String,
    /// Values up to this one go left. Unset for categories, and for a split of missing against present.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
    /// For a feature of dates, the threshold as a date.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub date: Option<String>,
    /// The first of the categories that go left.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub categories: Vec<String>,
    /// Where missing values go.
    pub missing: Side,
    pub score: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decided {
    /// The expected cost of all actions.
    pub spend: f64,
    /// Under a budget, the net value that one more unit of money would have earned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shadow_price: Option<f64>,
    /// For each arm with a capacity, the net value that one more place would have earned.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub capacity_prices: BTreeMap<String, f64>,
    /// Rows by the arm that they were given.
    pub actions: BTreeMap<String, u64>,
}

impl Decided {
    /// The prices of its limits, if it had any. `arms` are the policy's.
    pub fn prices(&self, arms: &[String]) -> Option<ShadowPrices> {
        let of_arm = |arm: &String| self.capacity_prices.get(arm).copied().unwrap_or(0.0);
        let has_limits = self.shadow_price.is_some() || !self.capacity_prices.is_empty();
        has_limits.then(|| ShadowPrices {
            budget: self.shadow_price.unwrap_or(0.0),
            capacities: arms.iter().map(of_arm).collect(),
        })
    }
}

/// What the driver is told of a result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Published {
    pub summary: Summary,
    pub warnings: Vec<String>,
}

/// A file of a result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEntry {
    /// From the run's folder.
    pub path: String,
    pub bytes: u64,
    pub sha256: String,
}

/// `result.json`, the commit mark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub(crate) format_version: u32,
    pub run: String,
    #[serde(flatten)]
    pub summary: Summary,
    pub warnings: Vec<String>,
    /// The policy as a few rules, if this job trained it.
    pub outline: Option<SurrogateTree>,
    /// Whether those rules keep to the job's limits, as those of a tree that was fitted for them do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outline_within_limits: bool,
    /// Whether exploration gave some rows another arm than the policy's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub explored: bool,
    /// Under limits, the scored rows whose arm does not follow from the prices alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tied_rows: Option<u64>,
    /// Each arm's column in the scores.
    pub(crate) score_columns: BTreeMap<String, String>,
    pub files: Vec<FileEntry>,
    pub timings: Timings,
}

/// `evaluation.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EvaluationFile {
    #[serde(flatten)]
    pub evaluation: Evaluation,
    /// Per row, if it does not follow from the arms alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) spend: Option<Estimate>,
    #[serde(flatten)]
    pub(crate) details: Details,
}
