//! Blocks: binned rows, brought together by key.
//!
//! A row is stored as its key (8 bytes), its quantised outcome (8), its arm (1) and one byte for each feature's bin.
//! [`scatter`] sends rows that share a key to one block, and [`gather`] puts a block in an order of its own.

use crate::arms::ArmId;
use crate::contract::Contract;
use crate::hash::{self, Draw, Purpose};
use crate::phrase::quote;
use crate::scale::Scale;
use crate::table::{BadCell, Rows};

const HEADER: usize = 17;

/// The bytes that one row takes in a block.
pub fn row_bytes(features: usize) -> usize {
    HEADER + features
}

/// A view of stored rows.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    bytes: &'a [u8],
    width: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row<'a> {
    header: &'a [u8; HEADER],
    pub bins: &'a [u8],
}

impl Row<'_> {
    #[inline]
    fn word(self, start: usize) -> [u8; 8] {
        std::array::from_fn(|index| self.header[start + index])
    }

    /// The same for the rows of one unit, and otherwise distinct.
    #[inline]
    pub fn key(self) -> u64 {
        u64::from_le_bytes(self.word(0))
    }

    #[inline]
    pub fn outcome(self) -> i64 {
        i64::from_le_bytes(self.word(8))
    }

    #[inline]
    pub fn arm(self) -> ArmId {
        ArmId(self.header[16])
    }
}

impl<'a> Block<'a> {
    pub fn new(bytes: &'a [u8], features: usize) -> Self {
        Self { bytes, width: row_bytes(features) }
    }

    pub fn len(self) -> usize {
        self.bytes.len() / self.width
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn row(self, index: usize) -> Row<'a> {
        let row = &self.bytes[index * self.width..][..self.width];
        let (header, bins) = row.split_first_chunk().expect("a row is wider than its header");
        Row { header, bins }
    }

    pub fn rows(self) -> impl Iterator<Item = Row<'a>> {
        (0..self.len()).map(move |index| self.row(index))
    }
}

/// Bins a batch and appends each row to the one of `blocks` that its id, or else its content, picks.
pub fn scatter(contract: &Contract, scale: Scale, rows: &Rows, blocks: &mut [Vec<u8>]) -> Result<(), BadCell> {
    let count = rows.arms.len();
    if count == 0 {
        return Ok(());
    }
    let mut keys = match &rows.ids {
        Some(ids) => ids.iter().map(|id| hash::text(id)).collect(),
        None => rows.start_hashes(),
    };
    let mut bins = vec![0; count * contract.features.len()];
    for ((feature, column), bins) in contract.features.iter().zip(&rows.features).zip(bins.chunks_mut(count)) {
        feature.bin(column, bins, if rows.ids.is_none() { &mut keys } else { &mut [] })?;
    }
    for (row, key) in keys.into_iter().enumerate() {
        let unknown = || BadCell { row, message: format!("the arm {} is not in the contract", quote(rows.arms[row])) };
        let arm = contract.arm(rows.arms[row]).ok_or_else(unknown)?;
        let block = &mut blocks[(key % blocks.len() as u64) as usize];
        block.extend(key.to_le_bytes());
        block.extend(scale.quantise(rows.outcomes[row]).to_le_bytes());
        block.push(arm.0);
        block.extend(bins[row..].iter().step_by(count));
    }
    Ok(())
}

/// One block's rows, divided for good.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gathered {
    pub training: Vec<u8>,
    pub holdout: Vec<u8>,
}

/// Joins the scattered pieces of a block and sets the holdout aside.
///
/// Without an id, each copy of a row gets a key of its own. Otherwise thousands of identical rows would all fall on
/// one side of the holdout.
pub fn gather(contract: &Contract, pieces: &[&[u8]], seed: u64, holdout: f64) -> Gathered {
    let pieces = pieces.iter().map(|piece| Block::new(piece, contract.features.len()));
    let mut rows: Vec<(u64, Row)> = pieces.flat_map(Block::rows).map(|row| (row.key(), row)).collect();
    rows.sort_unstable();
    let (draw, cutoff) = (Draw::new(seed, Purpose::Holdout), Draw::cutoff(holdout));
    let mut gathered = Gathered::default();
    for same_key in rows.chunk_by(|a, b| a.0 == b.0) {
        for (copy, &(key, row)) in same_key.iter().enumerate() {
            let key = if contract.id.is_some() { key } else { hash::chain(key, hash::mix(copy as u64)) };
            let side = if draw.of(key) < cutoff { &mut gathered.holdout } else { &mut gathered.training };
            side.extend(key.to_le_bytes());
            side.extend(&row.header[8..]);
            side.extend(row.bins);
        }
    }
    gathered
}
