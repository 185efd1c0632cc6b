//! The vector kernel for a [`CompleteTree`], which takes a level at a time.
//!
//! The turns that a row has taken pick its own node's bin out of the level's columns, at one blend for each node. Its
//! node's test is then looked up by its path, so a level has one comparison.

use fearless_simd::prelude::*;

use super::branches::{SHUFFLE_BYTES, above, load, shuffle, store};
use super::complete::{CompleteTree, MAX_LEVELS, MAX_PLACES, TOP_LEVELS, TreeLevel};
use crate::data::bin_matrix::{TILE, Tile, TileBytes};

/// Blends choose among this many columns in one pass, with their turns in registers.
const GROUP: usize = 8;

/// A shuffle looks among the places of so many turns.
const SHUFFLE_TURNS: usize = SHUFFLE_BYTES.ilog2() as usize;

/// Memory that a walk works in. It is kept from tree to tree, which saves clearing it.
#[repr(align(64))]
pub(super) struct LevelScratch {
    /// By level, all ones for the rows that went right.
    turns: [TileBytes; MAX_LEVELS],
    /// For each group of a wide level, each row's bin if it were in that group.
    picked: [TileBytes; MAX_PLACES / GROUP],
    paths: TileBytes,
}

impl LevelScratch {
    pub fn new() -> Self {
        Self {
            turns: [[0; TILE]; _],
            picked: [[0; TILE]; _],
            paths: [0; TILE],
        }
    }
}

#[inline(always)]
fn as_bytes<S: Simd>(mask: S::mask8s) -> S::u8s {
    mask.to_vector().cast_unsigned()
}

/// Paths with one more turn.
#[inline(always)]
fn extended<S: Simd>(paths: S::u8s, goes_right: S::mask8s) -> S::u8s {
    // A mask is −1 where it holds.
    paths + paths - as_bytes::<S>(goes_right)
}

/// For each row of a vector, the one of `PLACES` values that its last `turns` lead to.
#[inline(always)]
fn pick<S: Simd, const PLACES: usize>(
    simd: S,
    mut values: [S::u8s; PLACES],
    turns: &[TileBytes],
    vector: usize,
) -> S::u8s {
    for back in 1..=PLACES.ilog2() as usize {
        let went_right = S::mask8s::from_vector(load(simd, &turns[turns.len() - back], vector).cast_signed());
        for place in 0..PLACES >> back {
            values[place] = went_right.select(values[2 * place + 1], values[2 * place]);
        }
    }
    values[0]
}

#[inline(always)]
fn pick_column<S: Simd, const PLACES: usize>(
    simd: S,
    columns: &[&TileBytes; PLACES],
    turns: &[TileBytes],
    vector: usize,
) -> S::u8s {
    let mut values = [S::u8s::splat(simd, 0); PLACES];
    for (value, column) in values.iter_mut().zip(columns) {
        *value = load(simd, column, vector);
    }
    pick(simd, values, turns, vector)
}

/// For each row of a vector, the entry at its path of a table that has `PARTS` times [`SHUFFLE_BYTES`] in use.
#[inline(always)]
fn look_up<S: Simd, const PARTS: usize>(
    simd: S,
    table: &[u8; MAX_PLACES],
    paths: S::u8s,
    turns: &[TileBytes],
    vector: usize,
) -> S::u8s {
    let last_turns = if PARTS == 1 {
        paths
    } else {
        paths & (SHUFFLE_BYTES as u8 - 1)
    };
    let mut values = [paths; PARTS];
    for (part, value) in values.iter_mut().enumerate() {
        *value = shuffle(simd, &table[part * SHUFFLE_BYTES..], last_turns);
    }
    let first_turns = &turns[..turns.len().saturating_sub(SHUFFLE_TURNS)];
    pick(simd, values, first_turns, vector)
}

/// Takes the turn at level `DEPTH`. Each row's bin is in one of `columns`, by its first turns.
#[inline(always)]
fn turn<S: Simd, const DEPTH: usize, const COLUMNS: usize, const PARTS: usize>(
    simd: S,
    level: &TreeLevel,
    columns: [&TileBytes; COLUMNS],
    turns: &mut [TileBytes; MAX_LEVELS],
    paths: &mut TileBytes,
) {
    for vector in 0..TILE / S::u8s::LEN {
        let so_far = load(simd, paths, vector);
        let bins = pick_column(simd, &columns, &turns[..COLUMNS.ilog2() as usize], vector);
        let shifts = look_up::<S, PARTS>(simd, &level.shifts, so_far, &turns[..DEPTH], vector);
        let limits = look_up::<S, PARTS>(simd, &level.limits, so_far, &turns[..DEPTH], vector);
        let goes_right = above::<S>(bins, shifts, limits);
        store::<S>(as_bytes::<S>(goes_right), &mut turns[DEPTH], vector);
        store::<S>(extended::<S>(so_far, goes_right), paths, vector);
    }
}

