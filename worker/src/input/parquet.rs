//! Parquet files, read by row group and only in the columns that are asked for.

use parking_lot::Mutex;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};
use policyjob_protocol::failure::{Failure, Result};

use super::expr::{ColumnRange, Expression, Type};
use super::lookup::{Lookup, Projection};
use super::{Batch, BatchSink, FormatReader, Inspected, Look, Piece, batch_rows};
use crate::storage::{Pinned, Storage};

/// Column chunks are fetched whole up to this many bytes in all, and past that page by page.
const PREFETCH_BYTES: u64 = 64 << 20;

#[derive(Clone)]
struct ParquetFile {
    storage: Storage,
    pinned: Pinned,
    /// Ranges that are already in memory, by their start.
    fetched: Arc<Vec<(u64, Bytes)>>,
    /// The decoder flattens errors into text, so one from storage is kept here with its kind.
    failure: Arc<Mutex<Option<Failure>>>,
}

impl ParquetFile {
    fn new(storage: &Storage, pinned: &Pinned) -> Self {
        Self {
            storage: storage.clone(),
            pinned: pinned.clone(),
            fetched: Arc::default(),
            failure: Arc::default(),
        }
    }

    /// What is in memory from `start` on.
    fn fetched_from(&self, start: u64) -> Option<Bytes> {
        let (offset, bytes) = self.fetched[..self.fetched.partition_point(|(offset, _)| *offset <= start)].last()?;
        (start - offset < bytes.len() as u64).then(|| bytes.slice((start - offset) as usize..))
    }

    fn fetch(&self, range: Range<u64>) -> std::io::Result<Bytes> {
        self.storage
            .read_range(&self.pinned, range)
            .map_err(|failure| std::io::Error::other(self.failure.lock().insert(failure).clone()))
    }

    fn decode<T, E: std::fmt::Display>(&self, step: impl FnOnce() -> Result<T, E>) -> Result<T> {
        let damaged = |cause| Failure::Invalid(format!("{} cannot be read as Parquet: {cause}", self.pinned.address));
        super::decode(step).map_err(|cause| self.failure.lock().take().unwrap_or_else(|| damaged(cause)))
    }

    fn metadata(&self) -> Result<ArrowReaderMetadata> {
        let metadata = self.decode(|| {
            let stored = ParquetMetaDataReader::new().parse_and_finish(self)?;
            // Some writers leave the file's count of rows at zero, and the reader would then give none.
            let (file, groups) = (stored.file_metadata(), stored.row_groups());
            let rows = groups
                .iter()
                .fold(0i64, |rows, group| rows.saturating_add(group.num_rows()));
            let (pairs, orders) = (file.key_value_metadata().cloned(), file.column_orders().cloned());
            let file = FileMetaData::new(
                file.version(),
                rows,
                file.created_by().map(String::from),
                pairs,
                file.schema_descr_ptr(),
                orders,
            );
            let mended = ParquetMetaData::new(file, stored.into_builder().take_row_groups());
            ArrowReaderMetadata::try_new(Arc::new(mended), ArrowReaderOptions::new())
        })?;
        // The old 96-bit times are read in microseconds, since nanoseconds would wrap around after the year 2262.
        let stored = metadata.parquet_schema().root_schema().get_fields();
        let is_old: Vec<bool> = stored
            .iter()
            .map(|field| field.is_primitive() && field.get_physical_type() == Physical::INT96)
            .collect();
        if !is_old.contains(&true) {
            return Ok(metadata);
        }
        let field = |(field, is_old): (&Arc<Field>, bool)| match field.data_type() {
            DataType::Timestamp(_, zone) if is_old => {
                Field::clone(field).with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
            }
            _ => Field::clone(field),
        };
        let schema = Schema::new(
            metadata
                .schema()
                .fields()
                .iter()
                .zip(is_old)
                .map(field)
                .collect::<Vec<_>>(),
        );
        self.decode(|| {
            ArrowReaderMetadata::try_new(
                metadata.metadata().clone(),
                ArrowReaderOptions::new().with_schema(Arc::new(schema)),
            )
        })
    }
}

/// A column's lowest and highest value in a row group, as an expression reads them, if they can be trusted.
fn bounds(metadata: &ArrowReaderMetadata, group: usize, name: &str, kind: Type) -> Option<ColumnRange> {
    let converter = StatisticsConverter::try_new(name, metadata.schema(), metadata.parquet_schema()).ok()?;
    let group = metadata.metadata().row_group(group);
    let chunk = group.column(converter.parquet_column_index()?);
    // Old writers compared as signed whatever the type.
    if chunk.statistics()?.is_min_max_deprecated() || chunk.column_type() == Physical::INT96 {
        return None;
    }
    let ends: [ArrayRef; 2] = [
        converter.row_group_mins([group]).ok()?,
        converter.row_group_maxes([group]).ok()?,
    ];
    let is_text = ends[0].data_type().is_string();
    let is_ordered = ends[0].data_type().is_numeric() || ends[0].data_type().is_temporal();
    let batch = Batch::new(
        ["low", "high"].into_iter().zip(ends.map(Into::into)),
        1,
        "",
        &|_| String::new(),
        &[],
    );
    let number = |end| {
        batch
            .numbers(end, "", true)
            .ok()?
            .pop()
            .filter(|number| !number.is_nan())
    };
    let text = |end| Some(batch.text(end).ok()?.iter().next()??.to_owned());
    match kind {
        Type::Number | Type::Date if is_ordered => Some(ColumnRange::Numbers(number("low")?, number("high")?)),
        Type::Text if is_text => Some(ColumnRange::Texts(text("low")?, text("high")?)),
        _ => None,
    }
}

