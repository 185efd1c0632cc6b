//! A job as workers see it: the computation alone, with every default filled in and every path absolute.

use std::collections::BTreeMap;

use policyjob_learn::causal::plan::{DataShape, TrainingPlan};
use policyjob_learn::causal::propensity::PropensitySource;
use policyjob_learn::data::contract::request::Section;
use policyjob_learn::decision::explore::Exploration;
use policyjob_learn::decision::supply::JobLimits;
use policyjob_learn::decision::{Fallback, Goal, Prices};
use policyjob_learn::finding::FindingCode;
use policyjob_learn::numeric::link::Link;
use policyjob_learn::tree::criterion::Criterion;
use policyjob_learn::tree::learner::Learner;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::input::{Input, InputRole};
use crate::publication::{Gate, Lineage, RunRetention};

/// The name under which `evaluate` knows the policy that its job trains.
pub const TRAINED: &str = "trained";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub train: Option<Train>,
    pub evaluate: Option<Evaluate>,
    pub prices: Prices,
    /// On the scored rows. There are none if the job does not score.
    pub limits: JobLimits,
    pub explore: Option<Exploration>,
    pub score: Option<Score>,
    pub fail_on: Vec<FindingCode>,
    pub output: String,
    pub output_format: OutputFormat,
    pub gate: Gate,
    pub retention: Option<RunRetention>,
    pub lineage: Lineage,
    /// About how many bytes of input make one input split. It decides the score files, though no score.
    pub split_bytes: u64,
}

impl Job {
    /// The inputs that it has.
    pub fn inputs(&self) -> impl Iterator<Item = (InputRole, &Input)> {
        let train = self.train.iter().map(|train| (InputRole::Train, &train.input));
        let log = self
            .evaluate
            .iter()
            .map(|evaluate| (InputRole::Evaluate, &evaluate.log.input));
        let score = self.score.iter().map(|score| (InputRole::Score, &score.input));
        train.chain(log).chain(score)
    }

    /// Every path that it reads, with the field that names it.
    pub fn read_paths(&self) -> Vec<(String, &str)> {
        let mut paths = Vec::new();
        for (role, input) in self.inputs() {
            let field = format!("{}.paths", role.field());
            paths.extend(input.all_paths().map(|path| (field.clone(), path.as_str())));
        }
        if let Some(path) = self.train.as_ref().and_then(|train| train.contract.as_ref()) {
            paths.push(("train.contract".into(), path));
        }
        if let Some(path) = self.score.as_ref().and_then(|score| score.policy.as_ref()) {
            paths.push(("score.policy".into(), path));
        }
        for (name, source) in self.evaluate.iter().flat_map(|evaluate| &evaluate.policies) {
            if let PolicySource::Saved(path) = source {
                paths.push((format!("evaluate.policies.{name}.path"), path));
            }
        }
        paths
    }

    /// The evaluation that its spec has, as against one that only serves the gate.
    pub fn asked_evaluation(&self) -> Option<&Evaluate> {
        self.evaluate.as_ref().filter(|evaluate| !evaluate.is_holdout)
    }

    pub fn input_mut(&mut self, role: InputRole) -> Option<&mut Input> {
        match role {
            InputRole::Train => Some(&mut self.train.as_mut()?.input),
            InputRole::Evaluate => Some(&mut self.evaluate.as_mut()?.log.input),
            InputRole::Score => Some(&mut self.score.as_mut()?.input),
        }
    }

    /// Whether it grows several candidates for its one tree, to find the best within its limits.
    pub fn fits_tree_for_limits(&self) -> bool {
        self.limits.any() && self.train.as_ref().is_some_and(|train| train.learner.fits_limits())
    }

    /// Whether the tree with this number is grown on net values and not on outcomes, and if so for which candidate.
    pub fn net_value_candidate(&self, tree: u32) -> Option<u32> {
        if self.fits_tree_for_limits() && tree > 0 {
            return Some(tree);
        }
        let optimises_value = self.train.as_ref()?.learner.criterion == Criterion::PolicyValue;
        (optimises_value && self.prices.vary_by_row()).then_some(0)
    }

    /// Whether the scored rows are read once before training: to refuse early what would fail late, or to count them.
    pub fn previews_scoring(&self) -> bool {
        let may_fail_late = self.explore.is_some() || !self.prices.terms().is_empty();
        self.train.is_some() && self.score.is_some() && (may_fail_late || self.fits_tree_for_limits())
    }

    pub fn falls_back(&self) -> bool {
        self.prices.fallback == Some(Fallback::BestArm)
    }
}

/// The rows on which a trained policy is evaluated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Holdout {
    Nothing,
    Share(f64),
    /// Those that meet a condition in SQL.
    Where(String),
    /// All, each by a policy that was fitted on the other folds.
    Folds(u32),
}

impl Holdout {
    /// The job's field for a condition, which also names its column.
    pub const CONDITION: &str = "train.holdoutWhere";

    pub fn folds(&self) -> Option<u32> {
        match *self {
            Self::Folds(folds) => Some(folds),
            _ => None,
        }
    }
}

