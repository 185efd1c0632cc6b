//! Writing scored batches to one Parquet file: the kept columns, `action`, each arm's score, and `gain`.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, RecordBatch, StringArray, new_null_array};
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use policyjob_learn::arms::{self, ArmId};
use policyjob_learn::hash;
use policyjob_learn::policy::{FORMAT_VERSION, Policy};
use policyjob_learn::score::Bins;
use policyjob_learn::signature::RowSum;
use serde::{Deserialize, Serialize};

use super::record::FileEntry;
use crate::failure::{Failure, Result};
use crate::input::Batch;
use crate::input::select::Kept;

/// What the policy's trees make of a batch.
pub struct Scored {
    pub bins: Bins,
    /// By arm.
    pub scores: Vec<Vec<f32>>,
    /// For each feature, the rows with a category that training never saw.
    pub unseen: Vec<u64>,
    /// Under a budget, a hash of each row's features and kept columns.
    pub tie_hashes: Vec<u64>,
}

/// Sums over scored rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub signature: RowSum,
    /// Rows by the arm that they were given.
    pub actions: Vec<u64>,
    /// For each feature, the rows with a category that training never saw.
    pub unseen: Vec<u64>,
    /// For each feature, the rows in each bin.
    pub bin_rows: Vec<Vec<u64>>,
}

impl Tally {
    pub fn new(policy: &Policy) -> Self {
        let contract = policy.contract();
        Self {
            signature: RowSum::default(),
            actions: vec![0; contract.arms.len()],
            unseen: vec![0; contract.features.len()],
            bin_rows: contract.features.iter().map(|feature| vec![0; feature.bins()]).collect(),
        }
    }

    pub fn add(
        &mut self,
        policy: &Policy,
        batch: &Batch,
        scored: &Scored,
        actions: &[ArmId],
        gains: &[f32],
    ) -> Result<()> {
        let mut hashes = row_hashes(policy, batch, &scored.bins)?;
        for scores in &scored.scores {
            hashes.iter_mut().zip(scores).for_each(|(row, score)| *row = hash::chain(*row, score.to_bits().into()));
        }
        for ((row, action), gain) in hashes.into_iter().zip(actions).zip(gains) {
            self.signature.add_row(hash::chain(row, u64::from(action.0) << 32 | u64::from(gain.to_bits())));
            self.actions[action.index()] += 1;
        }
        for (feature, totals) in self.bin_rows.iter_mut().enumerate() {
            let mut rows = [0u32; 256];
            scored.bins.column(feature).iter().for_each(|&bin| rows[usize::from(bin)] += 1);
            totals.iter_mut().zip(rows).for_each(|(total, rows)| *total += u64::from(rows));
        }
        self.unseen.iter_mut().zip(&scored.unseen).for_each(|(total, rows)| *total += rows);
        Ok(())
    }

    pub fn merge(&mut self, other: &Self) {
        self.signature.merge(other.signature);
        let mine = self.actions.iter_mut().chain(&mut self.unseen).chain(self.bin_rows.iter_mut().flatten());
        let theirs = other.actions.iter().chain(&other.unseen).chain(other.bin_rows.iter().flatten());
        mine.zip(theirs).for_each(|(mine, theirs)| *mine += theirs);
    }
}

/// A hash of what tells rows apart whatever their file's format: the id if it is read, and the bins.
fn row_hashes(policy: &Policy, batch: &Batch, bins: &Bins) -> Result<Vec<u64>> {
    let contract = policy.contract();
    let mut hashes = match contract.id.as_ref().filter(|id| batch.find(id).is_some()) {
        Some(id) => batch.text(id)?.texts().map(|id| hash::text(id.unwrap_or_default())).collect(),
        None => vec![0; batch.rows()],
    };
    for (row, bins) in hashes.iter_mut().zip(bins.to_rows().chunks(contract.features.len())) {
        *row ^= xxhash_rust::xxh3::xxh3_64(bins);
    }
    Ok(hashes.into_iter().map(hash::mix).collect())
}

/// What one split's scoring wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    /// None if the split had no rows.
    pub file: Option<FileEntry>,
    pub tally: Tally,
}

pub struct ScoreFile<'a> {
    policy: &'a Policy,
    kept: &'a [Kept],
    score_columns: Vec<String>,
    writer: Option<ArrowWriter<Vec<u8>>>,
}

fn unwritable(error: impl std::fmt::Display) -> Failure {
    Failure::Invalid(format!("score.keep: the kept columns cannot be written as Parquet: {error}"))
}

impl<'a> ScoreFile<'a> {
    pub fn new(policy: &'a Policy, kept: &'a [Kept]) -> Self {
        Self { policy, kept, score_columns: arms::score_columns(&policy.contract().arms), writer: None }
    }

    pub fn add(&mut self, batch: &Batch, scores: Vec<Vec<f32>>, actions: &[ArmId], gains: Vec<f32>) -> Result<()> {
        let contract = self.policy.contract();
        let mut columns = Vec::new();
        for Kept { name, uniform } in self.kept {
            let array = match batch.find(name) {
                Some(array) if *uniform => array.clone(),
                Some(array) => batch.cast(name, array, &DataType::Utf8)?,
                None => new_null_array(&DataType::Utf8, batch.rows()),
            };
            columns.push((name.as_str(), array, true));
        }
        let floats = |values: Vec<f32>| Arc::new(Float32Array::from(values)) as ArrayRef;
        columns.push((
            "action",
            Arc::new(StringArray::from_iter_values(actions.iter().map(|arm| &contract.arms[arm.index()]))),
            false,
        ));
        columns
            .extend(self.score_columns.iter().zip(scores).map(|(name, scores)| (name.as_str(), floats(scores), false)));
        columns.push(("gain", floats(gains), false));
        self.write(&RecordBatch::try_from_iter_with_nullable(columns).map_err(unwritable)?)
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None => {
                let metadata = [
                    ("policyjob.formatVersion", FORMAT_VERSION.to_string()),
                    ("policyjob.policySignature", self.policy.signature().into()),
                ];
                let mut properties = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .set_statistics_enabled(EnabledStatistics::Chunk)
                    .set_key_value_metadata(Some(metadata.map(|(key, value)| KeyValue::new(key.into(), value)).into()));
                for name in self.score_columns.iter().map(String::as_str).chain(["gain"]) {
                    properties = properties.set_column_dictionary_enabled(name.into(), false);
                }
                self.writer.insert(
                    ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).map_err(unwritable)?,
                )
            }
        };
        writer.write(batch).map_err(unwritable)
    }

    /// The file, if any row was added.
    pub fn finish(self) -> Result<Option<Bytes>> {
        Ok(self.writer.map(ArrowWriter::into_inner).transpose().map_err(unwritable)?.map(Bytes::from))
    }
}
