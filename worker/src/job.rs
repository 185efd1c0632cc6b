//! A job as workers see it: the computation alone, with every default filled in and every path absolute.

use std::collections::BTreeMap;

use policyjob_learn::decision::{Goal, Prices};
use policyjob_learn::learner::Learner;
use policyjob_learn::profile::ColumnType;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub train: Option<Train>,
    pub prices: Prices,
    pub score: Option<Score>,
    pub output: String,
    /// About how many bytes of input make one split. It decides the score files, though no score.
    pub split_bytes: u64,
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
    pub goal: Goal,
    pub holdout: f64,
    pub boundaries: BTreeMap<String, Vec<f32>>,
    pub max_bins: usize,
    pub learner: Learner,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub input: Input,
    pub policy: Option<String>,
    pub keep: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub paths: Vec<String>,
    pub format: Format,
    pub types: BTreeMap<String, ColumnType>,
}

/// How files are read. `Auto` tells each file's format from its first bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Format {
    #[default]
    Auto,
    Parquet,
    Csv,
}
