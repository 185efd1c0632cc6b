//! What scoring finds for a batch, and the sums over all scored rows.

use arrow_array::StringArray;
use policyjob_learn::data::arms::ArmId;
use policyjob_learn::data::bin_matrix::BinMatrix;
use policyjob_learn::data::binning::Unseen;
use policyjob_learn::data::table::extend_hashes;
use policyjob_learn::decision::actions::Actions;
use policyjob_learn::decision::money::Money;
use policyjob_learn::decision::tally::Tally;
use policyjob_learn::decision::{RowIdentity, ScoredPlace};
use policyjob_learn::numeric::hash;
use policyjob_learn::numeric::key_sample::KeySample;
use policyjob_learn::numeric::merge::Merge;
use policyjob_learn::numeric::signature::RowSum;
use policyjob_learn::policy::Policy;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::record::FileEntry;

/// What the policy's trees make of a batch.
pub(crate) struct ScoredBatch {
    pub input_split: u32,
    /// The number of the batch's first row within its input split.
    pub first_row: u32,
    pub bins: BinMatrix,
    /// By arm.
    pub scores: Vec<Vec<f32>>,
    /// For each feature, the rows with a category that training never saw.
    pub unseen: Vec<Unseen>,
    /// Under limits, a hash of each row's features, kept columns and terms.
    pub(crate) tie_hashes: Vec<u64>,
}

impl ScoredBatch {
    pub fn place(&self, row: usize) -> ScoredPlace {
        ScoredPlace {
            input_split: self.input_split,
            number: self.first_row + row as u32,
        }
    }

    /// What orders a row among those that are tied at a price. Only a job with limits may ask.
    pub fn identity(&self, row: usize) -> RowIdentity {
        RowIdentity {
            hash: self.tie_hashes[row],
            place: Some(self.place(row)),
        }
    }
}

/// Sums over scored rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ScoreTotals {
    pub signature: RowSum,
    /// Rows by the arm that they were given.
    pub arm_rows: Vec<u64>,
    pub spend: Money,
    pub tally: Tally,
    /// For each feature, the rows with a category that training never saw.
    pub unseen: Vec<Unseen>,
    /// For each feature, the rows in each bin.
    pub(crate) bin_rows: Vec<Vec<u64>>,
    /// The rows of some of the kept ids.
    id_rows: KeySample<u64>,
}

impl ScoreTotals {
    pub fn new(policy: &Policy) -> Self {
        let contract = policy.contract();
        Self {
            signature: RowSum::default(),
            arm_rows: vec![0; contract.arms.len()],
            spend: Money::ZERO,
            tally: Tally::new(contract.arms.len()),
            unseen: vec![Unseen::default(); contract.features.len()],
            bin_rows: contract
                .features
                .iter()
                .map(|feature| vec![0; feature.bins()])
                .collect(),
            id_rows: KeySample::default(),
        }
    }

    /// About what share of the rows have an id that an earlier one had.
    pub fn repeated_id_share(&self) -> f64 {
        let rows: u64 = self.id_rows.values().sum();
        (rows - self.id_rows.values().count() as u64) as f64 / rows.max(1) as f64
    }

    pub fn add(&mut self, ids: Option<StringArray>, scored: &ScoredBatch, actions: &Actions, spend: Money) {
        self.sign_rows(ids, scored, actions);
        self.add_unsigned(&scored.bins, &scored.unseen, actions, spend);
    }

    /// Counts some rows, and leaves the signature as it is.
    pub fn add_unsigned(&mut self, bins: &BinMatrix, unseen: &[Unseen], actions: &Actions, spend: Money) {
        self.spend = self.spend.saturating_add(spend);
        for arm in &actions.given.arms {
            self.arm_rows[arm.index()] += 1;
        }
        for (feature, totals) in self.bin_rows.iter_mut().enumerate() {
            bins.count_bins(feature, totals);
        }
        self.add_unseen(unseen);
    }

    /// The signature takes what tells rows apart whatever their file's format: any kept id, the bins and the scores.
    fn sign_rows(&mut self, ids: Option<StringArray>, scored: &ScoredBatch, actions: &Actions) {
        let features = self.bin_rows.len();
        let mut row_hashes: Vec<u64> = scored.bins.to_rows().chunks(features).map(xxh3_64).collect();
        if let Some(ids) = &ids {
            for (row_hash, id) in row_hashes.iter_mut().zip(ids) {
                let id = id.unwrap_or_default().trim();
                let id_hash = hash::text(id);
                *row_hash = hash::chain(*row_hash, id_hash);
                if !id.is_empty() {
                    self.id_rows.add(id_hash, || 1);
                }
            }
        }
        for scores in &scored.scores {
            extend_hashes(&mut row_hashes, scores.iter().map(|score| score.to_bits().into()));
        }
        if let Some(explored) = &actions.explored {
            extend_hashes(&mut row_hashes, explored.recommended.iter().map(|arm| arm.0.into()));
        }
        let choices = &actions.given;
        let arm_and_gain = |(arm, gain): (&ArmId, &f32)| u64::from(arm.0) << u32::BITS | u64::from(gain.to_bits());
        extend_hashes(
            &mut row_hashes,
            choices.arms.iter().zip(&choices.gains).map(arm_and_gain),
        );
        for row_hash in row_hashes {
            self.signature.add_row(row_hash);
        }
    }

    fn add_unseen(&mut self, by_feature: &[Unseen]) {
        for (total, &unseen) in self.unseen.iter_mut().zip(by_feature) {
            *total += unseen;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.signature.merge(other.signature);
        self.spend = self.spend.saturating_add(other.spend);
        self.tally.merge(&other.tally);
        for (mine, theirs) in self.arm_rows.iter_mut().zip(&other.arm_rows) {
            *mine += theirs;
        }
        for (mine, theirs) in self.bin_rows.iter_mut().flatten().zip(other.bin_rows.iter().flatten()) {
            *mine += theirs;
        }
        self.add_unseen(&other.unseen);
        self.id_rows.merge(other.id_rows.clone());
    }
}

/// What one input split's scoring wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Receipt {
    /// None if the input split had no rows, and several if its scores are large.
    pub files: Vec<FileEntry>,
    pub totals: ScoreTotals,
}
