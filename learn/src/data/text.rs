//! What a cell of text means, once its reader has undone what is particular to its file.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// The spellings of a missing value, beside the empty one, unless a job lists its own.
pub const NULLS: [&str; 12] = [
    "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "Null", "null", "NaN", "nan", "NaT", "\\N",
];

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

/// A name with no padding, and with one spelling for each accent and for the space.
pub fn tidy(name: &str) -> Cow<'_, str> {
    match name.trim() {
        name if name.is_ascii() => name.into(),
        name => name
            .nfc()
            .map(|letter| {
                if matches!(letter, '\u{a0}' | '\u{202f}') {
                    ' '
                } else {
                    letter
                }
            })
            .collect(),
    }
}

/// What the names of one column have in common, whatever their letter case.
pub fn fold(name: &str) -> String {
    tidy(name).to_lowercase()
}

/// What two values have in common if they are probably the same one, typed in two ways.
pub fn gist(value: &str) -> String {
    match value.parse::<f64>() {
        Ok(number) if !value.starts_with('0') && number.abs() < 1e15 => number.to_string(),
        _ => value
            .nfkc()
            .filter(|letter| !letter.is_control())
            .collect::<String>()
            .trim_end_matches('.')
            .to_lowercase(),
    }
}

pub fn read(cell: Option<&str>) -> Reading<'_> {
    let Some(cell) = cell else { return Reading::Missing };
    let is = |word: &str| cell.eq_ignore_ascii_case(word);
    match cell.parse::<f64>() {
        Ok(number) if !number.is_nan() => Reading::Number(number),
        _ if is("true") || is("yes") => Reading::Boolean(true),
        _ if is("false") || is("no") => Reading::Boolean(false),
        _ => super::date::parse(cell).map_or(Reading::Word(cell), Reading::Date),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_read_as_people_mean_them() {
        assert_eq!(read(Some("1.5e1")), Reading::Number(15.0));
        assert_eq!(read(Some("TRUE")), Reading::Boolean(true));
        assert_eq!(read(Some("1970-01-03")), Reading::Date(2.0));
        assert_eq!(read(Some("None")), Reading::Word("None"));
        assert_eq!(read(Some("Nan")), Reading::Word("Nan"));
        assert_eq!(tidy(" co\u{302}te\u{a0}sud "), "côte sud");
    }
}
