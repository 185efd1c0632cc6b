//! Counting a node's rows into histograms, from any number of blocks.
//!
//! Rows are added in [`Packed`] cells. Before those could overflow, they are emptied into whole [`BinStats`].

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::BinStats;
use super::encoding::{NodeHeader, write_wide};
use super::packed::{Packed, PackedCells};
use crate::data::contract::Contract;
use crate::numeric::fixed_point::PACKED_BITS;

/// Rows that are prepared together, and stay in the processor's cache while each feature takes them in.
const CHUNK_ROWS: usize = 128;
/// Features that are counted in one pass over a chunk. Their places stay in registers.
const FEATURES_AT_ONCE: usize = 4;
/// A 64-bit cell is used if that leaves this many bits for its count. With fewer it would be emptied too often.
const MIN_COUNT_BITS: u32 = 16;
const MAX_COUNT_BITS: u32 = 32;

/// What one row adds to a histogram.
pub(crate) struct Row<'a> {
    /// It may go on past the last feature.
    pub bins: &'a [u8],
    pub arm: u8,
    /// The weighted label.
    pub value: i64,
    pub weight: u32,
}

/// What is known of all the rows of one tree.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RowForm {
    /// Every value's size is below 2^`bits`.
    pub bits: u32,
    /// If not, every row weighs 1.
    pub weighted: bool,
}

/// Where a feature's cells start among those of one column.
#[derive(Clone, Copy)]
struct FeatureStart {
    feature: usize,
    start: usize,
}

/// The cells go by column, feature and bin.
struct CellLayout {
    features: Vec<FeatureStart>,
    cells_per_column: usize,
    columns: usize,
    /// By arm, where its column starts.
    column_starts: Vec<usize>,
}

struct PreparedRow<'a, Cell> {
    bins: &'a [u8],
    column_start: usize,
    cell: Cell,
}

/// Packed cells, and how many rows are in them.
struct PackedCounts {
    /// With weights, each cell is followed by one that sums those.
    cells: PackedCells,
    header: NodeHeader,
    rows: usize,
}

/// The histograms of some features at one node.
pub struct NodeCounts {
    layout: CellLayout,
    /// None until there is a row.
    packed: Option<PackedCounts>,
    /// Empty until the packed cells have been full.
    unpacked: Vec<BinStats>,
}

impl CellLayout {
    fn cells(&self) -> usize {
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

    fn add<'a, P: Packed, const PLANES: usize>(
        &self,
        cells: &mut [P],
        rows: Range<usize>,
        row: impl Fn(usize) -> Row<'a> + Copy,
        cell: impl Fn(&Row) -> [P; PLANES],
    ) {
        let (cells, _) = cells.as_chunks_mut::<PLANES>();
        let (together, alone) = self.features.as_chunks::<FEATURES_AT_ONCE>();
        let mut chunk = Vec::with_capacity(CHUNK_ROWS);
        for start in rows.clone().step_by(CHUNK_ROWS) {
            chunk.clear();
            chunk.extend((start..rows.end.min(start + CHUNK_ROWS)).map(|number| {
                let row = row(number);
                PreparedRow {
                    bins: row.bins,
                    column_start: self.column_starts[usize::from(row.arm)],
                    cell: cell(&row),
                }
            }));
            for &features in together {
                add_chunk(cells, &chunk, features);
            }
            for &feature in alone {
                add_chunk(cells, &chunk, [feature]);
            }
        }
    }

    fn add_packed<'a, P: Packed>(
        &self,
        cells: &mut [P],
        header: NodeHeader,
        rows: Range<usize>,
        row: impl Fn(usize) -> Row<'a> + Copy,
    ) {
        let one_row = |value: i64| P::one_row(value, header.count_bits);
        if header.weighted {
            self.add(cells, rows, row, |row| [one_row(row.value), one_row(row.weight.into())]);
        } else {
            self.add(cells, rows, row, |row| [one_row(row.value)]);
        }
    }
}

#[inline]
fn add_chunk<P: Packed, const PLANES: usize, const N: usize>(
    cells: &mut [[P; PLANES]],
    rows: &[PreparedRow<[P; PLANES]>],
    features: [FeatureStart; N],
) {
    for &PreparedRow {
        bins,
        column_start,
        cell,
    } in rows
    {
        for FeatureStart { feature, start } in features {
            let total = &mut cells[column_start + start + usize::from(bins[feature])];
            *total = std::array::from_fn(|plane| total[plane] + cell[plane]);
        }
    }
}

