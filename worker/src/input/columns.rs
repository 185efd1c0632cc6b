//! From Arrow arrays of any type to the numbers and texts that learning takes.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, Float32Array, StringArray};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, TimeUnit};
use policyjob_learn::data::contract::Feature;
use policyjob_learn::data::contract::request::{ColumnType, FeatureRequest};
use policyjob_learn::data::date;
use policyjob_learn::data::table::Column;
use policyjob_learn::data::text::{self, Reading};
use policyjob_learn::numeric::hash;
use policyjob_learn::phrase::quote;
use policyjob_protocol::failure::Result;

use super::Batch;

fn value_type(array: &dyn Array) -> &DataType {
    match array.data_type() {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}

fn holds_numbers(array: &dyn Array) -> bool {
    value_type(array).is_numeric() || matches!(value_type(array), DataType::Boolean | DataType::Null)
}

/// For dates, times and lengths of time, the units that make a day.
fn per_day(array: &dyn Array) -> Option<i64> {
    Some(match value_type(array) {
        DataType::Date32 => 1,
        DataType::Date64 => 86_400_000,
        DataType::Timestamp(unit, _) | DataType::Duration(unit) => match unit {
            TimeUnit::Second => 86_400,
            TimeUnit::Millisecond => 86_400_000,
            TimeUnit::Microsecond => 86_400_000_000,
            TimeUnit::Nanosecond => 86_400_000_000_000,
        },
        _ => return None,
    })
}

/// How a feature is read.
#[derive(Clone, Copy)]
pub struct Expected<'a> {
    pub column: &'a str,
    /// For a category, the names that a contract has. They are no missing values, however they are spelt.
    pub categories: Option<[&'a [String]; 2]>,
}

impl<'a> Expected<'a> {
    pub fn asked(feature: &'a FeatureRequest) -> Self {
        Self {
            column: &feature.name,
            categories: (feature.declared == Some(ColumnType::Category)).then_some([&[]; 2]),
        }
    }

    pub fn of(feature: &'a Feature) -> Self {
        Self {
            column: &feature.name,
            categories: feature.categories(),
        }
    }
}

/// A feature's column.
pub enum Decoded {
    Numbers(Float32Array),
    Dates(Float32Array),
    Texts(StringArray),
}

impl Decoded {
    pub fn column(&self) -> Column<'_> {
        match self {
            Self::Numbers(numbers) => Column::Numbers(with_nan_for_null(numbers)),
            Self::Dates(days) => Column::Dates(with_nan_for_null(days)),
            Self::Texts(texts) => Column::Texts(texts.iter().collect()),
        }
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
    pub fn cast(&self, name: &str, to: &DataType) -> Result<ArrayRef> {
        let array = &self.cells(name)?.array;
        let cast = super::decode(|| {
            cast_with_options(
                array,
                to,
                &CastOptions {
                    safe: false,
                    ..CastOptions::default()
                },
            )
        });
        cast.map_err(|error| {
            self.refuse_in(
                name,
                0,
                format_args!("cannot use its type, {}, here or below: {error}", array.data_type()),
            )
        })
    }

    /// The cells as they are spelt. Bytes that are not text are given in hexadecimal.
    pub fn text(&self, name: &str) -> Result<StringArray> {
        let spell = |bytes: &'_ [u8]| str::from_utf8(bytes).map_or_else(|_| hex::encode(bytes), String::from);
        Ok(match value_type(&self.cells(name)?.array) {
            kind if kind.is_binary() => self
                .cast(name, &DataType::Binary)?
                .as_binary::<i32>()
                .iter()
                .map(|cell| cell.map(spell))
                .collect(),
            _ => self.cast(name, &DataType::Utf8)?.as_string().clone(),
        })
    }

    /// The cells without padding, and null where missing. With `respell`, numbers and dates get their usual spelling.
    fn tidied(&self, name: &str, known: &[&[String]], respell: bool) -> Result<StringArray> {
        let (texts, spelling) = (self.text(name)?, self.cells(name)?.spelling.filter(|_| respell));
        let is_known = |null: &&String| known.iter().any(|names| names.binary_search(null).is_ok());
        let nulls: Vec<&str> = self
            .nulls
            .iter()
            .filter(|null| !is_known(null))
            .map(|null| null.trim())
            .collect();
        // Most cells are told from a null by their first byte.
        let (mut starts, null_numbers) = ([false; 256], self.null_numbers());
        nulls
            .iter()
            .filter_map(|null| null.bytes().next())
            .for_each(|byte| starts[usize::from(byte)] = true);
        let tidy = |row: usize| -> Result<Option<Cow<str>>> {
            let cell = if texts.is_valid(row) {
                text::tidy(texts.value(row))
            } else {
                return Ok(None);
            };
            if cell
                .bytes()
                .next()
                .is_none_or(|first| starts[usize::from(first)] && nulls.contains(&&*cell))
            {
                return Ok(None);
            }
            let respelt = spelling.map_or(Ok(None), |spelling| spelling.respell(&cell));
            let cell = respelt
                .map_err(|cause| self.refuse_in(name, row, cause))?
                .map_or(cell, Cow::Owned);
            Ok(Some(cell).filter(|cell| {
                null_numbers.is_empty() || !cell.parse().is_ok_and(|number| null_numbers.contains(&number))
            }))
        };
        for row in 0..texts.len() {
            if texts.is_valid(row)
                && !matches!(tidy(row)?, Some(Cow::Borrowed(cell)) if cell.len() == texts.value(row).len())
            {
                return (0..texts.len()).map(tidy).collect();
            }
        }
        Ok(texts)
    }

    /// The cells as names of arms or categories.
    pub fn names(&self, name: &str) -> Result<StringArray> {
        self.tidied(name, &[], false)
    }

    /// The cells as SQL sees text. A whole number has no decimals, whichever type holds it.
    pub(super) fn for_sql(&self, name: &str, respell: bool) -> Result<StringArray> {
        if !value_type(&self.cells(name)?.array).is_floating() {
            return self.tidied(name, &[], respell);
        }
        let numbers = self.numbers(name, "value", false)?.into_iter();
        Ok(numbers
            .map(|number| (!number.is_nan()).then(|| (number + 0.0).to_string()))
            .collect())
    }

    /// Each row's date, or NaN. A plain number is refused, since 20240131 is no count of days.
    pub(super) fn dates(&self, name: &str) -> Result<Vec<f64>> {
        if let Some(per_day) = per_day(&self.cells(name)?.array) {
            return Ok(self.days(name, per_day)?.collect());
        }
        let date = |(row, cell): (usize, Option<&str>)| match text::read(cell) {
            Reading::Missing => Ok(f64::NAN),
            Reading::Date(days) => Ok(days),
            _ => Err(self.refuse_in(
                name,
                row,
                format_args!("{} is not a date", quote(cell.unwrap_or_default())),
            )),
        };
        self.tidied(name, &[], true)?.iter().enumerate().map(date).collect()
    }

    /// The cells as texts that are equal wherever their values are. Codes and long ids stay as they are.
    pub(super) fn values(&self, name: &str) -> Result<StringArray> {
        let value = |cell: &str| match text::read(Some(cell)) {
            Reading::Number(number) if number.abs() < 1e15 && (!cell.starts_with('0') || number < 1.0) => {
                (number + 0.0).to_string()
            }
            Reading::Boolean(value) => u8::from(value).to_string(),
            Reading::Date(days) => date::format(days),
            _ => cell.into(),
        };
        Ok(self.for_sql(name, true)?.iter().map(|cell| cell.map(value)).collect())
    }

    /// The numbers, such as −999, that the job lists as missing values.
    fn null_numbers(&self) -> Vec<f64> {
        self.nulls
            .iter()
            .filter_map(|null| null.trim().parse().ok())
            .filter(|number: &f64| !number.is_nan())
            .collect()
    }

    /// Whether a column's numbers can be taken as they are, and need not be read as text.
    fn is_plain(&self, array: &dyn Array) -> bool {
        holds_numbers(array) && self.null_numbers().is_empty()
    }

    fn days(&self, name: &str, per_day: i64) -> Result<impl Iterator<Item = f64> + use<>> {
        let counts = self.cast(name, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
        Ok((0..counts.len()).map(move |row| {
            if counts.is_valid(row) {
                date::days(counts.value(row), per_day)
            } else {
                f64::NAN
            }
        }))
    }

    /// A feature's column. Numbers pass through `f64` as their text would, so that both round alike.
    pub fn feature(
        &self,
        Expected {
            column: name,
            categories,
        }: Expected,
    ) -> Result<Decoded> {
        let array = &self.cells(name)?.array;
        Ok(match (categories, per_day(array)) {
            (Some(known), _) => Decoded::Texts(self.tidied(name, &known, false)?),
            (None, Some(per_day)) => {
                let days = Float32Array::from_iter_values(self.days(name, per_day)?.map(|days| days as f32));
                if matches!(value_type(array), DataType::Duration(_)) {
                    Decoded::Numbers(days)
                } else {
                    Decoded::Dates(days)
                }
            }
            _ if !self.is_plain(array) => Decoded::Texts(self.tidied(name, &[], true)?),
            _ => Decoded::Numbers(match array.as_primitive_opt::<Float32Type>() {
                Some(numbers) => numbers.clone(),
                None => self
                    .cast(name, &DataType::Float64)?
                    .as_primitive::<Float64Type>()
                    .unary(|value| value as f32),
            }),
        })
    }

    /// Each row's number, or NaN. An `f32` is read as it prints, so that it agrees with its CSV text.
    pub fn numbers(&self, name: &str, what: &str, dates: bool) -> Result<Vec<f64>> {
        let array = &self.cells(name)?.array;
        if let Some(per_day) = per_day(array).filter(|_| dates) {
            return Ok(self.days(name, per_day)?.collect());
        }
        if self.is_plain(array) && *value_type(array) != DataType::Float32 {
            let numbers = self.cast(name, &DataType::Float64)?;
            return Ok(numbers
                .as_primitive::<Float64Type>()
                .iter()
                .map(|number| number.unwrap_or(f64::NAN))
                .collect());
        }
        let number = |(row, cell): (usize, Option<&str>)| match text::read(cell) {
            Reading::Missing | Reading::Word("NaN") => Ok(f64::NAN),
            Reading::Number(number) => Ok(number),
            Reading::Date(days) if dates => Ok(days),
            Reading::Boolean(value) => Ok(f64::from(value)),
            _ => {
                let cell = quote(cell.unwrap_or_default());
                Err(self.refuse_in(
                    name,
                    row,
                    format_args!("the {what} {cell} is neither a number nor true or false"),
                ))
            }
        };
        self.tidied(name, &[], true)?.iter().enumerate().map(number).collect()
    }

    /// A hash of each cell that is the same in every file format. A nested column's are all equal.
    pub fn hashes(&self, name: &str) -> Result<Vec<u64>> {
        if self.find(name).is_none_or(|array| array.data_type().is_nested()) {
            return Ok(vec![hash::MISSING; self.rows()]);
        }
        let hash = |cell: Option<&str>| match (cell.and_then(|cell| cell.parse::<i64>().ok()), text::read(cell)) {
            (Some(whole), _) => whole as u64,
            (_, Reading::Missing) => hash::MISSING,
            (_, Reading::Number(number)) if number.fract() == 0.0 => number as i64 as u64,
            (_, Reading::Number(number) | Reading::Date(number)) => hash::mix((number as f32).to_bits().into()),
            (_, Reading::Boolean(value)) => value.into(),
            (_, Reading::Word(word)) => hash::text(word),
        };
        // A kept column is never refused, so one whose spelling is unclear is taken as it stands.
        Ok(self
            .tidied(name, &[], true)
            .or_else(|_| self.names(name))?
            .iter()
            .map(hash)
            .collect())
    }
}
