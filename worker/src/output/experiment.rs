//! What the profile found of an experiment.

use std::collections::BTreeMap;

use policyjob_learn::data::contract::Contract;
use policyjob_learn::evaluation::checks::attrition::ArmOutcomes;
use policyjob_learn::evaluation::segments::Segmentation;
use policyjob_learn::numeric::fixed_point::Outliers;
use policyjob_learn::numeric::link::Link;
use policyjob_protocol::input::RowReading;
use policyjob_protocol::job::Dimensions;
use serde::{Deserialize, Serialize};

use crate::input::RowCensus;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Experiment {
    pub contract: Contract,
    /// By arm, as blocks hold them. A log also has the arms that only its policies give, with no rows.
    pub arm_rows: Vec<u64>,
    pub census: RowCensus,
    pub(crate) fingerprint: String,
    pub(crate) reading: RowReading,
    pub(crate) groups: RowGroups,
    pub(crate) evaluation_columns: u16,
    /// Whether every outcome is 0 or 1.
    pub(crate) binary: bool,
    pub(crate) events: u64,
    pub(crate) link: Link,
    /// A size above every outcome's, and the median size.
    pub bound: f64,
    pub(crate) typical: f64,
    pub(crate) outliers: Option<Outliers>,
    /// A bound on the costs, and on what an outcome is worth.
    pub(crate) money_bound: f64,
    pub(crate) id_like: Vec<String>,
    /// Warnings of arms and categories.
    pub(crate) doubts: Vec<String>,
}

/// What the strata, the holdout's condition and the report's columns make of the rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RowGroups {
    /// By a hash of the stratum, and then by arm.
    pub stratum_shares: BTreeMap<u64, Vec<f32>>,
    pub marked_rows: u64,
    pub segments: Vec<Segmentation>,
    /// For each other outcome, by arm.
    pub other_means: Vec<Vec<f64>>,
    /// For each other outcome, by the name of each arm that has rows.
    pub other_rows: Vec<BTreeMap<String, ArmOutcomes>>,
}

impl Experiment {
    /// As blocks hold them.
    pub(crate) fn rows(&self) -> u64 {
        self.arm_rows.iter().sum()
    }

    /// The share of the rows that got control.
    pub(crate) fn control_share(&self) -> f64 {
        self.arm_rows[self.contract.control.index()] as f64 / self.rows() as f64
    }

    /// About how many of the input's counted rows some of those stand for. Without bundles it is exact.
    pub(crate) fn counted(&self, rows: u64) -> u64 {
        (u128::from(rows) * u128::from(self.census.used) / u128::from(self.rows().max(1))) as u64
    }

    /// The size at which boosting caps outcomes.
    pub(crate) fn cap(&self) -> f64 {
        self.outliers.map_or(self.bound, |outliers| outliers.cap)
    }

    pub fn dimensions(&self) -> Dimensions {
        Dimensions {
            rows: self.rows(),
            marked_rows: self.groups.marked_rows,
            bundled: self.reading.is_bundled(),
            evaluation_columns: self.evaluation_columns,
            events: self.events,
            link: self.link,
            levels: self
                .contract
                .features
                .iter()
                .map(|feature| feature.levels() as u32)
                .sum(),
            features: self.contract.features.len() as u16,
            arms: self.contract.arms.len() as u8,
            bins: self
                .contract
                .features
                .iter()
                .map(|feature| feature.bins() as u16)
                .max()
                .unwrap_or(0),
        }
    }
}
