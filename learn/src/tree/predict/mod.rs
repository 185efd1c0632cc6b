//! Scoring: each arm's expected outcome for a batch of binned rows.
//!
//! A row's score is the `f32` sum of its leaves in tree order. Every kernel adds in that order, so all give the
//! same bits.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx2;
mod scalar;

use super::split::{BinSet, Cut, Side};
use super::{Node, Tree};
use crate::data::bin_matrix::{BinMatrix, TILE, Tile};
use crate::numeric::kernel::Kernel;

/// The steps whose slots fit a byte. Testing every row at every further step would cost more than walking.
const BYTE_STEPS: usize = 255;

/// Four arms' scores, which add in one instruction.
type Quad = [f32; 4];

/// Which bins go right.
#[derive(Clone, Copy, Debug)]
enum BinTest {
    /// Those with `bin - shift > limit` in wrapping bytes. A shift of 1 turns the missing bin into the largest.
    Above {
        shift: u8,
        limit: u8,
    },
    Among(BinSet),
}

/// One branch, as the kernels read it.
///
/// A row carries a *slot*, at first 0. Going left keeps it; going right at the tree's k-th branch makes it k + 1.
/// So a tree with n branches ends with slots 0 to n, one for each leaf.
#[derive(Clone, Copy, Debug)]
struct CompiledBranch {
    feature: u16,
    test: BinTest,
    /// The slot of the rows that reach this branch.
    slot: u32,
    /// The next step on the left and on the right; 0 at a leaf.
    next: [u32; 2],
}

#[derive(Clone, Debug)]
struct Compiled {
    steps: Vec<CompiledBranch>,
    /// For each four arms, the scores by slot.
    leaves: Vec<Vec<Quad>>,
    /// For a tree with more steps than fit a byte: by slot after those, the step that is next, or 0 at a leaf.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    onward: Vec<u32>,
}

impl Compiled {
    fn new(tree: &Tree, arms: usize) -> Self {
        let mut leaves = vec![vec![Quad::default(); tree.0.len().div_ceil(2)]; arms.div_ceil(4)];
        let mut slots = vec![0; tree.0.len()];
        let mut steps = Vec::new();
        // Children are numbered in the order of their parents, so the k-th branch has the left child 2k + 1.
        let step_of = |node: usize| {
            if let Node::Branch(branch) = &tree.0[node] {
                branch.left / 2
            } else {
                0
            }
        };
        for (index, node) in tree.0.iter().enumerate() {
            let slot = slots[index];
            match node {
                Node::Leaf(scores) => {
                    for (arm, &score) in scores.iter().enumerate() {
                        leaves[arm / 4][slot as usize][arm % 4] = score;
                    }
                }
                Node::Branch(branch) => {
                    let (split, left) = (branch.split, branch.left as usize);
                    let shift = u8::from(split.missing == Side::Right);
                    let test = match split.cut {
                        Cut::UpTo(last) => BinTest::Above {
                            shift,
                            limit: last - shift,
                        },
                        Cut::Among(_) => BinTest::Among((0..=u8::MAX).filter(|&bin| !split.goes_left(bin)).collect()),
                    };
                    steps.push(CompiledBranch {
                        feature: split.feature,
                        test,
                        slot,
                        next: [step_of(left), step_of(left + 1)],
                    });
                    (slots[left], slots[left + 1]) = (slot, steps.len() as u32);
                }
            }
        }
        let mut onward = vec![0; if steps.len() > BYTE_STEPS { BYTE_STEPS + 1 } else { 0 }];
        for (index, step) in steps
            .iter()
            .enumerate()
            .skip(BYTE_STEPS)
            .rev()
            .filter(|(_, step)| step.slot as usize <= BYTE_STEPS)
        {
            onward[step.slot as usize] = index as u32;
        }
        Self { steps, leaves, onward }
    }

    /// Finds each row's slot, and lets `sink` use them.
    #[inline]
    fn walk(&self, kernel: Kernel, tile: Tile, sink: impl LeafSink) {
        match kernel {
            #[cfg(target_arch = "x86_64")]
            Kernel::Vector if let Some(slots) = avx2::slots(&self.steps[..self.steps.len().min(BYTE_STEPS)], tile) => {
                if self.onward.is_empty() {
                    return sink.take(&self.leaves, &slots);
                }
                let finish = |row: usize| match self.onward[usize::from(slots[row])] {
                    0 => slots[row].into(),
                    step => scalar::slot(&self.steps, tile, row, step),
                };
                sink.take(&self.leaves, &std::array::from_fn(finish));
            }
            _ => sink.take(
                &self.leaves,
                &std::array::from_fn(|row| scalar::slot(&self.steps, tile, row, 0)),
            ),
        }
    }
}

trait LeafSink {
    fn take<Slot: Copy + Into<u32>>(self, leaves: &[Vec<Quad>], slots: &[Slot; TILE]);
}

/// Adds every arm's score to each row's sums.
impl LeafSink for &mut [[Quad; TILE]] {
    #[inline]
    fn take<Slot: Copy + Into<u32>>(self, leaves: &[Vec<Quad>], slots: &[Slot; TILE]) {
        for (sums, leaves) in self.iter_mut().zip(leaves) {
            for (sum, &slot) in sums.iter_mut().zip(slots) {
                let leaf = leaves[slot.into() as usize];
                *sum = std::array::from_fn(|arm| sum[arm] + leaf[arm]);
            }
        }
    }
}

/// Takes the score of each row's own arm off its residual.
impl LeafSink for (&[u8], &mut [f32]) {
    #[inline]
    fn take<Slot: Copy + Into<u32>>(self, leaves: &[Vec<Quad>], slots: &[Slot; TILE]) {
        for ((&arm, residual), &slot) in self.0.iter().zip(self.1).zip(slots) {
            *residual -= leaves[usize::from(arm / 4)][slot.into() as usize][usize::from(arm % 4)];
        }
    }
}

/// Trees, laid out for the kernels.
#[derive(Clone, Debug)]
pub struct Scorer {
    arms: usize,
    trees: Vec<Compiled>,
}

impl Scorer {
    /// For trees that have passed [`Tree::check`], with `arms` scores in each leaf.
    pub fn new(trees: &[Tree], arms: usize) -> Self {
        Self {
            arms,
            trees: trees.iter().map(|tree| Compiled::new(tree, arms)).collect(),
        }
    }

    /// Takes each tree's score for each row's own arm off its residual, one tree after another.
    pub fn subtract(&self, kernel: Kernel, bins: &BinMatrix, arms: &[u8], residuals: &mut [f32]) {
        for ((_, tile), (arms, residuals)) in bins.tiles().zip(arms.chunks(TILE).zip(residuals.chunks_mut(TILE))) {
            self.trees
                .iter()
                .for_each(|tree| tree.walk(kernel, tile, (arms, &mut *residuals)));
        }
    }

    /// One column of scores for each arm.
    pub fn score(&self, kernel: Kernel, bins: &BinMatrix) -> Vec<Vec<f32>> {
        let mut columns: Vec<Vec<f32>> = (0..self.arms).map(|_| Vec::with_capacity(bins.rows())).collect();
        let mut sums = vec![[Quad::default(); TILE]; self.arms.div_ceil(4)];
        for (rows, tile) in bins.tiles() {
            sums.as_flattened_mut().fill(Quad::default());
            self.trees
                .iter()
                .for_each(|tree| tree.walk(kernel, tile, &mut sums[..]));
            for (arm, column) in columns.iter_mut().enumerate() {
                column.extend(sums[arm / 4][..rows].iter().map(|sum| sum[arm % 4]));
            }
        }
        columns
    }
}
