//! A copy of the rows that one tree draws from a block, rearranged so that each node's are adjacent.
//!
//! A deep node's few rows would otherwise lie far apart, and fetching them would cost more than counting them.
//! It follows from the splits, so a kept one only saves time.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::TreeStructure;
use crate::data::block::Block;
use crate::histogram::counts::{NodeCounts, Row, RowForm};
use crate::labels::QuantizedLabels;

/// A row takes whole words, so that it moves quickly. It starts with its bins, and its last word ends in these fields.
type Word = [u8; 16];
const VALUE: Range<usize> = 3..11;
const WEIGHT: Range<usize> = 11..15;
const ARM: usize = 15;
const LABEL_BYTES: usize = size_of::<Word>() - VALUE.start;

/// Rows that stay in the processor's cache between the copying of their bins and that of their labels.
const CHUNK_ROWS: usize = 256;

const SHORT_ROW_WORDS: usize = 2;

/// What a histogram sums of one row.
pub(crate) struct SampleLabel {
    pub value: i64,
    pub weight: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub struct RowSample {
    words: Vec<Word>,
    words_per_row: usize,
    form: RowForm,
    nodes: Vec<Range<usize>>,
}

#[inline]
fn field<const N: usize>(word: &Word, place: Range<usize>) -> [u8; N] {
    let mut bytes = [0; N];
    bytes.copy_from_slice(&word[place]);
    bytes
}

/// Copies the first `features` of `bins`, and perhaps some more. A few whole words are quicker than a call to copy bytes.
#[inline]
fn copy_bins(bins: &[u8], features: usize, copy: &mut [Word]) {
    if let Some(words) = copy.first_chunk_mut::<SHORT_ROW_WORDS>()
        && let Some(bins) = bins.as_chunks().0.first_chunk()
        && features <= size_of_val(words)
    {
        *words = *bins;
    } else {
        copy.as_flattened_mut()[..features].copy_from_slice(&bins[..features]);
    }
}

impl RowSample {
    /// With all of `rows` in the root.
    pub fn new(block: &Block, labels: &QuantizedLabels, rows: &[u32]) -> Self {
        let form = RowForm {
            bits: labels.bits,
            weighted: !labels.weights.is_empty(),
        };
        let mut sample = Self::default();
        sample.refill(block, rows, form, |row| SampleLabel {
            value: labels.values[row],
            weight: labels.weight(row),
        });
        sample
    }

    /// Starts over with all of `rows` in the root, in the memory that it has.
    pub(crate) fn refill(&mut self, block: &Block, rows: &[u32], form: RowForm, label: impl Fn(usize) -> SampleLabel) {
        let features = block.features();
        let arms = block.arms();
        let bins = block.bins();
        let width = (features + LABEL_BYTES).div_ceil(size_of::<Word>());
        let words = width * rows.len();
        self.words.reserve_exact(words.saturating_sub(self.words.len()));
        self.words.resize(words, Word::default());

        // The bins are fetched in a loop that does nothing else, so that many cache misses overlap.
        for (copies, rows) in self.words.chunks_mut(width * CHUNK_ROWS).zip(rows.chunks(CHUNK_ROWS)) {
            for (copy, &row) in copies.chunks_exact_mut(width).zip(rows) {
                copy_bins(&bins[row as usize * features..], features, copy);
            }
            for (copy, &row) in copies.chunks_exact_mut(width).zip(rows) {
                let SampleLabel { value, weight } = label(row as usize);
                let last = &mut copy[width - 1];
                last[VALUE].copy_from_slice(&value.to_le_bytes());
                last[WEIGHT].copy_from_slice(&weight.to_le_bytes());
                last[ARM] = arms[row as usize];
            }
        }
        self.words_per_row = width;
        self.form = form;
        self.nodes.clear();
        self.nodes.push(0..rows.len());
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.words.capacity() * size_of::<Word>()
    }

    /// Applies the splits that have not been applied yet.
    pub fn advance(&mut self, structure: &TreeStructure) {
        let width = self.words_per_row;
        let mut left_rows = Vec::new();
        let mut right_rows = Vec::new();
        for (node, split) in structure.splits_from(self.nodes.len()) {
            let goes_left = split.left_bins();
            let feature = usize::from(split.feature);
            let range = self.nodes[node].clone();
            let words = &mut self.words[range.start * width..range.end * width];
            left_rows.resize(range.len(), 0);
            right_rows.resize(range.len(), 0);

            // Writing each row to both lists avoids a branch that the processor could not predict.
            let mut on_left = 0;
            for (index, row) in words.chunks_exact(width).enumerate() {
                left_rows[on_left] = index as u32;
                right_rows[index - on_left] = index as u32;
                on_left += usize::from(goes_left[usize::from(row.as_flattened()[feature])]);
            }

            // Order does not matter to a sum, so only the rows on the wrong side move.
            let misplaced = right_rows[..range.len() - on_left]
                .iter()
                .take_while(|&&row| (row as usize) < on_left);
            for (&first, &second) in misplaced.zip(left_rows[..on_left].iter().rev()) {
                for word in 0..width {
                    words.swap(first as usize * width + word, second as usize * width + word);
                }
            }

            let middle = range.start + on_left;
            self.nodes.extend([range.start..middle, middle..range.end]);
        }
    }

    /// Adds the rows of a node that the splits so far have made.
    pub fn count(&self, node: u32, counts: &mut NodeCounts) {
        let width = self.words_per_row;
        counts.add(
            self.form,
            self.nodes[node as usize].clone(),
            #[inline(always)]
            |number| {
                let row = &self.words[number * width..][..width];
                let last = &row[width - 1];
                Row {
                    bins: row.as_flattened(),
                    arm: last[ARM],
                    value: i64::from_le_bytes(field(last, VALUE)),
                    weight: u32::from_le_bytes(field(last, WEIGHT)),
                }
            },
        );
    }
}
