//! The AVX2 kernel for a [`CompleteTree`](super::complete::CompleteTree), which takes a level at a time.
//!
//! The turns that a row has taken pick its own node's bin out of the level's columns, at one blend for each node. Its
//! node's test is then looked up by its path, so a level has one comparison.

use std::arch::x86_64::*;

use super::avx2::{VECTOR_BYTES, VECTORS_PER_TILE, load};
use super::complete::{MAX_LEVELS, MAX_PLACES, TreeLevel};
use crate::data::bin_matrix::{TILE, Tile};

/// Blends choose among the columns of so many turns in one pass, with those turns in registers.
const GROUP_TURNS: usize = 3;
const GROUP: usize = 1 << GROUP_TURNS;

/// A shuffle looks among the places of so many turns.
const SHUFFLE_TURNS: usize = 4;
const SHUFFLE_PLACES: usize = 1 << SHUFFLE_TURNS;

/// A byte for each row of a tile.
type TileBytes = [[u8; VECTOR_BYTES]; VECTORS_PER_TILE];
/// For each row, all ones if it went right at some level.
type Turn = [__m256i; VECTORS_PER_TILE];

/// Each row's path through the levels, unless the processor has no AVX2.
pub(super) fn paths(levels: &[TreeLevel], tile: Tile) -> Option<[u8; TILE]> {
    if !is_x86_feature_detected!("avx2") {
        return None;
    }
    // SAFETY: the processor was just found to have AVX2.
    Some(unsafe { walk(levels, tile) })
}

#[target_feature(enable = "avx2")]
fn bytes_of(vector: __m256i) -> [u8; VECTOR_BYTES] {
    // SAFETY: both types are 32 plain bytes, and any bits are valid in either.
    unsafe { std::mem::transmute::<__m256i, [u8; VECTOR_BYTES]>(vector) }
}

/// For each row of a vector, the one of `PLACES` values that its last `turns` lead to.
#[target_feature(enable = "avx2")]
#[inline]
fn pick<const PLACES: usize>(mut values: [__m256i; PLACES], turns: &[Turn], vector: usize) -> __m256i {
    for back in 1..=PLACES.ilog2() as usize {
        let went_right = turns[turns.len() - back][vector];
        for place in 0..PLACES >> back {
            values[place] = _mm256_blendv_epi8(values[2 * place], values[2 * place + 1], went_right);
        }
    }
    values[0]
}

#[target_feature(enable = "avx2")]
#[inline]
fn pick_column<const PLACES: usize>(columns: &[&TileBytes; PLACES], turns: &[Turn], vector: usize) -> __m256i {
    let mut values = [_mm256_setzero_si256(); PLACES];
    for (value, column) in values.iter_mut().zip(columns) {
        *value = load(&column[vector]);
    }
    pick(values, turns, vector)
}

/// For each row of a vector, the entry at its path of a table that has `PARTS` times [`SHUFFLE_PLACES`] in use.
#[target_feature(enable = "avx2")]
#[inline]
fn look_up<const PARTS: usize>(table: &[u8; MAX_PLACES], paths: __m256i, turns: &[Turn], vector: usize) -> __m256i {
    let mut values = [_mm256_setzero_si256(); PARTS];
    for (value, part) in values.iter_mut().zip(table.as_chunks::<SHUFFLE_PLACES>().0) {
        // SAFETY: the reference covers the 16 bytes that are read, and this load needs no alignment.
        let part = _mm256_broadcastsi128_si256(unsafe { _mm_loadu_si128(part.as_ptr().cast()) });
        // A shuffle takes an index's low four bits, which are the last four turns.
        *value = _mm256_shuffle_epi8(part, paths);
    }
    pick(values, &turns[..turns.len().saturating_sub(SHUFFLE_TURNS)], vector)
}

/// Where a tile's rows are.
struct LevelWalk {
    turns: [Turn; MAX_LEVELS],
    paths: [__m256i; VECTORS_PER_TILE],
}

impl LevelWalk {
    /// Takes the turn at level `DEPTH`. Each row's bin is in one of `columns`, by its first turns.
    #[target_feature(enable = "avx2")]
    #[inline]
    fn turn<const DEPTH: usize, const COLUMNS: usize, const PARTS: usize>(
        &mut self,
        level: &TreeLevel,
        columns: [&TileBytes; COLUMNS],
    ) {
        for vector in 0..VECTORS_PER_TILE {
            let turns = &self.turns[..DEPTH];
            let paths = self.paths[vector];
            let bins = pick_column(&columns, &turns[..COLUMNS.ilog2() as usize], vector);
            let shifts = look_up::<PARTS>(&level.shifts, paths, turns, vector);
            let limits = look_up::<PARTS>(&level.limits, paths, turns, vector);
            let shifted = _mm256_sub_epi8(bins, shifts);
            let goes_right = _mm256_cmpgt_epi8(shifted, limits);
            self.turns[DEPTH][vector] = goes_right;
            // A mask is −1 where it holds.
            self.paths[vector] = _mm256_sub_epi8(_mm256_add_epi8(paths, paths), goes_right);
        }
    }

    /// The same for a level of `GROUPS` groups of places, each of which is first made one column.
    #[target_feature(enable = "avx2")]
    #[inline]
    fn wide_turn<const DEPTH: usize, const GROUPS: usize, const PARTS: usize>(
        &mut self,
        level: &TreeLevel,
        tile: Tile,
    ) {
        let mut picked = [TileBytes::default(); GROUPS];
        for (picked, features) in picked.iter_mut().zip(level.features.chunks(GROUP)) {
            let columns = columns::<GROUP>(tile, features);
            for (vector, picked) in picked.iter_mut().enumerate() {
                *picked = bytes_of(pick_column(&columns, &self.turns[..DEPTH], vector));
            }
        }
        self.turn::<DEPTH, GROUPS, PARTS>(level, picked.each_ref());
    }
}

/// The columns of the first features.
#[inline]
fn columns<'a, const PLACES: usize>(tile: Tile<'a>, features: &[u16]) -> [&'a TileBytes; PLACES] {
    std::array::from_fn(|place| {
        let (vectors, _) = tile.bytes[usize::from(features[place]) * tile.stride..][..TILE].as_chunks();
        &vectors.as_chunks().0[0]
    })
}

#[target_feature(enable = "avx2")]
fn walk(levels: &[TreeLevel], tile: Tile) -> [u8; TILE] {
    let zeros = [_mm256_setzero_si256(); VECTORS_PER_TILE];
    let mut walk = LevelWalk {
        turns: [zeros; MAX_LEVELS],
        paths: zeros,
    };
    for (depth, level) in levels.iter().enumerate() {
        match depth {
            0 => walk.turn::<0, 1, 1>(level, columns(tile, &level.features)),
            1 => walk.turn::<1, 2, 1>(level, columns(tile, &level.features)),
            2 => walk.turn::<2, 4, 1>(level, columns(tile, &level.features)),
            3 => walk.turn::<3, 8, 1>(level, columns(tile, &level.features)),
            4 => walk.wide_turn::<4, 2, 1>(level, tile),
            5 => walk.wide_turn::<5, 4, 2>(level, tile),
            _ => walk.wide_turn::<6, 8, 4>(level, tile),
        }
    }
    // SAFETY: both types are 256 plain bytes, and any bits are valid in either.
    unsafe { std::mem::transmute::<[__m256i; VECTORS_PER_TILE], [u8; TILE]>(walk.paths) }
}
