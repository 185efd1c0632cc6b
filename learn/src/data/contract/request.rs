//! What a job asks of its contract.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Contract;

/// How a feature's values are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ColumnType {
    Number,
    Category,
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
    pub features: Vec<FeatureRequest>,
    pub derive: BTreeMap<String, String>,
    pub id: Option<String>,
    pub treatment: String,
    pub control: String,
    pub outcome: String,
    pub max_bins: usize,
    /// An earlier contract that the data must fit.
    pub reused: Option<Contract>,
}
