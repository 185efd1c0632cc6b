//! A Parquet file's footer, mended where some writers leave it misleading.

use std::sync::Arc;

use arrow_schema::{DataType, Schema, TimeUnit};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::{FileMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::TypePtr;
use policyjob_protocol::failure::Result;

use super::file::ParquetFile;
use crate::input::formats::cache::FileAccess;
use crate::input::formats::owned_fields;

/// The footer with the places of the pages, if the file has those and they can be read.
struct IndexedFooter(Option<ArrowReaderMetadata>);

/// A file's footer. With `wants_pages`, it says where each page lies, if it can.
pub(super) fn cached(access: FileAccess, wants_pages: bool) -> Result<ArrowReaderMetadata> {
    let file = ParquetFile::new(access.storage, access.file);
    if wants_pages {
        let indexed = access.cached(|| Ok(IndexedFooter(read(&file, PageIndexPolicy::Optional).ok())))?;
        if let Some(metadata) = &indexed.0 {
            return Ok(metadata.clone());
        }
    }
    let metadata = access.cached(|| read(&file, PageIndexPolicy::Skip))?;
    Ok(ArrowReaderMetadata::clone(&metadata))
}

fn read(file: &ParquetFile, pages: PageIndexPolicy) -> Result<ArrowReaderMetadata> {
    let metadata = file.decode(|| {
        let stored = ParquetMetaDataReader::new()
            .with_offset_index_policy(pages)
            .parse_and_finish(file)?;
        ArrowReaderMetadata::try_new(Arc::new(with_rows_counted(stored)), ArrowReaderOptions::new())
    })?;

    let Some(schema) = schema_for_int96(&metadata) else {
        return Ok(metadata);
    };
    let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
    file.decode(|| ArrowReaderMetadata::try_new(metadata.metadata().clone(), options))
}

/// Some writers leave the file's count of rows at zero, and the reader would then give none.
fn with_rows_counted(stored: ParquetMetaData) -> ParquetMetaData {
    let group_rows = stored.row_groups().iter().map(|group| group.num_rows());
    let rows = group_rows.fold(0, i64::saturating_add);

    let footer = stored.file_metadata();
    let footer = FileMetaData::new(
        footer.version(),
        rows,
        footer.created_by().map(String::from),
        footer.key_value_metadata().cloned(),
        footer.schema_descr_ptr(),
        footer.column_orders().cloned(),
    );
    let mut stored = stored.into_builder();
    let counted = ParquetMetaData::new(footer, stored.take_row_groups());
    counted.into_builder().set_page_index(stored.take_page_index()).build()
}

/// If the file has the old 96-bit times, a schema that reads them in microseconds.
///
/// Nanoseconds would wrap around after the year 2262. The times are in UTC, unless the writer stored other types.
fn schema_for_int96(metadata: &ArrowReaderMetadata) -> Option<Schema> {
    let is_int96 = |column: &TypePtr| column.is_primitive() && column.get_physical_type() == PhysicalType::INT96;
    let columns = metadata.parquet_schema().root_schema().get_fields();
    if !columns.iter().any(is_int96) {
        return None;
    }

    let mut stored_keys = metadata
        .metadata()
        .file_metadata()
        .key_value_metadata()
        .into_iter()
        .flatten();
    let has_stored_types = stored_keys.any(|entry| entry.key == ARROW_SCHEMA_META_KEY);

    let mut fields = owned_fields(metadata.schema());
    for (field, column) in fields.iter_mut().zip(columns) {
        if let DataType::Timestamp(_, zone) = field.data_type()
            && is_int96(column)
        {
            let zone = if has_stored_types {
                zone.clone()
            } else {
                Some("UTC".into())
            };
            field.set_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone));
        }
    }
    Some(Schema::new(fields))
}
