//! Counting a node's rows into histograms. A packed cell is only as wide as the node's rows in that block need.

use super::encoding::NodeHeader;
use super::packed::Packed;
use crate::data::contract::Contract;
use crate::numeric::fixed_point::PACKED_BITS;

/// Rows that are fetched together before they are counted, so that their cache misses overlap.
const CHUNK_ROWS: usize = 128;
/// Features that are counted in one pass over a chunk. Their places stay in registers.
const FEATURES_AT_ONCE: usize = 4;

/// What one row adds to a histogram.
pub(crate) struct Row<'a> {
    /// It may go on past the last feature.
    pub bins: &'a [u8],
    pub arm: u8,
    /// The weighted label.
    pub value: i64,
    pub weight: u32,
}

/// Where a feature's cells start among those of one arm.
#[derive(Clone, Copy)]
struct FeatureStart {
    feature: usize,
    start: usize,
}

struct FetchedRow<'a, P> {
    bins: &'a [u8],
    arm_start: usize,
    value: P,
}

pub(crate) struct HistogramBuilder<'a, Rows> {
    pub contract: &'a Contract,
    /// How many arms the rows are counted in.
    pub arms: usize,
    pub rows: Rows,
    /// Every value's size is below 2^`bits`.
    pub bits: u32,
    /// If not, every row weighs 1.
    pub weighted: bool,
}

impl<'a, Rows: ExactSizeIterator<Item = Row<'a>> + Clone> HistogramBuilder<'a, Rows> {
    /// Appends the encoded histograms of the features in `groups[i]` to `shards[i]`.
    pub fn build(&self, groups: &[Vec<usize>], shards: &mut [Vec<u8>]) {
        if self.rows.len() == 0 {
            for shard in shards {
                NodeHeader::EMPTY.write(shard);
            }
            return;
        }
        let count_bits = usize::BITS - self.rows.len().leading_zeros();
        let value_bits = if self.weighted {
            self.bits.max(PACKED_BITS)
        } else {
            self.bits
        };
        let signed_sum_bits = count_bits + value_bits + 1;
        match count_bits + signed_sum_bits {
            ..=32 => self.build_packed::<i32>(count_bits as u8, groups, shards),
            33..=64 => self.build_packed::<i64>(count_bits as u8, groups, shards),
            _ => self.build_packed::<i128>(count_bits as u8, groups, shards),
        }
    }

    fn build_packed<P: Packed>(&self, count_bits: u8, groups: &[Vec<usize>], shards: &mut [Vec<u8>]) {
        let bins = |feature: usize| self.contract.features[feature].bins();
        let mut cells_per_arm = 0;
        let mut starts = Vec::new();
        for &feature in groups.iter().flatten() {
            starts.push(FeatureStart {
                feature,
                start: cells_per_arm,
            });
            cells_per_arm += bins(feature);
        }

        let mut planes = vec![self.plane(&starts, cells_per_arm, |row| P::one_row(row.value, count_bits))];
        if self.weighted {
            planes.push(self.plane(&starts, cells_per_arm, |row| P::one_row(row.weight.into(), count_bits)));
        }

        let header = NodeHeader {
            cell_bytes: P::BYTES,
            count_bits,
            weighted: self.weighted,
        };
        let mut start = 0;
        for (group, shard) in groups.iter().zip(shards) {
            header.write(shard);
            for &feature in group {
                for arm in planes.iter().flat_map(|plane| plane.chunks(cells_per_arm)) {
                    P::write(&arm[start..][..bins(feature)], shard);
                }
                start += bins(feature);
            }
        }
    }

    /// The sums of one value of each row, by arm, feature and bin.
    fn plane<P: Packed>(&self, starts: &[FeatureStart], cells_per_arm: usize, value: impl Fn(&Row) -> P) -> Vec<P> {
        let mut cells = vec![P::default(); cells_per_arm * self.arms];
        let (together, alone) = starts.as_chunks::<FEATURES_AT_ONCE>();
        let mut rows = self.rows.clone();
        let mut fetched = Vec::with_capacity(CHUNK_ROWS);
        while rows.len() > 0 {
            fetched.clear();
            fetched.extend(rows.by_ref().take(CHUNK_ROWS).map(|row| FetchedRow {
                bins: row.bins,
                arm_start: usize::from(row.arm) * cells_per_arm,
                value: value(&row),
            }));
            load_bins(&fetched, starts);
            for &features in together {
                add_rows(&mut cells, &fetched, features);
            }
            for &feature in alone {
                add_rows(&mut cells, &fetched, [feature]);
            }
        }
        cells
    }
}

/// Brings the rows' bins into the cache. A loop that does nothing else has many more misses in flight than one that
/// counts, where each store waits for the bin that gives its address.
fn load_bins<P>(rows: &[FetchedRow<P>], starts: &[FeatureStart]) {
    let features = || starts.iter().map(|start| start.feature);
    if let (Some(first), Some(last)) = (features().min(), features().max()) {
        std::hint::black_box(rows.iter().fold(0, |seen, row| seen ^ row.bins[first] ^ row.bins[last]));
    }
}

#[inline]
fn add_rows<P: Packed, const N: usize>(cells: &mut [P], rows: &[FetchedRow<P>], features: [FeatureStart; N]) {
    for &FetchedRow { bins, arm_start, value } in rows {
        for FeatureStart { feature, start } in features {
            cells[arm_start + start + usize::from(bins[feature])] += value;
        }
    }
}
