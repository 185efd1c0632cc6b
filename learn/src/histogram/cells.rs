//! Where a node's cells lie, and the loop that adds rows to them.
//!
//! Rows are added a chunk and a group of features at a time, in two passes. The first finds the places of the rows' cells
//! with vector shuffles, and the second only adds. In one pass, each place would wait for the add before it.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u16x8, u64x2};

use super::packed::Packed;
use super::rows::{SampleLabel, Word, WordRows};
use crate::data::contract::Contract;

/// Rows that are prepared together, and stay in the processor's cache while each group takes them in.
const CHUNK_ROWS: usize = 256;

/// The features of a group. Their places fill one vector.
const GROUP: usize = 8;
const PLACES_PER_WORD: usize = 4;

/// A row's cell of each feature of a group, counted from the group's first cell, in 16 bits each.
type Places = [u64; GROUP / PLACES_PER_WORD];

/// A shuffle gives zero for this index.
const NO_BYTE: u8 = u8::MAX;

/// Where a feature's cells start among those of one column.
#[derive(Clone, Copy)]
struct FeatureStart {
    feature: usize,
    start: usize,
}

/// A shuffle that moves the bins which one word of a row holds to their features' places.
#[derive(Clone, Copy)]
struct WordShuffle {
    word: usize,
    indices: [u8; size_of::<Places>()],
}

/// Features that are counted in one pass over a chunk.
struct CountedGroup {
    features: usize,
    first_cell: usize,
    /// The places of the features' first bins.
    starts: [u16; GROUP],
    shuffles: Vec<WordShuffle>,
}

#[derive(Clone, Copy)]
struct PreparedRow<Cell> {
    column_start: usize,
    cell: Cell,
}

#[inline(always)]
fn place(places: Places, feature: usize) -> usize {
    let shift = u16::BITS as usize * (feature % PLACES_PER_WORD);
    usize::from((places[feature / PLACES_PER_WORD] >> shift) as u16)
}

impl WordShuffle {
    #[inline(always)]
    fn apply<S: Simd>(&self, simd: S, row: &[Word]) -> u16x8<S> {
        let word = u8x16::load_array(simd, row[self.word]);
        word.swizzle_dyn_precise(self.indices).bitcast()
    }
}

impl CountedGroup {
    fn new(features: &[FeatureStart]) -> Self {
        let first_cell = features[0].start;
        let mut starts = [0; GROUP];
        let mut shuffles: Vec<WordShuffle> = Vec::new();
        for (index, &FeatureStart { feature, start }) in features.iter().enumerate() {
            starts[index] = (start - first_cell) as u16;
            let word = feature / size_of::<Word>();
            let mut shuffle = shuffles.pop_if(|last| last.word == word).unwrap_or(WordShuffle {
                word,
                indices: [NO_BYTE; _],
            });
            shuffle.indices[index * size_of::<u16>()] = (feature % size_of::<Word>()) as u8;
            shuffles.push(shuffle);
        }
        Self {
            features: features.len(),
            first_cell,
            starts,
            shuffles,
        }
    }

    #[inline(always)]
    fn find_places<S: Simd>(&self, simd: S, rows: WordRows, places: &mut [Places]) {
        let starts = u16x8::load_array(simd, self.starts);
        for (pass, &shuffle) in self.shuffles.iter().enumerate() {
            for (places, row) in places.iter_mut().zip(rows.iter()) {
                let so_far = match pass {
                    0 => starts,
                    _ => u64x2::load_array(simd, *places).bitcast(),
                };
                let found: u64x2<S> = (so_far + shuffle.apply(simd, row)).bitcast();
                *places = found.to_array();
            }
        }
    }

    #[inline(always)]
    fn add<P: Packed, const PLANES: usize>(
        &self,
        features: usize,
        cells: &mut [[P; PLANES]],
        rows: &[PreparedRow<[P; PLANES]>],
        places: &[Places],
    ) {
        let cells = &mut cells[self.first_cell..];
        for (&PreparedRow { column_start, cell }, &places) in rows.iter().zip(places) {
            let column = &mut cells[column_start..];
            for feature in 0..features {
                let total = &mut column[place(places, feature)];
                *total = std::array::from_fn(|plane| total[plane] + cell[plane]);
            }
        }
    }
}

/// The cells go by column, feature and bin.
pub(super) struct CellLayout {
    features: Vec<FeatureStart>,
    cells_per_column: usize,
    columns: usize,
    /// By arm, where its column starts.
    column_starts: Vec<usize>,
}

impl CellLayout {
    pub fn new(contract: &Contract, features: &[usize], columns: usize, column_of: impl Fn(usize) -> usize) -> Self {
        let mut cells_per_column = 0;
        let mut starts = Vec::with_capacity(features.len());
        for &feature in features {
            starts.push(FeatureStart {
                feature,
                start: cells_per_column,
            });
            cells_per_column += contract.features[feature].bins();
        }
        let arms = 0..contract.arms.len();
        Self {
            features: starts,
            cells_per_column,
            columns,
            column_starts: arms.map(|arm| column_of(arm) * cells_per_column).collect(),
        }
    }

    pub fn cells(&self) -> usize {
        self.columns * self.cells_per_column
    }

    /// The cells of the feature at a place, in each column.
    fn of_feature(&self, place: usize) -> impl Iterator<Item = Range<usize>> + Clone + use<> {
        let start = self.features[place].start;
        let end = self
            .features
            .get(place + 1)
            .map_or(self.cells_per_column, |next| next.start);
        let column_starts = (0..self.cells()).step_by(self.cells_per_column);
        column_starts.map(move |column| column + start..column + end)
    }

    /// For each of its features that is `within` a range, the cells in each column.
    pub fn of_features(&self, within: &Range<usize>) -> impl Iterator<Item: Iterator<Item = Range<usize>> + Clone> {
        let place = |feature: usize| self.features.partition_point(|start| start.feature < feature);
        (place(within.start)..place(within.end)).map(|place| self.of_feature(place))
    }

    /// Adds each row's `cell` to that of its bin, for every feature.
    pub fn add<P: Packed, const PLANES: usize>(
        &self,
        cells: &mut [P],
        mut rows: WordRows,
        cell: impl Fn(SampleLabel) -> [P; PLANES],
    ) {
        let (cells, _) = cells.as_chunks_mut::<PLANES>();
        let groups: Vec<CountedGroup> = self.features.chunks(GROUP).map(CountedGroup::new).collect();
        let mut places = vec![Places::default(); rows.len().min(CHUNK_ROWS)];
        let unprepared = PreparedRow {
            column_start: 0,
            cell: [P::default(); PLANES],
        };
        let mut prepared = vec![unprepared; places.len()];
        let column_starts = &self.column_starts[..];
        while let Some(chunk) = rows.take(CHUNK_ROWS) {
            for (prepared, row) in prepared.iter_mut().zip(chunk.iter()) {
                let (label, arm) = SampleLabel::read(&row[row.len() - 1]);
                *prepared = PreparedRow {
                    column_start: column_starts[usize::from(arm)],
                    cell: cell(label),
                };
            }
            let prepared = &prepared[..chunk.len()];
            for group in &groups {
                find_places(group, chunk, &mut places);
                // The loop of a whole group is unrolled.
                match group.features {
                    GROUP => group.add(GROUP, cells, prepared, &places),
                    fewer => group.add(fewer, cells, prepared, &places),
                }
            }
        }
    }
}

fn find_places(group: &CountedGroup, rows: WordRows, places: &mut [Places]) {
    dispatch!(Level::new(), simd => group.find_places(simd, rows, places));
}
