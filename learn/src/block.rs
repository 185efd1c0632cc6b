//! Blocks: binned rows, brought together by key.
//!
//! [`scatter`] writes each row as a record: its key (8 bytes), outcome (8), arm (1), any weight and logged chance
//! (4 each), and one byte for each feature's bin. Rows that share a key go to one block. [`gather`] puts a block in an
//! order of its own, and stores it field by field.

use std::ops::Range;

use bytes::Bytes;

use crate::contract::Contract;
use crate::hash::{self, Draw, Purpose};
use crate::phrase::quote;
use crate::score::{Bins, Kernel};
use crate::table::{BadCell, Rows};

/// About how many bytes one row takes in a block.
pub fn row_bytes(features: usize) -> usize {
    Format { features, weighted: false }.width()
}

/// What a row's record holds.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub features: usize,
    /// Whether it has a weight and a chance.
    pub weighted: bool,
}

const KEY: Range<usize> = 0..8;
const OUTCOME: Range<usize> = 8..16;
const ARM: Range<usize> = 16..17;

impl Format {
    fn weighting(self) -> Range<usize> {
        ARM.end..ARM.end + 8 * usize::from(self.weighted)
    }

    fn bins(self) -> Range<usize> {
        self.weighting().end..self.weighting().end + self.features
    }

    fn width(self) -> usize {
        self.bins().end
    }

    fn fields(self) -> [Range<usize>; 5] {
        [KEY, OUTCOME, ARM, self.weighting(), self.bins()]
    }
}

/// Stored rows. Histograms read the bins by row, and trees read them by feature, so both forms are held.
#[derive(Clone, Debug)]
pub struct Block {
    bytes: Bytes,
    rows: usize,
    format: Format,
    columns: Bins,
}

impl Block {
    pub fn new(bytes: Bytes, format: Format) -> Self {
        let rows = bytes.len() / format.width();
        let columns = Bins::from_rows(format.features, &bytes[format.bins().start * rows..]);
        Self { bytes, rows, format, columns }
    }

