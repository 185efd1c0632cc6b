//! How a column of text spells numbers and dates: with which decimal mark, and with the day or the month first.
//!
//! The cells that can be read in only one way decide. A cell that then could still mean two things is refused.

use policyjob_learn::phrase::quote;
use policyjob_protocol::input::{DateOrder, Decimal};
use serde::{Deserialize, Serialize};

use super::parse;

/// Two-digit years from this one on are of the 1900s, as in POSIX.
const FIRST_YEAR_OF_1900S: &str = "69";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Spelling {
    pub decimal: Option<Decimal>,
    pub order: Option<DateOrder>,
    /// Whether 1.234 is a decimal fraction as long as nothing says otherwise.
    pub(crate) points_are_usual: bool,
    /// Whether few cells, or cells at odds with another column, settled how the unclear ones are read.
    pub(crate) is_decimal_doubtful: bool,
    pub(crate) is_order_doubtful: bool,
    pub(crate) has_dates: bool,
    /// Whether the format has numbers of its own, as JSON and workbooks do.
    pub(crate) is_for_dates_alone: bool,
}

/// One of two ways to write a kind of value.
pub(super) trait Convention: Copy + PartialEq {
    const BOTH: [Self; 2];
    /// How a job chooses between them, for messages.
    const SETTING: &str;

    /// The cell in the usual spelling, if it is a value under this convention.
    fn respell(self, cell: &str) -> Option<String>;
}

impl Convention for Decimal {
    const BOTH: [Self; 2] = [Self::Point, Self::Comma];
    const SETTING: &str = "csv.decimal to \".\" or \",\"";

    fn respell(self, cell: &str) -> Option<String> {
        let (mark, other_mark) = match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        };
        let (sign, digits) = cell.split_at(cell.find(|letter: char| !"+-−".contains(letter))?);
        let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, "0"));

        let is_separator = |letter: &char| *letter == other_mark || " '’".contains(*letter);
        let groups: Vec<&str> = match whole.chars().find(is_separator) {
            Some(separator) => whole.split(separator).collect(),
            None => vec![whole],
        };
        let all_digits = groups
            .iter()
            .all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
        if !all_digits || (groups.len() > 1 && !are_thousands(&groups, self)) {
            return None;
        }

        let text = format!("{}{}.{fraction}", sign.replace('−', "-"), groups.concat());
        text.parse::<f64>().is_ok().then_some(text)
    }
}

/// Thousands come in threes, or in India, which has a decimal point, in twos before the last three.
fn are_thousands(groups: &[&str], decimal: Decimal) -> bool {
    let [first, middle @ .., last] = groups else {
        return false;
    };
    let fits_middle = |group: &&str| group.len() == 3 || (group.len() == 2 && decimal == Decimal::Point);
    (1..=3).contains(&first.len()) && !first.starts_with('0') && middle.iter().all(fits_middle) && last.len() == 3
}

impl Convention for DateOrder {
    const BOTH: [Self; 2] = [Self::DayFirst, Self::MonthFirst];
    const SETTING: &str = "csv.dateOrder to DayFirst or MonthFirst";

    fn respell(self, cell: &str) -> Option<String> {
        let (date, time) = cell.split_at(cell.find([' ', 'T', ',']).unwrap_or(cell.len()));
        let separator = if date.contains('/') { '/' } else { '-' };
        let [first, second, year] = date.split(separator).collect::<Vec<_>>().try_into().ok()?;
        let century = match year.len() {
            2 if separator == '/' && year < FIRST_YEAR_OF_1900S => "20",
            2 if separator == '/' => "19",
            4 => "",
            _ => return None,
        };
        let (day, month) = match self {
            Self::DayFirst => (first, second),
            Self::MonthFirst => (second, first),
        };

        let text = format!("{century}{year}-{month:0>2}-{day:0>2}{time}");
        parse::date(&text).is_some().then_some(text)
    }
}

/// Whether a cell starts with no letter, ends in a digit or holds a time, and is more than digits.
pub(super) fn may_differ(cell: &str) -> bool {
    !cell.starts_with(char::is_alphabetic)
        && (cell.ends_with(|last: char| last.is_ascii_digit()) || cell.contains(':'))
        && !cell.bytes().skip(1).all(|byte| byte.is_ascii_digit())
}

/// Under which of a convention's two ways a cell can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Readings<C> {
    Only(C),
    /// With two meanings.
    Both,
    /// Or under both with one meaning, which says as little.
    Neither,
}

pub(super) fn readings<C: Convention>(cell: &str) -> Readings<C> {
    let [first, second] = C::BOTH;
    match (first.respell(cell), second.respell(cell)) {
        (Some(_), None) => Readings::Only(first),
        (None, Some(_)) => Readings::Only(second),
        (Some(one), Some(other)) if one != other => Readings::Both,
        _ => Readings::Neither,
    }
}

/// The cell's usual spelling under the `decided` convention, or else the only one that it has.
fn respell_under<C: Convention>(decided: Option<C>, cell: &str) -> Result<Option<String>, String> {
    let [first, second] = C::BOTH.map(|convention| convention.respell(cell));
    if first.is_none() && second.is_none() {
        return Ok(None);
    }

    if let Some(decided) = decided {
        let respelt = if decided == C::BOTH[0] { first } else { second };
        if respelt.is_none() {
            return Err(format!(
                "{} is spelt unlike the column's other values; correct it, or set the input's {}",
                quote(cell),
                C::SETTING
            ));
        }
        return Ok(respelt);
    }

    match (first, second) {
        (Some(first), Some(second)) if first != second => Err(format!(
            "{} could be {} or {}, and no other value tells which; set the input's {}",
            quote(cell),
            first.trim_end_matches(".0"),
            second.trim_end_matches(".0"),
            C::SETTING
        )),
        (first, second) => Ok(first.or(second)),
    }
}

impl Spelling {
    /// If it was settled on doubtful evidence, how the column's unclear cells were read, and the setting that decides.
    pub(crate) fn doubt(self) -> Option<(&'static str, &'static str)> {
        let decimal = self
            .decimal
            .filter(|_| self.is_decimal_doubtful && !self.is_for_dates_alone);
        match (decimal, self.order.filter(|_| self.is_order_doubtful)) {
            (Some(Decimal::Comma), _) => Some(("1.234 as 1234, and 1,234 as 1.234", Decimal::SETTING)),
            (Some(Decimal::Point), _) => Some(("1.234 as a fraction, and 1,234 as 1234", Decimal::SETTING)),
            (None, Some(DateOrder::DayFirst)) => Some(("01/02/2024 as 1 February", DateOrder::SETTING)),
            (None, Some(DateOrder::MonthFirst)) => Some(("01/02/2024 as 2 January", DateOrder::SETTING)),
            (None, None) => None,
        }
    }

    /// The usual spelling of a number or a date, if the cell has another.
    pub(crate) fn respell(self, cell: &str) -> Result<Option<String>, String> {
        let point_is_decimal = match self.decimal {
            Some(decimal) => decimal == Decimal::Point,
            None => self.points_are_usual,
        };
        let is_usual = |byte: u8| byte.is_ascii_digit() || (point_is_decimal && byte == b'.');
        let unsigned = cell.strip_prefix('-').unwrap_or(cell);
        if unsigned.bytes().all(is_usual) || !may_differ(cell) {
            return Ok(None);
        }

        if !self.is_for_dates_alone
            && let Some(number) = respell_under(self.decimal, cell)?
        {
            return Ok(Some(number));
        }
        respell_under(self.order, cell)
    }
}
