//! How a CSV column spells numbers and dates: with which decimal mark, and with the day or the month first.
//!
//! The first cell that can be read in only one way decides. A cell that then could still mean two things is refused.

use policyjob_learn::data::date;
use policyjob_learn::phrase::quote;
use policyjob_protocol::input::DateOrder::{self, DayFirst, MonthFirst};
use policyjob_protocol::input::Decimal::{self, Comma, Point};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spelling {
    pub decimal: Option<Decimal>,
    pub order: Option<DateOrder>,
    /// Whether 1.234 is a decimal fraction as long as nothing says otherwise.
    pub points_are_usual: bool,
}

/// The cell in the usual spelling, if it is a number with this decimal mark.
fn number(cell: &str, decimal: Decimal) -> Option<String> {
    let (mark, other) = if decimal == Point { ('.', ',') } else { (',', '.') };
    let (sign, digits) = cell.split_at(cell.find(|letter: char| !"+-−".contains(letter))?);
    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, "0"));
    let separator = whole.chars().find(|&letter| letter == other || " '’".contains(letter));
    let groups: Vec<&str> = separator.map_or(vec![whole], |separator| whole.split(separator).collect());
    // Thousands come in threes, or in India in twos before the last three.
    let grouped = |(first, rest): (&&str, &[&str])| {
        let in_place = |(place, group): (usize, &&str)| {
            group.len() == 3 || (group.len() == 2 && place + 1 < rest.len() && other == ',')
        };
        (1..=3).contains(&first.len()) && !first.starts_with('0') && rest.iter().enumerate().all(in_place)
    };
    let plain = groups
        .iter()
        .all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
    let text = format!("{}{}.{fraction}", sign.replace('−', "-"), groups.concat());
    (plain && (groups.len() == 1 || groups.split_first().is_some_and(grouped)) && text.parse::<f64>().is_ok())
        .then_some(text)
}

/// The cell in the usual spelling, if it is a date such as 31/01/2024 in this order.
fn day(cell: &str, order: DateOrder) -> Option<String> {
    let (day, time) = cell.split_at(cell.find([' ', 'T', ',']).unwrap_or(cell.len()));
    let separator = if day.contains('/') { '/' } else { '-' };
    let [first, second, year] = day.split(separator).collect::<Vec<_>>().try_into().ok()?;
    let century = match year.len() {
        2 if separator == '/' => {
            if year < "69" {
                "20"
            } else {
                "19"
            }
        }
        4 => "",
        _ => return None,
    };
    let (day, month) = if order == DayFirst {
        (first, second)
    } else {
        (second, first)
    };
    Some(format!("{century}{year}-{month:0>2}-{day:0>2}{time}")).filter(|text| date::parse(text).is_some())
}

/// Whether a cell has digits, and something with which conventions differ.
fn may_differ(cell: &str) -> bool {
    cell.ends_with(|last: char| last.is_ascii_digit() || "MmZC".contains(last))
        && !cell.bytes().skip(1).all(|byte| byte.is_ascii_digit())
}

/// The one of two conventions under which a cell can be read, if it cannot under the other.
fn only<T: Copy>(both: [T; 2], read: impl Fn(T) -> Option<String>) -> Option<T> {
    match both.map(|convention| read(convention).is_some()) {
        [true, false] => Some(both[0]),
        [false, true] => Some(both[1]),
        _ => None,
    }
}

impl Spelling {
    /// Learns from a cell, and says whether further ones could tell more.
    pub fn observe(&mut self, cell: &str) -> bool {
        if may_differ(cell) {
            self.decimal = only([Point, Comma], |decimal| number(cell, decimal));
            self.order = only([DayFirst, MonthFirst], |order| day(cell, order));
        }
        self.decimal.is_none() && self.order.is_none()
    }

    /// The usual spelling of a number or a date, if the cell has another.
    pub fn respell(self, cell: &str) -> Result<Option<String>, String> {
        let usual = self.decimal.map_or(self.points_are_usual, |decimal| decimal == Point);
        let plain = |byte: u8| byte.is_ascii_digit() || (usual && byte == b'.');
        if cell.strip_prefix('-').unwrap_or(cell).bytes().all(plain) || !may_differ(cell) {
            return Ok(None);
        }
        let numbers = [Point, Comma].map(|decimal| number(cell, decimal));
        if let Some(found) = pick(
            cell,
            numbers,
            self.decimal.map(|decimal| decimal as usize),
            "csv.decimal to \".\" or \",\"",
        )? {
            return Ok(Some(found));
        }
        let days = [DayFirst, MonthFirst].map(|order| day(cell, order));
        pick(
            cell,
            days,
            self.order.map(|order| order as usize),
            "csv.dateOrder to DayFirst or MonthFirst",
        )
    }
}

/// The reading under the `decided` convention, or else the only one that there is.
fn pick(
    cell: &str,
    mut readings: [Option<String>; 2],
    decided: Option<usize>,
    setting: &str,
) -> Result<Option<String>, String> {
    match (decided, &readings) {
        (_, [None, None]) => Ok(None),
        (Some(decided), _) => readings[decided].take().map(Some).ok_or_else(|| {
            format!(
                "{} is spelt unlike the column's other values; correct it, or set the input's {setting}",
                quote(cell)
            )
        }),
        (None, [Some(first), Some(second)]) if first != second => Err(format!(
            "{} could be {} or {}, and no other value tells which; set the input's {setting}",
            quote(cell),
            first.trim_end_matches(".0"),
            second.trim_end_matches(".0")
        )),
        (None, [first, second]) => Ok(first.clone().or(second.clone())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last cell, in the spelling that all of them decide.
    fn last(cells: &[&str]) -> Result<String, String> {
        let mut spelling = Spelling::default();
        cells.iter().all(|cell| spelling.observe(cell));
        let cell = cells[cells.len() - 1];
        Ok(spelling.respell(cell)?.unwrap_or(cell.into()))
    }

    #[test]
    fn one_clear_cell_decides_for_its_column() {
        let columns: [(&[&str], &str); 8] = [
            (&["12,5", "1.234"], "1234.0"),
            (&["0,125", "1,234"], "1.234"),
            (&["1,234.5", "-1,234"], "-1234.0"),
            (&["1 234 567,5"], "1234567.5"),
            (&["12,34,567"], "1234567.0"),
            (&["13/01/2024", "01/02/2024 10:30"], "2024-02-01 10:30"),
            (&["1/13/24", "1/2/24"], "2024-01-02"),
            (&["7", "1,2,3"], "1,2,3"),
        ];
        columns
            .into_iter()
            .for_each(|(cells, expected)| assert_eq!(last(cells).as_deref(), Ok(expected)));
    }

    #[test]
    fn a_cell_that_is_unclear_or_out_of_line_is_refused() {
        assert!(
            last(&["5", "1,234"])
                .unwrap_err()
                .starts_with("\"1,234\" could be 1234 or 1.234")
        );
        assert!(
            last(&["01/02/2024"])
                .unwrap_err()
                .contains("could be 2024-02-01 or 2024-01-02")
        );
        assert!(
            last(&["1,5", "2.5"])
                .unwrap_err()
                .contains("unlike the column's other values")
        );
    }
}
