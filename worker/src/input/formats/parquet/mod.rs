//! Parquet files, read by row group and only in the columns that are asked for.

mod file;
mod floats;
mod metadata;
mod presence;
mod statistics;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use policyjob_learn::phrase::quote;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::InputFormat;

use self::file::{ParquetFile, WantedRanges};
use self::floats::{FloatColumn, first_leaves};
use self::statistics::RowGroupStatistics;
use super::{
    BatchSink, FileFormat, FormatReader, InspectRequest, InspectedFile, Piece, ROW_OVERHEAD_BYTES, ReadRequest,
    owned_fields,
};
use crate::input::MAX_SPLITS;
use crate::input::cells::Cells;
use crate::input::schema::lookup::Projection;

const MAGIC: &[u8] = b"PAR1";
/// The least that a cell is taken to need. Encoded sizes say little of a compressible file's size in memory.
const MIN_CELL_BYTES: u64 = 2;

fn row_count(group: &RowGroupMetaData) -> u64 {
    group.num_rows().max(0) as u64
}

/// Cuts a row group into equal pieces of about `piece_bytes`.
fn cut_row_group(group: &RowGroupMetaData, index: usize, first_row: u64, piece_bytes: u64) -> Vec<Piece> {
    let rows = row_count(group);
    let encoded_row_bytes = group.total_byte_size().max(0) as u64 / rows.max(1);
    let row_bytes = encoded_row_bytes.max(ROW_OVERHEAD_BYTES + MIN_CELL_BYTES * group.num_columns() as u64);
    // One piece past the limit is enough to refuse the input.
    let piece_count = (rows.saturating_mul(row_bytes) / piece_bytes).clamp(1, MAX_SPLITS as u64 + 1);
    let piece_rows = rows.div_ceil(piece_count).max(1);

    let mut pieces = Vec::new();
    for start in (0..rows).step_by(piece_rows as usize) {
        let end = rows.min(start + piece_rows);
        pieces.push(Piece {
            range: start..end,
            row_group: index,
            first_row: first_row.saturating_add(start),
            rows: end - start,
            memory_bytes: (end - start).saturating_mul(row_bytes),
        });
    }
    pieces
}

/// Where a piece's rows of the chosen columns lie in the file: their pages if those are known, and else their chunks.
fn wanted_ranges(metadata: &ParquetMetaData, piece: &Piece, mask: &ProjectionMask, file_bytes: u64) -> Vec<Range<u64>> {
    let index = metadata.page_index_for_row_group(piece.row_group);
    let mut ranges = Vec::new();
    for (leaf, chunk) in metadata.row_group(piece.row_group).columns().iter().enumerate() {
        if !mask.leaf_included(leaf) {
            continue;
        }
        let (start, length) = chunk.byte_range();
        let end = file_bytes.min(start + length);
        let Some(pages) = index.page_locations(leaf).filter(|pages| !pages.is_empty()) else {
            ranges.push(start..end);
            continue;
        };

        let offset = |page: usize| pages.get(page).map_or(end, |page| end.min(page.offset as u64));
        let after_first = pages.partition_point(|page| page.first_row_index as u64 <= piece.range.start);
        let after_last = pages.partition_point(|page| (page.first_row_index as u64) < piece.range.start + piece.rows);
        let dictionary = start..offset(0);
        ranges.extend([dictionary, offset(after_first.saturating_sub(1))..offset(after_last)]);
    }
    ranges.retain(|range| !range.is_empty());
    ranges
}

/// The same ranges, with what the piece before has fetched of them. They are kept only while its row group goes on.
fn shared(request: ReadRequest, wanted: WantedRanges, is_last_piece: bool) -> Arc<WantedRanges> {
    let earlier = request.access().take_held::<WantedRanges>();
    let shared = earlier.filter(|earlier| earlier.can_serve(&wanted));
    let shared = shared.unwrap_or_else(|| Arc::new(wanted));
    if !is_last_piece {
        request.access().hold(shared.clone());
    }
    shared
}

pub(crate) struct ParquetReader;

