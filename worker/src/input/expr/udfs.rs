//! The functions that are computed here and not by DataFusion, so that their bits do not depend on the machine.
//!
//! Wherever one gives a number, what is not finite is NULL, and −0 is 0.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, BooleanArray, Float64Array, StringArray};
use chrono::{Datelike, Timelike};
use datafusion_common::{Result, ScalarValue, exec_err};
use datafusion_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use policyjob_learn::data::date;
use policyjob_learn::phrase::quote;

use super::types::Type::{self, Boolean, Number, Text};
use crate::input::cells::parse::{self, Reading};

/// What a cast does with text that is not a number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CastMode {
    /// It fails, as `CAST` does.
    Strict,
    /// It gives NULL, as `TRY_CAST` does.
    Lenient,
}

/// Wraps a function of arrays for DataFusion, which may also pass scalars and then expects one back.
fn udf(
    name: &str,
    parameters: &[Type],
    returns: Type,
    compute: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Arc<ScalarUDF> {
    let call = move |arguments: &[ColumnarValue]| {
        let result = compute(&ColumnarValue::values_to_arrays(arguments)?)?;
        if arguments.iter().all(|value| matches!(value, ColumnarValue::Scalar(_))) {
            ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar)
        } else {
            Ok(ColumnarValue::Array(result))
        }
    };
    let parameters = parameters.iter().map(|parameter| parameter.arrow()).collect();
    Arc::new(create_udf(
        name,
        parameters,
        returns.arrow(),
        Volatility::Immutable,
        Arc::new(call),
    ))
}

fn numbers(array: &ArrayRef) -> impl Iterator<Item = Option<f64>> {
    array.as_primitive::<Float64Type>().iter()
}

fn texts(array: &ArrayRef) -> impl Iterator<Item = Option<&str>> {
    array.as_string::<i32>().iter()
}

/// A column in which what is not finite is NULL, and −0 is 0.
fn finite_column(values: impl IntoIterator<Item = Option<f64>>) -> ArrayRef {
    let normalise = |value: Option<f64>| match value {
        Some(value) if value.is_finite() => Some(value + 0.0),
        _ => None,
    };
    Arc::new(values.into_iter().map(normalise).collect::<Float64Array>())
}

/// A function of one number.
pub(crate) fn unary(name: &str, apply: fn(f64) -> f64) -> Arc<ScalarUDF> {
    udf(name, &[Number], Number, move |arguments| {
        Ok(finite_column(numbers(&arguments[0]).map(|value| value.map(apply))))
    })
}

/// A function of two numbers.
fn binary(name: &str, apply: impl Fn(f64, f64) -> f64 + Send + Sync + 'static) -> Arc<ScalarUDF> {
    udf(name, &[Number, Number], Number, move |arguments| {
        let pairs = numbers(&arguments[0]).zip(numbers(&arguments[1]));
        Ok(finite_column(pairs.map(|(first, second)| Some(apply(first?, second?)))))
    })
}

/// Follows all arithmetic, whose results are then like those of the functions here.
pub(crate) fn tidy() -> Arc<ScalarUDF> {
    unary("tidy", |value| value)
}

pub(crate) fn power() -> Arc<ScalarUDF> {
    binary("power", libm::pow)
}

/// `%`, of a dividend, its digits if it is a column's, and a divisor. A double has lost a long id's last digits.
pub(crate) fn remainder() -> Arc<ScalarUDF> {
    udf("remainder", &[Number, Text, Number], Number, |arguments| {
        let dividends = numbers(&arguments[0]).zip(texts(&arguments[1]));
        let values = dividends
            .zip(numbers(&arguments[2]))
            .map(|((dividend, digits), divisor)| {
                let operands = dividend.zip(divisor);
                operands.map_or(Ok(None), |(dividend, divisor)| {
                    exact_remainder(dividend, digits, divisor)
                })
            });
        Ok(finite_column(values.collect::<Result<Vec<_>>>()?))
    })
}

fn exact_remainder(dividend: f64, digits: Option<&str>, divisor: f64) -> Result<Option<f64>> {
    if dividend.abs() < parse::MAX_EXACT_INTEGER as f64 || dividend.is_infinite() {
        return Ok(Some(dividend % divisor));
    }
    let whole = digits.and_then(|digits| digits.split('.').next()?.parse::<i128>().ok());
    match whole {
        Some(whole) if divisor.fract() == 0.0 => Ok(whole.checked_rem(divisor as i128).map(|rest| rest as f64)),
        _ => exec_err!("{dividend} has too many digits for %; apply it to the column itself, with a whole divisor"),
    }
}