    /// The rows of several stored blocks.
    pub fn join(stored: &[Bytes], format: Format) -> Self {
        let mut bytes = Vec::new();
        for (field, block) in format.fields().iter().flat_map(|field| stored.iter().map(move |block| (field, block))) {
            let rows = block.len() / format.width();
            bytes.extend_from_slice(&block[field.start * rows..field.end * rows]);
        }
        Self::new(bytes.into(), format)
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn features(&self) -> usize {
        self.format.features
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + (self.rows + 320) * self.format.features
    }

    #[inline]
    fn field(&self, field: Range<usize>) -> &[u8] {
        &self.bytes[field.start * self.rows..field.end * self.rows]
    }

    /// A key is the same for the rows of one unit, which are adjacent, and otherwise distinct.
    #[inline]
    pub fn keys(&self) -> impl ExactSizeIterator<Item = u64> {
        self.field(KEY).as_chunks().0.iter().map(|&key| u64::from_le_bytes(key))
    }

    /// Each row's key, made distinct within its unit, and whether the row is its unit's first.
    pub fn row_keys(&self) -> impl Iterator<Item = (u64, bool)> {
        self.keys().scan((None, 0), |(unit, place), key| {
            *place = if unit.replace(key) == Some(key) { *place + 1 } else { 0 };
            Some((hash::chain(key, *place), *place == 0))
        })
    }

    #[inline]
    pub fn outcomes(&self) -> impl ExactSizeIterator<Item = f64> {
        self.field(OUTCOME).as_chunks().0.iter().map(|&outcome| f64::from_le_bytes(outcome))
    }

    #[inline]
    pub fn arms(&self) -> &[u8] {
        self.field(ARM)
    }

    /// Each row's weight and logged chance, or nothing if the experiment has neither.
    pub fn weightings(&self) -> impl Iterator<Item = [f32; 2]> {
        self.field(self.format.weighting()).as_chunks().0.as_chunks().0.iter().map(|pair| pair.map(f32::from_le_bytes))
    }

    /// Each row's bins, one row after another.
    #[inline]
    pub fn bins(&self) -> &[u8] {
        self.field(self.format.bins())
    }

    pub fn columns(&self) -> &Bins {
        &self.columns
    }

    /// Some of the rows, as they are stored.
    pub fn store(&self, rows: &[u32]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(rows.len() * self.format.width());
        for field in self.format.fields() {
            let (width, values) = (field.len(), self.field(field));
            rows.iter().for_each(|&row| bytes.extend_from_slice(&values[row as usize * width..][..width]));
        }
        bytes
    }

    pub fn select(&self, rows: &[u32]) -> Self {
        Self::new(self.store(rows).into(), self.format)
    }
}

/// The numbers of the rows that are `wanted`, found with no branch that the processor could not predict.
pub(crate) fn pick(wanted: impl ExactSizeIterator<Item = bool>) -> Vec<u32> {
    let mut rows = vec![0; wanted.len()];
    let count = wanted.enumerate().fold(0, |count, (row, wanted)| {
        rows[count] = row as u32;
        count + usize::from(wanted)
    });
    rows.truncate(count);
    rows
}

/// Bins a batch and appends each row to the one of `blocks` that its id, or else its content, picks.
pub fn scatter(kernel: Kernel, contract: &Contract, rows: &Rows, blocks: &mut [Vec<u8>]) -> Result<(), BadCell> {
    let (count, features) = (rows.arms.len(), contract.features.len());
    let mut keys = match &rows.ids {
        Some(ids) => ids.iter().map(|id| hash::text(id)).collect(),
        None => rows.start_hashes(),
    };
    let mut bins = Bins::new(features, count);
    for (index, (feature, column)) in contract.features.iter().zip(&rows.features).enumerate() {
        feature.bin(kernel, column, bins.column_mut(index), if rows.ids.is_none() { &mut keys } else { &mut [] })?;
    }
    for ((row, key), bins) in keys.into_iter().enumerate().zip(bins.to_rows().chunks(features)) {
        let unknown = || BadCell { row, message: format!("the arm {} is not in the contract", quote(rows.arms[row])) };
        let arm = contract.arm(rows.arms[row]).ok_or_else(unknown)?;
        let block = &mut blocks[(key % blocks.len() as u64) as usize];
        block.extend(key.to_le_bytes());
        block.extend((rows.outcomes[row] + 0.0).to_le_bytes());
        block.push(arm.0);
        if let Some(weighting) = rows.weightings.get(row) {
            block.extend(weighting.map(f32::to_le_bytes).as_flattened());
        }
        block.extend(bins);
    }
    Ok(())
}

/// How a block's rows are divided for good.
#[derive(Clone, Copy, Debug)]
pub struct Division {
    pub has_id: bool,
    pub seed: u64,
    pub holdout: f64,
}

/// Joins the scattered pieces of a block, and returns its training rows and its holdout.
///
/// Without an id, each copy of a row gets a key of its own. Otherwise thousands of identical rows would all fall on
/// one side of the holdout.
pub fn gather(format: Format, pieces: &[&[u8]], division: Division) -> [Vec<u8>; 2] {
    let records = pieces.iter().flat_map(|piece| piece.chunks_exact(format.width()));
    let keyed = records.filter_map(|record| Some((u64::from_le_bytes(*record.first_chunk()?), record)));
    let mut rows: Vec<(u64, &[u8])> = keyed.collect();
    rows.sort_unstable();
    if !division.has_id {
        for same_key in rows.chunk_by_mut(|a, b| a.0 == b.0) {
            (0..).zip(same_key).for_each(|(copy, (key, _))| *key = hash::chain(*key, hash::mix(copy)));
        }
    }
    let (draw, cutoff) = (Draw::new(division.seed, Purpose::Holdout), Draw::cutoff(division.holdout));
    let holdout: Vec<_> = rows.extract_if(.., |(key, _)| draw.of(*key) < cutoff).collect();
    [rows, holdout].map(|rows| store(format, &rows))
}

fn store(format: Format, rows: &[(u64, &[u8])]) -> Vec<u8> {
    // The room to spare is for a checksum, which would otherwise cost a copy.
    let mut bytes = Vec::with_capacity(rows.len() * format.width() + 16);
    bytes.resize(rows.len() * format.width(), 0);
    for (index, (key, record)) in rows.iter().enumerate() {
        let mut put = |field: Range<usize>, value: &[u8]| {
            bytes[field.start * rows.len() + index * field.len()..][..field.len()].copy_from_slice(value);
        };
        put(KEY, &key.to_le_bytes());
        put(OUTCOME, &record[OUTCOME]);
        put(ARM, &record[ARM]);
        put(format.weighting(), &record[format.weighting()]);
        put(format.bins(), &record[format.bins()]);
    }
    bytes
}