/// Reads on from an offset.
struct ParquetCursor(ParquetFile, u64);

impl Read for ParquetCursor {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let Self(file, offset) = self;
        let end = file.len().min(offset.saturating_add(buffer.len() as u64));
        let read = file
            .fetched_from(*offset)
            .map_or_else(|| file.fetch(*offset..end), Ok)?
            .as_ref()
            .read(buffer)?;
        *offset += read as u64;
        Ok(read)
    }
}

impl Length for ParquetFile {
    fn len(&self) -> u64 {
        self.pinned.size
    }
}

impl ChunkReader for ParquetFile {
    type T = BufReader<ParquetCursor>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(1024, ParquetCursor(self.clone(), start)))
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

impl FormatReader for Parquet {
    fn recognises(&self, look: Look, start: &[u8]) -> Result<bool> {
        Ok(start.starts_with(b"PAR1") || look.is_named(&[".parquet"]))
    }

    fn inspect(
        &self,
        Look {
            storage,
            file,
            bytes,
            conditions,
            ..
        }: Look,
    ) -> Result<Inspected> {
        let metadata = ParquetFile::new(storage, file).metadata()?;
        let fields: Vec<Field> = metadata
            .schema()
            .fields()
            .iter()
            .map(|field| field.as_ref().clone())
            .collect();
        let lookup = Lookup::new(fields.iter().map(Field::name));
        let may_hold = |group: usize, condition: &Expression| {
            let of_input = |(name, kind): &(String, Type)| {
                let name = fields[lookup.find(name)?].name();
                super::decode(|| Ok::<_, String>(bounds(&metadata, group, name, *kind))).ok()?
            };
            condition.may_hold(&condition.inputs.iter().map(of_input).collect::<Vec<_>>())
        };
        let (mut pieces, mut first, mut pruned) = (Vec::new(), 1u64, 0);
        for (index, group) in metadata.metadata().row_groups().iter().enumerate() {
            let rows = group.num_rows().max(0) as u64;
            // Encoded sizes say little of a compressible file's size in memory.
            let row_bytes =
                (group.total_byte_size().max(0) as u64 / rows.max(1)).max(32 + 2 * group.num_columns() as u64);
            let cuts = (rows.saturating_mul(row_bytes) / bytes).clamp(1, super::MAX_SPLITS as u64 + 1);
            let step = rows.div_ceil(cuts).max(1);
            let wanted = conditions.iter().all(|condition| may_hold(index, condition));
            pruned += usize::from(!wanted);
            for start in (0..rows).step_by(step as usize).filter(|_| wanted) {
                let range = start..rows.min(start + step);
                let weight = (range.end - start).saturating_mul(row_bytes);
                pieces.push(Piece {
                    rows: range.end - start,
                    range,
                    group: index,
                    first: first.saturating_add(start),
                    weight,
                });
            }
            first = first.saturating_add(rows);
        }
        Ok(Inspected {
            fields,
            pieces,
            pruned,
            ..Inspected::default()
        })
    }

    fn read(
        &self,
        storage: &Storage,
        super::InputFile { pinned, .. }: &super::InputFile,
        piece: &Piece,
        names: &[&str],
        sink: &mut BatchSink,
    ) -> Result<()> {
        let mut file = ParquetFile::new(storage, pinned);
        let metadata = file.metadata()?;
        let Projection { read: roots, named } = Projection::new(metadata.schema(), names);
        let (mask, group) = (ProjectionMask::roots(metadata.parquet_schema(), roots), piece.group);
        let ranges = file.decode(|| {
            let chunks = metadata.metadata().row_group(group).columns().iter().enumerate();
            let ranges = chunks
                .filter(|&(leaf, _)| mask.leaf_included(leaf))
                .map(|(_, chunk)| chunk.byte_range());
            Ok::<_, ParquetError>(coalesce(
                ranges
                    .map(|(start, length)| start..pinned.size.min(start + length))
                    .collect(),
            ))
        })?;
        if ranges
            .iter()
            .map(|range| range.end.saturating_sub(range.start))
            .sum::<u64>()
            <= PREFETCH_BYTES
        {
            let fetched = ranges
                .into_iter()
                .map(|range| Ok((range.start, storage.read_range(pinned, range)?)));
            file.fetched = Arc::new(fetched.collect::<Result<_>>()?);
        }
        let rows = piece.rows;
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata.clone())
            .with_row_groups(vec![group])
            .with_projection(mask)
            .with_batch_size(batch_rows(names.len()));
        if rows != metadata.metadata().row_group(group).num_rows() as u64 {
            builder = builder
                .with_offset(piece.range.start as usize)
                .with_limit(rows as usize);
        }
        let mut batches = file.decode(|| builder.build())?;
        let mut read = 0;
        while let Some(batch) = file.decode(|| batches.next().transpose())? {
            let column = |place: &Option<usize>| Some(batch.columns().get((*place)?)?.clone().into());
            sink(named.iter().map(column).collect(), batch.num_rows(), &|row| {
                format!("row {}", piece.first + read + row as u64)
            })?;
            read += batch.num_rows() as u64;
        }
        file.decode(|| {
            if read == rows {
                Ok(())
            } else {
                Err(format!("row group {group} gave {read} of {rows} rows"))
            }
        })
    }
}
