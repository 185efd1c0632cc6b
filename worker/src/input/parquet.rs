//! Parquet files, read by row group and only in the columns that are asked for.

use std::io::{BufReader, Read};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use arrow_schema::Field;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::{Piece, Reader, Sink, batch_rows};
use crate::failure::{Failure, Result};
use crate::lock;
use crate::storage::{Pinned, Storage};

/// Column chunks are fetched whole up to this many bytes in all, and past that page by page.
const PREFETCH_BYTES: u64 = 64 << 20;

#[derive(Clone)]
struct File {
    storage: Storage,
    pinned: Pinned,
    /// Ranges that are already in memory, by their start.
    fetched: Arc<Vec<(u64, Bytes)>>,
    /// The decoder flattens errors into text, so one from storage is kept here with its kind.
    failure: Arc<Mutex<Option<Failure>>>,
}

impl File {
    fn new(storage: &Storage, pinned: &Pinned) -> Self {
        Self { storage: storage.clone(), pinned: pinned.clone(), fetched: Arc::default(), failure: Arc::default() }
    }

    /// What is in memory from `start` on.
    fn fetched_from(&self, start: u64) -> Option<Bytes> {
        let (offset, bytes) = self.fetched[..self.fetched.partition_point(|(offset, _)| *offset <= start)].last()?;
        (start - offset < bytes.len() as u64).then(|| bytes.slice((start - offset) as usize..))
    }

    fn fetch(&self, range: Range<u64>) -> std::io::Result<Bytes> {
        self.storage
            .read_range(&self.pinned, range)
            .map_err(|failure| std::io::Error::other(lock(&self.failure).insert(failure).clone()))
    }

    /// Runs the decoder, which can panic on a damaged file.
    fn decode<T, E: std::fmt::Display>(&self, step: impl FnOnce() -> Result<T, E>) -> Result<T> {
        let cause = match catch_unwind(AssertUnwindSafe(step)) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error.to_string(),
            Err(panic) => crate::pool::panic_message(&panic),
        };
        let damaged = || Failure::Invalid(format!("{} cannot be read as Parquet: {cause}", self.pinned.address));
        Err(lock(&self.failure).take().unwrap_or_else(damaged))
    }

    fn metadata(&self) -> Result<ArrowReaderMetadata> {
        self.decode(|| ArrowReaderMetadata::load(self, ArrowReaderOptions::new()))
    }
}

/// Reads on from an offset.
struct Cursor(File, u64);

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let Self(file, offset) = self;
        let end = file.len().min(offset.saturating_add(buffer.len() as u64));
        let read = file.fetched_from(*offset).map_or_else(|| file.fetch(*offset..end), Ok)?.as_ref().read(buffer)?;
        *offset += read as u64;
        Ok(read)
    }
}

impl Length for File {
    fn len(&self) -> u64 {
        self.pinned.size
    }
}

impl ChunkReader for File {
    type T = BufReader<Cursor>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(1024, Cursor(self.clone(), start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        match self.fetched_from(start) {
            Some(bytes) if bytes.len() >= length => Ok(bytes.slice(..length)),
            _ => Ok(self.fetch(start..start.saturating_add(length as u64))?),
        }
    }
}

/// Joins ranges that touch or nearly do, since each costs a request.
fn coalesce(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, joined| {
        let near = next.start <= joined.end.saturating_add(1024);
        if near {
            joined.end = joined.end.max(next.end);
        }
        near
    });
    ranges
}

pub struct Parquet;

impl Reader for Parquet {
    fn inspect(&self, storage: &Storage, file: &Pinned, bytes: u64) -> Result<(Vec<Field>, Vec<Piece>)> {
        let metadata = File::new(storage, file).metadata()?;
        let (mut pieces, mut first) = (Vec::new(), 1u64);
        for (index, group) in metadata.metadata().row_groups().iter().enumerate() {
            let rows = group.num_rows().max(0) as u64;
            // Encoded sizes say little of a compressible file's size in memory.
            let row_bytes =
                (group.total_byte_size().max(0) as u64 / rows.max(1)).max(32 + 2 * group.num_columns() as u64);
            let cuts = (rows.saturating_mul(row_bytes) / bytes).clamp(1, super::MAX_SPLITS as u64 + 1);
            let step = rows.div_ceil(cuts).max(1);
            for start in (0..rows).step_by(step as usize) {
                let range = start..rows.min(start + step);
                let weight = (range.end - start).saturating_mul(row_bytes);
                pieces.push(Piece { range, within: index as u64, first: first.saturating_add(start), weight });
            }
            first = first.saturating_add(rows);
        }
        Ok((metadata.schema().fields().iter().map(|field| field.as_ref().clone()).collect(), pieces))
    }

    fn read(&self, storage: &Storage, pinned: &Pinned, piece: &Piece, names: &[&str], sink: &mut Sink) -> Result<()> {
        let mut file = File::new(storage, pinned);
        let metadata = file.metadata()?;
        let fields = metadata.schema().fields().iter().enumerate();
        let (roots, places): (Vec<usize>, Vec<usize>) =
            fields.filter_map(|(root, field)| Some((root, names.binary_search(&field.name().as_str()).ok()?))).unzip();
        let mask = ProjectionMask::roots(metadata.parquet_schema(), roots);
        let group = piece.within as usize;
        let ranges = file.decode(|| {
            let chunks = metadata.metadata().row_group(group).columns().iter().enumerate();
            let ranges = chunks.filter(|&(leaf, _)| mask.leaf_included(leaf)).map(|(_, chunk)| chunk.byte_range());
            Ok::<_, ParquetError>(coalesce(
                ranges.map(|(start, length)| start..pinned.size.min(start + length)).collect(),
            ))
        })?;
        if ranges.iter().map(|range| range.end.saturating_sub(range.start)).sum::<u64>() <= PREFETCH_BYTES {
            let fetched = ranges.into_iter().map(|range| Ok((range.start, storage.read_range(pinned, range)?)));
            file.fetched = Arc::new(fetched.collect::<Result<_>>()?);
        }
        let rows = piece.range.end - piece.range.start;
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata.clone())
            .with_row_groups(vec![group])
            .with_projection(mask)
            .with_batch_size(batch_rows(names.len()));
        if rows != metadata.metadata().row_group(group).num_rows() as u64 {
            builder = builder.with_offset(piece.range.start as usize).with_limit(rows as usize);
        }
        let mut batches = file.decode(|| builder.build())?;
        let mut read = 0;
        while let Some(batch) = file.decode(|| batches.next().transpose())? {
            let mut columns = vec![None; names.len()];
            places.iter().zip(batch.columns()).for_each(|(&place, column)| columns[place] = Some(column.clone()));
            sink(columns, batch.num_rows(), &|row| format!("row {}", piece.first + read + row as u64))?;
            read += batch.num_rows() as u64;
        }
        file.decode(|| if read == rows { Ok(()) } else { Err(format!("row group {group} gave {read} of {rows} rows")) })
    }
}
