//! Rows as histograms count them. A row takes whole words, so that it moves quickly. It starts with its bins, and its
//! last word ends in its label.

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub(crate) type Word = [u8; 16];

const VALUE: Range<usize> = 3..11;
const WEIGHT: Range<usize> = 11..15;
const ARM: usize = 15;
const LABEL_BYTES: usize = size_of::<Word>() - VALUE.start;

/// The words that a row of so many features takes.
pub(crate) fn words_per_row(features: usize) -> usize {
    (features + LABEL_BYTES).div_ceil(size_of::<Word>())
}

/// What a histogram sums of one row.
#[derive(Clone, Copy)]
pub(crate) struct SampleLabel {
    /// The weighted label.
    pub value: i64,
    pub weight: u32,
}

#[inline]
fn field<const N: usize>(word: &Word, place: Range<usize>) -> [u8; N] {
    let mut bytes = [0; N];
    bytes.copy_from_slice(&word[place]);
    bytes
}

impl SampleLabel {
    #[inline]
    pub fn write(self, arm: u8, last_word: &mut Word) {
        last_word[VALUE].copy_from_slice(&self.value.to_le_bytes());
        last_word[WEIGHT].copy_from_slice(&self.weight.to_le_bytes());
        last_word[ARM] = arm;
    }

    /// With the row's arm.
    #[inline]
    pub(super) fn read(last_word: &Word) -> (Self, u8) {
        let label = Self {
            value: i64::from_le_bytes(field(last_word, VALUE)),
            weight: u32::from_le_bytes(field(last_word, WEIGHT)),
        };
        (label, last_word[ARM])
    }
}

/// What is known of all the rows of one tree.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RowForm {
    /// Every value's size is below 2^`bits`.
    pub bits: u32,
    /// If not, every row weighs 1.
    pub weighted: bool,
}

/// Some adjacent rows.
#[derive(Clone, Copy)]
pub(crate) struct WordRows<'a> {
    pub words: &'a [Word],
    pub words_per_row: usize,
}

impl<'a> WordRows<'a> {
    pub(super) fn len(self) -> usize {
        self.words.len() / self.words_per_row
    }

    #[inline]
    pub(super) fn iter(self) -> std::slice::ChunksExact<'a, Word> {
        self.words.chunks_exact(self.words_per_row)
    }

    /// Takes off up to so many of the first rows, unless none are left.
    pub(super) fn take(&mut self, rows: usize) -> Option<Self> {
        let length = self.words.len().min(rows * self.words_per_row);
        let words = self.words.split_off(..length).filter(|words| !words.is_empty())?;
        Some(Self { words, ..*self })
    }
}
