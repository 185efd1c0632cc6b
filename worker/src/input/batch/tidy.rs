//! Tidying a column of text: no padding, null for each spelling of a missing value, and numbers in the usual spelling.

use std::borrow::Cow;

use arrow_array::{Array, StringArray};
use policyjob_learn::data::text;

use crate::input::cells::spelling::Spelling;

/// What is given its usual spelling. A name, such as a category's, stays as the file has it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Respell {
    Nothing,
    NumbersAndDates,
}

/// A cell that its column's spelling cannot read.
pub(crate) struct UnclearCell {
    pub row: usize,
    pub cause: String,
}

/// The numbers, such as −999, among the spellings of a missing value. They match by value.
pub(crate) fn null_numbers(nulls: &[String]) -> Vec<f64> {
    nulls
        .iter()
        .filter_map(|null| null.trim().parse().ok())
        .filter(|number: &f64| !number.is_nan())
        .collect()
}

pub(crate) struct CellTidier<'a> {
    null_texts: Vec<&'a str>,
    /// For each byte, whether one of those starts with it. That tells most cells from a null.
    starts_null: [bool; 256],
    null_numbers: Vec<f64>,
    spelling: Option<Spelling>,
}

impl<'a> CellTidier<'a> {
    /// The names in the sorted lists of `known` are no missing values, even if `nulls` has them.
    pub fn new(nulls: &'a [String], known: &[&[String]], spelling: Option<Spelling>) -> Self {
        let is_known = |null: &String| known.iter().any(|names| names.binary_search(null).is_ok());
        let null_texts: Vec<&str> = nulls
            .iter()
            .filter(|null| !is_known(null))
            .map(|null| null.trim())
            .collect();

        let mut starts_null = [false; 256];
        for first in null_texts.iter().filter_map(|null| null.bytes().next()) {
            starts_null[usize::from(first)] = true;
        }

        Self {
            null_texts,
            starts_null,
            null_numbers: null_numbers(nulls),
            spelling,
        }
    }

    fn is_null_text(&self, cell: &str) -> bool {
        match cell.bytes().next() {
            None => true,
            Some(first) => self.starts_null[usize::from(first)] && self.null_texts.contains(&cell),
        }
    }

    fn is_null_number(&self, cell: &str) -> bool {
        !self.null_numbers.is_empty() && cell.parse().is_ok_and(|number| self.null_numbers.contains(&number))
    }

    fn tidy_cell<'t>(&self, texts: &'t StringArray, row: usize) -> Result<Option<Cow<'t, str>>, UnclearCell> {
        if texts.is_null(row) {
            return Ok(None);
        }
        let mut cell = text::tidy(texts.value(row));
        if self.is_null_text(&cell) {
            return Ok(None);
        }
        if let Some(spelling) = self.spelling
            && let Some(respelt) = spelling.respell(&cell).map_err(|cause| UnclearCell { row, cause })?
        {
            cell = Cow::Owned(respelt);
        }
        Ok((!self.is_null_number(&cell)).then_some(cell))
    }

    /// The column is copied only if some cell changes.
    pub(crate) fn tidy(&self, texts: StringArray) -> Result<StringArray, UnclearCell> {
        for row in (0..texts.len()).filter(|&row| texts.is_valid(row)) {
            let tidied = self.tidy_cell(&texts, row)?;
            let is_unchanged = matches!(tidied, Some(Cow::Borrowed(cell)) if cell.len() == texts.value(row).len());
            if !is_unchanged {
                return (0..texts.len()).map(|row| self.tidy_cell(&texts, row)).collect();
            }
        }
        Ok(texts)
    }
}
