//! Arrow IPC, as a file (Feather) or as a stream.

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{ArrowError, Field};
use policyjob_protocol::failure::{Failure, Result};

use super::lookup::Projection;
use super::spelling::Spelling;
use super::text::FileCursor;
use super::{BatchSink, Cells, FormatReader, InputFile, Inspected, Look, Piece, batch_rows};
use crate::storage::{Pinned, Storage};

/// The key of a field's metadata under which a copy of a CSV column keeps its spelling.
const SPELLING: &str = "policyjob.spelling";

pub fn with_spelling(field: Field, spelling: Option<Spelling>) -> Field {
    let json = spelling.and_then(|spelling| serde_json::to_string(&spelling).ok());
    field.with_metadata(
        json.map(|json| (SPELLING.to_owned(), json))
            .into_iter()
            .collect::<std::collections::HashMap<_, _>>(),
    )
}

fn cells(batch: &RecordBatch, column: usize) -> Cells {
    let spelling = batch
        .schema_ref()
        .field(column)
        .metadata()
        .get(SPELLING)
        .and_then(|json| serde_json::from_str(json).ok());
    Cells {
        array: batch.column(column).clone(),
        spelling,
    }
}

/// Runs the decoder. An error of storage keeps its kind.
fn decode<T>(file: &Pinned, step: impl FnOnce() -> Result<T, ArrowError>) -> Result<T> {
    let damaged = |cause: String| Failure::Invalid(format!("{} cannot be read as Arrow: {cause}", file.address));
    super::decode(|| Ok::<_, String>(step()))
        .map_err(damaged)?
        .map_err(|error| match error {
            ArrowError::IoError(cause, error) => error.downcast().unwrap_or_else(|_| damaged(cause)),
            other => damaged(other.to_string()),
        })
}

/// The file's batches from the `first` on, with the columns at the given places or else all.
fn open<'a>(
    storage: &'a Storage,
    file: &'a Pinned,
    columns: Option<Vec<usize>>,
    first: usize,
) -> Result<Box<dyn RecordBatchReader + 'a>> {
    let (is_file, bytes) = (
        storage.read_range(file, 0..file.size.min(6))? == "ARROW1",
        FileCursor::buffered(storage, file),
    );
    decode(file, || {
        if is_file {
            let mut batches = FileReader::try_new(bytes, columns)?;
            (first > 0).then(|| batches.set_index(first)).transpose()?;
            return Ok(Box::new(batches) as Box<dyn RecordBatchReader>);
        }
        let mut batches = StreamReader::try_new(bytes, columns)?;
        batches.by_ref().take(first).try_for_each(|batch| batch.map(drop))?;
        Ok(Box::new(batches))
    })
}

pub struct Ipc;

impl FormatReader for Ipc {
    fn recognises(&self, _: Look, start: &[u8]) -> Result<bool> {
        Ok(start.starts_with(b"ARROW1") || start.starts_with(&[0xff; 4]))
    }

    fn inspect(
        &self,
        Look {
            storage,
            file,
            bytes,
            enough,
            ..
        }: Look,
    ) -> Result<Inspected> {
        let fields: Vec<_> = open(storage, file, None, 0)?
            .schema()
            .fields()
            .iter()
            .map(|field| field.as_ref().clone())
            .collect();
        let (mut batches, mut pieces, mut first) = (open(storage, file, Some(Vec::new()), 0)?, Vec::<Piece>::new(), 1);
        for index in 0.. {
            let Some(batch) = decode(file, || batches.next().transpose())?.filter(|_| first <= enough) else {
                break;
            };
            let rows = batch.num_rows() as u64;
            let weight = rows.saturating_mul(32 + 4 * fields.len() as u64);
            match pieces.last_mut() {
                Some(piece) if piece.weight < bytes => {
                    (piece.range.end, piece.rows, piece.weight) =
                        (index + 1, piece.rows + rows, piece.weight.saturating_add(weight));
                }
                _ => pieces.push(Piece {
                    range: index..index + 1,
                    group: 0,
                    first,
                    rows,
                    weight,
                }),
            }
            first = first.saturating_add(rows);
        }
        Ok(Inspected {
            fields,
            pieces,
            ..Inspected::default()
        })
    }

    fn read(
        &self,
        storage: &Storage,
        InputFile { pinned: file, .. }: &InputFile,
        piece: &Piece,
        names: &[&str],
        sink: &mut BatchSink,
    ) -> Result<()> {
        let Projection { read, named } = Projection::new(&open(storage, file, None, 0)?.schema(), names);
        let (mut batches, mut first) = (
            open(storage, file, Some(read), piece.range.start as usize)?,
            piece.first,
        );
        for _ in piece.range.clone() {
            let whole: RecordBatch = decode(file, || batches.next().transpose())?.ok_or_else(|| file.changed())?;
            for start in (0..whole.num_rows()).step_by(batch_rows(names.len())) {
                let batch = whole.slice(start, batch_rows(names.len()).min(whole.num_rows() - start));
                let column = |place: &Option<usize>| Some(cells(&batch, (*place)?));
                sink(named.iter().map(column).collect(), batch.num_rows(), &|row| {
                    format!("row {}", first + row as u64)
                })?;
                first += batch.num_rows() as u64;
            }
        }
        Ok(())
    }
}
