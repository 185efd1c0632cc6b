//! What one pass over a CSV file's rows shows of each column's spelling of numbers and dates.

use csv::ByteRecord;
use policyjob_learn::data::text;
use policyjob_protocol::input::{CsvSettings, Decimal};

use crate::input::cells::spelling::Spelling;

/// A cell with more letters than this is a word, and no number or date in digits.
const MAX_VALUE_LETTERS: usize = 4;

#[derive(Clone, Default)]
struct ColumnEvidence {
    spelling: Spelling,
    /// Whether it has a number with no mark at all.
    has_whole_number: bool,
}

impl ColumnEvidence {
    /// Learns from a cell, and says whether further ones could tell more.
    fn observe(&mut self, cell: &[u8]) -> bool {
        if cell.iter().all(u8::is_ascii_digit) {
            self.has_whole_number |= !cell.is_empty();
            return true;
        }
        let cell = String::from_utf8_lossy(cell);
        // A column of words has no spelling to find, and must not suggest one for the others.
        let is_word = cell.chars().filter(|letter| letter.is_alphabetic()).count() > MAX_VALUE_LETTERS;
        !is_word && self.spelling.observe(&text::tidy(&cell))
    }
}

#[derive(Default)]
pub(crate) struct SpellingEvidence {
    columns: Vec<ColumnEvidence>,
    /// The columns whose spelling is still open.
    undecided: Vec<usize>,
}

/// The value that all have, if there are any.
fn unanimous<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    let first = values.next()?;
    values.all(|other| other == first).then_some(first)
}

impl SpellingEvidence {
    pub fn new(columns: usize) -> Self {
        Self {
            columns: vec![ColumnEvidence::default(); columns],
            undecided: (0..columns).collect(),
        }
    }

    pub fn columns(&self) -> usize {
        self.columns.len()
    }

    pub fn add(&mut self, record: &ByteRecord) {
        self.undecided
            .retain(|&column| self.columns[column].observe(record.get(column).unwrap_or_default()));
    }

    /// A column with no evidence of its own follows the others, if they agree.
    pub(crate) fn spellings(&self, csv: &CsvSettings, delimiter: u8) -> Vec<Spelling> {
        let decimals = || self.columns.iter().filter_map(|column| column.spelling.decimal);
        // Between commas, a decimal comma is rare enough to need evidence in the column itself.
        let file_decimal = unanimous(decimals()).filter(|&decimal| decimal == Decimal::Point || delimiter != b',');
        let file_order = unanimous(self.columns.iter().filter_map(|column| column.spelling.order));
        let points_are_usual = delimiter != b';' && decimals().all(|decimal| decimal == Decimal::Point);

        let mut spellings = Vec::new();
        for column in &self.columns {
            // 512 beside 57.338, and never another count of decimals, is how thousands look.
            let may_be_thousands = column.has_whole_number && delimiter != b',';
            let borrowed_decimal = file_decimal.filter(|&decimal| decimal == Decimal::Comma || !may_be_thousands);
            spellings.push(Spelling {
                decimal: csv.decimal.or(column.spelling.decimal).or(borrowed_decimal),
                order: csv.date_order.or(column.spelling.order).or(file_order),
                points_are_usual: points_are_usual && !may_be_thousands,
            });
        }
        spellings
    }
}
