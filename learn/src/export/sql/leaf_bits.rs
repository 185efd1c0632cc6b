//! A sum of trees as operations on bit strings, for PostgreSQL, which takes five times as long over `CASE`.
//!
//! Each leaf has a bit. A feature's bin clears the bits of the leaves that it rules out, so that one leaf of each tree is
//! left (Lucchese and others, QuickScorer, 2015). For each binary digit of the leaves' values, those left that have the
//! digit are then counted.

use std::collections::BTreeMap;
use std::ops::Range;

use super::dialect::Dialect;
use crate::data::contract::Contract;
use crate::policy::model::Ensemble;
use crate::tree::{Node, Tree};

/// The most bytes of masks, which grow with the leaves times the bins. They take twice as many as text.
const MAX_MASK_BYTES: usize = 8 << 20;

/// A digit's leaves are counted in separate stretches where so many bytes between them have none.
const MIN_GAP_BYTES: usize = 128;

const BYTE_BITS: usize = u8::BITS as usize;

/// The first leaf is the highest bit of the first byte, as PostgreSQL writes them.
fn bit(leaf: usize) -> u8 {
    0x80 >> (leaf % BYTE_BITS)
}

/// A tree, whose leaves have their bits from left to right.
struct PlacedTree<'a> {
    tree: &'a Tree,
    /// By node, the bits of the leaves under it.
    under: Vec<Range<usize>>,
}

impl<'a> PlacedTree<'a> {
    fn new(tree: &'a Tree, first_bit: usize) -> Self {
        let mut leaves = vec![1; tree.0.len()];
        for (index, node) in tree.0.iter().enumerate().rev() {
            if let Node::Branch(branch) = node {
                leaves[index] = leaves[branch.left as usize] + leaves[branch.left as usize + 1];
            }
        }
        let mut under = vec![first_bit..first_bit + leaves[0]; tree.0.len()];
        for (index, node) in tree.0.iter().enumerate() {
            if let Node::Branch(branch) = node {
                let left = branch.left as usize;
                let Range { start, end } = under[index];
                under[left] = start..start + leaves[left];
                under[left + 1] = start + leaves[left]..end;
            }
        }
        Self { tree, under }
    }

    /// Each leaf's bit and scores.
    fn leaves(&self) -> impl Iterator<Item = (usize, &'a [f32])> {
        let nodes = self.tree.0.iter().zip(&self.under);
        nodes.filter_map(|(node, bits)| match node {
            Node::Leaf(scores) => Some((bits.start, &scores[..])),
            Node::Branch(_) => None,
        })
    }
}

pub(super) struct LeafBits<'a> {
    trees: Vec<PlacedTree<'a>>,
    bytes: usize,
    /// For each feature that is split on, and each of its bins, the leaves that it allows.
    masks: BTreeMap<usize, Vec<Vec<u8>>>,
}

impl<'a> LeafBits<'a> {
    /// None if no tree has a split, or the masks would be too large.
    pub fn new(ensemble: &'a Ensemble, contract: &Contract) -> Option<Self> {
        // Trees that set the same arms apart lie together, the largest first, so that a digit's leaves do too.
        let mut ordered: Vec<&Tree> = ensemble.trees.iter().collect();
        ordered.sort_by_cached_key(|tree| (outputs_like_the_first(tree), std::cmp::Reverse(tree.reach().to_bits())));

        let mut trees = Vec::new();
        let mut leaves = 0;
        for tree in ordered {
            trees.push(PlacedTree::new(tree, leaves));
            leaves += tree.leaves().count();
        }
        let bytes = leaves.div_ceil(BYTE_BITS);

        let branches = ensemble.trees.iter().flat_map(Tree::branches);
        let features = branches.map(|branch| usize::from(branch.split.feature));
        let bins: BTreeMap<usize, usize> = features.map(|index| (index, contract.features[index].bins())).collect();
        if bins.is_empty() || bins.values().sum::<usize>() * bytes > MAX_MASK_BYTES {
            return None;
        }
        let all_allowed = |(feature, bins)| (feature, vec![vec![u8::MAX; bytes]; bins]);
        let mut bits = Self {
            trees,
            bytes,
            masks: bins.into_iter().map(all_allowed).collect(),
        };
        bits.rule_out_leaves();
        Some(bits)
    }

