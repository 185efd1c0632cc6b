//! Scoring: each arm's expected outcome for a batch of binned rows.
//!
//! A row's score is the `f32` sum of its leaves in tree order. Every kernel adds in that order, so all give the
//! same bits.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx2;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx2_levels;
mod compile;
#[cfg(target_arch = "x86_64")]
mod complete;
mod scalar;

use self::compile::{ARMS_PER_QUAD, CompiledTree, Quad};
#[cfg(target_arch = "x86_64")]
use self::compile::{AT_LEAF, VECTOR_BRANCHES};
#[cfg(target_arch = "x86_64")]
use self::complete::CompleteTree;
use super::Tree;
use crate::data::bin_matrix::{BinMatrix, TILE, Tile};
use crate::numeric::kernel::Kernel;

/// Up to so many rows are walked sooner one by one than as a tile.
const FEW_ROWS: usize = 16;

/// What is done with the leaves that a tile's rows reach. A slot is a byte or wider, by the kernel and the tree.
trait LeafSink {
    fn take<Slot: Copy + Into<u32>>(self, leaves: &[Vec<Quad>], slots: &[Slot; TILE]);
}

/// Adds every arm's score to each row's sums.
struct AddScores<'a> {
    /// For each four arms, the sums by row.
    sums: &'a mut [[Quad; TILE]],
}

impl LeafSink for AddScores<'_> {
    #[inline]
    fn take<Slot: Copy + Into<u32>>(self, leaves: &[Vec<Quad>], slots: &[Slot; TILE]) {
        for (sums, leaves) in self.sums.iter_mut().zip(leaves) {
            for (sum, &slot) in sums.iter_mut().zip(slots) {
                let leaf = leaves[slot.into() as usize];
                *sum = std::array::from_fn(|arm| sum[arm] + leaf[arm]);
            }
        }
    }
}

/// Takes the score of each row's own arm off its residual.
struct SubtractOwnScore<'a> {
    arms: &'a [u8],
    residuals: &'a mut [f32],
}

impl LeafSink for SubtractOwnScore<'_> {
    #[inline]
    fn take<Slot: Copy + Into<u32>>(self, leaves: &[Vec<Quad>], slots: &[Slot; TILE]) {
        for ((&arm, residual), &slot) in self.arms.iter().zip(self.residuals).zip(slots) {
            let arm = usize::from(arm);
            *residual -= leaves[arm / ARMS_PER_QUAD][slot.into() as usize][arm % ARMS_PER_QUAD];
        }
    }
}

/// A tree in the form of each kernel.
#[derive(Clone, Debug)]
struct TreeForms {
    compiled: CompiledTree,
    #[cfg(target_arch = "x86_64")]
    complete: Option<CompleteTree>,
}

/// Finds each row's slot in a tree, and lets `sink` use them.
#[inline]
fn walk(forms: &TreeForms, kernel: Kernel, tile: Tile, sink: impl LeafSink) {
    let tree = &forms.compiled;
    let branches = &tree.branches[..];
    match kernel {
        #[cfg(target_arch = "x86_64")]
        Kernel::Vector
            if let Some(complete) = &forms.complete
                && let Some(paths) = avx2_levels::paths(&complete.levels, tile) =>
        {
            sink.take(&complete.leaves, &paths);
        }
        #[cfg(target_arch = "x86_64")]
        Kernel::Vector if let Some(slots) = avx2::slots(&branches[..branches.len().min(VECTOR_BRANCHES)], tile) => {
            if tree.resume_at.is_empty() {
                return sink.take(&tree.leaves, &slots);
            }
            let finish_walk = |row: usize| match tree.resume_at[usize::from(slots[row])] {
                AT_LEAF => slots[row].into(),
                branch => scalar::slot(branches, tile, row, branch),
            };
            sink.take(&tree.leaves, &std::array::from_fn(finish_walk));
        }
        _ => {
            let walk_from_root = |row: usize| scalar::slot(branches, tile, row, 0);
            sink.take(&tree.leaves, &std::array::from_fn(walk_from_root));
        }
    }
}

/// Trees, laid out for the kernels.
#[derive(Clone, Debug)]
pub struct Scorer {
    arms: usize,
    trees: Vec<TreeForms>,
}

impl Scorer {
    /// For trees that have passed [`Tree::check`], with `arms` scores in each leaf.
    pub fn new(trees: &[Tree], arms: usize) -> Self {
        let forms = |tree: &Tree| TreeForms {
            compiled: CompiledTree::new(tree, arms),
            #[cfg(target_arch = "x86_64")]
            complete: CompleteTree::new(tree, arms),
        };
        Self {
            arms,
            trees: trees.iter().map(forms).collect(),
        }
    }

    /// Takes each tree's score for each row's own arm off its residual, one tree after another.
    pub fn subtract(&self, kernel: Kernel, bins: &BinMatrix, arms: &[u8], residuals: &mut [f32]) {
        let rows_by_tile = arms.chunks(TILE).zip(residuals.chunks_mut(TILE));
        for (tile, (arms, residuals)) in bins.tiles().zip(rows_by_tile) {
            for tree in &self.trees {
                walk(tree, kernel, tile, SubtractOwnScore { arms, residuals });
            }
        }
    }

    /// Walks the rows alone, and none of their tile's padding.
    fn score_few(&self, bins: &BinMatrix) -> Vec<Vec<f32>> {
        let mut columns = vec![vec![0.0; bins.rows()]; self.arms];
        for tile in bins.tiles() {
            for TreeForms { compiled: tree, .. } in &self.trees {
                for row in 0..bins.rows() {
                    let slot = scalar::slot(&tree.branches, tile, row, 0) as usize;
                    for (arm, column) in columns.iter_mut().enumerate() {
                        column[row] += tree.leaves[arm / ARMS_PER_QUAD][slot][arm % ARMS_PER_QUAD];
                    }
                }
            }
        }
        columns
    }

    /// One column of scores for each arm.
    pub fn score(&self, kernel: Kernel, bins: &BinMatrix) -> Vec<Vec<f32>> {
        if bins.rows() <= FEW_ROWS {
            return self.score_few(bins);
        }
        let mut columns: Vec<Vec<f32>> = (0..self.arms).map(|_| Vec::with_capacity(bins.rows())).collect();
        let mut sums = vec![[Quad::default(); TILE]; self.arms.div_ceil(ARMS_PER_QUAD)];

        for tile in bins.tiles() {
            sums.as_flattened_mut().fill(Quad::default());
            for tree in &self.trees {
                walk(tree, kernel, tile, AddScores { sums: &mut sums });
            }

            for (arm, column) in columns.iter_mut().enumerate() {
                // The last tile ends in padding.
                let rows = TILE.min(bins.rows() - column.len());
                let quads = &sums[arm / ARMS_PER_QUAD][..rows];
                column.extend(quads.iter().map(|quad| quad[arm % ARMS_PER_QUAD]));
            }
        }
        columns
    }
}
