//! What one pass over the rows learns about them, in a form that merges in any order, and the contract that follows.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::contract::{Binning, Contract, Feature};
use crate::phrase::{count, list, quote, suggestion};
use crate::sample::Sample;
use crate::scale::Sizes;
use crate::table::{Column, Rows, category_bits, extend_hashes, number_bits};
use crate::text::{self, Reading};
use crate::{Invalid, arms, boundaries, limits, refuse};

/// How a feature's values are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ColumnType {
    Number,
    Category,
}

/// What the job says about one feature.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FeatureRequest {
    pub name: String,
    pub declared: Option<ColumnType>,
    pub boundaries: Option<Vec<f32>>,
}

/// What the job says about the contract. Features are in name order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub features: Vec<FeatureRequest>,
    pub derive: BTreeMap<String, String>,
    pub id: Option<String>,
    pub treatment: String,
    pub control: String,
    pub outcome: String,
    pub max_bins: usize,
}

/// Rows by name. It stops taking new names one past its limit, which is enough to refuse the job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Tally(BTreeMap<String, u64>);

impl Tally {
    fn add(&mut self, name: &str, rows: u64, limit: usize) {
        if let Some(seen) = self.0.get_mut(name) {
            *seen += rows;
        } else if self.0.len() <= limit {
            self.0.insert(crate::phrase::shorten(name, limits::NAME_BYTES), rows);
        }
    }

    fn merge(&mut self, other: Self, limit: usize) {
        other.0.into_iter().for_each(|(name, rows)| self.add(&name, rows, limit));
    }

