//! Reading an input split, binning it and passing it through the policy's trees, as Allocate and Score both do.

use policyjob_learn::data::bin_matrix::BinMatrix;
use policyjob_learn::data::binning::Unseen;
use policyjob_learn::data::contract::feature_order;
use policyjob_learn::data::table;
use policyjob_learn::decision::actions::Candidates;
use policyjob_learn::numeric::kernel::Kernel;
use policyjob_learn::policy::Policy;
use policyjob_protocol::failure::Result;

use crate::input::{Batch, Expected};
use crate::output::scores::ScoredBatch;
use crate::tasks::cache::ReadyPolicy;
use crate::tasks::{TaskContext, expected};

pub(crate) struct Binned {
    pub bins: BinMatrix,
    /// For each feature, the rows with a category that training never saw.
    pub unseen: Vec<Unseen>,
}

/// Bins a batch by a policy's contract, and extends any `hashes` of its rows. `columns` hold the policy's features.
pub(crate) fn bin_batch(
    kernel: Kernel,
    policy: &Policy,
    batch: &Batch,
    columns: &[String],
    hashes: &mut [u64],
) -> Result<Binned> {
    let features = &policy.contract().features;
    let mut bins = BinMatrix::new(features.len(), batch.rows());
    let mut unseen = Vec::new();
    for (index, (feature, column)) in features.iter().zip(columns).enumerate() {
        let decoded = batch.feature(Expected {
            column,
            ..Expected::of(feature)
        })?;
        let cells = decoded.column();
        let binned = feature.bin(kernel, &cells, bins.column_mut(index), hashes);
        unseen.push(binned.map_err(|cell| batch.refuse(cell))?);
        if feature.has_rare_levels() && policy.model().has_table(index) {
            bins.set_levels(index, feature.row_levels(&cells));
        }
    }
    Ok(Binned { bins, unseen })
}

impl TaskContext<'_> {
    /// Hands `take` each batch of an input split with its scores, and its rows as a decision takes them. Returns the rows read.
    pub(super) fn score_batches(
        &self,
        input_split: u32,
        mut take: impl FnMut(&Batch, &ScoredBatch, &Candidates) -> Result<()>,
    ) -> Result<u64> {
        let manifest = self.manifest()?;
        let ReadyPolicy { policy, scorer } = &*self.policy()?;
        let scoring = expected(&manifest.score)?;
        let kernel = self.executor.kernel;
        let job = &self.executor.job;

        let mut kept_columns: Vec<&str> = scoring.kept.iter().map(|kept| kept.column.as_str()).collect();
        kept_columns.sort_by_key(|name| feature_order(name));

        let mut first_row = 0;
        self.read(&scoring.source, input_split, |batch| {
            let mut tie_hashes = if job.limits.any() {
                vec![0; batch.rows()]
            } else {
                Vec::new()
            };
            let Binned { bins, unseen } = bin_batch(kernel, policy, batch, &scoring.features, &mut tie_hashes)?;
            let columns = batch.terms(&scoring.terms)?;
            let units = batch.unit_hashes(scoring.unit.as_deref())?;
            if !tie_hashes.is_empty() {
                extend_hashes(&mut tie_hashes, batch, &kept_columns)?;
                columns.extend_hashes(&mut tie_hashes);
            }

            let scored = ScoredBatch {
                input_split,
                first_row,
                scores: scorer.score(kernel, &bins),
                bins,
                unseen,
                tie_hashes,
            };
            first_row += batch.rows() as u32;
            let candidates = Candidates {
                menu: &policy.menu(&columns)?,
                scores: &scored.scores,
                exploration: job.explore.as_ref().zip(units.as_deref()),
            };
            take(batch, &scored, &candidates)
        })
    }
}

/// Extends each row's hash by its cells in `columns`.
fn extend_hashes(row_hashes: &mut [u64], batch: &Batch, columns: &[&str]) -> Result<()> {
    for column in columns {
        table::extend_hashes(row_hashes, batch.hashes(column)?.into_iter());
    }
    Ok(())
}
