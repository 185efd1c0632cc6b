//! What a job asks of its contract.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Contract;
use crate::data::boundaries::Spacing;

/// How a feature's values are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ColumnType {
    Number,
    Category,
}

/// The part of a job that names an experiment's rows. It shows as its field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Section {
    #[default]
    Train,
    Evaluate,
}

impl std::fmt::Display for Section {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Train => "train",
            Self::Evaluate => "evaluate",
        })
    }
}

impl Section {
    /// Advice on how to do without a feature.
    pub fn leave_out(self) -> &'static str {
        match self {
            Self::Train => "leave it out with train.exclude",
            Self::Evaluate => "list evaluate.features without it",
        }
    }
}

/// What the job says about one feature.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FeatureRequest {
    pub name: String,
    pub declared: Option<ColumnType>,
    pub boundaries: Option<Vec<f32>>,
}

/// What the job says about the contract. Features are in name order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ContractRequest {
    pub section: Section,
    pub features: Vec<FeatureRequest>,
    pub derive: BTreeMap<String, String>,
    pub id: Option<String>,
    pub treatment: String,
    pub control: String,
    pub outcome: String,
    pub max_bins: usize,
    pub spacing: Spacing,
    /// An earlier contract that the data must fit.
    pub reused: Option<Contract>,
}
