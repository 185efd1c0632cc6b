//! The content of `result.json`, and the summary of it that becomes a job's status.

use std::collections::BTreeMap;

use policyjob_learn::decision::supply::ShadowPrices;
use policyjob_learn::evaluation::checks::drift::Stability;
use policyjob_learn::evaluation::estimate::Estimate;
use policyjob_learn::evaluation::summary::{Comparison, Evaluation};
use policyjob_learn::evaluation::surrogate::SurrogateTree;
use policyjob_learn::finding::Finding;
use policyjob_learn::policy::Policy;
use policyjob_learn::tree::split::Side;
use policyjob_protocol::id::RunId;
use policyjob_protocol::timings::Timings;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::promotion::{HoldoutRule, Promotion};

/// A committed result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The run's folder.
    pub path: String,
    /// Whether an earlier job had already committed this result.
    pub reused: bool,
    /// A hash of the features, arms, categories and boundaries. A job that only evaluates has none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub contract_signature: String,
    /// A hash of the contract, the trees and the decision rule. A job that only evaluates has none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub policy_signature: String,
    /// A hash of the scored rows and their scores, the same in any order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scores_signature: Option<String>,
    pub rows: RowCounts,
    /// The columns that the policy was learned from, or with no policy those of the log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<RoleColumns>,
    /// For each join, how many rows found no match.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub joins: Vec<JoinMatches>,
    /// The version that was read of each Delta table.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delta_tables: Vec<TableVersion>,
    /// The policy's first split, if it tells its decisions apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root_split: Option<RootSplit>,
    /// What the policy decided for the scored rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decided>,
    /// Net value per row, on the holdout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evaluation: Option<Evaluation>,
    /// For a job that scores with a saved policy, the evaluation of the job that trained it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy_evaluation: Option<Evaluation>,
    /// Each treatment's mean effect on the outcome against control, over all rows.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub effects: BTreeMap<String, Estimate>,
    /// The policies of `evaluate`, on its log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Comparison>,
    /// With output.promoteIf.noWorseThanLatest, the policy's net value per row less that of the latest run's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub over_latest: Option<LeadOverLatest>,
    /// The findings which say that the estimates may be wrong by more than their intervals allow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<Finding>,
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
    /// Rows of the training input; with none, of the log; with neither, of the scored input.
    pub read: u64,
    /// Rows with no arm or no outcome.
    pub skipped: u64,
    pub trained: u64,
    pub held_out: u64,
    pub scored: u64,
    /// Rows of the log that the policies of `evaluate` were compared on.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub evaluated: u64,
}

fn is_zero(rows: &u64) -> bool {
    *rows == 0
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
    /// By the learner's criterion. It is 0 for a split that only the summary rules have.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LeadOverLatest {
    /// The run that was latest then.
    pub run: String,
    /// The rows that they were compared on, which neither was trained on.
    pub rows: u64,
    #[serde(flatten)]
    pub estimate: Estimate,
}

/// What the driver is told of a result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Published {
    pub run: RunId,
    pub summary: Summary,
    pub warnings: Vec<String>,
    /// What the gate said, if the job has one.
    pub promotion: Option<Promotion>,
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
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub(crate) format_version: u32,
    pub run: String,
    #[serde(flatten)]
    pub summary: Summary,
    /// The messages of the first findings.
    pub warnings: Vec<String>,
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// The policy as a few rules, if this job trained it.
    pub outline: Option<SurrogateTree>,
    /// Whether those rules keep to the job's limits. Those of 0.1.0 do not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outline_within_limits: bool,
    /// Whether exploration gave some rows another arm than the policy's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub explored: bool,
    /// Under limits, the scored rows whose arm does not follow from the prices alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tied_rows: Option<u64>,
    /// Whether some id had several rows in the policy's training.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) ids_repeat: bool,
    /// A hash of the arms and the outcomes of the policy's experiment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) trained_on: Option<String>,
    /// The rows that the policy was not trained on, if a later job can tell them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) holdout: Option<HoldoutRule>,
    /// If the policy was compared with that of `latest`, the ID that the run would otherwise have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ungated_run: Option<String>,
    /// Whether the rows of that comparison all had one outcome, so that it says nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) compared_on_one_outcome: bool,
    /// For each feature, how the scored rows differ from the training rows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) drift: Vec<FeatureDrift>,
    /// Each arm's column in the scores.
    pub(crate) score_columns: BTreeMap<String, String>,
    pub files: Vec<FileEntry>,
    pub timings: Timings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FeatureDrift {
    pub feature: String,
    #[serde(flatten)]
    pub stability: Stability,
}

/// What the result that a saved policy lies in says of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PolicyOrigin {
    pub evaluation: Option<Evaluation>,
    pub root_split: Option<RootSplit>,
    /// What it spent on a row, if it was trained under limits that held it back.
    pub limited_spend: Option<f64>,
    pub ids_repeat: bool,
    pub trained_on: Option<String>,
}

impl PolicyOrigin {
    pub fn of(record: Record, policy: &Policy) -> Self {
        let summary = record.summary;
        let binds = |decided: &Decided| {
            decided
                .prices(&policy.contract().arms)
                .is_some_and(|prices| prices.bind())
        };
        let limited = summary
            .decision
            .filter(|decided| summary.rows.trained > 0 && binds(decided));
        Self {
            evaluation: summary.evaluation.or(summary.policy_evaluation),
            root_split: summary.root_split,
            limited_spend: limited.map(|decided| decided.spend / summary.rows.scored.max(1) as f64),
            ids_repeat: record.ids_repeat,
            trained_on: record.trained_on,
        }
    }
}
