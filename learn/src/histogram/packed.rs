//! Counting rows into packed cells, and the form in which histograms travel.
//!
//! Counting takes one add per row and feature. A packed cell is only as wide as the node's rows in that block need.
//!
//! Encoded, a node is three bytes (the cell's width, the bits of its count, and whether rows have weights), then each
//! feature's cells by arm and bin. With weights, each feature has a second plane of cells, which sums them.

use std::ops::AddAssign;

use super::{BinStats, Histogram};
use crate::data::contract::Contract;
use crate::numeric::fixed_point::PACKED_BITS;

/// A signed integer with a count in its low bits and a sum in the rest.
trait Packed: Copy + Default + AddAssign {
    const BYTES: usize;
    fn one_row(value: i64, count_bits: u8) -> Self;
    fn write(cells: &[Self], out: &mut Vec<u8>);
    fn read(bytes: &[u8], count_bits: u8) -> impl Iterator<Item = (u64, i128)>;
}

macro_rules! packed {
    ($($integer:ty),*) => {$(
        impl Packed for $integer {
            const BYTES: usize = size_of::<Self>();

            #[inline]
            fn one_row(value: i64, count_bits: u8) -> Self {
                ((value as Self) << count_bits) + 1
            }

            fn write(cells: &[Self], out: &mut Vec<u8>) {
                out.extend(cells.iter().flat_map(|cell| cell.to_le_bytes()));
            }

            #[inline]
            fn read(bytes: &[u8], count_bits: u8) -> impl Iterator<Item = (u64, i128)> {
                bytes.as_chunks().0.iter().map(move |&bytes| {
                    let cell = Self::from_le_bytes(bytes);
                    ((cell & ((1 << count_bits) - 1)) as u64, (cell >> count_bits).into())
                })
            }
        }
    )*};
}

packed!(i32, i64, i128);

/// The width of an encoded [`BinStats`].
const WIDE: usize = 32;

/// Rows that are fetched together before they are counted, so that their cache misses overlap.
const CHUNK: usize = 128;

/// What one row adds to a histogram.
pub(crate) struct Row<'a> {
    /// It may go on past the last feature.
    pub bins: &'a [u8],
    pub arm: u8,
    /// The weighted label.
    pub value: i64,
    pub weight: u32,
}

/// Counts a node's rows.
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
    /// The features of `groups[i]` are appended to `parts[i]`.
    pub fn count(&self, groups: &[Vec<usize>], parts: &mut [Vec<u8>]) {
        let count_bits = (usize::BITS - self.rows.len().leading_zeros()) as u8;
        let bits = if self.weighted {
            self.bits.max(PACKED_BITS)
        } else {
            self.bits
        };
        match 2 * u32::from(count_bits) + bits + 1 {
            _ if count_bits == 0 => parts.iter_mut().for_each(|part| part.extend([0; 3])),
            ..=32 => self.count_packed::<i32>(count_bits, groups, parts),
            33..=64 => self.count_packed::<i64>(count_bits, groups, parts),
            _ => self.count_packed::<i128>(count_bits, groups, parts),
        }
    }

    fn count_packed<P: Packed>(&self, count_bits: u8, groups: &[Vec<usize>], parts: &mut [Vec<u8>]) {
        let bins = |feature: usize| self.contract.features[feature].bins();
        let mut per_arm = 0;
        let mut starts = Vec::new();
        for &feature in groups.iter().flatten() {
            starts.push((feature, per_arm));
            per_arm += bins(feature);
        }
        let mut planes = vec![self.plane(&starts, per_arm, |row| P::one_row(row.value, count_bits))];
        if self.weighted {
            planes.push(self.plane(&starts, per_arm, |row| P::one_row(row.weight.into(), count_bits)));
        }
        let mut start = 0;
        for (group, part) in groups.iter().zip(parts) {
            part.extend([P::BYTES as u8, count_bits, self.weighted.into()]);
            for &feature in group {
                let arms = planes.iter().flat_map(|plane| plane.chunks(per_arm));
                arms.for_each(|arm| P::write(&arm[start..][..bins(feature)], part));
                start += bins(feature);
            }
        }
    }

    /// Cells by arm, feature and bin. `starts` gives each feature and where its cells start within an arm's.
    fn plane<P: Packed>(&self, starts: &[(usize, usize)], per_arm: usize, value: impl Fn(&Row) -> P) -> Vec<P> {
        let mut cells = vec![P::default(); per_arm * self.arms];
        let (mut rows, mut fetched) = (self.rows.clone(), Vec::with_capacity(CHUNK));
        while rows.len() > 0 {
            fetched.clear();
            fetched.extend(
                rows.by_ref()
                    .take(CHUNK)
                    .map(|row| (row.bins, usize::from(row.arm) * per_arm, value(&row))),
            );
            let (fours, rest) = starts.as_chunks::<4>();
            fours.iter().for_each(|&starts| tally(&mut cells, &fetched, starts));
            rest.iter().for_each(|&start| tally(&mut cells, &fetched, [start]));
        }
        cells
    }
}

