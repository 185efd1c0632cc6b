//! Arrow columns inside a work file or a shard.

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use policyjob_protocol::failure::{Failure, Result};

pub(crate) fn write(batch: &RecordBatch) -> Result<Vec<u8>> {
    // A slice's arrays hold the buffers of the whole batch, which it needs no room for.
    let sizes = batch
        .columns()
        .iter()
        .map(|column| column.to_data().get_slice_memory_size());
    let bytes = Vec::with_capacity(sizes.flatten().sum());
    let mut writer = StreamWriter::try_new(bytes, batch.schema_ref()).map_err(Failure::bug)?;
    writer.write(batch).map_err(Failure::bug)?;
    writer.into_inner().map_err(Failure::bug)
}

pub(crate) fn read(bytes: &[u8]) -> Result<RecordBatch> {
    let batch = StreamReader::try_new(bytes, None).map_err(Failure::bug)?.next();
    let batch = batch.ok_or_else(|| Failure::bug("a stored batch is empty"))?;
    batch.map_err(Failure::bug)
}
