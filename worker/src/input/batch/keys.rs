//! A batch's columns as the keys of a join. Keys match by value, so the text `17` meets the integer 17.

use std::hash::{Hash, Hasher};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::DataType;
use policyjob_learn::data::text::MAX_EXACT_NUMBER;
use policyjob_learn::numeric::hash;
use policyjob_learn::phrase::quote;
use policyjob_protocol::failure::Result;
use xxhash_rust::xxh3::xxh3_128;

use super::Batch;
use super::columns::{ticks_per_day, value_type, without_zero_fraction};
use crate::input::cells::parse;

/// Sets a date's key apart from that of the integer with the same bits.
const DATE_TAG: u64 = 0xda7e;
/// A text of this length, as a UUID is, is not tried as a date.
const UUID_BYTES: usize = 36;

/// Stands for a key's values: one integer or date exactly, and all else by a hash of 128 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct JoinKey {
    /// Its bits are well mixed.
    pub high: u64,
    pub low: u64,
}

impl Hash for JoinKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.high);
    }
}

impl JoinKey {
    fn of_integer(value: i64) -> Self {
        Self {
            high: hash::mix(value as u64),
            low: value as u64,
        }
    }

    fn of_date(days: f64) -> Self {
        let low = (days + 0.0).to_bits();
        Self {
            high: hash::mix(low ^ DATE_TAG),
            low,
        }
    }

    fn of_bytes(bytes: &[u8]) -> Self {
        let hash = xxh3_128(bytes);
        Self {
            high: (hash >> u64::BITS) as u64,
            low: hash as u64,
        }
    }

    fn and(self, next: Self) -> Self {
        Self::of_bytes(
            [self.high, self.low, next.high, next.low]
                .map(u64::to_le_bytes)
                .as_flattened(),
        )
    }

    /// None for a fraction. Zeros in front count, so `007` is not 7.
    fn of_text(text: &str) -> Option<Self> {
        let text = without_zero_fraction(text);
        if let Ok(value) = text.parse::<i64>()
            && (text == "0" || !text.trim_start_matches('-').starts_with(['0', '+']))
        {
            return Some(Self::of_integer(value));
        }
        if let Some(value) = round_number_of_r(text) {
            return Some(Self::of_integer(value));
        }
        if let Some(value) = ["false", "true"]
            .iter()
            .position(|word| text.eq_ignore_ascii_case(word))
        {
            return Some(Self::of_integer(value as i64));
        }
        if text.contains('.') && text.parse::<f64>().is_ok() {
            return None;
        }
        let may_be_date = text.len() != UUID_BYTES && text.contains(['-', '/', '.', ' ']);
        let date = may_be_date.then(|| parse::date(text)).flatten();
        Some(date.map_or_else(|| Self::of_bytes(text.as_bytes()), Self::of_date))
    }
}

/// R writes 100000 as `1e+05`, and loses nothing by it. A spreadsheet's `1.23E+15` has lost digits.
fn round_number_of_r(text: &str) -> Option<i64> {
    let value: f64 = text.contains("e+").then(|| text.parse().ok())??;
    (value.fract() == 0.0 && value.abs() < MAX_EXACT_NUMBER).then_some(value as i64)
}

impl Batch<'_> {
    /// Each row's key, unless one of its columns is missing there.
    pub(crate) fn join_keys(&self, columns: &[String]) -> Result<Vec<Option<JoinKey>>> {
        let mut keys = Vec::new();
        for (place, name) in columns.iter().enumerate() {
            let column = self.key_column(name)?;
            if place == 0 {
                keys = column;
                continue;
            }
            for (key, next) in keys.iter_mut().zip(column) {
                *key = key.zip(next).map(|(key, next)| key.and(next));
            }
        }
        Ok(keys)
    }

    fn key_column(&self, name: &str) -> Result<Vec<Option<JoinKey>>> {
        let array = &self.cells(name)?.array;
        let kind = value_type(array);
        if let Some(ticks_per_day) = ticks_per_day(array) {
            let days = self.days(name, ticks_per_day)?;
            return Ok(days
                .map(|days| (!days.is_nan()).then(|| JoinKey::of_date(days)))
                .collect());
        }
        if kind.is_floating() {
            return self.float_keys(name, *kind == DataType::Float64);
        }
        if kind.is_integer() && *kind != DataType::UInt64 && self.holds_plain_numbers(name, array) {
            let values = self.cast(name, &DataType::Int64)?;
            let values = values.as_primitive::<Int64Type>();
            return Ok(values.iter().map(|value| value.map(JoinKey::of_integer)).collect());
        }

        let texts = self.respelt(name)?;
        let key = |row: usize, text: &str| {
            let cause = || {
                format!(
                    "the key {} is a fraction; keys are whole numbers, texts or dates",
                    quote(text)
                )
            };
            JoinKey::of_text(text).ok_or_else(|| self.refuse_in(name, row, cause()))
        };
        let rows = texts.iter().enumerate();
        rows.map(|(row, text)| text.map(|text| key(row, text)).transpose())
            .collect()
    }

    fn float_keys(&self, name: &str, is_double: bool) -> Result<Vec<Option<JoinKey>>> {
        let digits = if is_double {
            f64::MANTISSA_DIGITS
        } else {
            f32::MANTISSA_DIGITS
        };
        let mut keys = Vec::with_capacity(self.rows());
        for (row, value) in self.strict_numbers(name, "key")?.into_iter().enumerate() {
            if value.abs() >= (1_u64 << digits) as f64 {
                let cause = format!("the key {value} has lost digits in a floating-point type; store it as text");
                return Err(self.refuse_in(name, row, cause));
            }
            if value.fract().abs() > 0.0 {
                let cause = format!("the key {value} is a fraction; keys are whole numbers, texts or dates");
                return Err(self.refuse_in(name, row, cause));
            }
            keys.push((!value.is_nan()).then(|| JoinKey::of_integer(value as i64)));
        }
        Ok(keys)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_meets_the_value_that_it_spells() {
        let key = |text| JoinKey::of_text(text);
        assert_eq!([key("17"), key("17.000")], [Some(JoinKey::of_integer(17)); 2]);
        assert_eq!(key("-17"), Some(JoinKey::of_integer(-17)));
        assert_eq!([key("1970-01-03"), key("3 Jan 1970")], [Some(JoinKey::of_date(2.0)); 2]);
        assert_eq!(
            [key("1e+05"), key("1.2e+07"), key("True")],
            [key("100000"), key("12000000"), key("1")]
        );
        assert_ne!(key("007"), key("7"));
        assert_ne!(key("12345678901234567890123"), key("12345678901234567890124"));
        assert_eq!([key("17.5"), key("1.23E+15")], [None; 2]);
    }
}