/// Adds rows to a few features' cells, whose places stay in registers meanwhile.
#[inline]
fn tally<P: Packed, const N: usize>(cells: &mut [P], rows: &[(&[u8], usize, P)], starts: [(usize, usize); N]) {
    for &(bins, arm, value) in rows {
        for (feature, start) in starts {
            cells[arm + start + usize::from(bins[feature])] += value;
        }
    }
}

/// Encoded histograms ended early or had an unknown width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a histogram does not have the shape that its task expects")]
pub struct Misshapen;

/// Reads encoded nodes in the order in which they were written.
#[derive(Clone, Debug)]
pub struct HistogramReader<'a> {
    bytes: &'a [u8],
    width: usize,
    count_bits: u8,
    weighted: bool,
}

impl<'a> HistogramReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            width: 0,
            count_bits: 0,
            weighted: false,
        }
    }

    pub fn next_node(&mut self) -> Result<(), Misshapen> {
        let (&[width, count_bits, weighted], rest) = self.bytes.split_first_chunk().ok_or(Misshapen)?;
        *self = Self {
            bytes: rest,
            width: width.into(),
            count_bits,
            weighted: weighted == 1,
        };
        Ok(())
    }

    /// Adds the node's next feature to `histogram`, which has that feature's shape.
    pub fn add_to(&mut self, histogram: &mut Histogram) -> Result<(), Misshapen> {
        match self.width {
            0 => Ok(()),
            4 => self.add_packed::<i32>(histogram),
            8 => self.add_packed::<i64>(histogram),
            16 => self.add_packed::<i128>(histogram),
            WIDE => self.add_plane(histogram, |bytes| {
                bytes.as_chunks().0.as_chunks().0.iter().map(read_wide)
            }),
            _ => Err(Misshapen),
        }
    }

    fn add_packed<P: Packed>(&mut self, histogram: &mut Histogram) -> Result<(), Misshapen> {
        let Self {
            count_bits, weighted, ..
        } = *self;
        let values = move |(rows, sum)| BinStats {
            rows,
            weight: if weighted { 0 } else { rows },
            sum,
        };
        self.add_plane(histogram, |bytes| P::read(bytes, count_bits).map(values))?;
        if weighted {
            let weights = |(_, sum)| BinStats {
                weight: sum as u64,
                ..BinStats::default()
            };
            self.add_plane(histogram, |bytes| P::read(bytes, count_bits).map(weights))?;
        }
        Ok(())
    }

    #[inline]
    fn add_plane<Cells: Iterator<Item = BinStats>>(
        &mut self,
        histogram: &mut Histogram,
        read: impl Fn(&'a [u8]) -> Cells,
    ) -> Result<(), Misshapen> {
        let arm_bytes = histogram.bins().len() * self.width;
        for arm in 0..histogram.arms {
            let cells = read(self.bytes.split_off(..arm_bytes).ok_or(Misshapen)?);
            histogram
                .cells
                .chunks_exact_mut(histogram.arms)
                .zip(cells)
                .for_each(|(bin, cell)| bin[arm] += cell);
        }
        Ok(())
    }
}

fn read_wide(&[counts, sum]: &[[u8; 16]; 2]) -> BinStats {
    let counts = u128::from_le_bytes(counts);
    BinStats {
        rows: counts as u64,
        weight: (counts >> 64) as u64,
        sum: i128::from_le_bytes(sum),
    }
}

impl Histogram {
    /// Starts a node whose features follow by [`Histogram::write`].
    pub fn write_header(out: &mut Vec<u8>) {
        out.extend([WIDE as u8, 0, 0]);
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        for arm in 0..self.arms {
            for cell in self.bins().map(|bin| bin[arm]) {
                out.extend((u128::from(cell.weight) << 64 | u128::from(cell.rows)).to_le_bytes());
                out.extend(cell.sum.to_le_bytes());
            }
        }
    }
}
