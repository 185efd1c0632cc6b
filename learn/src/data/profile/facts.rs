//! What one column's cells say of its type and its bins.

use std::borrow::Cow;
use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::long_numbers::{DigitLoss, LongNumbers};
use super::names::NameCounts;
use crate::data::contract::request::{ColumnType, FeatureRequest, Section};
use crate::data::contract::{Binning, Values};
use crate::data::table::{CellValue, Column, ParsedCell, category_bits, extend_hashes, number_bits};
use crate::phrase::{count, quote};
use crate::{Invalid, limits, refuse};

/// More distinct amounts than this are a measure, and not a few labels that happen to have digits.
const MAX_LABELS: usize = 32;
/// Up to this many distinct words in a measure are marks for a missing value, however many rows have them.
const MAX_PLACEHOLDER_WORDS: usize = 3;
/// What an amount may have beside its number.
const AMOUNT_SIGNS: [char; 7] = ['$', '€', '£', '¥', '%', ',', ' '];

/// Names the file and line of a row.
pub(crate) type RowPlace<'a> = &'a dyn Fn(usize) -> String;

/// A cell, for messages only.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct ExampleCell {
    place: String,
    text: String,
}

/// The cells of one kind in a column.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct KindTally {
    cells: u64,
    first: Option<ExampleCell>,
}

impl KindTally {
    fn add_typed(&mut self, values: &[f32], place: RowPlace) {
        self.cells += values.iter().filter(|value| !value.is_nan()).count() as u64;
        if self.first.is_none()
            && let Some(row) = values.iter().position(|value| !value.is_nan())
        {
            self.first = Some(ExampleCell {
                place: place(row),
                text: "the value".into(),
            });
        }
    }

