//! What the cells of an input's text files show of each column's spelling.
//!
//! Every cell of every file counts, and evidence merges by sums, so neither order nor cutting can change a spelling.

use std::collections::{BTreeMap, BTreeSet};

use policyjob_learn::data::text::{self, fold};
use policyjob_protocol::input::{CsvSettings, DateOrder, Decimal};
use serde::{Deserialize, Serialize};

use super::parse;
use super::spelling::{Readings, Spelling, may_differ, readings};
use super::votes::{MAX_UNCLEAR_PER_TELLING, Votes};

/// A cell with more letters than this, unless it is a date, is a word.
const MAX_VALUE_LETTERS: usize = 4;

/// The cells that most files are full of, which are judged without a copy.
enum CommonCell {
    Whole,
    /// Digits on both sides of one mark.
    Marked(Readings<Decimal>),
}

impl CommonCell {
    fn of(cell: &[u8]) -> Option<Self> {
        let unsigned = cell.strip_prefix(b"-").unwrap_or(cell);
        let (whole, rest) = unsigned.split_at(unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let (decimal, fraction) = match rest {
            _ if whole.is_empty() => return None,
            [] => return Some(Self::Whole),
            [b'.', fraction @ ..] => (Decimal::Point, fraction),
            [b',', fraction @ ..] => (Decimal::Comma, fraction),
            _ => return None,
        };
        if fraction.is_empty() || !fraction.iter().all(u8::is_ascii_digit) {
            return None;
        }
        let may_be_thousands = fraction.len() == 3 && whole.len() <= 3 && whole[0] != b'0';
        Some(Self::Marked(if may_be_thousands {
            Readings::Both
        } else {
            Readings::Only(decimal)
        }))
    }
}

fn starts_with_year(cell: &[u8]) -> bool {
    matches!(
        cell,
        [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-' | b'/', ..]
    )
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ColumnEvidence {
    decimals: Votes,
    orders: Votes,
    /// Whether it has a number with no mark at all.
    has_whole_number: bool,
    has_date: bool,
    has_word: bool,
}

impl ColumnEvidence {
    /// Learns from a cell of a CSV file.
    pub(crate) fn observe(&mut self, cell: &[u8]) {
        match CommonCell::of(cell.trim_ascii()) {
            Some(CommonCell::Whole) => self.has_whole_number = true,
            Some(CommonCell::Marked(readings)) => self.decimals.add(readings),
            None => {
                let readings = self.observe_text(cell);
                self.decimals.add(readings.unwrap_or(Readings::Neither));
            }
        }
    }

    /// Learns from a cell of a format that has numbers of its own, and so leaves only dates open.
    pub(crate) fn observe_date(&mut self, cell: &[u8]) {
        if CommonCell::of(cell).is_none() {
            self.observe_text(cell);
        }
    }

    /// Notes a date or a word, and gives the readings of a number.
    fn observe_text(&mut self, cell: &[u8]) -> Option<Readings<Decimal>> {
        let starts_with_letter = cell.first()?.is_ascii_alphabetic();
        if (self.has_date && starts_with_year(cell)) || (self.has_word && starts_with_letter) {
            return None;
        }

        let cell = String::from_utf8_lossy(cell);
        let cell = text::tidy(&cell);
        if may_differ(&cell) {
            match readings(&cell) {
                Readings::Neither => self.orders.add(readings::<DateOrder>(&cell)),
                number => return Some(number),
            }
        }

        let has_letters = || cell.chars().filter(|letter| letter.is_alphabetic()).count() > MAX_VALUE_LETTERS;
        if !self.has_word && (!self.has_date || has_letters()) {
            if parse::date(&cell).is_some() || parse::resembles_date(&cell) {
                self.has_date = true;
            } else {
                self.has_word = has_letters();
            }
        }
        None
    }

    /// Its own decimal mark, unless a few cells would turn all its fractions into thousands against `all` the columns.
    fn decimal(&self, all: Votes) -> Option<Decimal> {
        let own = self.decimals.winner()?;
        let is_stray =
            self.decimals.support(own) * MAX_UNCLEAR_PER_TELLING < self.decimals.unclear && !self.has_whole_number;
        if is_stray {
            all.winner().or(Some(own))
        } else {
            Some(own)
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.decimals = self.decimals.merged(other.decimals);
        self.orders = self.orders.merged(other.orders);
        self.has_whole_number |= other.has_whole_number;
        self.has_date |= other.has_date;
        self.has_word |= other.has_word;
    }
}

fn differ<T: PartialEq>(mut values: impl Iterator<Item = T>) -> bool {
    values.next().is_some_and(|first| values.any(|other| other != first))
}

/// The value that all have, if there are any.
fn unanimous<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    let first = values.next()?;
    values.all(|other| other == first).then_some(first)
}

/// The evidence of some files that are taken to be spelt alike.
#[derive(Clone, Default)]
struct TableEvidence {
    /// By folded name.
    columns: BTreeMap<String, ColumnEvidence>,
    /// Of the CSV files.
    delimiters: BTreeSet<u8>,
}

/// The evidence of one file or of several, by their delimiter. Formats other than CSV have none.
#[derive(Default)]
pub(crate) struct SpellingEvidence(BTreeMap<Option<u8>, TableEvidence>);

/// Each column's spelling, by its files' delimiter and its folded name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Spellings(BTreeMap<Option<u8>, BTreeMap<String, Spelling>>);

impl Spellings {
    pub(crate) fn of(&self, delimiter: Option<u8>, column: &str) -> Option<Spelling> {
        self.0.get(&delimiter)?.get(&fold(column)).copied()
    }

    pub(crate) fn has_doubt(&self, column: &str) -> bool {
        let mut spellings = self.0.keys().filter_map(|&delimiter| self.of(delimiter, column));
        spellings.any(|spelling| spelling.doubt().is_some())
    }
}

impl SpellingEvidence {
    pub(crate) fn of_file<'a>(
        delimiter: Option<u8>,
        columns: impl Iterator<Item = (&'a String, &'a ColumnEvidence)>,
    ) -> Self {
        let mut table = TableEvidence::default();
        table.delimiters.extend(delimiter);
        for (name, evidence) in columns.filter(|(name, _)| !name.is_empty()) {
            table.columns.entry(fold(name)).or_default().merge(evidence);
        }
        Self(BTreeMap::from([(delimiter, table)]))
    }

    pub(crate) fn merge(&mut self, other: Self) {
        for (delimiter, table) in other.0 {
            self.0.entry(delimiter).or_default().merge(table);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Settles all the files together, unless those of different delimiters disagree, as two countries' exports do.
    /// No cutting of a file leads to that.
    pub(crate) fn settle(&self, csv: &CsvSettings) -> Spellings {
        let mut whole = TableEvidence::default();
        for table in self.0.values() {
            whole.merge(table.clone());
        }
        let tables_disagree = |name: &String| {
            let columns = || self.0.values().filter_map(|table| table.columns.get(name));
            let decimals = columns().filter_map(|column| column.decimals.winner::<Decimal>());
            let orders = columns().filter_map(|column| column.orders.winner::<DateOrder>());
            differ(decimals) || differ(orders)
        };
        let are_apart = whole
            .columns
            .iter()
            .any(|(name, column)| !column.has_word && tables_disagree(name));
        let settled = |table: &TableEvidence| {
            if are_apart {
                table.settle(csv)
            } else {
                whole.settle(csv)
            }
        };
        Spellings(
            self.0
                .iter()
                .map(|(&delimiter, table)| (delimiter, settled(table)))
                .collect(),
        )
    }
}

impl TableEvidence {
    fn merge(&mut self, other: Self) {
        for (name, evidence) in other.columns {
            self.columns.entry(name).or_default().merge(&evidence);
        }
        self.delimiters.extend(other.delimiters);
    }

    /// Each column's spelling, by its folded name. One with no evidence of its own follows the others, if they agree.
    fn settle(&self, csv: &CsvSettings) -> BTreeMap<String, Spelling> {
        // A column of words must not suggest a spelling for the others.
        let lenders = || self.columns.values().filter(|column| !column.has_word);
        let all_decimals = lenders()
            .map(|column| column.decimals)
            .fold(Votes::default(), Votes::merged);
        let all_orders = lenders()
            .map(|column| column.orders)
            .fold(Votes::default(), Votes::merged);
        let decimals = || lenders().filter_map(|column| column.decimal(all_decimals));
        // Between commas, a decimal comma is rare enough to need evidence in the column itself.
        let has_commas = self.delimiters.contains(&b',');
        let shared_decimal = unanimous(decimals()).filter(|&decimal| decimal == Decimal::Point || !has_commas);
        let shared_order = unanimous(lenders().filter_map(|column| column.orders.winner()));
        let points_are_usual = !self.delimiters.contains(&b';') && decimals().all(|mark| mark == Decimal::Point);
        let has_other_delimiter = self.delimiters.iter().any(|&delimiter| delimiter != b',');

        let mut spellings = BTreeMap::new();
        for (name, column) in &self.columns {
            // 512 beside 57.338, and never another count of decimals, is how thousands look.
            let may_be_thousands = column.has_whole_number && has_other_delimiter;
            let borrowed_decimal = shared_decimal.filter(|&decimal| decimal == Decimal::Comma || !may_be_thousands);
            let decimal = column.decimal(all_decimals).or(borrowed_decimal);
            let order = column.orders.winner().or(shared_order);
            let doubts_decimal = |decimal| {
                column
                    .decimals
                    .is_doubtful(decimal, all_decimals, decimal == Decimal::Comma && has_commas)
            };
            let doubts_order = |order| column.orders.is_doubtful(order, all_orders, true);
            let spelling = Spelling {
                decimal: csv.decimal.or(decimal),
                order: csv.date_order.or(order),
                is_decimal_doubtful: csv.decimal.is_none() && decimal.is_some_and(doubts_decimal),
                is_order_doubtful: csv.date_order.is_none() && order.is_some_and(doubts_order),
                points_are_usual: points_are_usual && !may_be_thousands,
                has_dates: column.has_date && !column.has_word,
                is_for_dates_alone: false,
            };
            spellings.insert(name.clone(), spelling);
        }
        spellings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last cell, in the spelling that all of them decide.
    fn last(cells: &[&str]) -> Result<String, String> {
        let mut column = ColumnEvidence::default();
        for cell in cells {
            column.observe(cell.as_bytes());
        }
        let evidence = SpellingEvidence::of_file(Some(b';'), [(&"x".to_owned(), &column)].into_iter());

        let cell = cells[cells.len() - 1];
        let spelling = evidence.settle(&CsvSettings::default()).of(Some(b';'), "x").unwrap();
        Ok(spelling.respell(cell)?.unwrap_or(cell.into()))
    }

    #[test]
    fn one_clear_cell_decides_for_its_column() {
        let columns: [(&[&str], &str); 10] = [
            (&["12,5", "1.234"], "1234.0"),
            (&["unknown", "12,5", "1.234"], "1234.0"),
            (&["0,125", "1,234"], "1.234"),
            (&["1,234.5", "-1,234"], "-1234.0"),
            (&["1 234 567,5"], "1234567.5"),
            (&["12,34,567"], "1234567.0"),
            (&["13/01/2024", "01/02/2024 10:30"], "2024-02-01 10:30"),
            (&["13/01/2024 9:00 CET", "01/02/2024 10:30 CET"], "2024-02-01 10:30 CET"),
            (&["1/13/24", "1/2/24"], "2024-01-02"),
            (&["7", "1,2,3"], "1,2,3"),
        ];
        for (cells, expected) in columns {
            assert_eq!(last(cells).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_cell_that_is_unclear_or_outvoted_is_refused() {
        let refusal = |cells: &[&str]| last(cells).unwrap_err();
        assert!(refusal(&["5", "1,234"]).starts_with("\"1,234\" could be 1234 or 1.234"));
        assert!(refusal(&["01/02/2024"]).contains("could be 2024-02-01 or 2024-01-02"));
        assert!(refusal(&["2.5", "1,5", "3,5", "2.5", "4,5", "6,5", "2.5"]).contains("unlike the column's other"));
    }

    #[test]
    fn the_quick_judgement_of_a_number_is_the_slow_one() {
        for cell in [
            "1.5", "0.125", "12.345", "1234.567", "-1,25", "1,234", "012,345", "999.0000",
        ] {
            let Some(CommonCell::Marked(quick)) = CommonCell::of(cell.as_bytes()) else {
                panic!("{cell} is not common");
            };
            assert_eq!(quick, readings(cell), "{cell}");
        }
    }
}
