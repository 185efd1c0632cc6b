//! A copy of the worker's `input::parse`, for the SQL modules alone. It goes once they import that one.

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};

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

pub fn read(cell: Option<&str>) -> Reading<'_> {
    let Some(cell) = cell else { return Reading::Missing };
    let is = |word: &str| cell.eq_ignore_ascii_case(word);
    match cell.parse::<f64>() {
        Ok(number) if !number.is_nan() => Reading::Number(number),
        _ if is("true") || is("yes") => Reading::Boolean(true),
        _ if is("false") || is("no") => Reading::Boolean(false),
        _ => parse(cell).map_or(Reading::Word(cell), Reading::Date),
    }
}

/// The spellings that can be read in only one way.
const DATES: [&str; 9] = [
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
const TIMES: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// Whole days and the rest are divided apart, so that every unit of time gives the same value.
pub fn days(count: i64, per_day: i64) -> f64 {
    count.div_euclid(per_day) as f64 + count.rem_euclid(per_day) as f64 / per_day as f64
}

/// What the first of `formats` that fits finds at the start of `text`, and the rest of it.
fn start<'a>(text: &'a str, formats: &[&str], fits: fn(&Parsed) -> bool) -> Option<(Parsed, &'a str)> {
    formats.iter().find_map(|format| {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, text, StrftimeItems::new(format)).ok()?;
        fits(&parsed).then_some((parsed, rest))
    })
}

/// A date, and perhaps a time and an offset.
pub fn parse(text: &str) -> Option<f64> {
    if !(8..=48).contains(&text.len()) || text.bytes().filter(u8::is_ascii_digit).count() < 3 {
        return None;
    }
    let (date, rest) = start(text, &DATES, |date| {
        date.year().is_none_or(|year| (1000..10_000).contains(&year))
    })?;
    let mut moment = date.to_naive_date().ok()?.and_hms_opt(0, 0, 0)?;
    let mut offset = 0;
    if !rest.is_empty() {
        let (time, zone) = start(rest.trim_start_matches(',').strip_prefix([' ', 'T'])?, &TIMES, |_| true)?;
        moment = moment.date().and_time(time.to_naive_time().ok()?);
        if !matches!(zone.trim_start(), "" | "UTC") {
            offset = start(zone, &["%#z"], |_| true)
                .filter(|(_, rest)| rest.is_empty())?
                .0
                .offset()?;
        }
    }
    Some(days(
        moment.and_utc().timestamp_micros() - i64::from(offset) * 1_000_000,
        86_400_000_000,
    ))
}

/// Whether a text starts as a day, a month and a year do in some order, such as 01/02/24.
pub fn resembles(text: &str) -> bool {
    let day = text.split([' ', 'T', ',']).next().unwrap_or_default();
    let number = |part: &str, most: u32| {
        part.bytes().all(|byte| byte.is_ascii_digit()) && part.parse().is_ok_and(|value| (1..=most).contains(&value))
    };
    match day.split(['/', '-', '.']).collect::<Vec<_>>()[..] {
        [first, second, year] => {
            day.len() >= 7
                && number(first, 31)
                && number(second, 31)
                && [2, 4].contains(&year.len())
                && number(year, 2200)
        }
        _ => false,
    }
}
