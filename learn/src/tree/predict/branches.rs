//! The vector kernel for any tree: every branch tests every row of a tile, with no gather and no jump.
//!
//! A slot is a byte, so it takes a tree's first 255 branches.

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

use super::compile::{BinTest, CompiledBranch, CompiledTree, SIGN_BIT, VECTOR_BRANCHES};
use crate::data::bin_matrix::{TILE, Tile, TileBytes};
use crate::tree::split::BinSet;

/// A shuffle looks among this many bytes, and no vector is shorter.
pub(super) const SHUFFLE_BYTES: usize = 16;

/// The vectors whose slots stay in registers for a whole tree. The widest make a tile.
const VECTORS_AT_ONCE: usize = 4;

/// A bin's low three bits choose a bit in a byte of a set, the next four that byte in a half, and the top one the half.
const BIT_INDEX_BITS: u32 = 3;
const BIT_INDEX_MASK: u8 = 0b111;
const BYTE_INDEX_MASK: u8 = 0b1111;
const SINGLE_BITS: [u8; SHUFFLE_BYTES] = [1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0];

/// The vector with this number, of those that a tile's bytes make.
#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, bytes: &TileBytes, vector: usize) -> S::u8s {
    S::u8s::from_slice(simd, &bytes[vector * S::u8s::LEN..][..S::u8s::LEN])
}

#[inline(always)]
pub(super) fn store<S: Simd>(values: S::u8s, bytes: &mut TileBytes, vector: usize) {
    values.store_slice(&mut bytes[vector * S::u8s::LEN..][..S::u8s::LEN]);
}

/// The table's byte at each index, which is below [`SHUFFLE_BYTES`].
#[inline(always)]
pub(super) fn shuffle<S: Simd>(simd: S, table: &[u8], indices: S::u8s) -> S::u8s {
    S::u8s::block_splat(u8x16::from_slice(simd, &table[..SHUFFLE_BYTES])).swizzle_dyn_within_blocks(indices)
}

/// [`BinTest::Above`], for shifts and limits whose [`SIGN_BIT`] is flipped.
#[inline(always)]
pub(super) fn above<S: Simd>(bins: S::u8s, shifts: S::u8s, limits: S::u8s) -> S::mask8s {
    (bins - shifts).cast_signed().simd_gt(limits.cast_signed())
}

#[inline(always)]
fn among<S: Simd>(simd: S, set: &BinSet, bins: S::u8s) -> S::mask8s {
    let (low_half, high_half) = set.0.split_at(SHUFFLE_BYTES);
    let byte_index = (bins >> BIT_INDEX_BITS) & BYTE_INDEX_MASK;
    let in_high_half = bins.cast_signed().simd_lt(0);
    let byte = in_high_half.select(
        shuffle(simd, high_half, byte_index),
        shuffle(simd, low_half, byte_index),
    );
    let bit = shuffle(simd, &SINGLE_BITS, bins & BIT_INDEX_MASK);
    (byte & bit).simd_eq(bit)
}

/// Moves the rows that are at the branch with this index, and go right, to their new slot.
#[inline(always)]
fn advance<S: Simd>(simd: S, slots: S::u8s, goes_right: S::mask8s, branch: &CompiledBranch, index: usize) -> S::u8s {
    let moves = goes_right & slots.simd_eq(branch.slot as u8);
    moves.select(S::u8s::splat(simd, (index + 1) as u8), slots)
}

/// Makes each row's slot in a tree the last digit of its total.
#[inline(always)]
pub(super) fn append_slots<S: Simd>(simd: S, tree: &CompiledTree, tile: Tile, totals: &mut TileBytes) {
    let branches = &tree.branches[..tree.branches.len().min(VECTOR_BRANCHES)];
    for first in (0..TILE / S::u8s::LEN).step_by(VECTORS_AT_ONCE) {
        let mut slots = [S::u8s::splat(simd, 0); VECTORS_AT_ONCE];
        for (index, branch) in branches.iter().enumerate() {
            let column = tile.column(branch.feature);
            match &branch.test {
                BinTest::Above { shift, limit } => {
                    let shift = S::u8s::splat(simd, shift ^ SIGN_BIT);
                    let limit = S::u8s::splat(simd, limit ^ SIGN_BIT);
                    for (vector, slots) in (first..).zip(&mut slots) {
                        let goes_right = above::<S>(load(simd, column, vector), shift, limit);
                        *slots = advance(simd, *slots, goes_right, branch, index);
                    }
                }
                BinTest::Among(set) => {
                    for (vector, slots) in (first..).zip(&mut slots) {
                        let goes_right = among(simd, set, load(simd, column, vector));
                        *slots = advance(simd, *slots, goes_right, branch, index);
                    }
                }
            }
        }
        for (vector, slots) in (first..).zip(slots) {
            store::<S>(load(simd, totals, vector) * tree.slots() as u8 + slots, totals, vector);
        }
    }
}
