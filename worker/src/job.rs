//! A job as workers see it: the computation alone, with every default filled in and every path absolute.

use std::collections::BTreeMap;

use policyjob_learn::decision::{Goal, Prices};
use policyjob_learn::learner::Learner;
use policyjob_learn::method::{Chances, Method};
use policyjob_learn::profile::ColumnType;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::task::Dimensions;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub train: Option<Train>,
    pub prices: Prices,
    pub score: Option<Score>,
    pub output: String,
    pub output_format: OutputFormat,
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
        roles.into_iter().filter_map(|(field, column)| Some((field, column?.as_str())))
    }

    /// Whether rows carry a weight and a logged chance.
    pub fn is_weighted(&self) -> bool {
        self.weight.is_some() || self.probability.is_some()
    }

    pub fn method(&self, dimensions: Dimensions) -> Method {
        let chances = match self.probability {
            Some(_) => Chances::Logged,
            None if self.observational => Chances::Estimated,
            None => Chances::Shares,
        };
        Method::new(&self.learner, chances, dimensions.rows as f64 * (1.0 - self.holdout), dimensions.arms)
    }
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
    pub filter: Option<String>,
    pub derive: BTreeMap<String, String>,
    pub limit: Option<u64>,
    pub types: BTreeMap<String, ColumnType>,
    pub csv: Csv,
}

/// Settings that overrule what is detected in text files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Csv {
    /// The one character between values. Detected: a comma, a semicolon, a tab or a bar.
    #[schemars(length(min = 1, max = 1), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[\\\\x01-\\\\x09 !#-~]$')",
        "message": "must be one ASCII character other than a quote or a line break",
    }]))]
    pub delimiter: Option<String>,
    /// The decimal mark. The other of the two may then separate thousands.
    pub decimal: Option<Decimal>,
    /// The spellings of a missing value beside the empty one, in place of NA, NULL, NaN and the like.
    #[schemars(length(max = 100))]
    pub null_values: Option<Vec<String>>,
    /// How a date such as 01/02/2024 is read.
    pub date_order: Option<DateOrder>,
    /// Such as shift_jis or windows-1251. Detected: UTF-8, UTF-16 and Windows-1252.
    #[schemars(length(max = 40))]
    pub encoding: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Decimal {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// How files are read. `Auto` tells each file's format from its first bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Format {
    #[default]
    Auto,
    Parquet,
    Csv,
    JsonLines,
    Arrow,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OutputFormat {
    #[default]
    Parquet,
    Csv,
}
