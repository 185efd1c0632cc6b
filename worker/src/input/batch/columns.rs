//! From Arrow arrays of any type to texts, numbers, dates and hashes that are the same in every file format.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, Int64Array, StringArray, new_null_array};
use arrow_schema::{DataType, TimeUnit};
use policyjob_learn::data::date;
use policyjob_learn::data::text::{MAX_EXACT_NUMBER, in_other_number_type};
use policyjob_learn::numeric::hash;
use policyjob_learn::phrase::quote;
use policyjob_protocol::failure::Result;

use super::Batch;
use super::tidy::{CellTidier, Respell, null_numbers};
use crate::input::cast_strictly;
use crate::input::cells::parse::{self, Reading, SECONDS_PER_DAY};
use crate::input::schema::header::Widened;

/// The type of an array's values, also where a dictionary holds them.
pub(crate) fn value_type(array: &dyn Array) -> &DataType {
    match array.data_type() {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}

/// For dates, times and lengths of time, how many of the array's ticks make a day.
pub(crate) fn ticks_per_day(array: &dyn Array) -> Option<i64> {
    let unit = match value_type(array) {
        DataType::Date32 => return Some(1),
        DataType::Date64 => TimeUnit::Millisecond,
        DataType::Timestamp(unit, _) | DataType::Duration(unit) => *unit,
        _ => return None,
    };
    let ticks_per_second = match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    Some(SECONDS_PER_DAY * ticks_per_second)
}

/// One text for all the spellings of a value. Codes and long ids stay as they are.
fn canonical_text(cell: &str) -> String {
    match parse::cell(Some(cell)) {
        Reading::Number(number) if number.abs() < MAX_EXACT_NUMBER && (!cell.starts_with('0') || number < 1.0) => {
            (number + 0.0).to_string()
        }
        Reading::Boolean(value) => u8::from(value).to_string(),
        Reading::Date(days) => date::format(days),
        _ => cell.into(),
    }
}

/// A number without the zeros that end its fraction, and without its point if no fraction is left.
fn without_trailing_zeros(number: &str) -> &str {
    if number.contains('.') {
        number.trim_end_matches('0').trim_end_matches('.')
    } else {
        number
    }
}

/// Any other text than a whole number with zeros after its point stays as it is.
pub(crate) fn without_zero_fraction(text: &str) -> &str {
    let Some((whole, fraction)) = text.split_once('.') else {
        return text;
    };
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    let is_whole = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    if is_whole && !fraction.is_empty() && fraction.bytes().all(|byte| byte == b'0') {
        whole
    } else {
        text
    }
}

/// Most ids are such, and Arrow's cast would pass each through its general formatter.
fn integer_texts(integers: &Int64Array) -> StringArray {
    let mut digits = itoa::Buffer::new();
    let mut texts = StringBuilder::with_capacity(integers.len(), size_of_val(&integers.values()[..]));
    for integer in integers {
        texts.append_option(integer.map(|integer| digits.format(integer)));
    }
    texts.finish()
}

fn cell_hash(cell: Option<&str>) -> u64 {
    if let Some(Ok(whole)) = cell.map(str::parse::<i64>) {
        return whole as u64;
    }
    match parse::cell(cell) {
        Reading::Missing => hash::MISSING,
        Reading::Number(number) if number.fract() == 0.0 => number as i64 as u64,
        Reading::Number(number) | Reading::Date(number) => hash::mix((number as f32).to_bits().into()),
        Reading::Boolean(value) => value.into(),
        Reading::Word(word) => hash::text(word),
    }
}

impl Batch<'_> {
    pub fn cast(&self, name: &str, to: &DataType) -> Result<ArrayRef> {
        let array = &self.cells(name)?.array;
        cast_strictly(array, to).map_err(|error| {
            let cause = format!("cannot use its type, {}, here or below: {error}", array.data_type());
            self.refuse_in(name, 0, cause)
        })
    }

    /// The cells as they are spelt. Bytes that are not text are given in hexadecimal.
    pub fn text(&self, name: &str) -> Result<StringArray> {
        self.text_with(name, |bytes| hex::encode(bytes))
    }

    fn text_with(&self, name: &str, spell_bytes: impl Fn(&[u8]) -> String) -> Result<StringArray> {
        let array = &self.cells(name)?.array;
        if let Some(integers) = array.as_primitive_opt() {
            return Ok(integer_texts(integers));
        }
        if !value_type(array).is_binary() {
            return Ok(self.cast(name, &DataType::Utf8)?.as_string().clone());
        }
        let spell = |bytes: &[u8]| str::from_utf8(bytes).map_or_else(|_| spell_bytes(bytes), String::from);
        let binary = self.cast(name, &DataType::Binary)?;
        Ok(binary.as_binary::<i32>().iter().map(|cell| cell.map(spell)).collect())
    }

    /// Texts of a column, without the zeros that a decimal type pads them with.
    pub(super) fn unpadded(&self, name: &str, texts: StringArray) -> Result<StringArray> {
        if !value_type(&self.cells(name)?.array).is_decimal() {
            return Ok(texts);
        }
        Ok(texts.iter().map(|cell| cell.map(without_trailing_zeros)).collect())
    }

    /// The cells as ids.
    pub(crate) fn id_texts(&self, name: &str) -> Result<StringArray> {
        self.unpadded(name, self.text(name)?)
    }

    /// A column in the one type in which it is copied. It is all null if the file lacks it.
    pub(crate) fn widened(&self, name: &str, widened: Widened) -> Result<ArrayRef> {
        let data_type = match widened {
            Widened::Integer => DataType::Int64,
            Widened::Float => DataType::Float64,
            Widened::Same | Widened::Uuid | Widened::Text => DataType::Utf8,
        };
        let Some(array) = self.find(name) else {
            return Ok(new_null_array(&data_type, self.rows()));
        };
        Ok(match widened {
            Widened::Same | Widened::Uuid => array.clone(),
            Widened::Text => Arc::new(self.text(name)?),
            Widened::Integer | Widened::Float => self.cast(name, &data_type)?,
        })
    }

    /// The cells without padding, and null where missing.
    fn tidied(&self, name: &str, respell: Respell) -> Result<StringArray> {
        self.tidy(name, self.text(name)?, &[], respell)
    }

    /// The `known` names are never missing.
    fn tidy(&self, name: &str, texts: StringArray, known: &[&[String]], respell: Respell) -> Result<StringArray> {
        let spelling = match respell {
            Respell::Nothing => None,
            Respell::NumbersAndDates => self.cells(name)?.spelling,
        };
        CellTidier::new(self.nulls_of(name), known, spelling)
            .tidy(texts)
            .map_err(|unclear| self.refuse_in(name, unclear.row, unclear.cause))
    }

    /// The cells as names of categories or arms, in which the byte 0xAB is `\xab`, unlike the text `ab`.
    ///
    /// A contract of 0.1.0 has it as `ab`, so that spelling is kept where it alone is `known`.
    pub(super) fn labels(&self, name: &str, known: &[&[String]], respell: Respell) -> Result<StringArray> {
        let is_known = |label: &String| known.iter().any(|names| names.binary_search(label).is_ok());
        let mut texts = self.text_with(name, |bytes| {
            let bare = hex::encode(bytes);
            let marked = format!("\\x{bare}");
            if is_known(&bare) && !is_known(&marked) {
                bare
            } else {
                marked
            }
        })?;
        let cells = self.cells(name)?;
        if cells.has_loose_type && value_type(&cells.array).is_numeric() && !known.is_empty() {
            let as_known = |label: &str| {
                let label = label.to_owned();
                let other = in_other_number_type(&label).filter(|other| is_known(other) && !is_known(&label));
                other.unwrap_or(label)
            };
            texts = texts.iter().map(|cell| cell.map(as_known)).collect();
        }
        self.tidy(name, texts, known, respell)
    }

    /// The cells in the usual spelling, ready to be parsed.
    pub(super) fn respelt(&self, name: &str) -> Result<StringArray> {
        self.tidied(name, Respell::NumbersAndDates)
    }

    /// The cells as SQL sees text. A whole number has no decimals, whichever type holds it.
    pub(super) fn sql_texts(&self, name: &str, respell: Respell) -> Result<StringArray> {
        if !value_type(&self.cells(name)?.array).is_floating() {
            return self.tidied(name, respell);
        }
        let spell = |number: f64| (!number.is_nan()).then(|| (number + 0.0).to_string());
        Ok(self.strict_numbers(name, "value")?.into_iter().map(spell).collect())
    }

    /// The cells as texts that are equal wherever their values are.
    pub(super) fn canonical_texts(&self, name: &str) -> Result<StringArray> {
        let texts = self.sql_texts(name, Respell::NumbersAndDates)?;
        Ok(texts.iter().map(|cell| cell.map(canonical_text)).collect())
    }

    /// Whether a column's numbers can be taken as they are, and need not be read as text.
    pub(super) fn holds_plain_numbers(&self, name: &str, array: &dyn Array) -> bool {
        let kind = value_type(array);
        let holds_numbers = kind.is_numeric() || matches!(kind, DataType::Boolean | DataType::Null);
        holds_numbers && null_numbers(self.nulls_of(name)).is_empty()
    }

    /// A column of dates, times or lengths of time, in days. NaN stands for null.
    pub(super) fn days(&self, name: &str, ticks_per_day: i64) -> Result<impl Iterator<Item = f64> + use<>> {
        let ticks = self.cast(name, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
        Ok((0..ticks.len()).map(move |row| {
            if ticks.is_valid(row) {
                parse::days(ticks.value(row), ticks_per_day)
            } else {
                f64::NAN
            }
        }))
    }

    /// Each row's date, or NaN. A plain number is refused, since 20240131 is no count of days.
    pub(super) fn dates(&self, name: &str) -> Result<Vec<f64>> {
        if let Some(ticks_per_day) = ticks_per_day(&self.cells(name)?.array) {
            return Ok(self.days(name, ticks_per_day)?.collect());
        }

        let texts = self.respelt(name)?;
        let mut dates = Vec::with_capacity(texts.len());
        for (row, cell) in texts.iter().enumerate() {
            dates.push(match parse::cell(cell) {
                Reading::Missing => f64::NAN,
                Reading::Date(days) => days,
                _ => {
                    let cause = format!("{} is not a date", quote(cell.unwrap_or_default()));
                    return Err(self.refuse_in(name, row, cause));
                }
            });
        }
        Ok(dates)
    }

    /// Each row's number, or NaN. A date is refused.
    pub(super) fn strict_numbers(&self, name: &str, role: &str) -> Result<Vec<f64>> {
        self.numbers(name, role, false)
    }

    /// Each row's number, or NaN. A date counts as its days since 1970.
    pub(in crate::input) fn numbers_or_days(&self, name: &str, role: &str) -> Result<Vec<f64>> {
        self.numbers(name, role, true)
    }

    /// Each row's number, or NaN. `role` says in a message what the column is for.
    ///
    /// An `f32` is read as it prints, so that it agrees with its CSV text.
    pub fn numbers(&self, name: &str, role: &str, takes_dates: bool) -> Result<Vec<f64>> {
        let array = &self.cells(name)?.array;
        if takes_dates && let Some(ticks_per_day) = ticks_per_day(array) {
            return Ok(self.days(name, ticks_per_day)?.collect());
        }
        if self.holds_plain_numbers(name, array) && *value_type(array) != DataType::Float32 {
            let doubles = self.cast(name, &DataType::Float64)?;
            let doubles = doubles.as_primitive::<Float64Type>();
            return Ok(doubles.iter().map(|number| number.unwrap_or(f64::NAN)).collect());
        }

        let texts = self.respelt(name)?;
        let mut numbers = Vec::with_capacity(texts.len());
        for (row, cell) in texts.iter().enumerate() {
            numbers.push(match parse::cell(cell) {
                Reading::Missing | Reading::Word("NaN") => f64::NAN,
                Reading::Number(number) => number,
                Reading::Date(days) if takes_dates => days,
                Reading::Boolean(value) => f64::from(value),
                _ => {
                    let cell = quote(cell.unwrap_or_default());
                    let cause = format!("the {role} {cell} is neither a number nor true or false");
                    return Err(self.refuse_in(name, row, cause));
                }
            });
        }
        Ok(numbers)
    }

    /// A hash of each cell that is the same in every file format. A nested column's are all equal.
    pub(crate) fn hashes(&self, name: &str) -> Result<Vec<u64>> {
        if self.find(name).is_none_or(|array| array.data_type().is_nested()) {
            return Ok(vec![hash::MISSING; self.rows()]);
        }
        // A kept column is never refused, so one whose spelling is unclear is taken as it stands.
        let texts = self.respelt(name).or_else(|_| self.tidied(name, Respell::Nothing))?;
        Ok(texts.iter().map(cell_hash).collect())
    }
}