    fn merge(&mut self, other: Self) {
        self.cells += other.cells;
        if self.first.is_none() {
            self.first = other.first;
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FeatureFacts {
    numbers: KindTally,
    booleans: KindTally,
    dates: KindTally,
    words: KindTally,
    /// Distinct numbers in rising order, until there are more than any feature has bins.
    pub distinct: Vec<f32>,
    pub(super) long_numbers: LongNumbers,
    pub categories: NameCounts,
}

impl FeatureFacts {
    /// Counts a batch of this feature, extends the rows' hashes, and returns its cells as numbers.
    pub fn add<'a>(
        &mut self,
        request: &FeatureRequest,
        column: &'a Column,
        hashes: &mut [u64],
        place: RowPlace,
    ) -> Cow<'a, [f32]> {
        let values: Cow<[f32]> = match column {
            Column::Categories(names) if request.declared == Some(ColumnType::Category) => {
                for name in names.iter().flatten() {
                    self.categories.add(name, 1, limits::CATEGORIES);
                }
                extend_hashes(hashes, names.iter().copied().map(category_bits));
                return vec![f32::NAN; hashes.len()].into();
            }
            Column::Categories(names) => self.add_parsed(&ParsedCell::words(names), hashes, place).into(),
            Column::Parsed(cells) => self.add_parsed(cells, hashes, place).into(),
            Column::Numbers(values) | Column::Dates(values) => {
                let tally = match column {
                    Column::Dates(_) => &mut self.dates,
                    _ => &mut self.numbers,
                };
                tally.add_typed(values, place);
                extend_hashes(hashes, values.iter().copied().map(number_bits));
                Cow::Borrowed(&values[..])
            }
        };
        self.add_distinct(&values);
        values
    }

    fn add_parsed(&mut self, cells: &[ParsedCell], hashes: &mut [u64], place: RowPlace) -> Vec<f32> {
        for (row, cell) in cells.iter().enumerate() {
            let tally = match cell.value {
                CellValue::Missing => continue,
                CellValue::Number(_) => &mut self.numbers,
                CellValue::Boolean(_) => &mut self.booleans,
                CellValue::Date(_) => &mut self.dates,
                CellValue::Word => {
                    self.categories.add(cell.text, 1, limits::CATEGORIES);
                    &mut self.words
                }
            };
            tally.cells += 1;
            tally.first.get_or_insert_with(|| ExampleCell {
                place: place(row),
                text: quote(cell.text),
            });
        }
        extend_hashes(hashes, cells.iter().map(ParsedCell::hash_bits));
        cells.iter().map(|cell| cell.value.number()).collect()
    }

    fn add_distinct(&mut self, values: &[f32]) {
        // Adding zero turns −0 into 0.
        for value in values.iter().filter(|value| !value.is_nan()).map(|value| value + 0.0) {
            if self.distinct.len() > limits::BINS {
                break;
            }
            if let Err(place) = self.distinct.binary_search_by(|seen| seen.total_cmp(&value)) {
                self.distinct.insert(place, value);
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.numbers.merge(other.numbers);
        self.booleans.merge(other.booleans);
        self.dates.merge(other.dates);
        self.words.merge(other.words);
        self.add_distinct(&other.distinct);
        self.long_numbers.merge(other.long_numbers);
        self.categories.merge(other.categories, limits::CATEGORIES);
    }

    /// Whether some cells were read as values, so that their spelling is not among the categories.
    pub(crate) fn has_values(&self) -> bool {
        self.numbers.cells > 0 || self.booleans.cells > 0 || self.dates.cells > 0
    }

    pub fn values(&self) -> Values {
        if self.dates.cells > self.numbers.cells {
            Values::Dates
        } else if self.distinct.iter().all(|&value| value == 0.0 || value == 1.0) {
            Values::Binary
        } else {
            Values::Numbers
        }
    }

    pub(super) fn digit_loss(&self) -> DigitLoss {
        self.long_numbers.loss(self.distinct.len())
    }

    /// Whether the words are amounts with a sign, such as $12 or 3.5%.
    fn has_amounts(&self) -> bool {
        let is_amount = |word: &&String| word.replace(AMOUNT_SIGNS, "").parse::<f64>().is_ok();
        let amounts = self.categories.names().filter(is_amount).count();
        amounts > MAX_LABELS && amounts * 2 > self.categories.distinct()
    }

    /// A column of numbers with a stray word is refused: reading it as categories would hide the mistake.
    pub fn column_type(&self, request: &FeatureRequest, section: Section) -> Result<ColumnType, Invalid> {
        if request.declared == Some(ColumnType::Category) {
            return Ok(ColumnType::Category);
        }

        let is_asked_for = request.declared.is_some() || request.boundaries.is_some();
        let values = self.values();
        let strays: &[&KindTally] = match values {
            Values::Dates => &[&self.words, &self.booleans, &self.numbers],
            Values::Binary => &[&self.words, &self.dates],
            Values::Numbers => &[&self.words, &self.booleans, &self.dates],
        };
        let Some(stray) = strays.iter().find_map(|tally| tally.first.as_ref()) else {
            let are_codes = self.digit_loss() == DigitLoss::Most && !is_asked_for;
            return Ok(if are_codes {
                ColumnType::Category
            } else {
                ColumnType::Number
            });
        };

        let (own, noun) = match values {
            Values::Dates => (&self.dates, "date"),
            Values::Binary | Values::Numbers => (&self.numbers, "number"),
        };
        let cells = self.numbers.cells + self.booleans.cells + self.dates.cells + self.words.cells;
        let is_mostly_values = 2 * own.cells >= cells;
        let is_measure = self.distinct.len() > MAX_LABELS && self.categories.distinct() <= MAX_PLACEHOLDER_WORDS;
        if !(is_asked_for || is_mostly_values || is_measure || self.has_amounts()) {
            return Ok(ColumnType::Category);
        }

        let unlike = match cells - strays.iter().map(|tally| tally.cells).sum::<u64>() {
            0 => String::new(),
            fitting => format!(", unlike {} other values there", count(fitting)),
        };
        let ExampleCell { place, text } = stray;
        let name = quote(&request.name);
        refuse!(
            "{place}, column {name}: {text} is not a {noun}{unlike}\n  correct or empty the cell, or list it in \
             csv.nullValues; or, if these are categories, set {section}.input.types: {{{name}: Category}}"
        )
    }

    /// The most frequent categories get a bin each, and the others share the last.
    pub(crate) fn category_bins(&self, max_bins: usize) -> Binning {
        let mut by_frequency: Vec<(&String, &u64)> = self.categories.rows.iter().collect();
        by_frequency.sort_by_key(|&(_, rows)| Reverse(rows));

        let mut categories: Vec<String> = by_frequency.into_iter().map(|(name, _)| name.clone()).collect();
        let mut rare = Vec::new();
        if categories.len() > max_bins {
            rare = categories.split_off(max_bins - 1);
        }
        categories.sort();
        rare.sort();
        Binning::Category { categories, rare }
    }
}