    fn check(&self, field: &str, column: &str, limit: usize, advice: &str) -> Result<(), Invalid> {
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct FeatureFacts {
    numbers: u64,
    booleans: u64,
    words: u64,
    /// The place and text of the first word and the first boolean, for messages only.
    first_word: Option<(String, String)>,
    first_boolean: Option<(String, String)>,
    /// Distinct numbers in rising order, until there are more than any feature has bins.
    distinct: Vec<f32>,
    categories: Tally,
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
    fn add(
        &mut self,
        column: &Column,
        category: bool,
        hashes: &mut [u64],
        place: &dyn Fn(usize) -> String,
    ) -> Vec<f32> {
        if category && let Some(names) = column.categories() {
            let names: Vec<_> = names.collect();
            names.iter().flatten().for_each(|name| self.categories.add(name, 1, limits::CATEGORIES));
            extend_hashes(hashes, names.into_iter().map(category_bits));
            return vec![f32::NAN; hashes.len()];
        }
        let values = match column {
            Column::Numbers(values) => {
                self.numbers += values.iter().filter(|value| !value.is_nan()).count() as u64;
                extend_hashes(hashes, values.iter().copied().map(number_bits));
                values.clone()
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
        match reading {
            Reading::Missing => {}
            Reading::Number(_) => self.numbers += 1,
            Reading::Boolean(_) => {
                self.booleans += 1;
                self.first_boolean.get_or_insert_with(example);
            }
            Reading::Word(word) => {
                self.words += 1;
                self.first_word.get_or_insert_with(example);
                self.categories.add(word, 1, limits::CATEGORIES);
            }
        }
    }

    fn merge(&mut self, other: Self) {
        self.numbers += other.numbers;
        self.booleans += other.booleans;
        self.words += other.words;
        self.first_word = self.first_word.take().or(other.first_word);
        self.first_boolean = self.first_boolean.take().or(other.first_boolean);
        self.see_numbers(&other.distinct);
        self.categories.merge(other.categories, limits::CATEGORIES);
    }

    fn is_binary(&self) -> bool {
        self.distinct.iter().all(|&value| value == 0.0 || value == 1.0)
    }

    /// A column of mostly numbers with a stray word is refused: reading it as categories would hide the mistake.
    fn column_type(&self, request: &FeatureRequest) -> Result<ColumnType, Invalid> {
        let stray = self.first_word.as_ref().or(self.first_boolean.as_ref().filter(|_| !self.is_binary()));
        let meant_numbers = request.declared.is_some() || request.boundaries.is_some();
        match (request.declared, stray) {
            (Some(ColumnType::Category), _) => Ok(ColumnType::Category),
            (_, None) => Ok(ColumnType::Number),
            (_, Some((place, cell))) if meant_numbers || self.numbers >= self.words + self.booleans => refuse!(
                "{place}, column {name}: {cell} is not a number, unlike {} other values there\n  \
                 correct or empty the cell; or, if these are categories, set train.input.types: {{{name}: Category}}",
                count(self.numbers),
                name = quote(&request.name)
            ),
            _ => Ok(ColumnType::Category),
        }
    }

    /// The most frequent categories get a bin each, and the others share the last.
    fn category_bins(&self, max_bins: usize) -> Binning {
        let mut names: Vec<(&String, &u64)> = self.categories.0.iter().collect();
        names.sort_by_key(|&(_, rows)| std::cmp::Reverse(rows));
        let (frequent, rare) = names.split_at(if names.len() <= max_bins { names.len() } else { max_bins - 1 });
        let sorted = |names: &[(&String, &u64)]| {
            let mut names: Vec<String> = names.iter().map(|&(name, _)| name.clone()).collect();
            names.sort();
            names
        };
        Binning::Category { categories: sorted(frequent), rare: sorted(rare) }
    }
}

/// The facts about some of an experiment's rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    /// Rows that had no arm or no outcome.
    pub skipped: u64,
    arms: Tally,
    outcomes: Sizes,
    features: Vec<FeatureFacts>,
    sample: Sample,
}

/// What a complete profile leads to.
#[derive(Clone, Debug)]
pub enum Conclusion {
    Contract(Contract),
    /// These features are categories, some of which look like numbers. Profile again with them declared.
    Declare(Vec<u16>),
}

impl Profile {
    pub fn new(features: usize) -> Self {
        let (arms, outcomes) = Default::default();
        Self {
            skipped: 0,
            arms,
            outcomes,
            features: vec![FeatureFacts::default(); features],
            sample: Sample::new(features),
        }
    }

    /// Takes in a batch. `place` names the file and line of a row.
    pub fn add(&mut self, request: &Request, rows: &Rows, place: &dyn Fn(usize) -> String) {
        rows.arms.iter().for_each(|arm| self.arms.add(arm, 1, limits::ARMS));
        rows.outcomes.iter().for_each(|&outcome| self.outcomes.add(outcome));
        let mut hashes = rows.start_hashes();
        let mut columns = Vec::new();
        for ((facts, column), feature) in self.features.iter_mut().zip(&rows.features).zip(&request.features) {
            columns.push(facts.add(column, feature.declared == Some(ColumnType::Category), &mut hashes, place));
        }
        for (row, hash) in hashes.into_iter().enumerate() {
            self.sample.add(hash, 1, || columns.iter().map(|column| column[row] + 0.0).collect());
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.skipped += other.skipped;
        self.arms.merge(other.arms, limits::ARMS);
        self.outcomes.merge(&other.outcomes);
        self.features.iter_mut().zip(other.features).for_each(|(facts, other)| facts.merge(other));
        self.sample.merge(other.sample);
    }

    pub fn conclude(&self, request: &Request) -> Result<Conclusion, Invalid> {
        let (arms, control) = self.arms(request)?;
        let (mut features, mut declare) = (Vec::new(), Vec::new());
        for (index, (facts, feature)) in self.features.iter().zip(&request.features).enumerate() {
            let binning = match facts.column_type(feature)? {
                ColumnType::Category => {
                    facts.categories.check(
                        "train.features",
                        &feature.name,
                        limits::CATEGORIES,
                        "leave it out with train.exclude",
                    )?;
                    if facts.numbers + facts.booleans > 0 {
                        declare.push(index as u16);
                    }
                    facts.category_bins(request.max_bins)
                }
                ColumnType::Number => {
                    let boundaries = match &feature.boundaries {
                        Some(given) => boundaries::tidy(given.iter().copied()),
                        None if facts.distinct.len() <= request.max_bins => boundaries::one_each(&facts.distinct),
                        None => boundaries::quantiles(self.sample.values(index), request.max_bins),
                    };
                    Binning::Number { boundaries, binary: facts.is_binary() }
                }
            };
            features.push(Feature { name: feature.name.clone(), binning });
        }
        if !declare.is_empty() {
            return Ok(Conclusion::Declare(declare));
        }
        let (id, treatment, outcome) = (request.id.clone(), request.treatment.clone(), request.outcome.clone());
        Ok(Conclusion::Contract(Contract {
            features,
            derive: request.derive.clone(),
            id,
            treatment,
            arms,
            control,
            outcome,
        }))
    }

    fn arms(&self, request: &Request) -> Result<(Vec<String>, arms::ArmId), Invalid> {
        let column = quote(&request.treatment);
        self.arms.check(
            "train.treatment.column",
            &request.treatment,
            limits::ARMS,
            "name the column that holds each row's arm",
        )?;
        let names: Vec<String> = self.arms.0.keys().cloned().collect();
        let found = list(self.arms.0.iter().map(|(arm, &rows)| format!("{} ({} rows)", quote(arm), count(rows))));
        match names.len() {
            0 if self.skipped == 0 => refuse!("train.input: the input is empty: it has no rows"),
            0 => refuse!(
                "train.input: none of the {} rows has both an arm in {column} and an outcome in {}",
                count(self.skipped),
                quote(&request.outcome)
            ),
            1 => refuse!(
                "train.treatment.column: column {column} has only one arm, {found}\n  \
                 a policy needs a control and at least one treatment"
            ),
            _ => {}
        }
        match arms::find("train.treatment.control", &request.control, &names)? {
            Some(control) => Ok((names, control)),
            None => refuse!(
                "train.treatment.control: no row of column {column} is {}\n  found: {found}{}",
                quote(&request.control),
                suggestion(&request.control, names.iter().map(String::as_str))
            ),
        }
    }

    /// The features that look like ids: nearly every row has its own name, or its own number from a dense range.
    pub fn id_like<'a>(&self, contract: &'a Contract) -> Vec<&'a str> {
        let rows = self.arm_rows().iter().sum::<u64>() as f64;
        let id_like = |index: usize, feature: &Feature| {
            if feature.is_category() {
                return self.features[index].categories.0.len() as f64 > 0.5 * rows;
            }
            let mut values: Vec<f32> = self.sample.values(index).into_iter().map(|(value, _)| value).collect();
            if !values.iter().all(|value| value.fract() == 0.0) {
                return false;
            }
            let (sampled, name) = (values.len() as f64, feature.name.to_lowercase());
            values.sort_by(f32::total_cmp);
            values.dedup();
            let range = values.last().zip(values.first()).map_or(0.0, |(high, low)| f64::from(high - low));
            let named_so = name.split(|letter: char| !letter.is_alphanumeric()).any(|word| word == "id");
            let distinct = values.len() as f64 / sampled;
            values.len() >= 100 && if named_so { distinct > 0.2 } else { distinct > 0.99 && range <= 4.0 * rows }
        };
        let features =
            contract.features.iter().enumerate().filter(|&(index, feature)| rows >= 100.0 && id_like(index, feature));
        features.map(|(_, feature)| feature.name.as_str()).collect()
    }

    /// Rows of each arm, in name order.
    pub fn arm_rows(&self) -> Vec<u64> {
        self.arms.0.values().copied().collect()
    }

    pub fn outcomes(&self) -> &Sizes {
        &self.outcomes
    }
}