impl PackedCounts {
    fn new(form: RowForm, cells: usize) -> Self {
        let value_bits = if form.weighted {
            form.bits.max(PACKED_BITS)
        } else {
            form.bits
        };
        // A cell holds a count, and a signed sum that is as many bits wider than a value.
        let narrow_count_bits = (i64::BITS - 1).saturating_sub(value_bits) / 2;
        let cells = cells * (1 + usize::from(form.weighted));
        let (cells, cell_bytes, count_bits) = if narrow_count_bits >= MIN_COUNT_BITS {
            (PackedCells::Narrow(vec![0; cells]), i64::BYTES, narrow_count_bits)
        } else {
            (PackedCells::Wide(vec![0; cells]), i128::BYTES, MAX_COUNT_BITS)
        };
        let header = NodeHeader {
            cell_bytes,
            count_bits: count_bits as u8,
            weighted: form.weighted,
        };
        Self { cells, header, rows: 0 }
    }

    /// How many more rows the cells can take.
    fn room(&self) -> usize {
        (1 << self.header.count_bits) - 1 - self.rows
    }

    fn empty_into(&mut self, totals: &mut Vec<BinStats>, layout: &CellLayout) {
        totals.resize(layout.cells(), BinStats::default());
        match &mut self.cells {
            PackedCells::Narrow(cells) => unpack(cells, self.header, totals),
            PackedCells::Wide(cells) => unpack(cells, self.header, totals),
        }
        self.rows = 0;
    }
}

/// Moves what `cells` hold to `totals`.
fn unpack<P: Packed>(cells: &mut [P], header: NodeHeader, totals: &mut [BinStats]) {
    for (total, planes) in totals.iter_mut().zip(cells.chunks_exact(header.planes())) {
        let values = planes[0].unpacked(header.count_bits);
        let weights = planes.get(1).map(|weights| weights.unpacked(header.count_bits));
        *total += BinStats {
            rows: values.rows,
            weight: weights.map_or(values.rows, |weights| weights.sum as u64),
            sum: values.sum,
        };
    }
    cells.fill(P::default());
}

fn write_planes<P: Packed>(
    cells: &[P],
    header: NodeHeader,
    columns: impl Iterator<Item = Range<usize>> + Clone,
    shard: &mut Vec<u8>,
) {
    let planes = header.planes();
    for plane in 0..planes {
        for column in columns.clone() {
            let cells = cells[column.start * planes..column.end * planes].chunks_exact(planes);
            P::write(cells.map(|planes| planes[plane]), shard);
        }
    }
}

impl NodeCounts {
    /// With no rows. `features` are in order, and `column_of` gives each arm's place among `columns`.
    pub fn new(contract: &Contract, features: &[usize], columns: usize, column_of: impl Fn(usize) -> usize) -> Self {
        let mut cells_per_column = 0;
        let mut starts = Vec::new();
        for &feature in features {
            starts.push(FeatureStart {
                feature,
                start: cells_per_column,
            });
            cells_per_column += contract.features[feature].bins();
        }
        let arms = 0..contract.arms.len();
        Self {
            layout: CellLayout {
                features: starts,
                cells_per_column,
                columns,
                column_starts: arms.map(|arm| column_of(arm) * cells_per_column).collect(),
            },
            packed: None,
            unpacked: Vec::new(),
        }
    }

