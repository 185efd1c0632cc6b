//! Floats with nulls, as every kind of page and encoding holds them.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, Float64Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Encoding;
use parquet::file::metadata::PageIndexPolicy;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};
use policyjob_learn::numeric::hash::mix;
use tempfile::NamedTempFile;

use super::file::ParquetFile;
use super::floats::FloatColumn;
use crate::input::formats::Piece;
use crate::storage::Storage;

const ROWS: usize = 3000;
const PAGE_ROWS: usize = 200;
const BATCH_ROWS: usize = 333;

/// There are stretches of no nulls and of only nulls, each longer than a page, and NaNs that are no nulls.
fn value(row: usize) -> Option<f64> {
    let draw = mix(row as u64);
    let is_null = match row {
        500..1000 => false,
        1000..1500 | 2900.. => true,
        1500..2000 => draw.is_multiple_of(2),
        _ => draw.is_multiple_of(10),
    };
    let number = if row % 97 == 5 { f64::NAN } else { (draw >> 54) as f64 };
    (!is_null).then_some(number)
}

fn writers() -> Vec<WriterPropertiesBuilder> {
    let mut writers = Vec::new();
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        let pages = WriterProperties::builder()
            .set_writer_version(version)
            .set_write_batch_size(PAGE_ROWS)
            .set_data_page_row_count_limit(PAGE_ROWS);
        let no_dictionary = pages.clone().set_dictionary_enabled(false);
        writers.extend([
            pages.clone(),
            // The dictionary is given up part of the way through.
            pages.set_dictionary_page_size_limit(1500),
            no_dictionary.clone().set_encoding(Encoding::PLAIN),
            no_dictionary.set_encoding(Encoding::BYTE_STREAM_SPLIT),
        ]);
    }
    writers
}

fn encoded(batch: &RecordBatch, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn saved(bytes: &[u8]) -> (NamedTempFile, ParquetFile) {
    let saved = NamedTempFile::new().unwrap();
    std::fs::write(&saved, bytes).unwrap();
    let storage = Storage::default();
    let pinned = storage.pin(saved.path().to_str().unwrap()).unwrap().unwrap();
    (saved, ParquetFile::new(&storage, &pinned))
}

fn piece(range: Range<u64>) -> Piece {
    Piece {
        row_group: 0,
        first_row: range.start,
        rows: range.end - range.start,
        memory_bytes: 0,
        range,
    }
}

fn assert_reads_from(first_row: usize, file: &ParquetFile, footer: &ArrowReaderMetadata, written: &RecordBatch) {
    let piece = piece(first_row as u64..ROWS as u64);
    for (leaf, expected) in written.columns().iter().enumerate() {
        let mut column = FloatColumn::open(file, footer, leaf, &piece).unwrap().unwrap();
        for start in (first_row..ROWS).step_by(BATCH_ROWS) {
            let rows = BATCH_ROWS.min(ROWS - start);
            assert_eq!(&column.read(rows).unwrap(), &expected.slice(start, rows), "at {start}");
        }
        assert!(column.read(1).is_err());
    }
}

#[test]
fn floats_with_nulls_are_read_as_they_were_written_from_any_row_on() {
    let singles: Float32Array = (0..ROWS).map(|row| value(row).map(|value| value as f32)).collect();
    let doubles: Float64Array = (0..ROWS).map(value).collect();
    let columns: [(&str, ArrayRef); 2] = [("single", Arc::new(singles)), ("double", Arc::new(doubles))];
    let written = RecordBatch::try_from_iter(columns).unwrap();

    for properties in writers() {
        let (_saved, file) = saved(&encoded(&written, properties));
        for index in [PageIndexPolicy::Skip, PageIndexPolicy::Required] {
            let options = ArrowReaderOptions::new().with_offset_index_policy(index);
            let footer = ArrowReaderMetadata::load(&file, options).unwrap();
            for first_row in [0, 1, PAGE_ROWS, 777, 1200, 1999, ROWS - 1] {
                assert_reads_from(first_row, &file, &footer, &written);
            }
        }
    }
}

#[test]
fn a_page_whose_levels_promise_more_values_than_it_has_is_refused() {
    /// One packed run, in which the second and the fifth row are null.
    const LEVELS: [u8; 2] = [0x03, 0b1110_1101];

    let floats: Float32Array = (0..8).map(|row| (row != 1 && row != 4).then_some(row as f32)).collect();
    let written = RecordBatch::try_from_iter([("x", Arc::new(floats) as ArrayRef)]).unwrap();
    // In the first version nothing tells a dictionary's last keys from their padding.
    for properties in writers().into_iter().skip(2) {
        let mut bytes = encoded(&written, properties);
        let start = bytes.windows(2).position(|pair| pair == LEVELS).unwrap();
        bytes[start + 1] |= 0b10;

        let (_saved, file) = saved(&bytes);
        let footer = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()).unwrap();
        let mut column = FloatColumn::open(&file, &footer, 0, &piece(0..8)).unwrap().unwrap();
        let error = column.read(8).unwrap_err().to_string();
        assert!(error.contains("it is damaged: a page has fewer values"), "{error}");
    }
}
