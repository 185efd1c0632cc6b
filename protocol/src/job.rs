//! A job as workers see it: the computation alone, with every default filled in and every path absolute.

use std::collections::BTreeMap;

use policyjob_learn::causal::plan::{DataShape, TrainingPlan};
use policyjob_learn::causal::propensity::PropensitySource;
use policyjob_learn::data::table::ExtraColumn;
use policyjob_learn::decision::explore::Exploration;
use policyjob_learn::decision::supply::JobLimits;
use policyjob_learn::decision::{Fallback, Goal, Prices};
use policyjob_learn::numeric::link::Link;
use policyjob_learn::tree::criterion::Criterion;
use policyjob_learn::tree::learner::Learner;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::input::Input;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub train: Option<Train>,
    pub prices: Prices,
    pub limits: JobLimits,
    pub explore: Option<Exploration>,
    pub score: Option<Score>,
    pub output: String,
    pub output_format: OutputFormat,
    /// About how many bytes of input make one input split. It decides the score files, though no score.
    pub split_bytes: u64,
}

impl Job {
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Train {
    pub input: Input,
    pub id: Option<String>,
    pub features: Vec<String>,
    pub exclude: Vec<String>,
    pub treatment: String,
    pub control: String,
    pub outcome: String,
    pub weight: Option<String>,
    pub probability: Option<String>,
    pub observational: bool,
    pub goal: Goal,
    pub holdout: f64,
    pub contract: Option<String>,
    pub boundaries: BTreeMap<String, Vec<f32>>,
    pub max_bins: usize,
    pub learner: Learner,
}

impl Train {
    /// The columns that have a part other than that of a feature, each with the field that names it.
    pub fn roles(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let roles = [
            ("train.treatment.column", Some(&self.treatment)),
            ("train.outcome.column", Some(&self.outcome)),
            ("train.id", self.id.as_ref()),
            ("train.weight", self.weight.as_ref()),
            ("train.treatment.probabilityColumn", self.probability.as_ref()),
        ];
        roles
            .into_iter()
            .filter_map(|(field, column)| Some((field, column?.as_str())))
    }

    /// What is read beside the features. A weight and a logged propensity come together, with 1 for one not given.
    pub fn extra_columns(&self) -> Vec<ExtraColumn> {
        if self.weight.is_some() || self.probability.is_some() {
            vec![ExtraColumn::Weight, ExtraColumn::Propensity]
        } else {
            Vec::new()
        }
    }

    /// The models to fit on rows of these dimensions.
    pub fn plan(&self, dimensions: Dimensions) -> TrainingPlan {
        let propensities = match self.probability {
            Some(_) => PropensitySource::Logged,
            None if self.observational => PropensitySource::Estimated,
            None => PropensitySource::Shares,
        };
        let shape = DataShape {
            rows: dimensions.rows as f64 * (1.0 - self.holdout),
            event_share: dimensions.events as f64 / dimensions.rows as f64,
            arms: dimensions.arms,
            levels: dimensions.levels.into(),
            link: dimensions.link,
            weighted: self.weight.is_some(),
        };
        TrainingPlan::new(&self.learner, propensities, shape)
    }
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
    };
}
