//! Comparing names: of columns, arms and categories.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// Below this a double holds every whole number. A longer run of digits is an id, which it could round.
pub const MAX_EXACT_NUMBER: f64 = 1e15;

/// The spellings of a missing value, beside the empty one, unless a job lists its own.
pub const NULLS: [&str; 12] = [
    "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "Null", "null", "NaN", "nan", "NaT", "\\N",
];

const NO_BREAK_SPACES: [char; 2] = ['\u{a0}', '\u{202f}'];

/// A name with no padding, and with one spelling for each accent and for the space.
pub fn tidy(name: &str) -> Cow<'_, str> {
    let name = name.trim();
    if name.is_ascii() {
        return name.into();
    }
    let plain_space = |letter| if NO_BREAK_SPACES.contains(&letter) { ' ' } else { letter };
    name.nfc().map(plain_space).collect()
}

/// What the names of one column have in common, whatever their letter case.
pub fn fold(name: &str) -> String {
    tidy(name).to_lowercase()
}

/// A whole number as the other type spells it: `2.0` for `2`, and `2` for `2.0`.
pub fn in_other_number_type(name: &str) -> Option<String> {
    let (whole, other) = match name.strip_suffix(".0") {
        Some(whole) => (whole, whole.to_owned()),
        None => (name, format!("{name}.0")),
    };
    let is_plain = whole.parse::<i64>().is_ok_and(|number| number.to_string() == whole);
    is_plain.then_some(other)
}

/// What two values have in common if they are probably the same one, typed in two ways.
pub(crate) fn gist(value: &str) -> String {
    if let Ok(number) = value.parse::<f64>()
        && !value.starts_with('0')
        && number.abs() < MAX_EXACT_NUMBER
    {
        return number.to_string();
    }
    let visible: String = value.nfkc().filter(|letter| !letter.is_control()).collect();
    visible.trim_end_matches('.').to_lowercase()
}

/// The words of a name, in lower case. A capital after a small letter starts one.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    spaced
        .split(|letter: char| !letter.is_alphanumeric())
        .map(str::to_lowercase)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tidy_name_has_one_spelling() {
        assert_eq!(tidy(" co\u{302}te\u{a0}sud "), "côte sud");
    }
}
