//! The form in which histograms travel.
//!
//! A node is a header, then each feature's cells by arm and bin. Packed cells with weights have a second plane of cells
//! for each feature, which sums the weights. Merged histograms travel as whole [`BinStats`].

use super::packed::{Packed, Unpacked};
use super::{BinStats, Histogram};

/// A whole [`BinStats`] is two words: the rows and weight, and the sum.
type WideCell = [[u8; 16]; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct NodeHeader {
    pub(crate) cell_bytes: usize,
    pub(crate) count_bits: u8,
    pub weighted: bool,
}

impl NodeHeader {
    /// Of a node with no rows, which has no cells.
    pub(crate) const EMPTY: Self = Self {
        cell_bytes: 0,
        count_bits: 0,
        weighted: false,
    };
    pub(crate) const WIDE: Self = Self {
        cell_bytes: size_of::<WideCell>(),
        ..Self::EMPTY
    };

    /// The packed cells for each bin and arm.
    pub(crate) fn planes(self) -> usize {
        1 + usize::from(self.weighted)
    }

    pub fn write(self, out: &mut Vec<u8>) {
        out.extend([self.cell_bytes as u8, self.count_bits, self.weighted.into()]);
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
    header: NodeHeader,
}

impl<'a> HistogramReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            header: NodeHeader::EMPTY,
        }
    }

    pub fn next_node(&mut self) -> Result<(), Misshapen> {
        let (&[cell_bytes, count_bits, weighted], rest) = self.bytes.split_first_chunk().ok_or(Misshapen)?;
        self.bytes = rest;
        self.header = NodeHeader {
            cell_bytes: cell_bytes.into(),
            count_bits,
            weighted: weighted == 1,
        };
        Ok(())
    }

    /// Adds the node's next feature to `histogram`, which has that feature's shape.
    pub fn add_to(&mut self, histogram: &mut Histogram) -> Result<(), Misshapen> {
        const WIDE_BYTES: usize = NodeHeader::WIDE.cell_bytes;
        match self.header.cell_bytes {
            0 => Ok(()),
            i64::BYTES => self.add_packed::<i64>(histogram),
            i128::BYTES => self.add_packed::<i128>(histogram),
            WIDE_BYTES => self.add_plane(histogram, read_wide),
            _ => Err(Misshapen),
        }
    }

    fn add_packed<P: Packed>(&mut self, histogram: &mut Histogram) -> Result<(), Misshapen> {
        let NodeHeader {
            count_bits, weighted, ..
        } = self.header;
        let values = move |Unpacked { rows, sum }| BinStats {
            rows,
            weight: if weighted { 0 } else { rows },
            sum,
        };
        self.add_plane(histogram, |bytes| P::read(bytes, count_bits).map(values))?;
        if weighted {
            let weights = |cell: Unpacked| BinStats {
                weight: cell.sum as u64,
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
        let arm_bytes = histogram.bins().len() * self.header.cell_bytes;
        for arm in 0..histogram.arms {
            let cells = read(self.bytes.split_off(..arm_bytes).ok_or(Misshapen)?);
            for (bin, cell) in histogram.cells.chunks_exact_mut(histogram.arms).zip(cells) {
                bin[arm] += cell;
            }
        }
        Ok(())
    }
}

fn read_wide(bytes: &[u8]) -> impl Iterator<Item = BinStats> {
    let (words, _) = bytes.as_chunks();
    let (cells, _): (&[WideCell], _) = words.as_chunks();
    cells.iter().map(|&[counts, sum]| {
        let counts = u128::from_le_bytes(counts);
        BinStats {
            rows: counts as u64,
            weight: (counts >> u64::BITS) as u64,
            sum: i128::from_le_bytes(sum),
        }
    })
}

pub(super) fn write_wide(cell: BinStats, out: &mut Vec<u8>) {
    let counts = u128::from(cell.weight) << u64::BITS | u128::from(cell.rows);
    out.extend(counts.to_le_bytes());
    out.extend(cell.sum.to_le_bytes());
}

impl Histogram {
    /// Starts a node whose features follow by [`Histogram::write`].
    pub fn write_header(out: &mut Vec<u8>) {
        NodeHeader::WIDE.write(out);
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        for arm in 0..self.arms {
            for cell in self.bins().map(|bin| bin[arm]) {
                write_wide(cell, out);
            }
        }
    }
}
