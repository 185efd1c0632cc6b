//! Blocks: the parts into which an experiment's binned rows are divided.
//!
//! [`scatter`] writes each row as a record for the block that its key picks, so rows that share a key meet. [`gather`]
//! puts a block's records in an order of their own, and stores them field by field. A [`Block`] reads that form.

mod exchange;
mod layout;

use bytes::Bytes;
use serde::{Deserialize, Serialize, Serializer};

pub use self::exchange::{GatheredBlock, HoldoutDraw, block_of, gather, scatter};
pub use self::layout::RowLayout;
use self::layout::{ARM, Field, KEY, OUTCOME};
use super::bin_matrix::BinMatrix;
use super::table::ExtraColumn;
use crate::numeric::hash;

/// Stored rows. Histograms read the bins by row, and trees read them by feature, so both forms are held.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "(Bytes, RowLayout)")]
pub struct Block {
    bytes: Bytes,
    rows: usize,
    layout: RowLayout,
    columns: BinMatrix,
}

impl Serialize for Block {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.bytes, &self.layout).serialize(serializer)
    }
}

impl From<(Bytes, RowLayout)> for Block {
    fn from((bytes, layout): (Bytes, RowLayout)) -> Self {
        Self::new(bytes, layout)
    }
}

/// A row's own key, by which it is drawn apart from the other rows of its unit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowKey {
    pub key: u64,
    pub(crate) starts_unit: bool,
}

impl Block {
    pub fn new(bytes: Bytes, layout: RowLayout) -> Self {
        let rows = bytes.len() / layout.width();
        let columns = BinMatrix::from_rows(layout.features, &bytes[layout.bins().stored(rows)]);
        let mut block = Self {
            bytes,
            rows,
            layout,
            columns,
        };
        for column in block.layout.extras.clone() {
            if let ExtraColumn::Level(feature) = column {
                let levels = block.extra(column).map(|level| level as u32).collect();
                block.columns.set_levels(feature.into(), levels);
            }
        }
        block
    }

    /// The rows of several stored blocks.
    pub fn join(stored: &[Bytes], layout: RowLayout) -> Self {
        let mut bytes = Vec::new();
        for field in layout.fields() {
            for block in stored {
                let rows = block.len() / layout.width();
                bytes.extend_from_slice(&block[field.stored(rows)]);
            }
        }
        Self::new(bytes.into(), layout)
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn features(&self) -> usize {
        self.layout.features
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.columns.bytes()
    }

    #[inline]
    fn field(&self, field: Field) -> &[u8] {
        &self.bytes[field.stored(self.rows)]
    }

    /// A key is the same for the rows of one unit, which are adjacent, and otherwise distinct.
    #[inline]
    pub fn keys(&self) -> impl ExactSizeIterator<Item = u64> {
        let (keys, _) = self.field(KEY).as_chunks();
        keys.iter().map(|&key| u64::from_le_bytes(key))
    }

    pub(crate) fn row_keys(&self) -> impl Iterator<Item = RowKey> {
        let mut unit = None;
        let mut place_in_unit = 0;
        self.keys().map(move |key| {
            let starts_unit = unit.replace(key) != Some(key);
            place_in_unit = if starts_unit { 0 } else { place_in_unit + 1 };
            RowKey {
                key: hash::chain(key, place_in_unit),
                starts_unit,
            }
        })
    }

    /// A hash for each row that no other has, even in its unit.
    pub fn row_hashes(&self) -> Vec<u64> {
        self.row_keys().map(|row_key| row_key.key).collect()
    }

    #[inline]
    pub fn outcomes(&self) -> impl ExactSizeIterator<Item = f64> {
        let (outcomes, _) = self.field(OUTCOME).as_chunks();
        outcomes.iter().map(|&outcome| f64::from_le_bytes(outcome))
    }

    #[inline]
    pub fn arms(&self) -> &[u8] {
        self.field(ARM)
    }

    /// Each row's value in an extra column. There are none if the block does not carry that column.
    pub fn extra(&self, column: ExtraColumn) -> impl ExactSizeIterator<Item = f32> {
        let bytes = self.layout.extra(column).map_or(&[][..], |field| self.field(field));
        let (values, _) = bytes.as_chunks();
        values.iter().map(|&value| f32::from_le_bytes(value))
    }

    /// Each row's bins, one row after another.
    #[inline]
    pub fn bins(&self) -> &[u8] {
        self.field(self.layout.bins())
    }

    pub fn columns(&self) -> &BinMatrix {
        &self.columns
    }

    /// As [`Self::new`] takes it.
    pub fn stored(&self) -> &Bytes {
        &self.bytes
    }

    pub fn layout(&self) -> &RowLayout {
        &self.layout
    }

    /// Some of the rows, as they are stored.
    pub fn store(&self, rows: &[u32]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(rows.len() * self.layout.width());
        for field in self.layout.fields() {
            let values = self.field(field);
            for &row in rows {
                bytes.extend_from_slice(&values[row as usize * field.width..][..field.width]);
            }
        }
        bytes
    }

    pub fn select(&self, rows: &[u32]) -> Self {
        Self::new(self.store(rows).into(), self.layout.clone())
    }

    /// Some of the rows, as if each had got another arm and had another outcome.
    pub(crate) fn relabelled(&self, rows: &[u32], arms: &[u8], outcomes: &[f64]) -> Self {
        let mut bytes = self.store(rows);
        bytes[ARM.stored(rows.len())].copy_from_slice(arms);
        let (stored_outcomes, _) = bytes[OUTCOME.stored(rows.len())].as_chunks_mut();
        for (stored, outcome) in stored_outcomes.iter_mut().zip(outcomes) {
            *stored = outcome.to_le_bytes();
        }
        Self::new(bytes.into(), self.layout.clone())
    }
}
