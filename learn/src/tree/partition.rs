//! Which of a block's rows lie in each node of a boosted tree. It follows from the splits, so a kept one only saves time.

use std::ops::Range;

use super::TreeStructure;
use crate::data::block::Block;

#[derive(Clone, Debug)]
pub(crate) struct Partition {
    /// Row numbers, arranged so that each node's are adjacent.
    order: Vec<u32>,
    nodes: Vec<Range<usize>>,
}

impl Partition {
    /// With all of `rows` in the root.
    pub fn new(rows: Vec<u32>) -> Self {
        let root = 0..rows.len();
        Self {
            order: rows,
            nodes: vec![root],
        }
    }

    /// Applies the splits that have not been applied yet.
    pub fn advance(&mut self, block: &Block, structure: &TreeStructure) {
        let mut right_rows = Vec::new();
        for (node, split) in structure.splits_from(self.nodes.len()) {
            let goes_left = split.left_bins();
            let bins = block.columns().column(split.feature.into());
            let range = self.nodes[node].clone();
            let rows = &mut self.order[range.clone()];
            right_rows.resize(rows.len(), 0);

            // Writing each row to both sides avoids a branch that the processor could not predict.
            let mut on_left = 0;
            for index in 0..rows.len() {
                let row = rows[index];
                rows[on_left] = row;
                right_rows[index - on_left] = row;
                on_left += usize::from(goes_left[usize::from(bins[row as usize])]);
            }
            let on_right = rows.len() - on_left;
            rows[on_left..].copy_from_slice(&right_rows[..on_right]);

            let middle = range.start + on_left;
            self.nodes.extend([range.start..middle, middle..range.end]);
        }
    }

    pub fn rows(&self, node: u32) -> &[u32] {
        &self.order[self.nodes[node as usize].clone()]
    }
}