impl FormatReader for ParquetReader {
    fn recognises(&self, request: InspectRequest, magic: &[u8]) -> Result<bool> {
        Ok(magic.starts_with(MAGIC) || request.has_extension(&[".parquet"]))
    }

    fn inspect(&self, request: InspectRequest) -> Result<InspectedFile> {
        let metadata = metadata::cached(request.access(), false)?;
        let statistics = RowGroupStatistics::new(&metadata);

        let mut pieces = Vec::new();
        let mut pruned = 0;
        let mut first_row = 1;
        for (index, group) in metadata.metadata().row_groups().iter().enumerate() {
            let mut conditions = request.conditions.iter();
            if conditions.all(|condition| statistics.may_hold(index, condition)) {
                pieces.extend(cut_row_group(group, index, first_row, request.piece_bytes));
            } else {
                pruned += 1;
            }
            first_row = first_row.saturating_add(row_count(group));
        }

        Ok(InspectedFile {
            format: FileFormat::of(InputFormat::Parquet),
            fields: owned_fields(metadata.schema()),
            pieces,
            pruned,
            ..InspectedFile::default()
        })
    }

    fn read(&self, request: ReadRequest, sink: &mut BatchSink) -> Result<()> {
        let piece = request.piece;
        let mut file = ParquetFile::new(request.storage, request.file);
        let footer = metadata::cached(request.access(), false)?;
        let Some(group) = footer.metadata().row_groups().get(piece.row_group) else {
            return Err(request.file.changed());
        };
        let is_part = piece.rows != row_count(group);
        let metadata = metadata::cached(request.access(), is_part)?;
        let projection = Projection::new(metadata.schema(), request.names);
        let mask = ProjectionMask::roots(metadata.parquet_schema(), projection.in_file.clone());

        // A damaged footer makes this panic.
        let ranges = || Ok::<_, ParquetError>(wanted_ranges(metadata.metadata(), piece, &mask, request.file.size));
        let wanted = WantedRanges::new(file.decode(ranges)?);
        file.wanted = shared(request, wanted, piece.range.end == row_count(group));

        let leaves = first_leaves(metadata.parquet_schema());
        let mut floats = Vec::new();
        let mut others = Vec::new();
        for &column in &projection.in_file {
            let open = || leaves[column].map_or(Ok(None), |leaf| FloatColumn::open(&file, &metadata, leaf, piece));
            let reader = file.decode(open)?;
            others.extend(reader.is_none().then_some(column));
            floats.push(reader);
        }

        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata.clone())
            .with_row_groups(vec![piece.row_group])
            .with_projection(ProjectionMask::roots(metadata.parquet_schema(), others))
            .with_batch_size(request.batch_rows());
        if is_part {
            builder = builder
                .with_offset(piece.range.start as usize)
                .with_limit(piece.rows as usize);
        }
        let mut batches = file.decode(|| builder.build())?;

        let mut rows_read = 0;
        while let Some(batch) = file.decode(|| batches.next().transpose())? {
            let mut others = batch.columns().iter().cloned();
            let mut arrays = Vec::with_capacity(floats.len());
            for (reader, &column) in floats.iter_mut().zip(&projection.in_file) {
                let in_column = |cause| format!("column {}: {cause}", quote(metadata.schema().field(column).name()));
                arrays.push(match reader {
                    Some(reader) => Some(file.decode(|| reader.read(batch.num_rows()).map_err(in_column))?),
                    None => others.next(),
                });
            }
            let cells = |place: usize| arrays[place].clone().map(Cells::from);
            let columns = projection.by_name.iter().map(|place| place.and_then(cells)).collect();
            let locate = |row: usize| format!("row {}", piece.first_row + rows_read + row as u64);
            sink(columns, batch.num_rows(), &locate)?;
            rows_read += batch.num_rows() as u64;
        }
        if rows_read != piece.rows {
            let cause = format!("row group {} gave {rows_read} of {} rows", piece.row_group, piece.rows);
            return Err(file.failure(&cause));
        }
        Ok(())
    }
}
