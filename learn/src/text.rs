//! What a cell of text means. Text is read the same way whichever file format held it.

/// One cell, before its column's type is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading<'a> {
    Missing,
    Number(f64),
    Boolean(bool),
    Word(&'a str),
}

/// The cell without its padding, unless it spells a missing value.
pub fn present(cell: &str) -> Option<&str> {
    let cell = cell.trim();
    let missing = matches!(cell, "" | "NA" | "N/A" | "#N/A" | "NULL" | "null" | "NaN" | "nan" | "\\N");
    (!missing).then_some(cell)
}

pub fn read(cell: Option<&str>) -> Reading<'_> {
    let Some(cell) = cell.and_then(present) else { return Reading::Missing };
    let is = |word: &str| cell.eq_ignore_ascii_case(word);
    match cell.parse::<f64>() {
        Ok(number) if !number.is_nan() => Reading::Number(number),
        _ if is("true") || is("yes") => Reading::Boolean(true),
        _ if is("false") || is("no") => Reading::Boolean(false),
        _ => Reading::Word(cell),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_read_as_people_mean_them() {
        assert_eq!(read(Some(" 1.5e1 ")), Reading::Number(15.0));
        assert_eq!(read(Some("NA")), Reading::Missing);
        assert_eq!(read(Some("TRUE")), Reading::Boolean(true));
        assert_eq!(read(Some("None")), Reading::Word("None"));
        assert_eq!(read(Some("Nan")), Reading::Word("Nan"));
        assert_eq!(read(Some("1,5")), Reading::Word("1,5"));
    }
}