/// An experiment's rows, and how models are fitted on them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Train {
    pub section: Section,
    pub input: Input,
    pub id: Option<String>,
    pub features: Vec<String>,
    pub exclude: Vec<String>,
    pub treatment: String,
    pub control: String,
    pub outcome: String,
    pub weight: Option<String>,
    pub count: Option<String>,
    pub probability: Option<String>,
    pub strata: Vec<String>,
    pub observational: bool,
    /// If unset, it is to maximize, unless an evaluated policy has another for the same outcome.
    pub goal: Option<Goal>,
    pub holdout: Holdout,
    /// The columns of `report`, if it is about these rows.
    pub segments: Vec<String>,
    pub other_outcomes: Vec<String>,
    pub contract: Option<String>,
    pub boundaries: BTreeMap<String, Vec<f32>>,
    pub max_bins: usize,
    pub learner: Learner,
}

impl Train {
    /// The columns that have a part other than that of a feature, each with the field that names it.
    pub fn roles(&self) -> impl Iterator<Item = (String, &str)> {
        let roles = [
            ("treatment.column", Some(&self.treatment)),
            ("outcome.column", Some(&self.outcome)),
            ("id", self.id.as_ref()),
            ("weight", self.weight.as_ref()),
            ("count", self.count.as_ref()),
            ("treatment.probabilityColumn", self.probability.as_ref()),
        ];
        let named = |(field, column): (&str, Option<_>)| Some((format!("{}.{field}", self.section), column?));
        roles
            .into_iter()
            .filter_map(move |(field, column)| named((field, column.map(String::as_str))))
    }

    /// The further columns that it reads, which may be features too, each with the field that names it.
    pub fn side_columns(&self) -> impl Iterator<Item = (String, &str)> {
        let lists = [
            (format!("{}.treatment.strata", self.section), &self.strata),
            ("report.segments".into(), &self.segments),
            ("report.outcomes".into(), &self.other_outcomes),
        ];
        let named = lists.into_iter();
        named.flat_map(|(field, columns)| columns.iter().map(move |column| (field.clone(), column.as_str())))
    }

    pub fn propensities(&self) -> PropensitySource {
        if self.probability.is_some() || !self.strata.is_empty() {
            PropensitySource::Logged
        } else if self.observational {
            PropensitySource::Estimated
        } else {
            PropensitySource::Shares
        }
    }

    /// Whether each row carries a weight and a propensity. They come together, with 1 for one that is not given.
    pub fn has_weights(&self, bundled: bool) -> bool {
        self.weight.is_some() || bundled || self.propensities() == PropensitySource::Logged
    }

    /// Whether it has units, weights or propensities to look over.
    pub fn has_design(&self) -> bool {
        self.id.is_some() || self.has_weights(false)
    }

    pub fn is_evaluated(&self) -> bool {
        self.holdout != Holdout::Nothing
    }

    /// About how many rows the policy is fitted on.
    pub fn fitted_rows(&self, dimensions: Dimensions) -> f64 {
        let rows = dimensions.rows as f64;
        match self.holdout {
            Holdout::Share(share) => rows * (1.0 - share),
            Holdout::Where(_) => rows - dimensions.marked_rows as f64,
            Holdout::Folds(_) | Holdout::Nothing => rows,
        }
    }

    /// The models to fit on rows of these dimensions. A fold has the same as all rows do.
    pub fn plan(&self, dimensions: Dimensions) -> TrainingPlan {
        let shape = DataShape {
            rows: self.fitted_rows(dimensions),
            event_share: dimensions.events as f64 / dimensions.rows as f64,
            arms: dimensions.arms,
            levels: dimensions.levels.into(),
            link: dimensions.link,
            weighted: self.weight.is_some() || dimensions.bundled,
        };
        TrainingPlan::new(&self.learner, self.propensities(), shape)
    }
}

/// What chooses the arms of a policy that is evaluated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PolicySource {
    Trained,
    Saved(String),
    Rule(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evaluate {
    /// The logged rows, and their outcome models. With no features, those are the ones that the policies read.
    pub log: Train,
    /// By name.
    pub policies: BTreeMap<String, PolicySource>,
    /// A policy or an arm; control if unset.
    pub baseline: Option<String>,
    /// On the logged rows, or on the scored ones if there are any.
    pub limits: JobLimits,
    /// Whether the log is the training's own holdout, which is read only to compare its policy with that of `latest`.
    pub is_holdout: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub input: Input,
    pub policy: Option<String>,
    pub keep: Option<Vec<String>>,
    /// How many reasons to give for each row's arm.
    pub reasons: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OutputFormat {
    #[default]
    Parquet,
    Csv,
}

/// What the driver needs to know of the training rows to size its tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dimensions {
    pub rows: u64,
    pub features: u16,
    pub arms: u8,
    /// The most bins that a feature has.
    pub bins: u16,
    /// Of all features together.
    pub levels: u32,
    /// The rows with the rarer outcome, or with one that is not zero.
    pub events: u64,
    /// The one that suits the outcome.
    pub link: Link,
    /// Those that meet the holdout's condition.
    pub marked_rows: u64,
    pub bundled: bool,
    /// The numbers that a row takes for an evaluation, beside its bins.
    pub evaluation_columns: u16,
}

impl Dimensions {
    /// Of the smallest experiment, for what does not depend on the data.
    pub const SMALLEST: Self = Self {
        rows: 2,
        features: 1,
        arms: 2,
        bins: 2,
        levels: 2,
        events: 1,
        link: Link::Identity,
        marked_rows: 0,
        bundled: false,
        evaluation_columns: 0,
    };
}
