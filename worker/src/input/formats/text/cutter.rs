//! Cutting a text file into pieces, between its records.

use std::ops::Range;

use crate::input::formats::Piece;

/// A task must pass over all that lies before its piece of a stream, so such a file has few pieces.
const MAX_STREAM_PIECES: usize = 64;

/// How a piece of a text is reached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TextAccess {
    /// Its range is fetched directly.
    Ranges,
    /// The file is decompressed or decoded from its start.
    Stream,
}

pub struct PieceCutter {
    piece_bytes: u64,
    pieces: Vec<Piece>,
    pub rows: u64,
}

impl PieceCutter {
    pub fn new(piece_bytes: u64) -> Self {
        Self {
            piece_bytes,
            pieces: Vec::new(),
            rows: 0,
        }
    }

    /// Takes a record's bytes, and the line on which they start.
    pub fn add(&mut self, record: Range<u64>, line: u64) {
        self.rows += 1;
        match self.pieces.last_mut() {
            Some(piece) if piece.memory_bytes < self.piece_bytes => {
                piece.range.end = record.end;
                piece.rows += 1;
                piece.memory_bytes = record.end - piece.range.start;
            }
            _ => self.pieces.push(Piece {
                memory_bytes: record.end - record.start,
                range: record,
                row_group: 0,
                first_row: line,
                rows: 1,
            }),
        }
    }

    pub fn finish(self, access: TextAccess) -> Vec<Piece> {
        if access == TextAccess::Ranges {
            return self.pieces;
        }
        let together = self.pieces.len().div_ceil(MAX_STREAM_PIECES).max(1);
        let runs = self.pieces.chunks(together);
        runs.filter_map(|run| run.iter().cloned().reduce(join)).collect()
    }
}

fn join(first: Piece, next: Piece) -> Piece {
    Piece {
        range: first.range.start..next.range.end,
        rows: first.rows + next.rows,
        memory_bytes: first.memory_bytes + next.memory_bytes,
        ..first
    }
}
