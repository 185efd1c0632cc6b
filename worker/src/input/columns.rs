//! From Arrow arrays of any type to the numbers and texts that learning takes.

use std::ops::RangeInclusive;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, Float32Array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use policyjob_learn::phrase::quote;
use policyjob_learn::table::{BadCell, Column, Rows};
use policyjob_learn::text::{self, Reading};
use policyjob_learn::{hash, limits};

use super::Batch;
use crate::failure::{Failure, Result};
use crate::job::Train;

fn value_type(array: &dyn Array) -> &DataType {
    match array.data_type() {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}

fn holds_numbers(array: &dyn Array) -> bool {
    value_type(array).is_numeric() || matches!(value_type(array), DataType::Boolean | DataType::Null)
}

/// A column as `f32` or as UTF-8 text.
pub struct Decoded(ArrayRef);

impl Decoded {
    pub fn column(&self) -> Column<'_> {
        match self.0.as_primitive_opt::<Float32Type>() {
            Some(numbers) if numbers.null_count() == 0 => Column::Numbers(numbers.values().to_vec()),
            Some(numbers) => Column::Numbers(with_nan_for_null(numbers)),
            None => Column::Texts(self.texts().collect()),
        }
    }

    pub fn texts(&self) -> impl Iterator<Item = Option<&str>> {
        self.0.as_string_opt::<i32>().into_iter().flatten()
    }
}

fn with_nan_for_null(numbers: &Float32Array) -> Vec<f32> {
    let mut values = numbers.values().to_vec();
    if let Some(nulls) = numbers.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| values[row] = f32::NAN);
    }
    values
}

