//! From Arrow arrays of any type to the numbers and texts that learning takes.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, Float32Array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use policyjob_learn::limits;
use policyjob_learn::phrase::quote;
use policyjob_learn::table::{BadCell, Column, Rows};
use policyjob_learn::text::{self, Reading};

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

    /// Each row's outcome, or NaN. An `f32` is read as it prints, so that it agrees with its CSV text.
    fn outcomes(&self, name: &str) -> Result<Vec<f64>> {
        let array = self.array(name)?;
        let refuse = |row, cause: String| {
            self.refuse(BadCell { row, message: format!("column {}: the outcome {cause}", quote(name)) })
        };
        let outcomes: Vec<f64> = if holds_numbers(array) && *value_type(array) != DataType::Float32 {
            let numbers = self.cast(name, array, &DataType::Float64)?;
            numbers.as_primitive::<Float64Type>().iter().map(|number| number.unwrap_or(f64::NAN)).collect()
        } else {
            let outcome = |(row, cell)| match text::read(cell) {
                Reading::Missing => Ok(f64::NAN),
                Reading::Number(number) => Ok(number),
                Reading::Boolean(value) => Ok(f64::from(value)),
                Reading::Word(word) => {
                    Err(refuse(row, format!("{} is neither a number nor true or false", quote(word))))
                }
            };
            self.text(name)?.texts().enumerate().map(outcome).collect::<Result<_>>()?
        };
        match outcomes.iter().position(|outcome| outcome.abs() > limits::OUTCOME) {
            Some(row) => Err(refuse(row, format!("{:e} is beyond ±{:e}", outcomes[row], limits::OUTCOME))),
            None => Ok(outcomes),
        }
    }

    /// Hands `take` the rows that have an arm and an outcome, and each one's row in the batch.
    ///
    /// `features` gives each feature's name and whether it is a category.
    pub fn experiment(
        &self,
        train: &Train,
        features: &[(&str, bool)],
        take: impl FnOnce(&Rows, &[usize]) -> Result<()>,
    ) -> Result<()> {
        let (arms, outcomes) = (self.text(&train.treatment)?, self.outcomes(&train.outcome)?);
        let mut rows = Rows::default();
        let mut used = Vec::new();
        for (row, (arm, outcome)) in arms.texts().zip(outcomes).enumerate() {
            if let Some(arm) = arm.and_then(text::present).filter(|_| !outcome.is_nan()) {
                rows.arms.push(arm);
                rows.outcomes.push(outcome);
                used.push(row);
            }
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
