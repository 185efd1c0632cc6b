//! Histograms: for one node and feature, the rows and the outcome sum of each bin and arm, in exact integers.
//!
//! A block's rows are counted in packed cells, one add per row and feature, and travel in that form. A packed cell
//! is only as wide as the node's rows in that block need. Blocks are merged, and siblings subtracted, in [`Cell`]s.
//!
//! Encoded, a node is two bytes (the cell's width and the bits of its count), then each feature's cells by arm and bin.

use std::ops::{AddAssign, Sub};

use serde::{Deserialize, Serialize};

use crate::block::Block;
use crate::contract::Contract;
use crate::scale::Scale;

/// Some rows of one arm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cell {
    pub rows: u64,
    pub sum: i128,
}

impl Cell {
    /// The sum as a float. Converting from 64 bits is one instruction, and rounds the same way.
    #[inline]
    pub fn total(self) -> f64 {
        #[cold]
        #[inline(never)]
        fn wide(sum: i128) -> f64 {
            sum as f64
        }
        i64::try_from(self.sum).map_or_else(|_| wide(self.sum), |sum| sum as f64)
    }
}

impl AddAssign for Cell {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.sum += other.sum;
    }
}

impl Sub for Cell {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self { rows: self.rows - other.rows, sum: self.sum - other.sum }
    }
}

/// A signed integer with a count in its low bits and a sum in the rest.
trait Packed: Copy + Default + AddAssign {
    const BYTES: usize;
    fn one_row(outcome: i64, count_bits: u8) -> Self;
    fn write(cells: &[Self], out: &mut Vec<u8>);
    fn read(bytes: &[u8], count_bits: u8) -> impl Iterator<Item = Cell>;
}

macro_rules! packed {
    ($($integer:ty),*) => {$(
        impl Packed for $integer {
            const BYTES: usize = size_of::<Self>();

            #[inline]
            fn one_row(outcome: i64, count_bits: u8) -> Self {
                ((outcome as Self) << count_bits) + 1
            }

            fn write(cells: &[Self], out: &mut Vec<u8>) {
                out.extend(cells.iter().flat_map(|cell| cell.to_le_bytes()));
            }

            #[inline]
            fn read(bytes: &[u8], count_bits: u8) -> impl Iterator<Item = Cell> {
                bytes.as_chunks().0.iter().map(move |&bytes| {
                    let cell = Self::from_le_bytes(bytes);
                    Cell { rows: (cell & ((1 << count_bits) - 1)) as u64, sum: (cell >> count_bits).into() }
                })
            }
        }
    )*};
}
packed!(i32, i64, i128);

/// The width of an encoded [`Cell`].
const WIDE: usize = 24;

/// Counts one node's `rows` of a block. The features of `groups[i]` are appended to `parts[i]`.
pub fn count(
    contract: &Contract,
    scale: Scale,
    block: Block,
    rows: &[u32],
    groups: &[Vec<usize>],
    parts: &mut [Vec<u8>],
) {
    let count_bits = (usize::BITS - rows.len().leading_zeros()) as u8;
    match 2 * u32::from(count_bits) + scale.bits + 1 {
        _ if rows.is_empty() => parts.iter_mut().for_each(|part| part.extend([0, 0])),
        ..=32 => count_packed::<i32>(contract, block, rows, count_bits, groups, parts),
        33..=64 => count_packed::<i64>(contract, block, rows, count_bits, groups, parts),
        _ => count_packed::<i128>(contract, block, rows, count_bits, groups, parts),
    }
}

