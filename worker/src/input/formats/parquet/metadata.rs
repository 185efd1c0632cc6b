//! A Parquet file's footer, mended where some writers leave it misleading.

use std::sync::Arc;

use arrow_schema::{DataType, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::TypePtr;
use policyjob_protocol::failure::Result;

use super::file::ParquetFile;
use crate::input::formats::owned_fields;

pub fn read(file: &ParquetFile) -> Result<ArrowReaderMetadata> {
    let metadata = file.decode(|| {
        let stored = ParquetMetaDataReader::new().parse_and_finish(file)?;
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
    ParquetMetaData::new(footer, stored.into_builder().take_row_groups())
}

/// If the file has the old 96-bit times, a schema that reads them in microseconds.
///
/// Nanoseconds would wrap around after the year 2262.
fn schema_for_int96(metadata: &ArrowReaderMetadata) -> Option<Schema> {
    let is_int96 = |column: &TypePtr| column.is_primitive() && column.get_physical_type() == PhysicalType::INT96;
    let columns = metadata.parquet_schema().root_schema().get_fields();
    if !columns.iter().any(is_int96) {
        return None;
    }

    let mut fields = owned_fields(metadata.schema());
    for (field, column) in fields.iter_mut().zip(columns) {
        if let DataType::Timestamp(_, zone) = field.data_type()
            && is_int96(column)
        {
            field.set_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()));
        }
    }
    Some(Schema::new(fields))
}
