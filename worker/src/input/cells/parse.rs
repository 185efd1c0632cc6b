//! Parsing a cell in the usual spelling as a number, a boolean or a date. Dates are days since 1970-01-01 in UTC.

use std::ops::{Range, RangeInclusive};

use chrono::NaiveDateTime;
use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use policyjob_learn::data::table::{CellValue, ParsedCell};

use super::zones;

/// The spellings of a date that can be read in only one way.
const DATE_FORMATS: [&str; 9] = [
    "%Y-%m-%d",
    "%Y.%m.%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%d-%B-%y",
];
const TIME_FORMATS: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
const OFFSET_FORMATS: [&str; 1] = ["%#z"];

/// A text of another length, or with fewer digits, is no date, which spares most words the trial of each format.
const DATE_BYTES: RangeInclusive<usize> = 8..=80;
const MIN_DATE_DIGITS: usize = 3;
const FOUR_DIGIT_YEARS: Range<i32> = 1000..10_000;

/// A double holds every integer up to this one.
pub(crate) const MAX_EXACT_INTEGER: i128 = 1 << f64::MANTISSA_DIGITS;

pub const SECONDS_PER_DAY: i64 = 86_400;
const MICROS_PER_SECOND: i64 = 1_000_000;
pub(crate) const MICROS_PER_DAY: i64 = SECONDS_PER_DAY * MICROS_PER_SECOND;

/// One cell, before its column's type is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading<'a> {
    Missing,
    Number(f64),
    Boolean(bool),
    /// In days since 1970.
    Date(f64),
    Word(&'a str),
}

pub(crate) fn cell(text: Option<&str>) -> Reading<'_> {
    let Some(text) = text else { return Reading::Missing };
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    match text.parse::<f64>() {
        Ok(number) if !number.is_nan() => Reading::Number(number),
        _ if is("true") || is("yes") => Reading::Boolean(true),
        _ if is("false") || is("no") => Reading::Boolean(false),
        _ => date(text).map_or(Reading::Word(text), Reading::Date),
    }
}

/// A cell as learning takes it. A number passes through `f64`, as that of a typed column does, so both round alike.
pub(crate) fn feature_cell(text: Option<&str>) -> ParsedCell<'_> {
    let value = match cell(text) {
        Reading::Missing => CellValue::Missing,
        Reading::Number(number) => CellValue::Number(number as f32),
        Reading::Boolean(value) => CellValue::Boolean(value),
        Reading::Date(days) => CellValue::Date(days as f32),
        Reading::Word(_) => CellValue::Word,
    };
    ParsedCell {
        value,
        text: text.unwrap_or_default(),
    }
}

/// Whole days and the rest are divided apart, so that every unit of time gives the same value.
pub(crate) fn days(ticks: i64, ticks_per_day: i64) -> f64 {
    ticks.div_euclid(ticks_per_day) as f64 + ticks.rem_euclid(ticks_per_day) as f64 / ticks_per_day as f64
}

/// What the first of `formats` that fits finds at the start of `text`, and the rest of the text.
fn prefix<'a>(text: &'a str, formats: &[&str], fits: fn(&Parsed) -> bool) -> Option<(Parsed, &'a str)> {
    formats.iter().find_map(|format| {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, text, StrftimeItems::new(format)).ok()?;
        fits(&parsed).then_some((parsed, rest))
    })
}

/// The seconds by which a zone such as `+01:30`, `CET` or `+01:00[Europe/Paris]` is ahead of UTC at a local time.
fn offset_seconds(zone: &str, local: NaiveDateTime) -> Option<i32> {
    if zone.trim_start().is_empty() {
        return Some(0);
    }
    let named = |name: &str| zones::offset_seconds(name.trim_matches([' ', '[', ']']), local);
    match prefix(zone, &OFFSET_FORMATS, |_| true) {
        Some((parsed, rest)) if rest.is_empty() || named(rest).is_some() => parsed.offset(),
        _ => named(zone),
    }
}

