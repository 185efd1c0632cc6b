//! Counts over a sample of the training rows, for each bin of each feature.
//!
//! They serve the checks for what silently ruins a policy: [`super::balance`], [`super::leakage`] and [`super::drift`].

use serde::{Deserialize, Serialize};

use super::shares::{ArmWeights, Weigher};
use crate::data::arms::ArmId;
use crate::data::block::Block;
use crate::data::contract::Contract;
use crate::labels::Labels;
use crate::numeric::fixed_point::FixedPoint;
use crate::numeric::hash::{Draw, Purpose};

/// About how many rows are looked at.
const SAMPLE_ROWS: f64 = 100_000.0;

pub struct SampledRow {
    pub row: u32,
    pub(crate) starts_unit: bool,
}

/// The rows of a block that belong to a sample of about `wanted` out of `all`.
pub fn sample(block: &Block, wanted: f64, all: u64) -> Vec<SampledRow> {
    let draw = Draw::new(0, Purpose::Diagnostics);
    let cutoff = Draw::cutoff((wanted / all as f64).min(1.0));
    (0..)
        .zip(block.row_keys())
        .filter(|(_, row_key)| draw.of(row_key.key) < cutoff)
        .map(|(row, row_key)| SampledRow {
            row,
            starts_unit: row_key.starts_unit,
        })
        .collect()
}

/// The sampled rows in one bin of a feature.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct SampledBin {
    pub rows: u64,
    /// In fixed-point steps.
    pub(crate) outcome_sum: i64,
    /// The rows whose outcome is other than zero.
    pub(crate) nonzero_rows: i64,
    /// Units by the arm of their first row. Further rows would not be independent draws.
    pub units: ArmWeights,
}

impl SampledBin {
    fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.outcome_sum += other.outcome_sum;
        self.nonzero_rows += other.nonzero_rows;
        self.units = self.units + other.units;
    }
}

/// Counts over a sample of the training rows. They merge in any order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnostics {
    /// Each feature's bins.
    pub(super) features: Vec<Vec<SampledBin>>,
    /// The sum of the squared outcomes, in fixed-point steps.
    pub(super) outcome_squares: u128,
    pub(super) nonzero_rows: u64,
}

impl Diagnostics {
    pub fn new(contract: &Contract) -> Self {
        let features = contract
            .features
            .iter()
            .map(|feature| vec![SampledBin::default(); feature.bins()])
            .collect();
        Self {
            features,
            outcome_squares: 0,
            nonzero_rows: 0,
        }
    }

    /// Of one block out of `all` rows. Outcomes are held within ±`bound`.
    pub fn of(contract: &Contract, block: &Block, all: u64, bound: f64, weigher: Weigher) -> Self {
        let labels = Labels::given(block);
        let fixed_point = FixedPoint::reaching(bound);
        let outcomes: Vec<f64> = block.outcomes().collect();
        let mut diagnostics = Self::new(contract);

        let mut sampled = Vec::new();
        for SampledRow { row, starts_unit } in sample(block, SAMPLE_ROWS, all) {
            let row = row as usize;
            let outcome = fixed_point.quantize(outcomes[row]);
            let nonzero = outcomes[row] != 0.0;
            diagnostics.outcome_squares += (outcome * outcome) as u128;
            diagnostics.nonzero_rows += u64::from(nonzero);

            let own = SampledBin {
                rows: 1,
                outcome_sum: outcome,
                nonzero_rows: nonzero.into(),
                units: weigher.weigh(ArmId(block.arms()[row]), labels.weight(row), starts_unit.into()),
            };
            sampled.push((row, own));
        }

        // A feature at a time, since the bins of a wide table do not fit a cache.
        for (feature, bins) in diagnostics.features.iter_mut().enumerate() {
            let column = block.columns().column(feature);
            for (row, own) in &sampled {
                bins[usize::from(column[*row])].merge(own);
            }
        }
        diagnostics
    }

    pub fn merge(&mut self, other: &Self) {
        self.outcome_squares += other.outcome_squares;
        self.nonzero_rows += other.nonzero_rows;
        for (mine, theirs) in self.features.iter_mut().flatten().zip(other.features.iter().flatten()) {
            mine.merge(theirs);
        }
    }

    /// For each feature, the rows in each bin.
    pub fn bin_rows(&self) -> Vec<Vec<u64>> {
        self.features
            .iter()
            .map(|bins| bins.iter().map(|bin| bin.rows).collect())
            .collect()
    }
}
