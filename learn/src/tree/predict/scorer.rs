//! Every output's score for a batch of binned rows: the `f32` sum of its lookups, in their order.

use super::levels::LevelScratch;
use super::lookup::{self, BinTable, Lookup};
use super::walk::Walk;
use crate::data::bin_matrix::{BinMatrix, TILE, Tile, TileBytes};
use crate::data::contract::Contract;
use crate::numeric::kernel::Kernel;
use crate::tree::Tree;

/// Up to so many rows are walked sooner one by one than as a tile.
const FEW_ROWS: usize = 16;

/// Lookups whose scores are added in one pass over a tile, while each row's sum stays in a register.
const LOOKUPS_AT_ONCE: usize = 8;
/// Rows that are added side by side, so that no add waits for the one before it.
const ROWS_AT_ONCE: usize = 8;

/// The slots that a byte can number.
const BYTE_SLOTS: usize = 1 << u8::BITS;

const OUTPUTS_PER_QUAD: usize = 4;

/// Four outputs' scores, which add in one instruction.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(16))]
struct Quad([f32; OUTPUTS_PER_QUAD]);

impl std::ops::AddAssign for Quad {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.0 = std::array::from_fn(|output| self.0[output] + other.0[output]);
    }
}

/// For each four outputs, a tile's sums by row.
type TileSums = [[Quad; TILE]];

/// No vector of them lies in two cache lines.
#[repr(align(64))]
struct AlignedSlots([TileBytes; LOOKUPS_AT_ONCE]);

/// A lookup whose scores lie among those of all the others.
#[derive(Clone, Debug)]
struct PlacedLookup {
    walk: Walk,
    first_slot: usize,
}

/// Trees and tables, laid out for the kernels.
#[derive(Clone, Debug)]
pub struct Scorer {
    outputs: usize,
    lookups: Vec<PlacedLookup>,
    /// For each four outputs, all lookups' scores by slot. Padding follows, so that no byte leads past the end.
    scores: Vec<Vec<Quad>>,
}

impl Scorer {
    fn of_lookups(lookups: impl IntoIterator<Item = Lookup>, outputs: usize) -> Self {
        let mut placed = Vec::new();
        let mut by_quad = vec![Vec::new(); outputs.div_ceil(OUTPUTS_PER_QUAD)];
        for Lookup { walk, scores } in lookups {
            let first_slot = by_quad[0].len();
            placed.push(PlacedLookup { walk, first_slot });
            for of_slot in scores.chunks(outputs) {
                for (quads, scores) in by_quad.iter_mut().zip(of_slot.chunks(OUTPUTS_PER_QUAD)) {
                    let mut quad = Quad::default();
                    quad.0[..scores.len()].copy_from_slice(scores);
                    quads.push(quad);
                }
            }
        }
        for quads in &mut by_quad {
            quads.extend([Quad::default(); BYTE_SLOTS]);
            quads.shrink_to_fit();
        }
        Self {
            outputs,
            lookups: placed,
            scores: by_quad,
        }
    }

    /// Adds trees in their order. They have passed [`Tree::check`], and have `outputs` scores in each leaf.
    pub(crate) fn in_order(trees: &[Tree], outputs: usize) -> Self {
        Self::of_lookups(trees.iter().map(Lookup::of_tree), outputs)
    }

    /// The same for trees and tables of whose scores no sum is rounded, so that every order gives the same bits.
    pub(crate) fn in_any_order(trees: &[Tree], tables: &[BinTable], contract: &Contract, outputs: usize) -> Self {
        Self::of_lookups(lookup::fold(trees, tables, contract, outputs), outputs)
    }

    /// Adds the scores of lookups whose `slots` have been found.
    #[inline]
    fn add_together<const N: usize>(&self, lookups: &[PlacedLookup; N], slots: &[TileBytes; N], sums: &mut TileSums) {
        for (sums, scores) in sums.iter_mut().zip(&self.scores) {
            let tables = lookups.each_ref().map(|lookup| {
                let (tables, _) = scores[lookup.first_slot..].as_chunks::<BYTE_SLOTS>();
                &tables[0]
            });
            for (index, sums) in sums.as_chunks_mut::<ROWS_AT_ONCE>().0.iter_mut().enumerate() {
                let mut totals = *sums;
                for (table, slots) in tables.iter().zip(slots) {
                    for (total, &slot) in totals.iter_mut().zip(&slots[index * ROWS_AT_ONCE..]) {
                        *total += table[usize::from(slot)];
                    }
                }
                *sums = totals;
            }
        }
    }

    fn add_tile(&self, kernel: Kernel, tile: Tile, scratch: &mut LevelScratch, sums: &mut TileSums) {
        let AlignedSlots(byte_slots) = &mut AlignedSlots([[0; TILE]; _]);
        let mut wide_slots = [0; TILE];
        let mut rest = &self.lookups[..];
        while let [next, later @ ..] = rest {
            if let Some((together, later)) = rest.split_first_chunk()
                && together.iter().all(|lookup| lookup.walk.fits_a_byte())
            {
                for (lookup, slots) in together.iter().zip(&mut *byte_slots) {
                    lookup.walk.byte_slots(kernel, tile, scratch, slots);
                }
                self.add_together(together, byte_slots, sums);
                rest = later;
            } else {
                next.walk.slots(kernel, tile, scratch, &mut wide_slots);
                for (sums, scores) in sums.iter_mut().zip(&self.scores) {
                    let table = &scores[next.first_slot..];
                    for (sum, &slot) in sums.iter_mut().zip(&wide_slots) {
                        *sum += table[slot as usize];
                    }
                }
                rest = later;
            }
        }
    }

    /// The same for the first rows alone.
    fn add_few(&self, tile: Tile, rows: usize, sums: &mut TileSums) {
        for lookup in &self.lookups {
            for row in 0..rows {
                let slot = lookup.first_slot + lookup.walk.slot(tile, row) as usize;
                for (sums, scores) in sums.iter_mut().zip(&self.scores) {
                    sums[row] += scores[slot];
                }
            }
        }
    }

    /// One column of scores for each output.
    pub fn score(&self, kernel: Kernel, bins: &BinMatrix) -> Vec<Vec<f32>> {
        let mut columns: Vec<Vec<f32>> = (0..self.outputs).map(|_| Vec::with_capacity(bins.rows())).collect();
        let mut sums = vec![[Quad::default(); TILE]; self.scores.len()];
        let mut scratch = LevelScratch::new();

        for tile in bins.tiles() {
            // The last tile ends in padding.
            let rows = TILE.min(bins.rows() - columns[0].len());
            sums.as_flattened_mut().fill(Quad::default());
            if rows <= FEW_ROWS {
                self.add_few(tile, rows, &mut sums);
            } else {
                self.add_tile(kernel, tile, &mut scratch, &mut sums);
            }

            for (output, column) in columns.iter_mut().enumerate() {
                let quads = &sums[output / OUTPUTS_PER_QUAD][..rows];
                column.extend(quads.iter().map(|quad| quad.0[output % OUTPUTS_PER_QUAD]));
            }
        }
        columns
    }
}
