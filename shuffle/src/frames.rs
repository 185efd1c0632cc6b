//! Shards as Arrow Flight carries them: record batches in which a row is a chunk of a shard.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{ArrayRef, BinaryArray, RecordBatch, UInt32Array};
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::{FlightData, FlightDescriptor};
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use policyjob_protocol::id::AttemptId;
use policyjob_protocol::wire;
use serde::{Deserialize, Serialize};
use tonic::{Code, Status};

use crate::{ShardId, ShuffleError};

/// The size of a chunk, and about that of a batch. It keeps messages well below gRPC's limit of 4 MiB.
const CHUNK_BYTES: usize = 1 << 20;

/// The size past which Flight's encoder would cut a batch up. A batch ends with the chunk that fills it, so none does.
const MAX_MESSAGE_BYTES: usize = 3 * CHUNK_BYTES;

/// What a row takes beside its chunk: the shard's number and the chunk's offset.
const ROW_OVERHEAD_BYTES: usize = 8;

/// The descriptor of a put.
#[derive(Serialize, Deserialize)]
pub(crate) struct PutDescriptor {
    pub scope: String,
    pub attempt: AttemptId,
    /// Tells a whole upload from one that was cut off.
    pub bytes: u64,
}

/// The ticket of a get. Chunks come back numbered by their shard's place in `shards`.
#[derive(Serialize, Deserialize)]
pub(crate) struct GetTicket {
    pub scope: String,
    pub shards: Vec<ShardId>,
}

/// A shard's number and some of its bytes.
pub(crate) struct Frame {
    pub shard: u32,
    pub chunk: Bytes,
}

/// A shard's frames; an empty shard has one.
pub(crate) fn cut(shard: u32, bytes: Bytes) -> impl Iterator<Item = Frame> {
    let starts = (0..bytes.len().max(1)).step_by(CHUNK_BYTES);
    starts.map(move |start| {
        let end = bytes.len().min(start + CHUNK_BYTES);
        let chunk = bytes.slice(start..end);
        Frame { shard, chunk }
    })
}

/// A shard from its chunks. One that has a single chunk is not copied.
pub fn join(mut chunks: Vec<Bytes>) -> Bytes {
    if chunks.len() == 1 {
        chunks.swap_remove(0)
    } else {
        chunks.concat().into()
    }
}

pub fn encode(
    descriptor: Option<FlightDescriptor>,
    mut frames: impl Iterator<Item = Result<Frame, ShuffleError>> + Send + 'static,
) -> impl Stream<Item = Result<FlightData, Status>> + Send {
    let batches = std::iter::from_fn(move || next_batch(&mut frames).transpose());
    FlightDataEncoderBuilder::new()
        .with_flight_descriptor(descriptor)
        .with_max_flight_data_size(MAX_MESSAGE_BYTES)
        .build(futures::stream::iter(batches))
        .map_err(Status::from)
}

/// Takes frames until they fill a batch. None if there are no more.
fn next_batch(
    frames: &mut impl Iterator<Item = Result<Frame, ShuffleError>>,
) -> Result<Option<RecordBatch>, FlightError> {
    let mut shards = Vec::new();
    let mut chunks = Vec::new();
    let mut bytes = 0;
    while bytes < CHUNK_BYTES
        && let Some(frame) = frames.next()
    {
        let frame = frame.map_err(Status::from)?;
        bytes += frame.chunk.len() + ROW_OVERHEAD_BYTES;
        shards.push(frame.shard);
        chunks.push(frame.chunk);
    }
    if shards.is_empty() {
        return Ok(None);
    }

    let shards: ArrayRef = Arc::new(UInt32Array::from(shards));
    let chunks: ArrayRef = Arc::new(BinaryArray::from_iter_values(&chunks));
    let batch = RecordBatch::try_from_iter([("shard", shards), ("data", chunks)])?;
    Ok(Some(batch))
}

/// Hands `take` each frame of a stream.
pub async fn decode(
    messages: impl Stream<Item = Result<FlightData, Status>> + Send + 'static,
    mut take: impl FnMut(Frame) -> Result<(), ShuffleError>,
) -> Result<(), Status> {
    let mut batches = FlightRecordBatchStream::new_from_flight_data(messages.map_err(FlightError::from));
    while let Some(batch) = batches.try_next().await? {
        if let [shards, chunks, ..] = batch.columns()
            && let Some(shards) = shards.as_primitive_opt::<UInt32Type>()
            && let Some(chunks) = chunks.as_binary_opt::<i32>()
        {
            for (&shard, chunk) in shards.values().iter().zip(chunks) {
                let chunk = Bytes::copy_from_slice(chunk.unwrap_or_default());
                take(Frame { shard, chunk })?;
            }
        } else {
            return Err(Status::invalid_argument("a batch must hold block numbers and data"));
        }
    }
    Ok(())
}

/// The status carries the error itself in its details, so that the client gets it back whole.
impl From<ShuffleError> for Status {
    fn from(error: ShuffleError) -> Self {
        let code = match error {
            ShuffleError::Missing(_) => Code::NotFound,
            ShuffleError::JobFull(_) | ShuffleError::NamespaceFull(_) | ShuffleError::NodeFull => {
                Code::ResourceExhausted
            }
            ShuffleError::Refused(_) => Code::PermissionDenied,
            ShuffleError::Unavailable(_) => Code::Unavailable,
        };
        let details = wire::encode(&error).unwrap_or_default();
        Self::with_details(code, error.to_string(), details.into())
    }
}

impl From<Status> for ShuffleError {
    fn from(status: Status) -> Self {
        wire::decode(status.details()).unwrap_or_else(|_| match status.code() {
            Code::Unauthenticated => Self::Refused(status.message().into()),
            _ => Self::Unavailable(status.message().into()),
        })
    }
}
