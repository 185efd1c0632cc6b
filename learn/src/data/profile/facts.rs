//! What one column's cells say of its type and its bins.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::data::contract::request::{ColumnType, FeatureRequest};
use crate::data::contract::{Binning, Values};
use crate::data::table::{Column, category_bits, extend_hashes, number_bits};
use crate::data::text::{self, Reading};
use crate::phrase::{count, quote};
use crate::{Invalid, limits, refuse};

/// More distinct amounts than this are a measure, and not a few labels that happen to have digits.
const MANY: usize = 32;

/// Rows by name. It stops taking new names one past its limit, which is enough to refuse the job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NameCounts(pub BTreeMap<String, u64>);

impl NameCounts {
    pub fn add(&mut self, name: &str, rows: u64, limit: usize) {
        if let Some(seen) = self.0.get_mut(name) {
            *seen += rows;
        } else if self.0.len() <= limit {
            self.0.insert(crate::phrase::shorten(name, limits::NAME_BYTES), rows);
        }
    }

    pub fn merge(&mut self, other: Self, limit: usize) {
        other
            .0
            .into_iter()
            .for_each(|(name, rows)| self.add(&name, rows, limit));
    }

    /// Two names that are probably one, typed in two ways.
    pub fn look_alike(&self) -> Option<[&str; 2]> {
        let mut seen = BTreeMap::new();
        self.0
            .keys()
            .find_map(|name| Some([seen.insert(text::gist(name), name)?.as_str(), name]))
    }

    pub fn check(&self, field: &str, column: &str, limit: usize, advice: &str) -> Result<(), Invalid> {
        if self.0.len() > limit {
            refuse!(
                "{field}: column {} has more than {} distinct values; {advice}",
                quote(column),
                count(limit as u64)
            );
        }
        if let Some(name) = self.0.keys().find(|name| name.len() > limits::NAME_BYTES) {
            refuse!(
                "{field}: column {} holds {}, over {} bytes long; {advice}",
                quote(column),
                quote(name),
                limits::NAME_BYTES
            );
        }
        Ok(())
    }
}

const NUMBER: usize = 0;
const BOOLEAN: usize = 1;
const DATE: usize = 2;
const WORD: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FeatureFacts {
    /// Cells by their kind: numbers, booleans, dates and words.
    kinds: [u64; 4],
    /// The place and text of the first of each kind, for messages only.
    first: [Option<(String, String)>; 4],
    /// Distinct numbers in rising order, until there are more than any feature has bins.
    pub distinct: Vec<f32>,
    pub categories: NameCounts,
}

impl FeatureFacts {
    fn see_numbers(&mut self, values: &[f32]) {
        for value in values.iter().filter(|value| !value.is_nan()).map(|value| value + 0.0) {
            if self.distinct.len() > limits::BINS {
                break;
            }
            if let Err(place) = self.distinct.binary_search_by(|seen| seen.total_cmp(&value)) {
                self.distinct.insert(place, value);
            }
        }
    }

