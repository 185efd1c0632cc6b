//! A copy of the rows that one tree draws from a block, rearranged so that each node's are adjacent.
//!
//! A deep node's few rows would otherwise lie far apart, and fetching them would cost more than counting them.
//! It follows from the splits, so a kept one only saves time.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::TreeStructure;
use crate::data::block::Block;
use crate::histogram::counts::NodeCounts;
use crate::histogram::rows::{RowForm, SampleLabel, Word, WordRows, words_per_row};
use crate::labels::QuantizedLabels;
use crate::numeric::bits::RowBits;

/// Rows that stay in the processor's cache between the copying of their bins and that of their labels.
const CHUNK_ROWS: usize = 256;

const SHORT_ROW_WORDS: usize = 2;

#[derive(Default, Serialize, Deserialize)]
pub struct RowSample {
    words: Vec<Word>,
    words_per_row: usize,
    form: RowForm,
    nodes: Vec<Range<usize>>,
}

/// Copies the first `features` of `bins`, and perhaps some more. A few whole words are quicker than a call to copy bytes.
#[inline]
fn copy_bins(bins: &[u8], features: usize, copy: &mut [Word]) {
    /// If it were inlined, the compiler would make one such call of both ways.
    #[inline(never)]
    fn copy_bytes(bins: &[u8], copy: &mut [Word]) {
        copy.as_flattened_mut()[..bins.len()].copy_from_slice(bins);
    }

    if let Some(words) = copy.first_chunk_mut::<SHORT_ROW_WORDS>()
        && let Some(bins) = bins.as_chunks().0.first_chunk()
        && features <= size_of_val(words)
    {
        *words = *bins;
    } else {
        copy_bytes(&bins[..features], copy);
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
        let width = words_per_row(features);
        let words = width * rows.len();
        self.words.reserve_exact(words.saturating_sub(self.words.len()));
        self.words.resize(words, Word::default());

        // The bins are fetched in a loop that does nothing else, so that many cache misses overlap.
        for (copies, rows) in self.words.chunks_mut(width * CHUNK_ROWS).zip(rows.chunks(CHUNK_ROWS)) {
            for (copy, &row) in copies.chunks_exact_mut(width).zip(rows) {
                copy_bins(&bins[row as usize * features..], features, copy);
            }
            for (copy, &row) in copies.chunks_exact_mut(width).zip(rows) {
                label(row as usize).write(arms[row as usize], &mut copy[width - 1]);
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
        for (node, split) in structure.splits_from(self.nodes.len()) {
            let goes_left = split.left_bins();
            let feature = usize::from(split.feature);
            let range = self.nodes[node].clone();
            let words = &mut self.words[range.start * width..range.end * width];
            let sides = words
                .chunks_exact(width)
                .map(|row| goes_left[usize::from(row.as_flattened()[feature])]);
            let mut chosen = RowBits::new(sides);
            let on_left = chosen.count();

            // Order does not matter to a sum, so only the rows on the wrong side move. Each side has as many.
            chosen.invert_first(on_left);
            let misplaced = chosen.rows();
            let (firsts, seconds) = misplaced.split_at(misplaced.len() / 2);
            for (&first, &second) in firsts.iter().zip(seconds) {
                let (before, after) = words.split_at_mut(second as usize * width);
                for (first, second) in before[first as usize * width..].iter_mut().zip(&mut after[..width]) {
                    std::mem::swap(first, second);
                }
            }

            let middle = range.start + on_left;
            self.nodes.extend([range.start..middle, middle..range.end]);
        }
    }

    /// Adds the rows of a node that the splits so far have made.
    pub fn count(&self, node: u32, counts: &mut NodeCounts) {
        let words_per_row = self.words_per_row;
        let Range { start, end } = self.nodes[node as usize];
        let words = &self.words[start * words_per_row..end * words_per_row];
        counts.add(self.form, WordRows { words, words_per_row });
    }
}