    /// Adds the rows with some numbers, each as `row` gives it.
    pub(crate) fn add<'a>(&mut self, form: RowForm, mut rows: Range<usize>, row: impl Fn(usize) -> Row<'a> + Copy) {
        let layout = &self.layout;
        while !rows.is_empty() {
            let packed = self
                .packed
                .get_or_insert_with(|| PackedCounts::new(form, layout.cells()));
            if packed.room() == 0 {
                packed.empty_into(&mut self.unpacked, layout);
            }
            let fitting = rows.start..rows.end.min(rows.start + packed.room());
            rows.start = fitting.end;
            packed.rows += fitting.len();
            match &mut packed.cells {
                PackedCells::Narrow(cells) => layout.add_packed(cells, packed.header, fitting, row),
                PackedCells::Wide(cells) => layout.add_packed(cells, packed.header, fitting, row),
            }
        }
    }

    /// Adds the counts of the same node over other rows.
    pub fn merge(&mut self, other: Self) {
        if !other.unpacked.is_empty() {
            self.unpacked.resize(self.layout.cells(), BinStats::default());
            super::add(&mut self.unpacked, &other.unpacked);
        }
        let Some(mut theirs) = other.packed else {
            return;
        };
        let Some(mine) = &mut self.packed else {
            self.packed = Some(theirs);
            return;
        };
        if theirs.rows <= mine.room() && mine.header == theirs.header {
            mine.cells.add(&theirs.cells);
            mine.rows += theirs.rows;
        } else {
            theirs.empty_into(&mut self.unpacked, &self.layout);
        }
    }

    /// Appends the encoded histograms of the features in `ranges[i]` to `shards[i]`.
    pub fn write(mut self, ranges: &[Range<usize>], shards: &mut [Vec<u8>]) {
        if !self.unpacked.is_empty()
            && let Some(mut packed) = self.packed.take()
        {
            packed.empty_into(&mut self.unpacked, &self.layout);
        }
        let place = |feature: usize| self.layout.features.partition_point(|start| start.feature < feature);
        for (range, shard) in ranges.iter().zip(shards) {
            let features = (place(range.start)..place(range.end)).map(|place| self.layout.of_feature(place));
            if let Some(PackedCounts { cells, header, .. }) = &self.packed {
                header.write(shard);
                for columns in features {
                    match cells {
                        PackedCells::Narrow(cells) => write_planes(cells, *header, columns, shard),
                        PackedCells::Wide(cells) => write_planes(cells, *header, columns, shard),
                    }
                }
            } else if self.unpacked.is_empty() {
                NodeHeader::EMPTY.write(shard);
            } else {
                NodeHeader::WIDE.write(shard);
                for cell in features.flatten().flatten() {
                    write_wide(self.unpacked[cell], shard);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::arms::ArmId;
    use crate::data::contract::{Binning, Feature, Values};
    use crate::histogram::Histogram;
    use crate::histogram::encoding::HistogramReader;

    fn contract() -> Contract {
        let binning = Binning::Number {
            boundaries: vec![0.5],
            values: Values::Numbers,
        };
        Contract {
            features: vec![Feature {
                name: "x".into(),
                binning,
            }],
            derive: Default::default(),
            id: None,
            treatment: "arm".into(),
            arms: vec!["none".into()],
            control: ArmId(0),
            outcome: "y".into(),
        }
    }

    /// The one cell that holds rows, once each of some threads has added as many of the largest negative value.
    fn total(bits: u32, rows_by_thread: &[usize]) -> BinStats {
        let contract = contract();
        let form = RowForm { bits, weighted: true };
        let count = |&rows: &usize| {
            let mut counts = NodeCounts::new(&contract, &[0], 1, |_| 0);
            counts.add(form, 0..rows, |_| Row {
                bins: &[1],
                arm: 0,
                value: 1 - (1 << bits),
                weight: (1 << PACKED_BITS) - 1,
            });
            counts
        };
        let mut counts = count(&0);
        for other in rows_by_thread.iter().map(count) {
            counts.merge(other);
        }
        let mut shards = [Vec::new()];
        counts.write(std::slice::from_ref(&(0..1)), &mut shards);

        let mut histogram = Histogram::default();
        histogram.reshape(1, contract.features[0].bins());
        let mut reader = HistogramReader::new(&shards[0]);
        reader.next_node().unwrap();
        reader.add_to(&mut histogram).unwrap();
        histogram.bin(1)[0]
    }

    #[test]
    fn sums_stay_exact_past_what_a_packed_cell_holds() {
        let full = (1 << 19) - 1;
        for bits in [3, 24, 31, 60] {
            for rows_by_thread in [&[full][..], &[full, 1], &[3 * full], &[5, full + 1, full - 5, 0, 7]] {
                let rows = rows_by_thread.iter().sum::<usize>() as u64;
                let expected = BinStats {
                    rows,
                    weight: rows * ((1 << PACKED_BITS) - 1),
                    sum: i128::from(rows) * (1 - (1 << bits)),
                };
                assert_eq!(total(bits, rows_by_thread), expected, "{bits} bits, {rows_by_thread:?}");
            }
        }
    }
}
