//! Which rows of a page have a value: its definition levels of one bit, read straight into a validity mask.
//!
//! The library gives them only as a number for each row, or inside Arrow's reader. They are runs, each either one
//! repeated bit or packed bits: the "RLE/bit-packing hybrid" of Parquet's specification.

use arrow_buffer::{BooleanBuffer, Buffer};
use bytes::Buf;

const BYTE_BITS: usize = u8::BITS as usize;
const WORD_BITS: usize = u64::BITS as usize;

/// A run's header is a number with seven bits to a byte, whose top bit says that another follows.
const HEADER_DIGIT_BITS: usize = 7;
const MORE_DIGITS: u8 = 1 << HEADER_DIGIT_BITS;
const MAX_HEADER_BYTES: usize = 5;

/// A mask that is being written. It has room for a word past its rows.
struct MaskWriter {
    words: Vec<u64>,
    written: usize,
}

impl MaskWriter {
    /// Appends the lowest `count` of `bits`, which is from 1 to a whole word.
    #[inline]
    fn push(&mut self, bits: u64, count: usize) {
        let shifted = u128::from(bits & (u64::MAX >> (WORD_BITS - count))) << (self.written % WORD_BITS);
        self.words[self.written / WORD_BITS] |= shifted as u64;
        self.words[self.written / WORD_BITS + 1] = (shifted >> WORD_BITS) as u64;
        self.written += count;
    }
}

#[inline]
fn take_header(levels: &mut &[u8]) -> Option<usize> {
    let mut header = 0;
    for digit in 0..MAX_HEADER_BYTES {
        let byte = *levels.split_off_first()?;
        header |= usize::from(byte & !MORE_DIGITS) << (digit * HEADER_DIGIT_BITS);
        if byte & MORE_DIGITS == 0 {
            return Some(header);
        }
    }
    None
}

/// The first word of some bytes, as far as there are any.
#[inline]
fn first_word(mut bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes.get_uint_le(bytes.len()),
    }
}

/// A bit for each of so many rows, which is set if it has a value. None if the levels are damaged.
pub(super) fn decode(mut levels: &[u8], rows: usize) -> Option<BooleanBuffer> {
    let mut mask = MaskWriter {
        words: vec![0; rows / WORD_BITS + 2],
        written: 0,
    };
    while mask.written < rows {
        let header = take_header(&mut levels)?;
        let length = header >> 1;
        let is_packed = header & 1 == 1;
        let rows_left = rows - mask.written;
        if is_packed {
            let run_rows = rows_left.min(length * BYTE_BITS);
            let bytes = levels;
            levels = levels.get(run_rows.div_ceil(BYTE_BITS)..)?;
            for first in (0..run_rows).step_by(WORD_BITS) {
                mask.push(first_word(&bytes[first / BYTE_BITS..]), WORD_BITS.min(run_rows - first));
            }
        } else {
            let run_rows = rows_left.min(length);
            let level = levels.split_off_first().filter(|&&level| level <= 1)?;
            for first in (0..run_rows).step_by(WORD_BITS) {
                mask.push(u64::from(*level).wrapping_neg(), WORD_BITS.min(run_rows - first));
            }
        }
    }
    Some(BooleanBuffer::new(Buffer::from_vec(mask.words), 0, rows))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_both_kinds_follow_each_other_and_damage_is_noticed() {
        // 130 ones, a packed byte, 3 zeros, and two packed bytes of which the second is not needed.
        let levels = [0x84, 0x02, 1, 0x03, 0b1000_0001, 0x06, 0, 0x05, 0b0000_0010];
        let mask = decode(&levels, 143).unwrap();
        assert!(mask.set_indices().eq((0..=130).chain([137, 142])));

        assert_eq!(decode(&levels, 150), None);
        assert_eq!(decode(&[0x06, 2], 3), None);
        assert_eq!(decode(&[0xff; 9], 3), None);
    }
}
