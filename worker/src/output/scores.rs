//! Scoring batches into one Parquet file: the kept columns, `action`, each arm's score, and `gain`.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, RecordBatch, StringArray, new_null_array};
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use policyjob_learn::policy::{FORMAT_VERSION, Policy};
use policyjob_learn::score::{Bins, Kernel, Scorer};
use policyjob_learn::signature::RowSum;
use policyjob_learn::{arms, hash};
use serde::{Deserialize, Serialize};

use super::record::FileEntry;
use crate::failure::{Failure, Result};
use crate::input::Batch;
use crate::input::select::Kept;

/// Sums over scored rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub signature: RowSum,
    /// Rows by the arm that they were given.
    pub actions: Vec<u64>,
    /// For each feature, the rows with a category that training never saw.
    pub unseen: Vec<u64>,
}

impl Tally {
    pub fn new(policy: &Policy) -> Self {
        let contract = policy.contract();
        Self {
            signature: RowSum::default(),
            actions: vec![0; contract.arms.len()],
            unseen: vec![0; contract.features.len()],
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.signature.merge(other.signature);
        let mine = self.actions.iter_mut().chain(&mut self.unseen);
        mine.zip(other.actions.iter().chain(&other.unseen)).for_each(|(mine, theirs)| *mine += theirs);
    }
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
    scorer: &'a Scorer,
    kernel: Kernel,
    kept: &'a [Kept],
    score_columns: Vec<String>,
    writer: Option<ArrowWriter<Vec<u8>>>,
    tally: Tally,
}

fn unwritable(error: impl std::fmt::Display) -> Failure {
    Failure::Invalid(format!("score.keep: the kept columns cannot be written as Parquet: {error}"))
}

impl<'a> ScoreFile<'a> {
    pub fn new(policy: &'a Policy, scorer: &'a Scorer, kernel: Kernel, kept: &'a [Kept]) -> Self {
        let score_columns = arms::score_columns(&policy.contract().arms);
        Self { policy, scorer, kernel, kept, score_columns, writer: None, tally: Tally::new(policy) }
    }

    /// The columns that a batch must have been read with.
    pub fn reads(&self) -> Vec<&'a str> {
        let features = self.policy.contract().features.iter().map(|feature| feature.name.as_str());
        features.chain(self.kept.iter().map(|kept| kept.name.as_str())).collect()
    }

    pub fn add(&mut self, batch: &Batch) -> Result<()> {
        let contract = self.policy.contract();
        let mut bins = Bins::new(contract.features.len(), batch.rows());
        for (index, feature) in contract.features.iter().enumerate() {
            let decoded = batch.feature(&feature.name, feature.is_category())?;
            let unseen = feature.bin(&decoded.column(), bins.column_mut(index), &mut []);
            self.tally.unseen[index] += unseen.map_err(|cell| batch.refuse(cell))?;
        }
        let scores = self.scorer.score(self.kernel, &bins);
        let choose = |row: usize| self.policy.decision().choose(contract.control, |arm| scores[arm][row].into());
        let (actions, gains): (Vec<usize>, Vec<f32>) =
            (0..batch.rows()).map(choose).map(|(arm, gain)| (arm.index(), gain as f32)).unzip();
        for (mut row_hash, (row, &action)) in self.row_hashes(batch, &bins)?.into_iter().zip(actions.iter().enumerate())
        {
            row_hash =
                scores.iter().fold(row_hash, |row_hash, scores| hash::chain(row_hash, scores[row].to_bits().into()));
            self.tally
                .signature
                .add_row(hash::chain(row_hash, (action as u64) << 32 | u64::from(gains[row].to_bits())));
            self.tally.actions[action] += 1;
        }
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
            Arc::new(StringArray::from_iter_values(actions.iter().map(|&arm| &contract.arms[arm]))),
            false,
        ));
        columns
            .extend(self.score_columns.iter().zip(scores).map(|(name, scores)| (name.as_str(), floats(scores), false)));
        columns.push(("gain", floats(gains), false));
        self.write(&RecordBatch::try_from_iter_with_nullable(columns).map_err(unwritable)?)
    }

    /// A hash of what tells rows apart whatever their file's format: the id if it is read, and the bins.
    fn row_hashes(&self, batch: &Batch, bins: &Bins) -> Result<Vec<u64>> {
        let contract = self.policy.contract();
        let mut hashes = match contract.id.as_ref().filter(|id| batch.find(id).is_some()) {
            Some(id) => batch.text(id)?.texts().map(|id| hash::text(id.unwrap_or_default())).collect(),
            None => vec![0; batch.rows()],
        };
        let mut words = vec![0u64; batch.rows()];
        for first in (0..contract.features.len()).step_by(8) {
            for feature in first..contract.features.len().min(first + 8) {
                words.iter_mut().zip(bins.column(feature)).for_each(|(word, &bin)| *word = *word << 8 | u64::from(bin));
            }
            hashes
                .iter_mut()
                .zip(&mut words)
                .for_each(|(row_hash, word)| *row_hash = hash::chain(*row_hash, std::mem::take(word)));
        }
        Ok(hashes)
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

    /// The file, if any row was added, and the sums over its rows.
    pub fn finish(self) -> Result<(Option<Bytes>, Tally)> {
        Ok((self.writer.map(ArrowWriter::into_inner).transpose().map_err(unwritable)?.map(Bytes::from), self.tally))
    }
}
