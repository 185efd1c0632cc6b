//! A copy of the rows that one tree draws from a block, rearranged so that each node's are adjacent.
//!
//! A deep node's few rows would otherwise lie far apart, and fetching them would cost more than counting them.
//! It follows from the splits, so a kept one only saves time.

use std::ops::Range;

use super::TreeStructure;
use super::growth::{GrowingNode, HistogramSource};
use crate::data::block::Block;
use crate::data::contract::Contract;
use crate::histogram::builder::{HistogramBuilder, Row};
use crate::labels::QuantizedLabels;

/// A row takes whole words, so that it moves quickly. It starts with its bins, and its last word ends in these fields.
type Word = [u8; 16];
const VALUE: Range<usize> = 3..11;
const WEIGHT: Range<usize> = 11..15;
const ARM: usize = 15;
const LABEL_BYTES: usize = size_of::<Word>() - VALUE.start;

pub struct RowSample {
    words: Vec<Word>,
    words_per_row: usize,
    bits: u32,
    weighted: bool,
    nodes: Vec<Range<usize>>,
}

#[inline]
fn field<const N: usize>(word: &Word, place: Range<usize>) -> [u8; N] {
    std::array::from_fn(|byte| word[place.start + byte])
}

impl RowSample {
    /// With all of `rows` in the root.
    pub fn new(block: &Block, labels: &QuantizedLabels, rows: &[u32]) -> Self {
        let features = block.features();
        let arms = block.arms();
        let bins = block.bins();
        let words_per_row = (features + LABEL_BYTES).div_ceil(size_of::<Word>());
        let mut words = vec![Word::default(); words_per_row * rows.len()];
        for (copy, &row) in words.chunks_exact_mut(words_per_row).zip(rows) {
            let row = row as usize;
            copy.as_flattened_mut()[..features].copy_from_slice(&bins[row * features..][..features]);
            let last = &mut copy[words_per_row - 1];
            last[VALUE].copy_from_slice(&labels.values[row].to_le_bytes());
            last[WEIGHT].copy_from_slice(&labels.weight(row).to_le_bytes());
            last[ARM] = arms[row];
        }
        let root = 0..rows.len();
        Self {
            words,
            words_per_row,
            bits: labels.bits,
            weighted: !labels.weights.is_empty(),
            nodes: vec![root],
        }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.words[..])
    }

    /// Applies the splits that have not been applied yet.
    fn advance(&mut self, structure: &TreeStructure) {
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

    /// As [`HistogramSource::build`], for a node that the splits so far have made.
    pub fn build_node(&self, contract: &Contract, node: u32, groups: &[Vec<usize>], shards: &mut [Vec<u8>]) {
        let range = &self.nodes[node as usize];
        let words = &self.words[range.start * self.words_per_row..range.end * self.words_per_row];
        let rows = words.chunks_exact(self.words_per_row).map(|row| {
            let last = &row[row.len() - 1];
            Row {
                bins: row.as_flattened(),
                arm: last[ARM],
                value: i64::from_le_bytes(field(last, VALUE)),
                weight: u32::from_le_bytes(field(last, WEIGHT)),
            }
        });
        let builder = HistogramBuilder {
            contract,
            arms: contract.arms.len(),
            rows,
            bits: self.bits,
            weighted: self.weighted,
        };
        builder.build(groups, shards);
    }
}

impl HistogramSource for RowSample {
    fn build(&mut self, contract: &Contract, node: GrowingNode, groups: &[Vec<usize>], shards: &mut [Vec<u8>]) {
        self.advance(node.structure);
        self.build_node(contract, node.node, groups, shards);
    }
}
