//! Counting a node's rows into histograms, from any number of blocks.
//!
//! Rows are added in [`Packed`] cells. Before those could overflow, they are emptied into whole [`BinStats`].

use std::ops::Range;

use super::BinStats;
use super::cells::CellLayout;
use super::encoding::{NodeHeader, write_wide};
use super::packed::{Packed, PackedCells};
use super::rows::{RowForm, WordRows};
use crate::data::contract::Contract;
use crate::numeric::fixed_point::PACKED_BITS;

/// A 64-bit cell is used if that leaves this many bits for its count. With fewer it would be emptied too often.
const MIN_COUNT_BITS: u32 = 16;
const MAX_COUNT_BITS: u32 = 32;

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

fn add_packed<P: Packed>(layout: &CellLayout, cells: &mut [P], header: NodeHeader, rows: WordRows) {
    let one_row = move |value: i64| P::one_row(value, header.count_bits);
    if header.weighted {
        layout.add(cells, rows, move |label| {
            [one_row(label.value), one_row(label.weight.into())]
        });
    } else {
        layout.add(cells, rows, move |label| [one_row(label.value)]);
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
        Self {
            layout: CellLayout::new(contract, features, columns, column_of),
            packed: None,
            unpacked: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, form: RowForm, mut rows: WordRows) {
        let layout = &self.layout;
        while !rows.words.is_empty() {
            let packed = self
                .packed
                .get_or_insert_with(|| PackedCounts::new(form, layout.cells()));
            let Some(fitting) = rows.take(packed.room()) else {
                packed.empty_into(&mut self.unpacked, layout);
                continue;
            };
            packed.rows += fitting.len();
            match &mut packed.cells {
                PackedCells::Narrow(cells) => add_packed(layout, cells, packed.header, fitting),
                PackedCells::Wide(cells) => add_packed(layout, cells, packed.header, fitting),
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
        for (range, shard) in ranges.iter().zip(shards) {
            let features = self.layout.of_features(range);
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
    use crate::histogram::rows::{SampleLabel, Word, words_per_row};
    use crate::numeric::hash::mix;

    /// With a feature for each number of bins.
    fn contract(bins: impl IntoIterator<Item = usize>) -> Contract {
        let feature = |bins: usize| Feature {
            name: "x".into(),
            binning: Binning::Number {
                boundaries: vec![0.5; bins - 2],
                values: Values::Numbers,
            },
        };
        Contract {
            features: bins.into_iter().map(feature).collect(),
            derive: Default::default(),
            id: None,
            treatment: "arm".into(),
            arms: vec!["none".into(), "mail".into()],
            control: ArmId(0),
            outcome: "y".into(),
        }
    }

    /// The one cell that holds rows, once each of some threads has added as many of the largest negative value.
    fn total(bits: u32, rows_by_thread: &[usize]) -> BinStats {
        let contract = contract([3]);
        let form = RowForm { bits, weighted: true };
        let count = |&rows: &usize| {
            let mut counts = NodeCounts::new(&contract, &[0], 1, |_| 0);
            let mut row = [1; _];
            let label = SampleLabel {
                value: 1 - (1 << bits),
                weight: (1 << PACKED_BITS) - 1,
            };
            label.write(0, &mut row);
            let rows = WordRows {
                words: &vec![row; rows],
                words_per_row: 1,
            };
            counts.add(form, rows);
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
    fn any_choice_among_many_features_is_counted_in_its_own_cells() {
        const FEATURES: usize = 70;
        const ROWS: usize = 600;
        let contract = contract((0..FEATURES).map(|feature| [256, 2, 65, 256, 256][feature % 5]));
        let bin = |row: usize, feature: usize| {
            let draw = mix((row * FEATURES + feature) as u64);
            (draw % contract.features[feature].bins() as u64) as u8
        };
        let words_per_row = words_per_row(FEATURES);
        let mut words = vec![Word::default(); ROWS * words_per_row];
        for (row, words) in words.chunks_mut(words_per_row).enumerate() {
            for feature in 0..FEATURES {
                words.as_flattened_mut()[feature] = bin(row, feature);
            }
            let label = SampleLabel {
                value: row as i64 - 300,
                weight: 7,
            };
            label.write(row as u8 % 2, &mut words[words_per_row - 1]);
        }

        for gap in [1, 2, 3, 9, 40] {
            let features: Vec<usize> = (gap - 1..FEATURES).step_by(gap).collect();
            let mut counts = NodeCounts::new(&contract, &features, 2, |arm| arm);
            let words = &words[..];
            counts.add(
                RowForm {
                    bits: 9,
                    weighted: true,
                },
                WordRows { words, words_per_row },
            );
            let mut shards = [Vec::new()];
            counts.write(std::slice::from_ref(&(0..FEATURES)), &mut shards);

            let mut reader = HistogramReader::new(&shards[0]);
            reader.next_node().unwrap();
            for feature in features {
                let mut expected = vec![BinStats::default(); 2 * contract.features[feature].bins()];
                for row in 0..ROWS {
                    expected[2 * usize::from(bin(row, feature)) + row % 2] += BinStats {
                        rows: 1,
                        weight: 7,
                        sum: row as i128 - 300,
                    };
                }
                let mut found = Histogram::empty(&contract, feature);
                reader.add_to(&mut found).unwrap();
                assert_eq!(found, Histogram::new(2, expected), "feature {feature}, of every {gap}");
            }
        }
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
