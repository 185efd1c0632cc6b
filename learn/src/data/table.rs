//! Rows as learning takes them: a batch of typed columns, free of any file format or spelling.

use std::borrow::Cow;

use fearless_simd::{Level, dispatch};
use serde::{Deserialize, Serialize};

use crate::numeric::hash::{self, MISSING};

/// One feature's values in a batch.
#[derive(Clone, Debug)]
pub enum Column<'a> {
    /// NaN stands for a missing value.
    Numbers(Cow<'a, [f32]>),
    /// In days since 1970.
    Dates(Cow<'a, [f32]>),
    /// Names, taken as they are spelt.
    Categories(Vec<Option<&'a str>>),
    /// Cells that came as text, and may each be of another kind.
    Parsed(Vec<ParsedCell<'a>>),
}

/// A cell of text, with what the reader made of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ParsedCell<'a> {
    pub value: CellValue,
    /// A word's name, and for other cells what a message quotes.
    pub text: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CellValue {
    Missing,
    Number(f32),
    Boolean(bool),
    /// In days since 1970.
    Date(f32),
    Word,
}

/// A batch of an experiment's rows, each with an arm and an outcome. Features are in name order.
#[derive(Clone, Debug, Default)]
pub struct Rows<'a> {
    pub features: Vec<Column<'a>>,
    pub arms: Vec<&'a str>,
    pub outcomes: Vec<f64>,
    pub ids: Option<Vec<&'a str>>,
    /// Those that are read from the input.
    pub extras: Vec<ExtraValues>,
}

/// A number that travels with each row, and is no feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExtraColumn {
    Weight,
    /// The logged probability of the arm that the row got.
    Propensity,
    /// The level of the feature at this place, which has more than fit a bin. An `f32` holds it exactly.
    Level(u16),
    /// The value of the decision's term at this place.
    Term(u16),
    /// How many counted rows it stands for, where there are too many to have a row each.
    Copies,
    /// 1 if it meets the holdout's condition.
    HeldOut,
    /// The place of its value in the report's segment column at this place.
    Segment(u8),
    /// The report's other outcome at this place, or NaN.
    OtherOutcome(u8),
    /// For an evaluated rule, its arm. For an evaluated policy, its score of each arm and then the value of each term.
    Contender {
        contender: u8,
        place: u16,
    },
}

impl ExtraColumn {
    pub(crate) fn is_for_evaluation(self) -> bool {
        matches!(self, Self::Segment(_) | Self::OtherOutcome(_) | Self::Contender { .. })
    }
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

impl CellValue {
    /// As a feature's value; NaN for a word.
    pub(crate) fn number(self) -> f32 {
        match self {
            Self::Number(number) | Self::Date(number) => number,
            Self::Boolean(value) => f32::from(value),
            Self::Missing | Self::Word => f32::NAN,
        }
    }
}

impl<'a> ParsedCell<'a> {
    /// Each name as a word.
    pub(crate) fn words(names: &[Option<&'a str>]) -> Vec<Self> {
        let word = |name: &Option<&'a str>| Self {
            value: name.map_or(CellValue::Missing, |_| CellValue::Word),
            text: name.unwrap_or_default(),
        };
        names.iter().map(word).collect()
    }

    /// The hash input, which is the same as in a column of numbers or of categories.
    pub(crate) fn hash_bits(&self) -> u64 {
        match self.value {
            CellValue::Word => category_bits(Some(self.text)),
            value => number_bits(value.number()),
        }
    }
}

impl Column<'_> {
    /// The cells of the given rows.
    pub fn select(&self, rows: &[usize]) -> Self {
        fn pick<T: Copy>(cells: &[T], rows: &[usize]) -> Vec<T> {
            rows.iter().map(|&row| cells[row]).collect()
        }
        match self {
            Self::Numbers(values) => Self::Numbers(pick(values, rows).into()),
            Self::Dates(days) => Self::Dates(pick(days, rows).into()),
            Self::Categories(names) => Self::Categories(pick(names, rows)),
            Self::Parsed(cells) => Self::Parsed(pick(cells, rows)),
        }
    }
}

impl Rows<'_> {
    /// An extra column's values, of which there are none if the rows do not have it.
    pub fn extra(&self, column: ExtraColumn) -> &[f32] {
        match self.extras.iter().find(|extra| extra.column == column) {
            Some(extra) => &extra.values,
            None => &[],
        }
    }

    /// Each row's hash over its arm, outcome, weight and logged propensity, to be extended by each feature in turn.
    pub(crate) fn start_hashes(&self) -> Vec<u64> {
        let hash = |(arm, outcome): (&&str, &f64)| hash::chain(hash::text(arm), (outcome + 0.0).to_bits());
        let mut hashes: Vec<u64> = self.arms.iter().zip(&self.outcomes).map(hash).collect();

        let weights = self.extra(ExtraColumn::Weight);
        let propensities = self.extra(ExtraColumn::Propensity);
        let pairs = weights.iter().zip(propensities);
        let bits = pairs.map(|(&weight, &propensity)| number_bits(weight) << u32::BITS | number_bits(propensity));
        extend_hashes(&mut hashes, bits);
        hashes
    }
}

/// Chains one column's hash inputs onto the rows' hashes.
pub fn extend_hashes(hashes: &mut [u64], values: impl Iterator<Item = u64>) {
    dispatch!(Level::new(), _ => for (hash, value) in hashes.iter_mut().zip(values) {
        *hash = hash::chain(*hash, value);
    });
}
