//! Choosing rows by way of a bit for each.
//!
//! That needs no branch which the processor could not predict. Nor does a load wait for the place of an earlier store, as it
//! would if each row's number were written as it is found.

use fearless_simd::{Level, dispatch};

const WORD_BITS: usize = u64::BITS as usize;

/// A bit for each flag, which is 0 or 1.
fn packed(flags: &[u8; WORD_BITS]) -> u64 {
    /// Multiplying by this gathers the lowest bits of a word's bytes in its highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;

    let (words, _) = flags.as_chunks();
    let byte = |index: usize| u64::from_le_bytes(words[index]).wrapping_mul(GATHER).to_be_bytes()[0];
    u64::from_le_bytes(std::array::from_fn(byte))
}

/// Some rows out of many.
pub(crate) struct RowBits(Vec<u64>);

impl RowBits {
    #[inline]
    pub fn new(wanted: impl ExactSizeIterator<Item = bool>) -> Self {
        let mut flags = vec![0; wanted.len().next_multiple_of(WORD_BITS)];
        // Wider vectors make the hashes by which rows are drawn.
        dispatch!(Level::new(), _ => for (flag, is_wanted) in flags.iter_mut().zip(wanted) {
            *flag = u8::from(is_wanted);
        });
        Self(flags.as_chunks().0.iter().map(packed).collect())
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Of the first so many rows, keeps just those that it did not have.
    pub fn invert_first(&mut self, rows: usize) {
        let (whole, rest) = self.0.split_at_mut(rows / WORD_BITS);
        for word in whole {
            *word = !*word;
        }
        if let Some(word) = rest.first_mut() {
            *word ^= (1 << (rows % WORD_BITS)) - 1;
        }
    }

    /// In rising order.
    pub fn rows(&self) -> Vec<u32> {
        let mut rows = Vec::with_capacity(self.count());
        for (first_row, mut word) in (0..).step_by(WORD_BITS).zip(self.0.iter().copied()) {
            rows.extend((0..word.count_ones()).map(|_| {
                let bit = word.trailing_zeros();
                word &= word - 1;
                first_row + bit
            }));
        }
        rows
    }
}

/// The numbers of the rows that are `wanted`.
#[inline]
pub(crate) fn pick(wanted: impl ExactSizeIterator<Item = bool>) -> Vec<u32> {
    RowBits::new(wanted).rows()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rows_are_inverted_at_any_place_in_a_word() {
        for rows in [0, 1, 63, 64, 65, 128, 200] {
            for first in 0..=rows {
                let mut bits = RowBits::new((0..rows).map(|row| row % 3 == 0));
                bits.invert_first(first as usize);
                let expected: Vec<u32> = (0..rows).filter(|&row| (row % 3 == 0) != (row < first)).collect();
                assert_eq!(bits.rows(), expected);
            }
        }
    }
}
