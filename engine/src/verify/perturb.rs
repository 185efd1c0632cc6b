//! An input's rows, written out again in other orders and files, for `policyjob verify`.

use std::fs::{self, File};
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch, UInt64Array};
use arrow_ipc::writer::FileWriter;
use arrow_ord::sort::{SortColumn, lexsort_to_indices};
use arrow_schema::ArrowError;
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;
use policyjob_learn::numeric::hash;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::{Input, InputFormat};
use policyjob_worker::input::TableCopy;
use policyjob_worker::storage::Storage;

/// The rows of one batch in the files that are written.
const BATCH_ROWS: usize = 8192;
/// Into how many files the rows are cut again.
const REPARTITIONED_FILES: usize = 11;
/// Rows are sorted by this many of the last columns.
const SORT_COLUMNS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Perturbation {
    Repartitioned,
    Coalesced,
    Shuffled,
    Sorted,
    ColumnsReversed,
}

/// The stored columns of a table's rows. Files that type or spell them alike are joined.
pub struct InputRows {
    groups: Vec<RecordBatch>,
    /// Set if the copies are CSV, as the table is.
    csv_delimiter: Option<u8>,
}

impl Perturbation {
    fn apply(self, rows: &RecordBatch) -> Result<RecordBatch, ArrowError> {
        match self {
            Self::Repartitioned | Self::Coalesced => Ok(rows.clone()),
            Self::Shuffled => shuffled(rows),
            Self::Sorted => sorted(rows),
            Self::ColumnsReversed => {
                let reversed: Vec<usize> = (0..rows.num_columns()).rev().collect();
                rows.project(&reversed)
            }
        }
    }

    fn files(self) -> usize {
        match self {
            Self::Repartitioned => REPARTITIONED_FILES,
            _ => 1,
        }
    }
}

fn shuffled(rows: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let mut order: Vec<u64> = (0..rows.num_rows() as u64).collect();
    order.sort_by_cached_key(|&row| hash::mix(row));
    take_record_batch(rows, &UInt64Array::from(order))
}

fn sorted(rows: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let sortable = rows
        .columns()
        .iter()
        .rev()
        .filter(|column| !column.data_type().is_nested());
    let mut keys = Vec::new();
    for column in sortable.take(SORT_COLUMNS) {
        keys.push(SortColumn {
            values: column.clone(),
            options: None,
        });
    }
    take_record_batch(rows, &lexsort_to_indices(&keys, None)?)
}

/// Each of at most `most` rows.
fn slices(rows: &RecordBatch, most: usize) -> impl Iterator<Item = RecordBatch> {
    let starts = (0..rows.num_rows()).step_by(most);
    starts.map(move |start| rows.slice(start, most.min(rows.num_rows() - start)))
}

/// Every column is text.
fn write_csv(rows: &RecordBatch, delimiter: u8, path: &Path) -> csv::Result<()> {
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_path(path)?;
    writer.write_record(rows.schema_ref().fields().iter().map(|field| field.name()))?;
    for row in 0..rows.num_rows() {
        let cells = rows.columns().iter().map(|column| column.as_string::<i32>());
        writer.write_record(cells.map(|cells| if cells.is_null(row) { "" } else { cells.value(row) }))?;
    }
    Ok(writer.flush()?)
}

fn write_arrow(rows: &RecordBatch, path: &Path) -> Result<(), ArrowError> {
    let mut writer = FileWriter::try_new_buffered(File::create(path)?, &rows.schema())?;
    for batch in slices(rows, BATCH_ROWS) {
        writer.write(&batch)?;
    }
    writer.finish()
}

impl InputRows {
    pub fn read(table: &TableCopy, storage: &Storage) -> Result<Self> {
        let source = &table.source;
        let mut by_schema: Vec<Vec<RecordBatch>> = Vec::new();
        for split in 0..source.splits() {
            source.read(storage, split, |batch| {
                let batch = batch.stored_columns().map_err(Failure::bug)?;
                match by_schema.iter_mut().find(|alike| alike[0].schema() == batch.schema()) {
                    Some(alike) => alike.push(batch),
                    None => by_schema.push(vec![batch]),
                }
                Ok(())
            })?;
        }

        let field = &source.plan.field;
        let too_large = |error| {
            Failure::Invalid(format!(
                "{field}: the rows cannot be held at once ({error}); set a limit"
            ))
        };
        let mut groups = Vec::new();
        for alike in by_schema {
            groups.push(concat_batches(&alike[0].schema(), &alike).map_err(too_large)?);
        }
        Ok(Self {
            groups,
            csv_delimiter: table.csv_delimiter,
        })
    }

    /// Writes the rows into a new folder, and points an input at that. A table with no rows is left as it is.
    pub fn write(&self, perturbation: Perturbation, folder: &Path, input: &mut Input) -> Result<(), ArrowError> {
        if self.groups.is_empty() {
            return Ok(());
        }
        input.paths = vec![folder.to_string_lossy().into()];
        input.format = if self.csv_delimiter.is_some() {
            InputFormat::Csv
        } else {
            InputFormat::Arrow
        };
        input.csv.delimiter = self.csv_delimiter.map(|delimiter| char::from(delimiter).into());
        (input.version, input.sheet, input.limit) = (None, None, None);
        (input.csv.encoding, input.csv.columns) = (None, None);

        fs::create_dir(folder)?;
        for (group, rows) in self.groups.iter().enumerate() {
            let rows = perturbation.apply(rows)?;
            let rows_per_file = rows.num_rows().div_ceil(perturbation.files());
            for (index, file_rows) in slices(&rows, rows_per_file).enumerate() {
                let first_row = index * rows_per_file;
                let path = folder.join(format!("{first_row:012}-{group}"));
                match self.csv_delimiter {
                    Some(delimiter) => write_csv(&file_rows, delimiter, &path).map_err(std::io::Error::from)?,
                    None => write_arrow(&file_rows, &path)?,
                }
            }
        }
        Ok(())
    }
}
