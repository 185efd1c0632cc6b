//! What scoring finds for a batch, and the sums over all scored rows.

use arrow_array::StringArray;
use policyjob_learn::data::arms::ArmId;
use policyjob_learn::data::bin_matrix::BinMatrix;
use policyjob_learn::data::binning::Unseen;
use policyjob_learn::numeric::hash;
use policyjob_learn::numeric::signature::RowSum;
use policyjob_learn::policy::Policy;
use serde::{Deserialize, Serialize};

use super::record::FileEntry;

/// What the policy's trees make of a batch.
pub struct Scored {
    pub bins: BinMatrix,
    /// By arm.
    pub scores: Vec<Vec<f32>>,
    /// For each feature, the rows with a category that training never saw.
    pub unseen: Vec<Unseen>,
    /// Under a budget, a hash of each row's features and kept columns.
    pub tie_hashes: Vec<u64>,
}

/// Sums over scored rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ScoreTotals {
    pub signature: RowSum,
    /// Rows by the arm that they were given.
    pub actions: Vec<u64>,
    /// For each feature, the rows with a category that training never saw.
    pub unseen: Vec<Unseen>,
    /// For each feature, the rows in each bin.
    pub bin_rows: Vec<Vec<u64>>,
}

impl ScoreTotals {
    pub fn new(policy: &Policy) -> Self {
        let contract = policy.contract();
        Self {
            signature: RowSum::default(),
            actions: vec![0; contract.arms.len()],
            unseen: vec![Unseen::default(); contract.features.len()],
            bin_rows: contract
                .features
                .iter()
                .map(|feature| vec![0; feature.bins()])
                .collect(),
        }
    }

    /// The signature takes what tells rows apart whatever their file's format: any kept id, the bins and the scores.
    pub fn add(&mut self, ids: Option<StringArray>, scored: &Scored, actions: &[ArmId], gains: &[f32]) {
        let mut hashes: Vec<u64> = scored
            .bins
            .to_rows()
            .chunks(self.bin_rows.len())
            .map(xxhash_rust::xxh3::xxh3_64)
            .collect();
        for (row, id) in hashes.iter_mut().zip(ids.iter().flatten()) {
            *row = hash::chain(*row, hash::text(id.unwrap_or_default().trim()));
        }
        for scores in &scored.scores {
            hashes
                .iter_mut()
                .zip(scores)
                .for_each(|(row, score)| *row = hash::chain(*row, score.to_bits().into()));
        }
        for ((row, action), gain) in hashes.into_iter().zip(actions).zip(gains) {
            self.signature
                .add_row(hash::chain(row, u64::from(action.0) << 32 | u64::from(gain.to_bits())));
            self.actions[action.index()] += 1;
        }
        for (feature, totals) in self.bin_rows.iter_mut().enumerate() {
            let mut rows = [0u32; 256];
            scored
                .bins
                .column(feature)
                .iter()
                .for_each(|&bin| rows[usize::from(bin)] += 1);
            totals
                .iter_mut()
                .zip(rows)
                .for_each(|(total, rows)| *total += u64::from(rows));
        }
        self.unseen
            .iter_mut()
            .zip(&scored.unseen)
            .for_each(|(total, &unseen)| *total += unseen);
    }

    pub fn merge(&mut self, other: &Self) {
        self.signature.merge(other.signature);
        let mine = self.actions.iter_mut().chain(self.bin_rows.iter_mut().flatten());
        mine.zip(other.actions.iter().chain(other.bin_rows.iter().flatten()))
            .for_each(|(mine, theirs)| *mine += theirs);
        self.unseen
            .iter_mut()
            .zip(&other.unseen)
            .for_each(|(mine, &theirs)| *mine += theirs);
    }
}

/// What one split's scoring wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    /// None if the split had no rows.
    pub file: Option<FileEntry>,
    pub tally: ScoreTotals,
}
