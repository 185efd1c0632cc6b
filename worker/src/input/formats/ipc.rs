//! Arrow IPC, as a file (Feather) or as a stream.

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{ArrowError, SchemaRef};
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::InputFormat;

use super::cursor::FileCursor;
use super::{
    BatchSink, CELL_BYTES, FileFormat, FormatReader, InspectRequest, InspectedFile, Piece, ROW_OVERHEAD_BYTES,
    ReadRequest, owned_fields,
};
use crate::input::catch_panic;
use crate::input::cells::Cells;
use crate::input::schema::lookup::Projection;
use crate::storage::{Pinned, Storage};

const FILE_MAGIC: &[u8] = b"ARROW1";
/// The marker before each message of a stream.
const STREAM_MAGIC: &[u8] = &[0xff; 4];

/// Runs the decoder. An error of storage keeps its kind.
fn decode<T>(file: &Pinned, step: impl FnOnce() -> Result<T, ArrowError>) -> Result<T> {
    let damaged = |cause: String| Failure::Invalid(format!("{} cannot be read as Arrow: {cause}", file.address));
    match catch_panic(step).map_err(damaged)? {
        Ok(decoded) => Ok(decoded),
        Err(ArrowError::IoError(cause, error)) => Err(error.downcast().unwrap_or_else(|_| damaged(cause))),
        Err(other) => Err(damaged(other.to_string())),
    }
}

/// The file's batches from `first_batch` on, with the columns at the given places or else all.
fn open(
    storage: &Storage,
    file: &Pinned,
    columns: Option<Vec<usize>>,
    first_batch: usize,
) -> Result<Box<dyn RecordBatchReader>> {
    let magic = storage.read_range(file, 0..file.size.min(FILE_MAGIC.len() as u64))?;
    let bytes = FileCursor::buffered(storage, file);
    decode(file, || {
        if magic == FILE_MAGIC {
            let mut batches = FileReader::try_new(bytes, columns)?;
            if first_batch > 0 {
                batches.set_index(first_batch)?;
            }
            return Ok(Box::new(batches) as Box<dyn RecordBatchReader>);
        }
        let mut batches = StreamReader::try_new(bytes, columns)?;
        for skipped in batches.by_ref().take(first_batch) {
            skipped?;
        }
        Ok(Box::new(batches))
    })
}

fn read_schema(storage: &Storage, file: &Pinned) -> Result<SchemaRef> {
    Ok(open(storage, file, None, 0)?.schema())
}

fn next_batch(file: &Pinned, batches: &mut dyn RecordBatchReader) -> Result<Option<RecordBatch>> {
    decode(file, || batches.next().transpose())
}

pub(crate) struct IpcReader;

impl FormatReader for IpcReader {
    fn recognises(&self, _: InspectRequest, magic: &[u8]) -> Result<bool> {
        Ok(magic.starts_with(FILE_MAGIC) || magic.starts_with(STREAM_MAGIC))
    }

    fn inspect(&self, request: InspectRequest) -> Result<InspectedFile> {
        let InspectRequest { storage, file, .. } = request;
        let schema = read_schema(storage, file)?;
        let row_bytes = ROW_OVERHEAD_BYTES + CELL_BYTES * schema.fields().len() as u64;

        // Rows are counted with no column decoded.
        let mut batches = open(storage, file, Some(Vec::new()), 0)?;
        let mut pieces: Vec<Piece> = Vec::new();
        let mut first_row = 1;
        let mut index = 0;
        while let Some(batch) = next_batch(file, &mut *batches)?
            && first_row <= request.enough_rows
        {
            let rows = batch.num_rows() as u64;
            let memory_bytes = rows.saturating_mul(row_bytes);
            match pieces.last_mut() {
                Some(piece) if piece.memory_bytes < request.piece_bytes => {
                    piece.range.end = index + 1;
                    piece.rows += rows;
                    piece.memory_bytes = piece.memory_bytes.saturating_add(memory_bytes);
                }
                _ => pieces.push(Piece {
                    range: index..index + 1,
                    row_group: 0,
                    first_row,
                    rows,
                    memory_bytes,
                }),
            }
            first_row = first_row.saturating_add(rows);
            index += 1;
        }

        Ok(InspectedFile {
            format: FileFormat::of(InputFormat::Arrow),
            fields: owned_fields(&schema),
            pieces,
            ..InspectedFile::default()
        })
    }

    fn read(&self, request: ReadRequest, sink: &mut BatchSink) -> Result<()> {
        let ReadRequest {
            storage, file, piece, ..
        } = request;
        let schema = read_schema(storage, file)?;
        let projection = Projection::new(&schema, request.names);
        let batch_rows = request.batch_rows();

        let mut batches = open(storage, file, Some(projection.in_file), piece.range.start as usize)?;
        let mut first_row = piece.first_row;
        for _ in piece.range.clone() {
            let stored = next_batch(file, &mut *batches)?.ok_or_else(|| file.changed())?;
            for start in (0..stored.num_rows()).step_by(batch_rows) {
                let rows = batch_rows.min(stored.num_rows() - start);
                let cells = |place: usize| {
                    Cells::from_arrow(
                        stored.schema_ref().field(place),
                        stored.column(place).slice(start, rows),
                    )
                };
                let columns = projection.by_name.iter().map(|place| place.map(cells)).collect();
                sink(columns, rows, &|row| format!("row {}", first_row + row as u64))?;
                first_row += rows as u64;
            }
        }
        Ok(())
    }
}