impl Batch<'_> {
    fn array(&self, name: &str) -> Result<&ArrayRef> {
        self.find(name).ok_or_else(|| Failure::Invalid(format!("there is no column {} in {}", quote(name), self.file)))
    }

    pub fn cast(&self, name: &str, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() }).map_err(|error| {
            Failure::Invalid(format!(
                "{}, column {}: cannot use its type, {}: {error}",
                self.file,
                quote(name),
                array.data_type()
            ))
        })
    }

    pub fn text(&self, name: &str) -> Result<Decoded> {
        Ok(Decoded(self.cast(name, self.array(name)?, &DataType::Utf8)?))
    }

    /// A feature's column. Numbers pass through `f64` as their text would, so that both round alike.
    pub fn feature(&self, name: &str, category: bool) -> Result<Decoded> {
        let array = self.array(name)?;
        match array.data_type() {
            _ if category || !holds_numbers(array) => self.text(name),
            DataType::Float32 => Ok(Decoded(array.clone())),
            _ => {
                let wide = self.cast(name, array, &DataType::Float64)?;
                Ok(Decoded(std::sync::Arc::new(
                    wide.as_primitive::<Float64Type>().unary::<_, Float32Type>(|value| value as f32),
                )))
            }
        }
    }

    /// A hash of each cell that is the same in every file format. A nested column's are all equal.
    pub fn hashes(&self, name: &str) -> Result<Vec<u64>> {
        if self.find(name).is_none_or(|array| array.data_type().is_nested()) {
            return Ok(vec![0; self.rows]);
        }
        let hash = |cell: Option<&str>| match (cell.and_then(|cell| cell.parse::<i64>().ok()), text::read(cell)) {
            (Some(whole), _) => whole as u64,
            (_, Reading::Missing) => 1 << 63,
            (_, Reading::Number(number)) if number.fract() == 0.0 => number as i64 as u64,
            (_, Reading::Number(number)) => hash::mix((number as f32).to_bits().into()),
            (_, Reading::Boolean(value)) => value.into(),
            (_, Reading::Word(word)) => hash::text(word),
        };
        Ok(self.text(name)?.texts().map(hash).collect())
    }

    /// The used rows' weights or logged chances, each within `range`; all 1 if there is no such column.
    fn factors(
        &self,
        name: Option<&String>,
        what: &str,
        range: RangeInclusive<f64>,
        used: &[usize],
    ) -> Result<Vec<f32>> {
        let Some(name) = name else { return Ok(vec![1.0; used.len()]) };
        let values = self.numbers(name, what)?;
        let factor = |&row: &usize| match values[row] {
            value if range.contains(&value) => Ok(value as f32),
            value => {
                let found = if value.is_nan() { "missing".into() } else { value.to_string() };
                let message = format!(
                    "column {}: the {what} is {found}, and must be from {:e} to {:e}",
                    quote(name),
                    range.start(),
                    range.end()
                );
                Err(self.refuse(BadCell { row, message }))
            }
        };
        used.iter().map(factor).collect()
    }

    /// Each row's number, or NaN. An `f32` is read as it prints, so that it agrees with its CSV text.
    fn numbers(&self, name: &str, what: &str) -> Result<Vec<f64>> {
        let array = self.array(name)?;
        let refuse = |row, cause: String| {
            self.refuse(BadCell { row, message: format!("column {}: the {what} {cause}", quote(name)) })
        };
        let numbers: Vec<f64> = if holds_numbers(array) && *value_type(array) != DataType::Float32 {
            let numbers = self.cast(name, array, &DataType::Float64)?;
            numbers.as_primitive::<Float64Type>().iter().map(|number| number.unwrap_or(f64::NAN)).collect()
        } else {
            let number = |(row, cell)| match text::read(cell) {
                Reading::Missing => Ok(f64::NAN),
                Reading::Number(number) => Ok(number),
                Reading::Boolean(value) => Ok(f64::from(value)),
                Reading::Word(word) => {
                    Err(refuse(row, format!("{} is neither a number nor true or false", quote(word))))
                }
            };
            self.text(name)?.texts().enumerate().map(number).collect::<Result<_>>()?
        };
        match numbers.iter().position(|number| number.abs() > limits::OUTCOME) {
            Some(row) => Err(refuse(row, format!("{:e} is beyond ±{:e}", numbers[row], limits::OUTCOME))),
            None => Ok(numbers),
        }
    }

    /// Hands `take` the rows that have an arm, an outcome and some weight, and each one's row in the batch.
    ///
    /// `features` gives each feature's name and whether it is a category.
    pub fn experiment(
        &self,
        train: &Train,
        features: &[(&str, bool)],
        take: impl FnOnce(&Rows, &[usize]) -> Result<()>,
    ) -> Result<()> {
        let (arms, outcomes) = (self.text(&train.treatment)?, self.numbers(&train.outcome, "outcome")?);
        let weights = train.weight.as_ref().map(|name| self.numbers(name, "weight")).transpose()?;
        let counts = |row: usize| weights.as_ref().is_none_or(|weights| weights[row] != 0.0);
        let mut rows = Rows::default();
        let mut used = Vec::new();
        for (row, (arm, outcome)) in arms.texts().zip(outcomes).enumerate() {
            if let Some(arm) = arm.and_then(text::present).filter(|_| !outcome.is_nan() && counts(row)) {
                rows.arms.push(arm);
                rows.outcomes.push(outcome);
                used.push(row);
            }
        }
        if train.is_weighted() {
            let weights = self.factors(train.weight.as_ref(), "weight", limits::WEIGHT, &used)?;
            let chances = self.factors(train.probability.as_ref(), "probability", limits::CHANCE, &used)?;
            rows.weightings = weights.into_iter().zip(chances).map(Into::into).collect();
        }
        let ids = train.id.as_ref().map(|name| self.text(name).map(|ids| (name, ids))).transpose()?;
        if let Some((name, ids)) = &ids {
            let ids: Vec<Option<&str>> = ids.texts().collect();
            let no_id = |row| self.refuse(BadCell { row, message: format!("column {}: the id is empty", quote(name)) });
            rows.ids = Some(
                used.iter()
                    .map(|&row| ids[row].filter(|id| !id.is_empty()).ok_or_else(|| no_id(row)))
                    .collect::<Result<_>>()?,
            );
        }
        let decoded: Vec<Decoded> =
            features.iter().map(|&(name, category)| self.feature(name, category)).collect::<Result<_>>()?;
        for column in decoded.iter().map(Decoded::column) {
            rows.features.push(match column {
                whole if used.len() == self.rows => whole,
                Column::Numbers(values) => Column::Numbers(used.iter().map(|&row| values[row]).collect()),
                Column::Texts(cells) => Column::Texts(used.iter().map(|&row| cells[row]).collect()),
            });
        }
        take(&rows, &used)
    }
}