/// A date with any time, and what follows the time.
fn local_time(text: &str) -> Option<(NaiveDateTime, &str)> {
    if !DATE_BYTES.contains(&text.len()) || text.bytes().filter(u8::is_ascii_digit).count() < MIN_DATE_DIGITS {
        return None;
    }
    let has_usual_year = |date: &Parsed| date.year().is_none_or(|year| FOUR_DIGIT_YEARS.contains(&year));
    let (date, rest) = prefix(text, &DATE_FORMATS, has_usual_year)?;
    let date = date.to_naive_date().ok()?;
    if rest.is_empty() {
        return Some((date.and_hms_opt(0, 0, 0)?, rest));
    }

    let rest = rest.trim_start_matches(',').strip_prefix([' ', 'T'])?;
    let (time, zone) = prefix(rest, &TIME_FORMATS, |_| true)?;
    Some((date.and_time(time.to_naive_time().ok()?), zone))
}

/// A date, and perhaps a time and a zone.
pub fn date(text: &str) -> Option<f64> {
    let (local, zone) = local_time(text)?;
    let offset = offset_seconds(zone, local)?;
    let micros = local.and_utc().timestamp_micros() - i64::from(offset) * MICROS_PER_SECOND;
    Some(days(micros, MICROS_PER_DAY))
}

/// Whether a text looks as if it were meant as a date: its order is open, or its zone is not known.
pub(crate) fn is_unread_date(text: &str) -> bool {
    resembles_date(text) || local_time(text).is_some_and(|(local, zone)| offset_seconds(zone, local).is_none())
}

/// Whether a text starts as a day, a month and a year do in some order, such as 01/02/24.
pub(crate) fn resembles_date(text: &str) -> bool {
    /// Anything shorter, such as 1.2.10, is more likely a version.
    const MIN_BYTES: usize = 7;
    const MAX_DAY: u32 = 31;
    const MAX_YEAR: u32 = 2200;

    let date = text.split([' ', 'T', ',']).next().unwrap_or_default();
    let [first, second, year] = date.split(['/', '-', '.']).collect::<Vec<_>>()[..] else {
        return false;
    };
    let is_up_to = |part: &str, most: u32| {
        part.bytes().all(|byte| byte.is_ascii_digit()) && part.parse().is_ok_and(|value| (1..=most).contains(&value))
    };
    date.len() >= MIN_BYTES
        && is_up_to(first, MAX_DAY)
        && is_up_to(second, MAX_DAY)
        && matches!(year.len(), 2 | 4)
        && is_up_to(year, MAX_YEAR)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_read_as_people_mean_them() {
        assert_eq!(cell(Some("1.5e1")), Reading::Number(15.0));
        assert_eq!(cell(Some("TRUE")), Reading::Boolean(true));
        assert_eq!(cell(Some("1970-01-03")), Reading::Date(2.0));
        assert_eq!(cell(Some("None")), Reading::Word("None"));
        assert_eq!(cell(Some("Nan")), Reading::Word("Nan"));
    }

    #[test]
    fn every_spelling_of_a_moment_has_one_value() {
        for text in [
            "2024-01-31",
            "2024/1/31",
            "31.01.2024",
            "31 Jan 2024",
            "31-Jan-2024",
            "31-Jan-24",
            "2024.01.31",
            "January 31, 2024",
        ] {
            assert_eq!(date(text), Some(19_753.0), "{text}");
        }
        for time in [
            "T18:00:00",
            " 18:00",
            " 6:00 PM",
            ", 6:00 pm",
            "T18:00:00.000Z",
            "T19:30:00+01:30",
            " 20:00:00+02",
            " 18:00:00 UTC",
            " 13:00:00 EST",
            " 19:00 Europe/Berlin",
            "T19:00:00+01:00[Europe/Paris]",
            " 10:00:00 -0800 PST",
        ] {
            assert_eq!(date(&format!("2024-01-31{time}")), Some(19_753.75), "{time}");
        }
        assert_eq!(
            [
                "2024-02-30",
                "01/02/2024",
                "10-20-3000",
                "2024-01-31 or so",
                "192.168.1.1"
            ]
            .map(date),
            [None; 5]
        );
    }
}
