//! The fields of a row: its key, outcome and arm, any extra columns, and one byte for each feature's bin.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::data::table::ExtraColumn;

/// Some adjacent bytes of each row.
#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    start: usize,
    pub width: usize,
}

pub(super) const KEY: Field = Field {
    start: 0,
    width: size_of::<u64>(),
};
pub(super) const OUTCOME: Field = KEY.followed_by(size_of::<f64>());
pub(super) const ARM: Field = OUTCOME.followed_by(size_of::<u8>());

impl Field {
    const fn end(self) -> usize {
        self.start + self.width
    }

    const fn followed_by(self, width: usize) -> Self {
        Self {
            start: self.end(),
            width,
        }
    }

    /// Where it lies in one row's record.
    #[inline]
    pub(crate) fn in_record(self) -> Range<usize> {
        self.start..self.end()
    }

    /// Where it lies in a block of `rows`, which is stored field by field.
    #[inline]
    pub fn stored(self, rows: usize) -> Range<usize> {
        self.start * rows..self.end() * rows
    }
}

/// What a row holds beside its key, outcome and arm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowLayout {
    pub features: usize,
    pub extras: Vec<ExtraColumn>,
}

impl RowLayout {
    /// For rows with no extra column.
    pub fn plain(features: usize) -> Self {
        Self {
            features,
            extras: Vec::new(),
        }
    }

    /// The bytes of one row.
    pub fn width(&self) -> usize {
        self.bins().end()
    }

    fn extra_at(place: usize) -> Field {
        Field {
            start: ARM.end() + place * size_of::<f32>(),
            width: size_of::<f32>(),
        }
    }

    pub(super) fn extra(&self, column: ExtraColumn) -> Option<Field> {
        self.extras
            .iter()
            .position(|&extra| extra == column)
            .map(Self::extra_at)
    }

    /// Where the extra columns start that only an evaluation reads. They come after the others.
    pub(super) fn evaluation_start(&self) -> usize {
        let learned_from = self.extras.iter().take_while(|extra| !extra.is_for_evaluation());
        Self::extra_at(learned_from.count()).start
    }

    pub(super) fn extra_fields(&self) -> impl Iterator<Item = Field> + use<> {
        (0..self.extras.len()).map(Self::extra_at)
    }

    #[inline]
    pub(super) fn bins(&self) -> Field {
        Field {
            start: ARM.end() + self.extras.len() * size_of::<f32>(),
            width: self.features,
        }
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = Field> + use<> {
        [KEY, OUTCOME, ARM]
            .into_iter()
            .chain(self.extra_fields())
            .chain([self.bins()])
    }
}
