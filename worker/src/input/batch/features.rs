//! A batch's column as a feature: the typed column that profiling and binning take.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Float32Array, StringArray};
use arrow_schema::DataType;
use policyjob_learn::data::contract::request::{ColumnType, FeatureRequest};
use policyjob_learn::data::contract::{Feature, KnownCategories};
use policyjob_learn::data::table::Column;
use policyjob_protocol::failure::Result;

use super::Batch;
use super::columns::{ticks_per_day, value_type};
use super::tidy::Respell;
use crate::input::cells::parse;
use crate::input::nulls::with_nan_for_null;

/// How a feature is read.
#[derive(Clone, Copy)]
pub struct Expected<'a> {
    pub column: &'a str,
    /// For a category, a contract's frequent and rare names. They are no missing values, however they are spelt.
    pub categories: Option<KnownCategories<'a>>,
}

impl<'a> Expected<'a> {
    /// Before there is a contract, when no category is known.
    pub(crate) fn requested(feature: &'a FeatureRequest) -> Self {
        let is_category = feature.declared == Some(ColumnType::Category);
        Self {
            column: &feature.name,
            categories: is_category.then(KnownCategories::default),
        }
    }

    pub fn of(feature: &'a Feature) -> Self {
        Self {
            column: &feature.name,
            categories: feature.categories(),
        }
    }
}

/// A feature's cells. It owns the text that a [`Column`] borrows.
pub enum Decoded {
    Numbers(Float32Array),
    Dates(Float32Array),
    Categories(StringArray),
    /// Text in the usual spelling, which may hold values of any kind.
    Unparsed(StringArray),
}

impl Decoded {
    pub fn column(&self) -> Column<'_> {
        match self {
            Self::Numbers(numbers) => Column::Numbers(with_nan_for_null(numbers)),
            Self::Dates(days) => Column::Dates(with_nan_for_null(days)),
            Self::Categories(names) => Column::Categories(names.iter().collect()),
            Self::Unparsed(texts) => Column::Parsed(texts.iter().map(parse::feature_cell).collect()),
        }
    }
}

impl Batch<'_> {
    pub fn feature(&self, expected: Expected) -> Result<Decoded> {
        let name = expected.column;
        let array = &self.cells(name)?.array;

        if let Some(known) = expected.categories {
            return Ok(Decoded::Categories(self.labels(
                name,
                &[known.frequent, known.rare],
                Respell::Nothing,
            )?));
        }
        if let Some(ticks_per_day) = ticks_per_day(array) {
            let days = Float32Array::from_iter_values(self.days(name, ticks_per_day)?.map(|days| days as f32));
            return Ok(match value_type(array) {
                DataType::Duration(_) => Decoded::Numbers(days),
                _ => Decoded::Dates(days),
            });
        }
        if !self.holds_plain_numbers(name, array) {
            return Ok(Decoded::Unparsed(self.labels(name, &[], Respell::NumbersAndDates)?));
        }
        if let Some(numbers) = array.as_primitive_opt::<Float32Type>() {
            return Ok(Decoded::Numbers(numbers.clone()));
        }

        // Numbers pass through `f64` as their text would, so that both round alike.
        let doubles = self.cast(name, &DataType::Float64)?;
        let numbers = doubles.as_primitive::<Float64Type>().unary(|value| value as f32);
        Ok(Decoded::Numbers(numbers))
    }
}