    /// Counts a batch of this feature, extends the rows' hashes, and returns its cells as numbers.
    pub fn add<'a>(
        &mut self,
        column: &'a Column,
        category: bool,
        hashes: &mut [u64],
        place: &dyn Fn(usize) -> String,
    ) -> Cow<'a, [f32]> {
        if category && let Some(names) = column.categories() {
            names
                .iter()
                .flatten()
                .for_each(|name| self.categories.add(name, 1, limits::CATEGORIES));
            extend_hashes(hashes, names.iter().copied().map(category_bits));
            return vec![f32::NAN; hashes.len()].into();
        }
        let values = match column {
            Column::Numbers(values) | Column::Dates(values) => {
                let kind = if matches!(column, Column::Dates(_)) {
                    DATE
                } else {
                    NUMBER
                };
                self.kinds[kind] += values.iter().filter(|value| !value.is_nan()).count() as u64;
                if let (None, Some(row)) = (&self.first[kind], values.iter().position(|value| !value.is_nan())) {
                    self.first[kind] = Some((place(row), "the value".into()));
                }
                extend_hashes(hashes, values.iter().copied().map(number_bits));
                Cow::Borrowed(&values[..])
            }
            Column::Texts(cells) => {
                let readings: Vec<Reading> = cells.iter().map(|&cell| text::read(cell)).collect();
                for (row, (reading, cell)) in readings.iter().zip(cells).enumerate() {
                    self.see_text(*reading, || (place(row), quote(cell.unwrap_or_default())));
                }
                let bits = |reading: &Reading| match reading {
                    Reading::Word(word) => category_bits(Some(word)),
                    other => number_bits(other.number()),
                };
                extend_hashes(hashes, readings.iter().map(bits));
                readings.into_iter().map(Reading::number).collect()
            }
        };
        self.see_numbers(&values);
        values
    }

    fn see_text(&mut self, reading: Reading, example: impl FnOnce() -> (String, String)) {
        let kind = match reading {
            Reading::Missing => return,
            Reading::Number(_) => NUMBER,
            Reading::Boolean(_) => BOOLEAN,
            Reading::Date(_) => DATE,
            Reading::Word(word) => {
                self.categories.add(word, 1, limits::CATEGORIES);
                WORD
            }
        };
        self.kinds[kind] += 1;
        self.first[kind].get_or_insert_with(example);
    }

    pub fn merge(&mut self, other: Self) {
        for (kind, first) in other.first.into_iter().enumerate() {
            self.kinds[kind] += other.kinds[kind];
            self.first[kind] = self.first[kind].take().or(first);
        }
        self.see_numbers(&other.distinct);
        self.categories.merge(other.categories, limits::CATEGORIES);
    }

    /// Whether some cells were read as values, so that their spelling is not among the categories.
    pub fn has_values(&self) -> bool {
        self.kinds[..WORD].iter().any(|&cells| cells > 0)
    }

    pub fn values(&self) -> Values {
        match self.kinds[DATE] > self.kinds[NUMBER] {
            true => Values::Dates,
            false if self.distinct.iter().all(|&value| value == 0.0 || value == 1.0) => Values::Binary,
            false => Values::Numbers,
        }
    }

    /// Whether the words are amounts with a sign, such as $12 or 3.5%.
    fn has_amounts(&self) -> bool {
        let bare = |word: &&String| {
            word.replace(['$', '€', '£', '¥', '%', ',', ' '], "")
                .parse::<f64>()
                .is_ok()
        };
        let amounts = self.categories.0.keys().filter(bare).count();
        amounts > MANY && amounts * 2 > self.categories.0.len()
    }

    /// A column of numbers with a stray word is refused: reading it as categories would hide the mistake.
    pub fn column_type(&self, request: &FeatureRequest) -> Result<ColumnType, Invalid> {
        let (own, noun, strays): (_, _, &[usize]) = match self.values() {
            Values::Dates => (DATE, "date", &[WORD, BOOLEAN, NUMBER]),
            Values::Binary => (NUMBER, "number", &[WORD, DATE]),
            Values::Numbers => (NUMBER, "number", &[WORD, BOOLEAN, DATE]),
        };
        let fitting = self.kinds.iter().sum::<u64>() - strays.iter().map(|&kind| self.kinds[kind]).sum::<u64>();
        let mostly = 2 * self.kinds[own] >= self.kinds.iter().sum()
            || (self.distinct.len() > MANY && self.categories.0.len() <= 3);
        let meant_numbers = request.declared.is_some() || request.boundaries.is_some() || mostly || self.has_amounts();
        match (
            request.declared,
            strays.iter().find_map(|&kind| self.first[kind].as_ref()),
        ) {
            (Some(ColumnType::Category), _) => Ok(ColumnType::Category),
            (_, None) => Ok(ColumnType::Number),
            (_, Some((place, cell))) if meant_numbers => refuse!(
                "{place}, column {name}: {cell} is not a {noun}{}\n  correct or empty the cell, or list it in \
                 csv.nullValues; or, if these are categories, set train.input.types: {{{name}: Category}}",
                if fitting > 0 {
                    format!(", unlike {} other values there", count(fitting))
                } else {
                    String::new()
                },
                name = quote(&request.name)
            ),
            _ => Ok(ColumnType::Category),
        }
    }

    /// The most frequent categories get a bin each, and the others share the last.
    pub fn category_bins(&self, max_bins: usize) -> Binning {
        let mut names: Vec<(&String, &u64)> = self.categories.0.iter().collect();
        names.sort_by_key(|&(_, rows)| std::cmp::Reverse(rows));
        let (frequent, rare) = names.split_at(if names.len() <= max_bins {
            names.len()
        } else {
            max_bins - 1
        });
        let sorted = |names: &[(&String, &u64)]| {
            let mut names: Vec<String> = names.iter().map(|&(name, _)| name.clone()).collect();
            names.sort();
            names
        };
        Binning::Category {
            categories: sorted(frequent),
            rare: sorted(rare),
        }
    }
}
