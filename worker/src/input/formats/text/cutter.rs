//! Cutting a text file into pieces, between its records.

use std::ops::Range;

use crate::input::formats::Piece;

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

    pub fn finish(self) -> Vec<Piece> {
        self.pieces
    }
}