fn count_packed<P: Packed>(
    contract: &Contract,
    block: Block,
    rows: &[u32],
    count_bits: u8,
    groups: &[Vec<usize>],
    parts: &mut [Vec<u8>],
) {
    let bins = |feature: usize| contract.features[feature].bins();
    let mut per_arm = 0;
    let mut starts = Vec::new();
    for &feature in groups.iter().flatten() {
        starts.push((feature as u32, per_arm as u32));
        per_arm += bins(feature);
    }
    let mut cells = vec![P::default(); per_arm * contract.arms.len()];
    for &row in rows {
        let row = block.row(row as usize);
        let value = P::one_row(row.outcome(), count_bits);
        let cells = &mut cells[row.arm().index() * per_arm..];
        for &(feature, start) in &starts {
            cells[start as usize + usize::from(row.bins[feature as usize])] += value;
        }
    }
    let mut start = 0;
    for (group, part) in groups.iter().zip(parts) {
        part.extend([P::BYTES as u8, count_bits]);
        for &feature in group {
            cells.chunks(per_arm).for_each(|arm| P::write(&arm[start..][..bins(feature)], part));
            start += bins(feature);
        }
    }
}

/// One feature's cells at one node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    arms: usize,
    /// By bin, then arm.
    cells: Vec<Cell>,
}

impl Histogram {
    /// Empties the histogram and gives it the shape of a feature.
    pub fn reset(&mut self, contract: &Contract, feature: usize) {
        self.arms = contract.arms.len();
        self.cells.clear();
        self.cells.resize(self.arms * contract.features[feature].bins(), Cell::default());
    }

    /// Each bin's cells, one for each arm.
    pub fn bins(&self) -> std::slice::ChunksExact<'_, Cell> {
        self.cells.chunks_exact(self.arms)
    }

    pub fn bin(&self, bin: u8) -> &[Cell] {
        &self.cells[usize::from(bin) * self.arms..][..self.arms]
    }

    /// Turns a parent's histogram into that of `child`'s sibling.
    pub fn subtract(&mut self, child: &Self) {
        self.cells.iter_mut().zip(&child.cells).for_each(|(cell, &child)| *cell = *cell - child);
    }

    /// Starts a node whose features follow by [`Histogram::write`].
    pub fn write_header(out: &mut Vec<u8>) {
        out.extend([WIDE as u8, 0]);
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        for arm in 0..self.arms {
            for cell in self.bins().map(|bin| bin[arm]) {
                out.extend(cell.rows.to_le_bytes());
                out.extend(cell.sum.to_le_bytes());
            }
        }
    }

    #[inline]
    fn add_arm(&mut self, arm: usize, cells: impl Iterator<Item = Cell>) {
        self.cells.chunks_exact_mut(self.arms).zip(cells).for_each(|(bin, cell)| bin[arm] += cell);
    }
}

/// Encoded histograms ended early or had an unknown width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a histogram does not have the shape that its task expects")]
pub struct Misshapen;

/// Reads encoded nodes in the order in which they were written.
#[derive(Clone, Debug)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    width: usize,
    count_bits: u8,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, width: 0, count_bits: 0 }
    }

    pub fn next_node(&mut self) -> Result<(), Misshapen> {
        let (&[width, count_bits], rest) = self.bytes.split_first_chunk().ok_or(Misshapen)?;
        *self = Self { bytes: rest, width: width.into(), count_bits };
        Ok(())
    }

    /// Adds the node's next feature to `histogram`, which has that feature's shape.
    pub fn add_to(&mut self, histogram: &mut Histogram) -> Result<(), Misshapen> {
        let arm_bytes = histogram.bins().len() * self.width;
        for arm in 0..histogram.arms {
            let bytes = self.bytes.split_off(..arm_bytes).ok_or(Misshapen)?;
            match self.width {
                0 => {}
                4 => histogram.add_arm(arm, i32::read(bytes, self.count_bits)),
                8 => histogram.add_arm(arm, i64::read(bytes, self.count_bits)),
                16 => histogram.add_arm(arm, i128::read(bytes, self.count_bits)),
                WIDE => histogram.add_arm(arm, bytes.as_chunks().0.iter().map(read_wide)),
                _ => return Err(Misshapen),
            }
        }
        Ok(())
    }
}

fn read_wide(bytes: &[u8; WIDE]) -> Cell {
    let rows = u64::from_le_bytes(std::array::from_fn(|index| bytes[index]));
    Cell { rows, sum: i128::from_le_bytes(std::array::from_fn(|index| bytes[8 + index])) }
}