/// `BETWEEN`, for a subject and bounds of one type.
pub(crate) fn between(kind: Type) -> Arc<ScalarUDF> {
    fn compare<T: PartialOrd, I: Iterator<Item = Option<T>>>(subjects: I, lows: I, highs: I) -> ArrayRef {
        let rows = subjects.zip(lows).zip(highs).map(|((subject, low), high)| {
            let subject = subject?;
            match (low.map(|low| low <= subject), high.map(|high| subject <= high)) {
                (Some(false), _) | (_, Some(false)) => Some(false),
                (above, below) => above.and(below),
            }
        });
        Arc::new(rows.collect::<BooleanArray>())
    }

    udf("between", &[kind; 3], Boolean, move |arguments| {
        let (subjects, lows, highs) = (&arguments[0], &arguments[1], &arguments[2]);
        Ok(match kind {
            Number | Type::Date => compare(numbers(subjects), numbers(lows), numbers(highs)),
            Boolean => compare(
                subjects.as_boolean().iter(),
                lows.as_boolean().iter(),
                highs.as_boolean().iter(),
            ),
            Text | Type::Unknown | Type::Value => compare(texts(subjects), texts(lows), texts(highs)),
        })
    })
}

/// To a number of decimals, with halves away from zero.
pub(crate) fn round() -> Arc<ScalarUDF> {
    binary("round", |value, decimals| {
        let factor = libm::pow(10.0, libm::trunc(decimals.abs()));
        if decimals < 0.0 {
            libm::round(value / factor) * factor
        } else {
            libm::round(value * factor) / factor
        }
    })
}

pub(crate) fn number_to_text() -> Arc<ScalarUDF> {
    udf("text", &[Number], Text, |arguments| {
        let spelt = numbers(&arguments[0]).map(|value| Some(value?.to_string()));
        Ok(Arc::new(spelt.collect::<StringArray>()))
    })
}

pub(crate) fn text_to_number(mode: CastMode) -> Arc<ScalarUDF> {
    let name = match mode {
        CastMode::Strict => "number",
        CastMode::Lenient => "try_number",
    };
    udf(name, &[Text], Number, move |arguments| {
        let values = texts(&arguments[0]).map(|cell| read_number(cell, mode));
        Ok(finite_column(values.collect::<Result<Vec<_>>>()?))
    })
}

fn read_number(cell: Option<&str>, mode: CastMode) -> Result<Option<f64>> {
    let trimmed = cell.map(str::trim).filter(|cell| !cell.is_empty());
    match parse::cell(trimmed) {
        Reading::Number(number) | Reading::Date(number) => Ok(Some(number)),
        Reading::Boolean(value) => Ok(Some(value.into())),
        Reading::Word(word) if mode == CastMode::Strict => {
            exec_err!("{} is not a number; TRY_CAST would give NULL", quote(word))
        }
        _ => Ok(None),
    }
}

pub(crate) fn date_part() -> Arc<ScalarUDF> {
    udf("date_part", &[Text, Number], Number, |arguments| {
        let pairs = texts(&arguments[0]).zip(numbers(&arguments[1]));
        let values = pairs.map(|(part, days)| part_of_date(part, days));
        Ok(finite_column(values.collect::<Result<Vec<_>>>()?))
    })
}

fn part_of_date(part: Option<&str>, days: Option<f64>) -> Result<Option<f64>> {
    let Some(moment) = days.and_then(date::moment) else {
        return Ok(None);
    };
    let value = match part.unwrap_or_default().to_lowercase().as_str() {
        "year" => moment.year().into(),
        "quarter" => moment.quarter().into(),
        "month" => moment.month().into(),
        "day" => moment.day().into(),
        "dow" => moment.weekday().num_days_from_sunday().into(),
        "doy" => moment.ordinal().into(),
        "hour" => moment.hour().into(),
        other => {
            return exec_err!(
                "{} is not one of year, quarter, month, day, dow, doy and hour",
                quote(other)
            );
        }
    };
    Ok(Some(value))
}
