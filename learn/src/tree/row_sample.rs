//! A copy of the rows that one tree draws from a block, rearranged so that each node's are adjacent.
//!
//! A deep node's few rows would otherwise lie far apart, and fetching them would cost more than counting them.
//! It follows from the splits, so a kept one only saves time.

use std::ops::Range;

use super::TreeStructure;
use crate::data::block::Block;
use crate::data::contract::Contract;
use crate::histogram::packed::{HistogramBuilder, Row};
use crate::labels::QuantizedLabels;

/// A row is its bins and then its value (8 bytes), weight (4) and arm (1), in whole words so that it moves quickly.
type Word = [u8; 16];
const TAIL: usize = 13;

pub struct RowSample {
    words: Vec<Word>,
    /// The words of one row.
    width: usize,
    bits: u32,
    weighted: bool,
    nodes: Vec<Range<usize>>,
}

impl RowSample {
    /// With all of `rows` in the root.
    pub fn new(block: &Block, labels: &QuantizedLabels, rows: &[u32]) -> Self {
        let (features, arms, bins) = (block.features(), block.arms(), block.bins());
        let width = (features + TAIL).div_ceil(size_of::<Word>());
        let mut words = vec![Word::default(); width * rows.len()];
        for (words, &row) in words.chunks_exact_mut(width).zip(rows) {
            let (row, bytes) = (row as usize, words.as_flattened_mut());
            bytes[..features].copy_from_slice(&bins[row * features..][..features]);
            let tail = &mut bytes[width * size_of::<Word>() - TAIL..][..TAIL];
            tail[..8].copy_from_slice(&labels.values[row].to_le_bytes());
            tail[8..12].copy_from_slice(&labels.weights.get(row).unwrap_or(&1).to_le_bytes());
            tail[12] = arms[row];
        }
        Self {
            words,
            width,
            bits: labels.bits,
            weighted: !labels.weights.is_empty(),
            nodes: std::iter::once(0..rows.len()).collect(),
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.words[..])
    }

    /// Applies the splits that have not been applied yet.
    pub fn advance(&mut self, shape: &TreeStructure) {
        let (mut lefts, mut rights) = (Vec::new(), Vec::new());
        for (node, branch) in shape.nodes().iter().enumerate() {
            let Some(branch) = branch.filter(|branch| branch.left as usize == self.nodes.len()) else {
                continue;
            };
            let goes_left: [bool; 256] = std::array::from_fn(|bin| branch.split.goes_left(bin as u8));
            let (range, feature) = (self.nodes[node].clone(), usize::from(branch.split.feature));
            let words = &mut self.words[range.start * self.width..range.end * self.width];
            lefts.resize(range.len(), 0);
            rights.resize(range.len(), 0);
            // Writing each row to both lists avoids a branch that the processor could not predict.
            let mut left = 0;
            for (index, row) in words.chunks_exact(self.width).enumerate() {
                (lefts[left], rights[index - left]) = (index as u32, index as u32);
                left += usize::from(goes_left[usize::from(row.as_flattened()[feature])]);
            }
            // Order does not matter to a sum, so only the rows on the wrong side move.
            let misplaced = rights[..range.len() - left]
                .iter()
                .take_while(|&&row| (row as usize) < left);
            for (&first, &second) in misplaced.zip(lefts[..left].iter().rev()) {
                (0..self.width).for_each(|word| {
                    words.swap(first as usize * self.width + word, second as usize * self.width + word)
                });
            }
            self.nodes
                .extend([range.start..range.start + left, range.start + left..range.end]);
        }
    }

    /// Counts one node's rows into histograms. The features of `groups[i]` are appended to `parts[i]`.
    pub fn count(&self, contract: &Contract, node: u32, groups: &[Vec<usize>], parts: &mut [Vec<u8>]) {
        let range = &self.nodes[node as usize];
        let rows = self.words[range.start * self.width..range.end * self.width]
            .chunks_exact(self.width)
            .map(|words| {
                let [_, _, _, value @ .., a, b, c, d, arm] = words[words.len() - 1];
                Row {
                    bins: words.as_flattened(),
                    arm,
                    value: i64::from_le_bytes(value),
                    weight: u32::from_le_bytes([a, b, c, d]),
                }
            });
        HistogramBuilder {
            contract,
            arms: contract.arms.len(),
            rows,
            bits: self.bits,
            weighted: self.weighted,
        }
        .count(groups, parts);
    }
}
