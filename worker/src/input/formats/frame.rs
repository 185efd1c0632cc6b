//! A data frame in this process's memory.

use std::sync::Arc;

use policyjob_protocol::failure::Result;
use policyjob_protocol::input::InputFormat;

use super::{
    BatchSink, CELL_BYTES, FileFormat, FormatReader, InspectRequest, InspectedFile, Piece, ROW_OVERHEAD_BYTES,
    ReadRequest, owned_fields,
};
use crate::input::cells::Cells;
use crate::input::schema::lookup::Projection;
use crate::storage::{DataFrame, FrameSlice, Pinned, frame_at};

fn open(file: &Pinned) -> Result<Arc<DataFrame>> {
    frame_at(&file.address).ok_or_else(|| file.changed())
}

/// Hands `sink` the projected columns of a slice.
pub(crate) fn read_slice(slice: FrameSlice, projection: &Projection, sink: &mut BatchSink) -> Result<()> {
    let cells = |place: usize| {
        let index = projection.in_file[place];
        let array = slice.batch.column(index).slice(slice.offset, slice.rows);
        Cells {
            has_loose_type: true,
            ..Cells::from_arrow(slice.batch.schema_ref().field(index), array)
        }
    };
    let columns = projection.by_name.iter().map(|place| place.map(cells)).collect();
    sink(columns, slice.rows, &|row| format!("row {}", slice.first_row + row + 1))
}

pub(crate) struct FrameReader;

impl FormatReader for FrameReader {
    fn recognises(&self, request: InspectRequest, _magic: &[u8]) -> Result<bool> {
        Ok(frame_at(&request.file.address).is_some())
    }

    fn inspect(&self, request: InspectRequest) -> Result<InspectedFile> {
        let frame = open(request.file)?;
        let rows = frame.rows() as u64;
        let row_bytes = ROW_OVERHEAD_BYTES + CELL_BYTES * frame.schema().fields().len() as u64;
        let piece_rows = (request.piece_bytes / row_bytes).max(1);
        let piece = |start: u64| {
            let end = rows.min(start + piece_rows);
            Piece {
                range: start..end,
                row_group: 0,
                first_row: start + 1,
                rows: end - start,
                memory_bytes: (end - start) * row_bytes,
            }
        };
        Ok(InspectedFile {
            format: FileFormat::of(InputFormat::Frame),
            fields: owned_fields(frame.schema()),
            pieces: (0..rows).step_by(piece_rows as usize).map(piece).collect(),
            ..InspectedFile::default()
        })
    }

    fn read(&self, request: ReadRequest, sink: &mut BatchSink) -> Result<()> {
        let frame = open(request.file)?;
        let projection = Projection::new(frame.schema(), request.names);
        let rows = request.piece.range.start as usize..request.piece.range.end as usize;
        frame
            .slices(rows, request.batch_rows())
            .try_for_each(|slice| read_slice(slice, &projection, sink))
    }
}
