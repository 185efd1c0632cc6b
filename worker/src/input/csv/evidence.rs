//! What one pass over a CSV file's rows shows of its encoding and of each column's spelling.

use std::borrow::Cow;

use encoding_rs::WINDOWS_1252;
use policyjob_learn::data::text;
use policyjob_protocol::input::{CsvSettings, Decimal};

use crate::input::spelling::Spelling;

#[derive(Default)]
pub struct Evidence {
    spellings: Vec<Spelling>,
    /// The columns whose spelling is still open.
    open: Vec<usize>,
    /// For each column, whether it has a number with no mark at all.
    whole: Vec<bool>,
    /// Whether some row beyond ASCII is UTF-8, and whether some is not.
    utf8: [bool; 2],
}

impl Evidence {
    /// Takes the header, which says how many columns there are.
    pub fn add_header(&mut self, header: &csv::ByteRecord) {
        self.add(header);
        self.whole = vec![false; header.len()];
        (self.spellings, self.open) = (vec![Spelling::default(); header.len()], (0..header.len()).collect());
    }

    pub fn columns(&self) -> usize {
        self.spellings.len()
    }

    /// Whether there is text beyond ASCII, and none of it is UTF-8.
    pub fn is_other_encoding(&self) -> bool {
        self.utf8 == [false, true]
    }

    pub fn add(&mut self, record: &csv::ByteRecord) {
        if !record.as_slice().is_ascii() {
            self.utf8[usize::from(str::from_utf8(record.as_slice()).is_err())] = true;
        }
        self.open
            .retain(|&column| match record.get(column).unwrap_or_default() {
                cell if cell.iter().all(u8::is_ascii_digit) => {
                    self.whole[column] |= !cell.is_empty();
                    true
                }
                cell => {
                    let cell = str::from_utf8(cell)
                        .map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(cell).0, Cow::Borrowed);
                    // A column of words has no spelling to find, and must not suggest one for the others.
                    let is_word = cell.chars().filter(|letter| letter.is_alphabetic()).count() > 4;
                    !is_word && self.spellings[column].observe(&text::tidy(&cell))
                }
            });
    }

    /// A column with no evidence of its own follows the others, if they agree.
    pub fn spellings(&self, csv: &CsvSettings, delimiter: u8) -> Vec<Spelling> {
        fn agreed<T: PartialEq>(mut found: impl Iterator<Item = T>) -> Option<T> {
            found.next().filter(|first| found.all(|other| other == *first))
        }
        let decimals = || self.spellings.iter().filter_map(|spelling| spelling.decimal);
        // Between commas, a decimal comma is rare enough to need evidence in the column itself.
        let decimal = agreed(decimals()).filter(|&decimal| decimal == Decimal::Point || delimiter != b',');
        let order = agreed(self.spellings.iter().filter_map(|spelling| spelling.order));
        let points_are_usual = delimiter != b';' && decimals().all(|decimal| decimal == Decimal::Point);
        let settle = |(own, &whole): (&Spelling, &bool)| {
            // 512 beside 57.338, and never another count of decimals, is how thousands look.
            let doubtful = whole && delimiter != b',';
            Spelling {
                decimal: csv
                    .decimal
                    .or(own.decimal)
                    .or(decimal.filter(|&decimal| decimal == Decimal::Comma || !doubtful)),
                order: csv.date_order.or(own.order).or(order),
                points_are_usual: points_are_usual && !doubtful,
            }
        };
        self.spellings.iter().zip(&self.whole).map(settle).collect()
    }
}