/// The same for a level of `GROUPS` groups of places, each of which is first made one column.
#[inline(always)]
fn wide_turn<S: Simd, const DEPTH: usize, const GROUPS: usize, const PARTS: usize>(
    simd: S,
    level: &TreeLevel,
    tile: Tile,
    LevelScratch { turns, picked, paths }: &mut LevelScratch,
) {
    for (picked, features) in picked[..GROUPS].iter_mut().zip(level.features.chunks(GROUP)) {
        let columns = columns::<GROUP>(tile, features);
        for vector in 0..TILE / S::u8s::LEN {
            store::<S>(pick_column(simd, &columns, &turns[..DEPTH], vector), picked, vector);
        }
    }
    let columns = std::array::from_fn(|group| &picked[group]);
    turn::<S, DEPTH, GROUPS, PARTS>(simd, level, columns, turns, paths);
}

/// The columns of the first features.
#[inline(always)]
fn columns<'a, const PLACES: usize>(tile: Tile<'a>, features: &[u16]) -> [&'a TileBytes; PLACES] {
    let mut columns = [&[0; TILE]; PLACES];
    for (column, &feature) in columns.iter_mut().zip(&features[..PLACES]) {
        *column = tile.column(feature);
    }
    columns
}

/// Whether each row goes right at its place in a tree's top, where it has these `bins`.
#[inline(always)]
fn top_turn<S: Simd>(simd: S, tree: &CompleteTree, places: S::u8s, bins: S::u8s) -> S::mask8s {
    let shifts = shuffle(simd, &tree.top.shifts, places);
    above::<S>(bins, shifts, shuffle(simd, &tree.top.limits, places))
}

/// The turns of a vector's rows at a tree's first `LEVELS`, and their paths. `columns` are those of its top, by place.
#[inline(always)]
fn walk_top<S: Simd, const LEVELS: usize>(
    simd: S,
    tree: &CompleteTree,
    columns: &[&TileBytes; 1 << TOP_LEVELS],
    vector: usize,
) -> ([S::mask8s; LEVELS], S::u8s) {
    let mut turns = [S::mask8s::splat(simd, false); LEVELS];
    let mut places = S::u8s::splat(simd, 1);
    for depth in 0..LEVELS {
        let width = 1 << depth;
        let mut bins = [places; 1 << (TOP_LEVELS - 1)];
        for place in 0..width {
            bins[place] = load(simd, columns[width + place], vector);
        }
        for back in 1..=depth {
            for place in 0..width >> back {
                bins[place] = turns[depth - back].select(bins[2 * place + 1], bins[2 * place]);
            }
        }
        turns[depth] = top_turn(simd, tree, places, bins[0]);
        places = extended::<S>(places, turns[depth]);
    }
    (turns, places - (1 << LEVELS))
}

/// The same as [`append_paths`], for a tree that is only a top.
#[inline(always)]
fn append_short_paths<S: Simd, const LEVELS: usize>(simd: S, tree: &CompleteTree, tile: Tile, slots: &mut TileBytes) {
    let columns = columns(tile, &tree.top.features);
    for vector in 0..TILE / S::u8s::LEN {
        let (_, paths) = walk_top::<S, LEVELS>(simd, tree, &columns, vector);
        store::<S>((load(simd, slots, vector) << LEVELS as u32) + paths, slots, vector);
    }
}

/// Makes each row's path through a tree the last digit of its slot.
#[inline(always)]
pub(super) fn append_paths<S: Simd>(
    simd: S,
    tree: &CompleteTree,
    tile: Tile,
    scratch: &mut LevelScratch,
    slots: &mut TileBytes,
) {
    match tree.levels {
        ..TOP_LEVELS => return append_short_paths::<S, { TOP_LEVELS - 1 }>(simd, tree, tile, slots),
        TOP_LEVELS => return append_short_paths::<S, TOP_LEVELS>(simd, tree, tile, slots),
        _ => {}
    }

    let top_columns = columns(tile, &tree.top.features);
    for vector in 0..TILE / S::u8s::LEN {
        let (turns, paths) = walk_top::<S, TOP_LEVELS>(simd, tree, &top_columns, vector);
        for (turn, kept) in turns.into_iter().zip(&mut scratch.turns) {
            store::<S>(as_bytes::<S>(turn), kept, vector);
        }
        store::<S>(paths, &mut scratch.paths, vector);
    }
    for (depth, level) in (TOP_LEVELS..).zip(&tree.below_top) {
        match depth {
            3 => {
                let columns = columns(tile, &level.features);
                turn::<S, 3, 8, 1>(simd, level, columns, &mut scratch.turns, &mut scratch.paths);
            }
            4 => wide_turn::<S, 4, 2, 1>(simd, level, tile, scratch),
            5 => wide_turn::<S, 5, 4, 2>(simd, level, tile, scratch),
            _ => wide_turn::<S, 6, 8, 4>(simd, level, tile, scratch),
        }
    }
    for vector in 0..TILE / S::u8s::LEN {
        let higher = load(simd, slots, vector) << tree.levels as u32;
        store::<S>(higher + load(simd, &scratch.paths, vector), slots, vector);
    }
}
