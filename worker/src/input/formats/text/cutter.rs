//! Cutting a text file into pieces, between its records.
//!
//! A piece has the records that end between two multiples of its size. So the pieces are the same whether a file is
//! scanned from its start or in stretches.

use std::ops::Range;

use crate::input::formats::Piece;

pub struct PieceCutter {
    piece_bytes: u64,
    /// Where in the file the scanned text starts.
    start: u64,
    pieces: Vec<Piece>,
    pub rows: u64,
}

impl PieceCutter {
    pub fn new(piece_bytes: u64, start: u64) -> Self {
        Self {
            piece_bytes,
            start,
            pieces: Vec::new(),
            rows: 0,
        }
    }

    /// Takes a record's bytes in the scanned text, and the line on which they start.
    #[inline]
    pub fn add(&mut self, record: Range<u64>, line: u64) {
        self.append(Piece {
            range: self.start + record.start..self.start + record.end,
            row_group: 0,
            first_row: line,
            rows: 1,
            memory_bytes: 0,
        });
    }

    /// Takes the next records, which lie in one piece.
    #[inline]
    pub fn append(&mut self, records: Piece) {
        self.rows += records.rows;
        match self.pieces.last_mut() {
            Some(piece) if records.range.end <= piece.range.end.next_multiple_of(self.piece_bytes) => {
                piece.range.end = records.range.end;
                piece.rows += records.rows;
            }
            _ => self.pieces.push(records),
        }
    }

    pub fn finish(mut self) -> Vec<Piece> {
        let mut last_end = self.start;
        for piece in &mut self.pieces {
            piece.memory_bytes = piece.range.end - last_end;
            last_end = piece.range.end;
        }
        self.pieces
    }
}
