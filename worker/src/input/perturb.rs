//! An input's rows, written out again in other orders and files, for `policyjob verify`.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt64Array};
use arrow_ipc::writer::FileWriter;
use arrow_ord::sort::{SortColumn, lexsort_to_indices};
use arrow_schema::{ArrowError, Field, Schema};
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;
use policyjob_learn::numeric::hash;
use policyjob_protocol::failure::{Failure, Result};

use super::{Batch, Source, ipc};
use crate::storage::Storage;

/// The rows of one batch in the files that are written.
const BATCH_ROWS: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Perturbation {
    Repartitioned,
    Coalesced,
    Shuffled,
    Sorted,
    ColumnsReversed,
}

/// The stored columns of the rows that pass a plan's filters and limit. Files that type or spell them alike are joined.
pub struct InputRows(Vec<RecordBatch>);

fn stored(batch: &Batch) -> Result<RecordBatch, ArrowError> {
    let column = |(name, cells): (&str, &super::Cells)| {
        let field = Field::new(name, cells.array.data_type().clone(), true);
        (ipc::with_spelling(field, cells.spelling), cells.array.clone())
    };
    let (fields, arrays): (Vec<_>, Vec<_>) = batch.stored().map(column).unzip();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)
}

impl Perturbation {
    fn apply(self, rows: &RecordBatch) -> Result<RecordBatch, ArrowError> {
        match self {
            Self::Repartitioned | Self::Coalesced => Ok(rows.clone()),
            Self::Shuffled => {
                let mut order: Vec<u64> = (0..rows.num_rows() as u64).collect();
                order.sort_by_cached_key(|&row| hash::mix(row));
                take_record_batch(rows, &UInt64Array::from(order))
            }
            Self::Sorted => {
                let flat = rows
                    .columns()
                    .iter()
                    .rev()
                    .filter(|column| !column.data_type().is_nested());
                let keys: Vec<_> = flat
                    .take(4)
                    .map(|column| SortColumn {
                        values: column.clone(),
                        options: None,
                    })
                    .collect();
                take_record_batch(rows, &lexsort_to_indices(&keys, None)?)
            }
            Self::ColumnsReversed => rows.project(&(0..rows.num_columns()).rev().collect::<Vec<_>>()),
        }
    }
}

impl InputRows {
    pub fn read(source: &Source, storage: &Storage) -> Result<Self> {
        let mut groups: Vec<Vec<RecordBatch>> = Vec::new();
        for split in 0..source.splits() {
            source.read(storage, split, |batch| {
                let batch = stored(batch).map_err(Failure::bug)?;
                match groups.iter_mut().find(|group| group[0].schema() == batch.schema()) {
                    Some(group) => group.push(batch),
                    None => groups.push(vec![batch]),
                }
                Ok(())
            })?;
        }
        let too_large = |error| {
            Failure::Invalid(format!(
                "{}: the rows cannot be held at once ({error}); set a limit",
                source.plan.field
            ))
        };
        let joined = groups
            .into_iter()
            .map(|group| concat_batches(&group[0].schema(), &group).map_err(too_large));
        Ok(Self(joined.collect::<Result<_>>()?))
    }

    /// Writes the rows as Arrow files into a new folder.
    pub fn write(&self, disturbance: Perturbation, folder: &Path) -> Result<(), ArrowError> {
        std::fs::create_dir(folder)?;
        let files = if disturbance == Perturbation::Repartitioned {
            11
        } else {
            1
        };
        for (group, rows) in self.0.iter().enumerate() {
            let (rows, file_rows) = (disturbance.apply(rows)?, rows.num_rows().div_ceil(files));
            for start in (0..rows.num_rows()).step_by(file_rows) {
                let file = std::fs::File::create(folder.join(format!("{start:012}-{group}.arrow")))?;
                let (mut writer, end) = (
                    FileWriter::try_new_buffered(file, &rows.schema())?,
                    rows.num_rows().min(start + file_rows),
                );
                (start..end)
                    .step_by(BATCH_ROWS)
                    .try_for_each(|first| writer.write(&rows.slice(first, BATCH_ROWS.min(end - first))))?;
                writer.finish()?;
            }
        }
        Ok(())
    }
}
