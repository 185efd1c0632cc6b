//! The `train` part of a PolicyJob.

use std::collections::BTreeMap;

use policyjob_learn::decision::Goal;
use policyjob_learn::limits;
use policyjob_learn::tree::criterion::Criterion;
use policyjob_learn::tree::learner::LearnerKind;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::input::{InputSpec, PathSpec};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.holdout), has(self.holdoutWhere), has(self.folds)].filter(given, given).size() <= 1",
    "message": "holdout, holdoutWhere and folds each say which rows are evaluated; keep one of them",
}]))]
pub struct TrainSpec {
    /// The experiment: one row for each time that someone was given an arm.
    pub input: InputSpec,
    /// A column whose value names a unit. Rows that share one stay together, in the holdout and in each tree.
    pub id: Option<String>,
    /// The columns that the policy may use: names, or patterns such as `hist*`, which skip columns that have another part.
    #[schemars(length(min = 1, max = limits::FEATURES))]
    pub features: Vec<String>,
    /// Names or patterns to leave out of the features.
    #[schemars(length(max = limits::FEATURES))]
    pub exclude: Option<Vec<String>>,
    /// Who got what.
    pub treatment: TreatmentSpec,
    /// What came of it.
    pub outcome: OutcomeSpec,
    /// A column that says how much each row counts. Rows that weigh 0 are skipped.
    pub weight: Option<String>,
    /// A column that says how many independent, identical rows each one stands for.
    pub count: Option<String>,
    /// The share of the rows that is kept out of all fitting, for evaluation. 0 turns it off. Default: 0.2.
    #[schemars(range(min = 0, max = 0.9))]
    pub holdout: Option<f64>,
    /// In place of holdout, a SQL condition that the held-out rows meet.
    #[schemars(length(min = 1, max = 100_000))]
    pub holdout_where: Option<String>,
    /// In place of holdout, evaluates every row by a policy fitted without its fold, and fits the saved one on all rows.
    #[schemars(range(min = 2, max = limits::FOLDS))]
    pub folds: Option<u32>,
    /// An earlier result whose features, arms, categories and boundaries are reused. Data that breaks them is refused.
    pub contract: Option<PathSpec>,
    /// Your own split boundaries, by feature. A value on a boundary goes left.
    pub boundaries: Option<BTreeMap<String, Boundaries>>,
    /// How the policy is learned.
    pub learner: Option<LearnerSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxItems" = limits::BINS - 1))]
pub struct Boundaries(pub Vec<Boundary>);

// The API server compares whole numbers with a bound as 64-bit integers, so a larger bound would refuse them all.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minimum" = -9e18, "maximum" = 9e18))]
pub struct Boundary(pub f64);

/// The schema of a field that takes a value of any type.
pub(super) fn any_type_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.probabilityColumn) || !has(self.assignment) || self.assignment == 'Randomized'",
    "message": "logged chances need no estimate; remove assignment: Observational, or probabilityColumn",
}, {
    "rule": "!has(self.strata) || !has(self.probabilityColumn) && (!has(self.assignment) || self.assignment == 'Randomized')",
    "message": "strata give each row its chances; remove them, or probabilityColumn and assignment: Observational",
}]))]
pub struct TreatmentSpec {
    /// The column that holds each row's arm.
    pub column: String,
    /// The arm that the others are compared with. It matches by exact text, else by boolean or numeric value.
    #[schemars(schema_with = "any_type_schema")]
    pub control: serde_json::Value,
    /// How rows got their arms. Default: Randomized, in which an arm's chance is its share of the rows.
    /// Observational estimates each row's chances from its features.
    pub assignment: Option<AssignmentSpec>,
    /// A column with the logged chance of the arm that the row got.
    pub(crate) probability_column: Option<String>,
    /// Columns within whose values the arms were randomised. An arm's chance is then its share of that group.
    #[schemars(length(min = 1, max = 16))]
    pub strata: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum AssignmentSpec {
    Randomized,
    Observational,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OutcomeSpec {
    /// The column that holds the outcome: 0 or 1, a boolean, or any number.
    pub column: String,
    /// Default: Maximize.
    pub goal: Option<Goal>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.kind) || !(self.kind in ['Tree', 'OptimalTree']) || !(has(self.trees) || has(self.rowShare) || has(self.featureShare))",
    "message": "a single tree would ignore trees, rowShare and featureShare; remove them, or set kind: Forest",
}, {
    "rule": "has(self.kind) && self.kind in ['Tree', 'Forest'] || !(has(self.criterion) || has(self.honest))",
    "message": "only a Tree or a Forest takes criterion and honest; remove them, or set kind",
}, {
    "rule": "!has(self.maxDepth) || self.maxDepth <= 2 || !has(self.kind) || self.kind != 'OptimalTree'",
    "message": "an OptimalTree has a maxDepth of 1 or 2",
}, {
    "rule": "!has(self.maxDepth) || self.maxDepth <= 8 || has(self.kind) && self.kind in ['Tree', 'Forest']",
    "message": "boosted trees have a maxDepth of at most 8; lower it, or set kind: Forest",
}]))]
pub struct LearnerSpec {
    /// Default: Auto, which stacks a table for each feature and boosted trees, by cross-validation.
    pub kind: Option<LearnerKind>,
    /// How the splits of a Tree or a Forest are scored. Default: Effect.
    pub criterion: Option<Criterion>,
    /// The trees of a Forest, by default 50; or the most rounds of boosting, by default 1000.
    #[schemars(range(min = 1, max = limits::TREES))]
    pub trees: Option<u32>,
    /// Levels of splits; 1 is a stump. Default: 7 for a Forest, 4 for a Tree, 2 for an OptimalTree, and else 3.
    #[schemars(range(min = 1, max = limits::DEPTH))]
    pub(crate) max_depth: Option<u32>,
    /// The fewest rows on a side of a split, of those that choose the splits. Default: 100; boosting fits it to the rows.
    #[schemars(range(min = 1, max = 2_000_000_000))]
    pub(crate) min_leaf_rows: Option<u32>,
    /// The fewest rows of each arm on a side of a split. Default: 10; boosting fits it to the rows.
    #[schemars(range(min = 1, max = 2_000_000_000))]
    pub(crate) min_arm_rows: Option<u32>,
    /// The most bins for a feature's values. Default: 64, or 128 on observational data.
    #[schemars(range(min = 2, max = limits::BINS))]
    pub(crate) max_bins: Option<u32>,
    /// The share of the rows that each tree of a Forest or of boosting draws. Default: 0.5.
    #[schemars(range(min = 0.000_001, max = 1))]
    pub(crate) row_share: Option<f64>,
    /// The share of the features that each split of a Forest or of boosting draws. Default: 0.5.
    #[schemars(range(min = 0.000_001, max = 1))]
    pub(crate) feature_share: Option<f64>,
    /// Whether half of a tree's rows choose its splits and the others fill its leaves. Default: true.
    pub honest: Option<bool>,
    /// Decides the holdout and every draw. Default: 0.
    #[schemars(range(max = 4_294_967_295u32))]
    pub seed: Option<u32>,
}
