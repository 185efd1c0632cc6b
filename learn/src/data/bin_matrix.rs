//! A batch's bins, one column for each feature, each padded to whole tiles.

/// Rows that pass through the trees together.
pub(crate) const TILE: usize = 256;

/// The bins of [`TILE`] rows.
#[derive(Clone, Copy)]
pub(crate) struct Tile<'a> {
    pub bytes: &'a [u8],
    pub stride: usize,
}

#[derive(Clone, Debug)]
pub struct BinMatrix {
    features: usize,
    rows: usize,
    stride: usize,
    bytes: Vec<u8>,
}

/// Writes a matrix's columns as rows, in squares of eight. Each side is its bytes and the distance between its rows.
fn transpose((from, from_stride): (&[u8], usize), (to, to_stride): (&mut [u8], usize), rows: usize, columns: usize) {
    let (whole_rows, whole_columns) = (rows / 8 * 8, columns / 8 * 8);
    let mut square = |row: usize, column: usize| {
        let word = |index: usize| {
            from[(row + index) * from_stride + column..]
                .first_chunk()
                .copied()
                .unwrap_or_default()
        };
        let mut words: [u64; 8] = std::array::from_fn(|index| u64::from_le_bytes(word(index)));
        for (step, mask) in [
            (1, 0x00ff_00ff_00ff_00ff),
            (2, 0x0000_ffff_0000_ffff),
            (4, 0x0000_0000_ffff_ffff),
        ] {
            for index in (0..8).filter(|index| index & step == 0) {
                let swapped = (words[index] >> (8 * step) ^ words[index + step]) & mask;
                words[index] ^= swapped << (8 * step);
                words[index + step] ^= swapped;
            }
        }
        for (index, word) in words.into_iter().enumerate() {
            to[(column + index) * to_stride + row..][..8].copy_from_slice(&word.to_le_bytes());
        }
    };
    // Along the longer side on the outside, so that the shorter stays in the cache.
    let (by_row, by_column) = ((0..whole_rows).step_by(8), (0..whole_columns).step_by(8));
    if rows >= columns {
        by_row.for_each(|row| by_column.clone().for_each(|column| square(row, column)));
    } else {
        by_column.for_each(|column| by_row.clone().for_each(|row| square(row, column)));
    }
    for row in 0..rows {
        for column in if row < whole_rows { whole_columns } else { 0 }..columns {
            to[column * to_stride + row] = from[row * from_stride + column];
        }
    }
}

impl BinMatrix {
    pub fn new(features: usize, rows: usize) -> Self {
        // The extra cache line keeps the columns of one tile from competing for the same cache sets.
        let stride = rows.next_multiple_of(TILE) + 64;
        Self {
            features,
            rows,
            stride,
            bytes: vec![0; features * stride],
        }
    }

    /// From each row's bins, one row after another.
    pub fn from_rows(features: usize, by_row: &[u8]) -> Self {
        let mut bins = Self::new(features, by_row.len() / features);
        transpose((by_row, features), (&mut bins.bytes, bins.stride), bins.rows, features);
        bins
    }

    pub fn to_rows(&self) -> Vec<u8> {
        let mut by_row = vec![0; self.rows * self.features];
        transpose(
            (&self.bytes, self.stride),
            (&mut by_row, self.features),
            self.features,
            self.rows,
        );
        by_row
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn column(&self, feature: usize) -> &[u8] {
        &self.bytes[feature * self.stride..][..self.rows]
    }

    pub fn column_mut(&mut self, feature: usize) -> &mut [u8] {
        &mut self.bytes[feature * self.stride..][..self.rows]
    }

    /// Each tile, and how many of its rows are real.
    pub(crate) fn tiles(&self) -> impl Iterator<Item = (usize, Tile<'_>)> {
        let tile = |start| {
            (
                TILE.min(self.rows - start),
                Tile {
                    bytes: &self.bytes[start..],
                    stride: self.stride,
                },
            )
        };
        (0..self.rows).step_by(TILE).map(tile)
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
            assert!((0..features).all(|feature| {
                bins.column(feature)
                    .iter()
                    .eq(by_row.iter().skip(feature).step_by(features))
            }));
            assert_eq!(bins.to_rows(), by_row);
        }
    }
}
