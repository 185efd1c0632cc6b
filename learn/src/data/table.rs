//! Rows as learning takes them: a batch of columns, free of any file format.

use super::text::Reading;
use crate::numeric::hash::{self, MISSING};

/// One feature's values in a batch.
#[derive(Clone, Debug)]
pub enum Column<'a> {
    /// NaN stands for a missing value.
    Numbers(Vec<f32>),
    /// In days since 1970.
    Dates(Vec<f32>),
    Texts(Vec<Option<&'a str>>),
}

/// A batch of an experiment's rows, each with an arm and an outcome. Features are in name order.
#[derive(Clone, Debug, Default)]
pub struct Rows<'a> {
    pub features: Vec<Column<'a>>,
    pub arms: Vec<&'a str>,
    pub outcomes: Vec<f64>,
    pub ids: Option<Vec<&'a str>>,
    /// In the order of the job's [`super::block::RowLayout`].
    pub extras: Vec<ExtraValues>,
}

/// A number that travels with each row, and is no feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExtraColumn {
    Weight,
    /// The logged probability of the arm that the row got.
    Propensity,
}

/// One extra column of a batch.
#[derive(Clone, Debug)]
pub struct ExtraValues {
    pub column: ExtraColumn,
    pub values: Vec<f32>,
}

/// A cell that cannot be used. The caller knows which file and line the row came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadCell {
    pub row: usize,
    pub message: String,
}

/// The hash input of a number, with one spelling for zero and one for missing.
#[inline]
pub(crate) fn number_bits(value: f32) -> u64 {
    if value.is_nan() {
        MISSING
    } else {
        u64::from((value + 0.0).to_bits())
    }
}

/// The hash input of a category.
pub(crate) fn category_bits(value: Option<&str>) -> u64 {
    value.map_or(MISSING, hash::text)
}

impl Reading<'_> {
    /// The cell as a feature's value; NaN for a word.
    pub(crate) fn number(self) -> f32 {
        match self {
            Self::Number(number) | Self::Date(number) => number as f32,
            Self::Boolean(value) => f32::from(value),
            Self::Missing | Self::Word(_) => f32::NAN,
        }
    }
}

impl Column<'_> {
    /// Each cell as a category's name. Numbers have no spelling of their own, so the reader supplies text.
    pub(crate) fn categories(&self) -> Option<&[Option<&str>]> {
        if let Self::Texts(cells) = self {
            Some(cells)
        } else {
            None
        }
    }
}

impl Rows<'_> {
    /// An extra column's values, of which there are none if the rows do not have it.
    fn extra(&self, column: ExtraColumn) -> &[f32] {
        self.extras
            .iter()
            .find(|extra| extra.column == column)
            .map_or(&[], |extra| &extra.values)
    }

    /// Each row's hash over its arm, outcome, weight and logged propensity, to be extended by each feature in turn.
    pub(crate) fn start_hashes(&self) -> Vec<u64> {
        let hash = |(arm, outcome): (&&str, &f64)| hash::chain(hash::text(arm), (outcome + 0.0).to_bits());
        let mut hashes: Vec<u64> = self.arms.iter().zip(&self.outcomes).map(hash).collect();
        let weightings = self
            .extra(ExtraColumn::Weight)
            .iter()
            .zip(self.extra(ExtraColumn::Propensity));
        let bits = weightings.map(|(&weight, &propensity)| number_bits(weight) << u32::BITS | number_bits(propensity));
        extend_hashes(&mut hashes, bits);
        hashes
    }
}

pub(crate) fn extend_hashes(hashes: &mut [u64], values: impl Iterator<Item = u64>) {
    for (hash, value) in hashes.iter_mut().zip(values) {
        *hash = hash::chain(*hash, value);
    }
}
