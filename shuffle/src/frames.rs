//! Blocks as Arrow Flight carries them: record batches in which a row is a chunk of a block.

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

/// The descriptor of a put.
#[derive(Serialize, Deserialize)]
pub struct Put {
    pub scope: String,
    pub attempt: AttemptId,
    /// Tells a whole upload from one that was cut off.
    pub bytes: u64,
}

/// The ticket of a get. Chunks come back numbered by their block's place in `blocks`.
#[derive(Serialize, Deserialize)]
pub struct Get {
    pub scope: String,
    pub blocks: Vec<ShardId>,
}

/// A block's number and some of its bytes.
pub type Frame = (u32, Bytes);

/// A block's chunks; an empty block has one.
pub fn cut(index: u32, block: Bytes) -> impl Iterator<Item = Frame> {
    (0..block.len().max(1))
        .step_by(CHUNK_BYTES)
        .map(move |start| (index, block.slice(start..block.len().min(start + CHUNK_BYTES))))
}

pub fn join(mut chunks: Vec<Bytes>) -> Bytes {
    if chunks.len() == 1 {
        chunks.swap_remove(0)
    } else {
        chunks.concat().into()
    }
}

pub fn encode(
    descriptor: Option<FlightDescriptor>,
    mut chunks: impl Iterator<Item = Result<Frame, ShuffleError>> + Send + 'static,
) -> impl Stream<Item = Result<FlightData, Status>> + Send {
    let mut next_batch = move || -> Result<Option<RecordBatch>, FlightError> {
        let (mut blocks, mut data, mut bytes) = (Vec::new(), Vec::new(), 0);
        while bytes < CHUNK_BYTES
            && let Some((block, chunk)) = chunks.next().transpose().map_err(Status::from)?
        {
            bytes += chunk.len() + 8;
            blocks.push(block);
            data.push(chunk);
        }
        let columns: [(_, ArrayRef); 2] = [
            ("block", Arc::new(UInt32Array::from(blocks))),
            ("data", Arc::new(BinaryArray::from_iter_values(&data))),
        ];
        Ok((bytes > 0).then(|| RecordBatch::try_from_iter(columns)).transpose()?)
    };
    let batches = futures::stream::iter(std::iter::from_fn(move || next_batch().transpose()));
    FlightDataEncoderBuilder::new()
        .with_flight_descriptor(descriptor)
        .with_max_flight_data_size(3 * CHUNK_BYTES)
        .build(batches)
        .map_err(Status::from)
}

/// Hands `take` each chunk of a stream.
pub async fn decode(
    messages: impl Stream<Item = Result<FlightData, Status>> + Send + 'static,
    mut take: impl FnMut(Frame) -> Result<(), ShuffleError>,
) -> Result<(), Status> {
    let mut batches = FlightRecordBatchStream::new_from_flight_data(messages.map_err(FlightError::from));
    while let Some(batch) = batches.try_next().await? {
        let columns = || {
            Some((
                batch.columns().first()?.as_primitive_opt::<UInt32Type>()?,
                batch.columns().get(1)?.as_binary_opt::<i32>()?,
            ))
        };
        let (blocks, data) =
            columns().ok_or_else(|| Status::invalid_argument("a batch must hold block numbers and data"))?;
        for (&block, chunk) in blocks.values().iter().zip(data) {
            take((block, Bytes::copy_from_slice(chunk.unwrap_or_default())))?;
        }
    }
    Ok(())
}

impl From<ShuffleError> for Status {
    fn from(error: ShuffleError) -> Self {
        let code = match error {
            ShuffleError::Missing(_) => Code::NotFound,
            ShuffleError::JobFull(_) | ShuffleError::NodeFull => Code::ResourceExhausted,
            ShuffleError::Refused(_) => Code::PermissionDenied,
            ShuffleError::Unavailable(_) => Code::Unavailable,
        };
        Self::with_details(code, error.to_string(), wire::encode(&error).unwrap_or_default().into())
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
