//! A batch's bins, one column for each feature, each padded to whole tiles.

use std::collections::BTreeMap;
use std::ops::Range;

/// Rows that pass through the trees together.
pub(crate) const TILE: usize = 256;

const CACHE_LINE_BYTES: usize = 64;

/// The side of the squares in which a matrix is transposed: a row of one is a `u64`.
const SQUARE: usize = 8;

/// The rounds that transpose a square: the side of the sub-squares that swap, and the bytes of a word that lie in the
/// left one of each pair.
const SWAP_ROUNDS: [(usize, u64); 3] = [
    (1, 0x00ff_00ff_00ff_00ff),
    (2, 0x0000_ffff_0000_ffff),
    (4, 0x0000_0000_ffff_ffff),
];

/// The bins of [`TILE`] rows.
#[derive(Clone, Copy)]
pub(crate) struct Tile<'a> {
    pub bytes: &'a [u8],
    /// The distance from one feature's bins to the next one's.
    pub(crate) stride: usize,
}

#[derive(Clone, Debug)]
pub struct BinMatrix {
    features: usize,
    rows: usize,
    stride: usize,
    bytes: Vec<u8>,
    /// For the features whose levels are not their bins, if they are needed.
    levels: BTreeMap<usize, Vec<u32>>,
}

/// A matrix's bytes, and the distance between its rows.
struct Strided<Bytes> {
    bytes: Bytes,
    stride: usize,
}

/// Transposes the square whose first byte is at `row` and `column` of `from`.
#[inline]
fn transpose_square(from: &Strided<&[u8]>, to: &mut Strided<&mut [u8]>, row: usize, column: usize) {
    let mut words: [u64; SQUARE] = std::array::from_fn(|index| {
        let bytes = &from.bytes[(row + index) * from.stride + column..];
        u64::from_le_bytes(bytes.first_chunk().copied().unwrap_or_default())
    });

    // In each two by two sub-squares, the upper right one changes places with the lower left one.
    for (side, left_bytes) in SWAP_ROUNDS {
        let shift = side * u8::BITS as usize;
        for upper in (0..SQUARE).filter(|index| index & side == 0) {
            let lower = upper + side;
            let difference = ((words[upper] >> shift) ^ words[lower]) & left_bytes;
            words[upper] ^= difference << shift;
            words[lower] ^= difference;
        }
    }

    for (index, word) in words.into_iter().enumerate() {
        to.bytes[(column + index) * to.stride + row..][..SQUARE].copy_from_slice(&word.to_le_bytes());
    }
}

/// Writes the columns of `from`, which has so many `rows` and `columns`, as the rows of `to`.
fn transpose(from: Strided<&[u8]>, mut to: Strided<&mut [u8]>, rows: usize, columns: usize) {
    let rows_in_squares = rows / SQUARE * SQUARE;
    let columns_in_squares = columns / SQUARE * SQUARE;

    // Along the longer side on the outside, so that the shorter stays in the cache.
    if rows >= columns {
        for row in (0..rows_in_squares).step_by(SQUARE) {
            for column in (0..columns_in_squares).step_by(SQUARE) {
                transpose_square(&from, &mut to, row, column);
            }
        }
    } else {
        for column in (0..columns_in_squares).step_by(SQUARE) {
            for row in (0..rows_in_squares).step_by(SQUARE) {
                transpose_square(&from, &mut to, row, column);
            }
        }
    }

    // The right and lower edges, which fill no square.
    for row in 0..rows {
        let first_column = if row < rows_in_squares { columns_in_squares } else { 0 };
        for column in first_column..columns {
            to.bytes[column * to.stride + row] = from.bytes[row * from.stride + column];
        }
    }
}

impl BinMatrix {
    pub fn new(features: usize, rows: usize) -> Self {
        // The extra cache line keeps the columns of one tile from competing for the same cache sets.
        let stride = rows.next_multiple_of(TILE) + CACHE_LINE_BYTES;
        Self {
            features,
            rows,
            stride,
            bytes: vec![0; features * stride],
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
            bytes: &mut bins.bytes[..],
            stride: bins.stride,
        };
        transpose(from, to, bins.rows, features);
        bins
    }

    /// Each row's bins, one row after another.
    pub fn to_rows(&self) -> Vec<u8> {
        let mut by_row = vec![0; self.rows * self.features];
        let from = Strided {
            bytes: &self.bytes[..],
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
        &self.bytes[feature * self.stride..][..self.rows]
    }

    pub fn column_mut(&mut self, feature: usize) -> &mut [u8] {
        &mut self.bytes[feature * self.stride..][..self.rows]
    }

    pub fn set_levels(&mut self, feature: usize, levels: Vec<u32>) {
        self.levels.insert(feature, levels);
    }

    /// Hands `take` each of some rows, with its level of a feature.
    #[inline]
    pub(crate) fn for_each_level(&self, feature: usize, rows: Range<usize>, mut take: impl FnMut(usize, usize)) {
        if let Some(levels) = self.levels.get(&feature) {
            for (row, &level) in rows.clone().zip(&levels[rows]) {
                take(row, level as usize);
            }
        } else {
            for (row, &bin) in rows.clone().zip(&self.column(feature)[rows]) {
                take(row, bin.into());
            }
        }
    }

    /// Each tile. The last may end in padding.
    pub(crate) fn tiles(&self) -> impl Iterator<Item = Tile<'_>> {
        (0..self.rows).step_by(TILE).map(|start| Tile {
            bytes: &self.bytes[start..],
            stride: self.stride,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_become_columns_and_rows_again() {
        for (features, rows) in [(1, 5), (8, 8), (19, 27), (35, 9), (3, 0)] {
            let by_row: Vec<u8> = (0..features * rows).map(|place| (place * 7) as u8).collect();
            let bins = BinMatrix::from_rows(features, &by_row);
            for feature in 0..features {
                let expected = by_row.iter().skip(feature).step_by(features);
                assert!(bins.column(feature).iter().eq(expected));
            }
            assert_eq!(bins.to_rows(), by_row);
        }
    }
}
