//! A batch's bins, one column for each feature, each padded to whole tiles.

use std::collections::BTreeMap;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16};

/// Rows that pass through the trees together.
pub(crate) const TILE: usize = 256;

const CACHE_LINE_BYTES: usize = 64;

/// The side of the squares in which a matrix is transposed: a row of one is a vector.
const SQUARE: usize = 16;

/// A byte for each row of a tile.
pub(crate) type TileBytes = [u8; TILE];

/// The bins of [`TILE`] rows.
#[derive(Clone, Copy)]
pub(crate) struct Tile<'a> {
    bytes: &'a [u8],
    /// The distance from one feature's bins to the next one's.
    stride: u32,
}

impl<'a> Tile<'a> {
    #[inline(always)]
    pub fn column(self, feature: u16) -> &'a TileBytes {
        let start = usize::from(feature) * self.stride as usize;
        let (tiles, _) = self.bytes[start..start + TILE].as_chunks();
        &tiles[0]
    }
}

#[derive(Clone, Debug)]
pub struct BinMatrix {
    features: usize,
    rows: usize,
    stride: usize,
    bytes: Vec<u8>,
    /// Where the first column starts, which is at a cache line so that no vector lies in two.
    first: usize,
    /// For the features whose levels are not their bins, if they are needed.
    levels: BTreeMap<usize, Vec<u32>>,
}

/// A matrix's bytes, and the distance between its rows.
struct Strided<Bytes> {
    bytes: Bytes,
    stride: usize,
}

/// Transposes the square whose first byte is at `row` and `column` of `from`.
#[inline(always)]
fn transpose_square<S: Simd>(simd: S, from: &Strided<&[u8]>, to: &mut Strided<&mut [u8]>, row: usize, column: usize) {
    let mut lines = [u8x16::splat(simd, 0); SQUARE];
    for (index, line) in lines.iter_mut().enumerate() {
        *line = u8x16::from_slice(simd, &from.bytes[(row + index) * from.stride + column..][..SQUARE]);
    }

    // A perfect shuffle rotates the bits of each byte's place by one, so a few exchange its row and its column.
    for _ in 0..SQUARE.ilog2() {
        let before = lines;
        for index in 0..SQUARE / 2 {
            (lines[2 * index], lines[2 * index + 1]) = before[index].interleave(before[index + SQUARE / 2]);
        }
    }

    for (index, line) in lines.iter().enumerate() {
        line.store_slice(&mut to.bytes[(column + index) * to.stride + row..][..SQUARE]);
    }
}

/// Where squares start, to cover a length that holds at least one. The last may overlap the one before it.
fn square_starts(length: usize) -> impl Iterator<Item = usize> {
    (0..length).step_by(SQUARE).map(move |start| start.min(length - SQUARE))
}

#[inline(always)]
fn transpose_squares<S: Simd>(simd: S, from: Strided<&[u8]>, mut to: Strided<&mut [u8]>, rows: usize, columns: usize) {
    // Along the longer side on the outside, so that the shorter stays in the cache.
    for along in square_starts(rows.max(columns)) {
        for across in square_starts(rows.min(columns)) {
            let (row, column) = if rows >= columns {
                (along, across)
            } else {
                (across, along)
            };
            transpose_square(simd, &from, &mut to, row, column);
        }
    }
}

/// Writes the columns of `from`, which has so many `rows` and `columns`, as the rows of `to`.
fn transpose(from: Strided<&[u8]>, to: Strided<&mut [u8]>, rows: usize, columns: usize) {
    if rows.min(columns) >= SQUARE {
        return dispatch!(Level::new(), simd => transpose_squares(simd, from, to, rows, columns));
    }
    for row in 0..rows {
        for column in 0..columns {
            to.bytes[column * to.stride + row] = from.bytes[row * from.stride + column];
        }
    }
}

impl BinMatrix {
    pub fn new(features: usize, rows: usize) -> Self {
        // The extra cache line keeps the columns of one tile from competing for the same cache sets.
        let stride = rows.next_multiple_of(TILE) + CACHE_LINE_BYTES;
        let bytes = vec![0; features * stride + CACHE_LINE_BYTES];
        Self {
            features,
            rows,
            stride,
            first: bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE_BYTES,
            bytes,
            levels: BTreeMap::new(),
        }
    }

    /// From each row's bins, one row after another.
    pub(crate) fn from_rows(features: usize, by_row: &[u8]) -> Self {
        let mut bins = Self::new(features, by_row.len() / features);
        let from = Strided {
            bytes: by_row,
            stride: features,
        };
        let to = Strided {
            bytes: &mut bins.bytes[bins.first..],
            stride: bins.stride,
        };
        transpose(from, to, bins.rows, features);
        bins
    }

    /// Each row's bins, one row after another.
    pub fn to_rows(&self) -> Vec<u8> {
        let mut by_row = vec![0; self.rows * self.features];
        let from = Strided {
            bytes: &self.bytes[self.first..],
            stride: self.stride,
        };
        let to = Strided {
            bytes: &mut by_row[..],
            stride: self.features,
        };
        transpose(from, to, self.features, self.rows);
        by_row
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.levels.len() * self.rows * size_of::<u32>()
    }

    pub fn column(&self, feature: usize) -> &[u8] {
        &self.bytes[self.first + feature * self.stride..][..self.rows]
    }

    pub fn column_mut(&mut self, feature: usize) -> &mut [u8] {
        &mut self.bytes[self.first + feature * self.stride..][..self.rows]
    }

    /// Adds each row to the total of its bin of a feature.
    pub fn count_bins(&self, feature: usize, totals: &mut [u64]) {
        // Bins are loaded a word at a time, so that they need not wait for the adds.
        let (words, rest) = self.column(feature).as_chunks();
        for &word in words {
            let word = u64::from_le_bytes(word);
            for shift in (0..u64::BITS).step_by(u8::BITS as usize) {
                totals[usize::from((word >> shift) as u8)] += 1;
            }
        }
        for &bin in rest {
            totals[usize::from(bin)] += 1;
        }
    }

    pub fn set_levels(&mut self, feature: usize, levels: Vec<u32>) {
        self.levels.insert(feature, levels);
    }

    /// Makes `levels` those of a feature in some rows.
    pub(crate) fn levels_into(&self, feature: usize, rows: Range<usize>, levels: &mut Vec<u32>) {
        levels.clear();
        match self.levels.get(&feature) {
            Some(own) => levels.extend_from_slice(&own[rows]),
            None => levels.extend(self.column(feature)[rows].iter().map(|&bin| u32::from(bin))),
        }
    }

    pub(crate) fn level(&self, feature: usize, row: usize) -> usize {
        match self.levels.get(&feature) {
            Some(own) => own[row] as usize,
            None => self.column(feature)[row].into(),
        }
    }

    /// Each tile. The last may end in padding.
    pub(crate) fn tiles(&self) -> impl Iterator<Item = Tile<'_>> {
        (0..self.rows).step_by(TILE).map(|start| Tile {
            bytes: &self.bytes[self.first + start..],
            stride: self.stride as u32,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_become_columns_and_rows_again() {
        for (features, rows) in [(1, 5), (16, 16), (19, 27), (35, 17), (35, 9), (3, 0)] {
            let by_row: Vec<u8> = (0..features * rows).map(|place| (place * 7 % 251) as u8).collect();
            let bins = BinMatrix::from_rows(features, &by_row);
            for feature in 0..features {
                let expected = by_row.iter().skip(feature).step_by(features);
                assert!(bins.column(feature).iter().eq(expected));
            }
            assert_eq!(bins.to_rows(), by_row);
        }
    }
}
