//! Which of a block's rows lie in each node of a boosted tree. It follows from the splits, so a kept one only saves time.

use std::ops::Range;

use super::TreeStructure;
use crate::data::block::Block;

#[derive(Clone, Debug)]
pub struct Partition {
    /// Row numbers, arranged so that each node's are adjacent.
    order: Vec<u32>,
    nodes: Vec<Range<usize>>,
}

impl Partition {
    pub fn new(order: Vec<u32>) -> Self {
        Self {
            nodes: std::iter::once(0..order.len()).collect(),
            order,
        }
    }

    /// Applies the splits that have not been applied yet.
    pub fn advance(&mut self, block: &Block, shape: &TreeStructure) {
        let mut right = Vec::new();
        for (node, branch) in shape.nodes().iter().enumerate() {
            let Some(branch) = branch.filter(|branch| branch.left as usize == self.nodes.len()) else {
                continue;
            };
            let goes_left: [bool; 256] = std::array::from_fn(|bin| branch.split.goes_left(bin as u8));
            let (range, bins) = (
                self.nodes[node].clone(),
                block.columns().column(branch.split.feature.into()),
            );
            let rows = &mut self.order[range.clone()];
            right.resize(rows.len(), 0);
            // Writing each row to both sides avoids a branch that the processor could not predict.
            let mut left = 0;
            for index in 0..rows.len() {
                let row = rows[index];
                rows[left] = row;
                right[index - left] = row;
                left += usize::from(goes_left[usize::from(bins[row as usize])]);
            }
            let right_rows = rows.len() - left;
            rows[left..].copy_from_slice(&right[..right_rows]);
            self.nodes
                .extend([range.start..range.start + left, range.start + left..range.end]);
        }
    }

    pub fn rows(&self, node: u32) -> &[u32] {
        &self.order[self.nodes[node as usize].clone()]
    }
}