    fn rule_out_leaves(&mut self) {
        for PlacedTree { tree, under } in &self.trees {
            for branch in tree.branches() {
                let masks = self.masks.entry(branch.split.feature.into()).or_default();
                for (bin, mask) in (0..=u8::MAX).zip(masks) {
                    let other_child = branch.left as usize + usize::from(branch.split.goes_left(bin));
                    for leaf in under[other_child].clone() {
                        mask[leaf / BYTE_BITS] &= !bit(leaf);
                    }
                }
            }
        }
    }

    pub fn features(&self) -> impl Iterator<Item = usize> {
        self.masks.keys().copied()
    }

    /// The bit string of the leaves that a row reaches. `bin` names a feature's bin.
    pub fn reached(&self, bin: impl Fn(usize) -> String) -> String {
        let length = self.bytes * BYTE_BITS;
        let mut parts = Vec::new();
        for (&feature, masks) in &self.masks {
            // A mask that repeats the one before is written once.
            let mut written = Vec::new();
            let mut starts = Vec::new();
            for mask in masks {
                if !written.ends_with(mask) {
                    written.extend_from_slice(mask);
                }
                starts.push((1 + written.len() * BYTE_BITS - length).to_string());
            }
            let start = Dialect::Postgres.lookup(&starts, true, &bin(feature));
            parts.push(format!(
                "substring(X'{}' FROM {start} FOR {length})",
                hex::encode(written)
            ));
        }
        super::layers::joined(&parts, "&")
    }

    /// Terms that add up to the `value` of the leaves that are in the bit string `reached`.
    pub fn terms(&self, reached: &str, value: impl Fn(&[f32]) -> i64) -> Vec<String> {
        // Each tree's lowest value is taken out, so that none is negative.
        let mut lowest_sum = 0;
        let mut digits: BTreeMap<u32, Vec<u8>> = BTreeMap::new();
        for tree in &self.trees {
            let lowest = tree.leaves().map(|(_, scores)| value(scores)).min().unwrap_or(0);
            lowest_sum += lowest;
            for (leaf, scores) in tree.leaves() {
                let above = value(scores) - lowest;
                for digit in (0..i64::BITS).filter(|digit| above >> digit & 1 == 1) {
                    digits.entry(digit).or_insert_with(|| vec![0; self.bytes])[leaf / BYTE_BITS] |= bit(leaf);
                }
            }
        }

        let mut terms = vec![lowest_sum.to_string()];
        for (digit, leaves) in digits {
            for stretch in stretches(&leaves) {
                let start = 1 + stretch.start * BYTE_BITS;
                let length = stretch.len() * BYTE_BITS;
                let with_digit = hex::encode(&leaves[stretch]);
                let count = format!("bit_count(substring({reached} FROM {start} FOR {length}) & X'{with_digit}')");
                terms.push(format!("{} * {count}", 1i64 << digit));
            }
        }
        terms
    }
}

/// For each output, whether it equals the first in every leaf.
fn outputs_like_the_first(tree: &Tree) -> Vec<bool> {
    let outputs = tree.leaves().next().map_or(0, <[f32]>::len);
    let is_alike = |output: usize| tree.leaves().all(|scores| scores[output] == scores[0]);
    (0..outputs).map(is_alike).collect()
}

/// The stretches that hold all the bytes that are not zero.
fn stretches(bytes: &[u8]) -> Vec<Range<usize>> {
    let mut stretches: Vec<Range<usize>> = Vec::new();
    for at in (0..bytes.len()).filter(|&at| bytes[at] != 0) {
        match stretches.last_mut() {
            Some(stretch) if at - stretch.end < MIN_GAP_BYTES => stretch.end = at + 1,
            _ => stretches.push(at..at + 1),
        }
    }
    stretches
}
