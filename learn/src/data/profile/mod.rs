//! What one pass over the rows learns about them, in a form that merges in any order, and the contract that follows.

mod doubts;
mod facts;
mod long_numbers;
mod names;
pub mod sample;

use serde::{Deserialize, Serialize};

use self::facts::{FeatureFacts, RowPlace};
use self::names::NameCounts;
use self::sample::Sample;
use super::arms::{self, ArmId};
use super::boundaries;
use super::contract::request::{ColumnType, ContractRequest, FeatureRequest};
use super::contract::{Binning, Contract, Feature, reuse};
use super::table::{Column, Rows};
use crate::numeric::fixed_point::Magnitudes;
use crate::phrase::{count, list, quote, suggestion};
use crate::{Invalid, limits, refuse};

/// The facts about some of an experiment's rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    /// Rows that had no arm or no outcome.
    pub skipped: u64,
    /// Whether the control is named as the reader spells a missing value, which would explain that no row has it.
    pub control_reads_as_missing: bool,
    /// A hash of the arms, outcomes, weights and propensities, by which the same rows are known again in any order.
    pub fingerprint: u64,
    arms: NameCounts,
    outcomes: Magnitudes,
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
        Self {
            skipped: 0,
            control_reads_as_missing: false,
            fingerprint: 0,
            arms: NameCounts::default(),
            outcomes: Magnitudes::default(),
            features: vec![FeatureFacts::default(); features],
            sample: Sample::new(features),
        }
    }

    /// Takes in a batch. `place` names the file and line of a row.
    pub fn add(&mut self, request: &ContractRequest, rows: &Rows, place: RowPlace) {
        for arm in &rows.arms {
            self.arms.add(arm, 1, limits::ARMS);
        }
        for &outcome in &rows.outcomes {
            self.outcomes.add(outcome);
        }

        let mut hashes = rows.start_hashes();
        self.fingerprint = hashes.iter().copied().fold(self.fingerprint, u64::wrapping_add);
        let mut columns = Vec::new();
        for ((facts, column), feature) in self.features.iter_mut().zip(&rows.features).zip(&request.features) {
            columns.push(facts.add(feature, column, &mut hashes, place));
        }
        for (row, hash) in hashes.into_iter().enumerate() {
            // Adding zero turns −0 into 0.
            self.sample.add(hash, 1, columns.iter().map(|column| column[row] + 0.0));
        }
    }

    /// Takes in a batch's numbers that an `f32` cannot tell apart. `exact` gives a feature's bits that do.
    pub fn add_long_numbers<E>(&mut self, rows: &Rows, exact: impl Fn(usize) -> Result<Vec<u64>, E>) -> Result<(), E> {
        for (feature, (facts, column)) in self.features.iter_mut().zip(&rows.features).enumerate() {
            let value = |row: usize| match column {
                Column::Numbers(values) => values[row],
                Column::Parsed(cells) => cells[row].value.number(),
                Column::Dates(_) | Column::Categories(_) => f32::NAN,
            };
            let has_bins_to_spare = facts.distinct.len() <= limits::BINS;
            let has_long = facts.distinct.iter().any(|&value| long_numbers::is_long(value));
            if has_bins_to_spare && has_long && !facts.long_numbers.is_full() {
                for (row, exact) in exact(feature)?.into_iter().enumerate() {
                    if long_numbers::is_long(value(row)) {
                        facts.long_numbers.add(exact, value(row));
                    }
                }
            }
        }
        Ok(())
    }

    /// Must follow the last [`Self::add`], unless a merge does.
    pub fn settle(&mut self) {
        self.sample.settle();
    }

    pub fn merge(&mut self, other: Self) {
        self.skipped = self.skipped.saturating_add(other.skipped);
        self.fingerprint = self.fingerprint.wrapping_add(other.fingerprint);
        self.control_reads_as_missing |= other.control_reads_as_missing;
        self.arms.merge(other.arms, limits::ARMS);
        self.outcomes.merge(&other.outcomes);
        for (facts, other) in self.features.iter_mut().zip(other.features) {
            facts.merge(other);
        }
        self.sample.merge(other.sample);
    }

    pub fn conclude(&self, request: &ContractRequest) -> Result<Conclusion, Invalid> {
        let (arms, control) = self.arms_and_control(request)?;

        let section = request.section;
        let mut features = Vec::new();
        let mut to_declare = Vec::new();
        for (index, (facts, feature)) in self.features.iter().zip(&request.features).enumerate() {
            let binning = match facts.column_type(feature, section)? {
                ColumnType::Category => {
                    let field = format!("{section}.features");
                    facts
                        .categories
                        .check(&field, &feature.name, limits::CATEGORIES, section.leave_out())?;
                    if facts.has_values() {
                        to_declare.push(index as u16);
                    }
                    facts.category_bins(request.max_bins)
                }
                ColumnType::Number => self.number_bins(index, feature, request),
            };
            features.push(Feature {
                name: feature.name.clone(),
                binning,
            });
        }
        if !to_declare.is_empty() {
            return Ok(Conclusion::Declare(to_declare));
        }

        let contract = Contract {
            features,
            derive: request.derive.clone(),
            id: request.id.clone(),
            treatment: request.treatment.clone(),
            arms,
            control,
            outcome: request.outcome.clone(),
        };
        Ok(Conclusion::Contract(match &request.reused {
            Some(earlier) => reuse::fit(earlier, contract)?,
            None => contract,
        }))
    }

    fn number_bins(&self, index: usize, feature: &FeatureRequest, request: &ContractRequest) -> Binning {
        let facts = &self.features[index];
        let boundaries = match &feature.boundaries {
            Some(given) => boundaries::tidy(given.iter().copied()),
            None if facts.distinct.len() <= request.max_bins => boundaries::one_each(&facts.distinct),
            None => boundaries::quantiles(self.sample.values(index), request.max_bins, request.spacing),
        };
        Binning::Number {
            boundaries,
            values: facts.values(),
        }
    }

    fn arms_and_control(&self, request: &ContractRequest) -> Result<(Vec<String>, ArmId), Invalid> {
        let section = request.section;
        let column = quote(&request.treatment);
        self.arms.check(
            &format!("{section}.treatment.column"),
            &request.treatment,
            limits::ARMS,
            "name the column that holds each row's arm",
        )?;

        let names: Vec<String> = self.arms.names().cloned().collect();
        let describe = |(arm, &rows): (&String, &u64)| format!("{} ({} rows)", quote(arm), count(rows));
        let found = list(self.arms.rows.iter().map(describe));
        match names.len() {
            0 => refuse!(
                "{section}.input: none of the {} rows has both an arm in {column} and an outcome in {}",
                count(self.skipped),
                quote(&request.outcome)
            ),
            1 => refuse!(
                "{section}.treatment.column: column {column} has only one arm, {found}\n  \
                 a policy needs a control and at least one treatment"
            ),
            _ => {}
        }

        match arms::find(&format!("{section}.treatment.control"), &request.control, &names)? {
            Some(control) => Ok((names, control)),
            None if self.skipped > 0 && self.control_reads_as_missing => refuse!(
                "{section}.treatment.control: {} is read as a missing value; \
                 set {section}.input.csv.nullValues to a list without it",
                quote(&request.control)
            ),
            None => refuse!(
                "{section}.treatment.control: no row of column {column} is {}\n  found: {found}{}",
                quote(&request.control),
                suggestion(&request.control, names.iter().map(String::as_str))
            ),
        }
    }

    pub fn arm_names(&self) -> impl Iterator<Item = &String> {
        self.arms.names()
    }

    pub fn rows_of(&self, arm: &str) -> u64 {
        self.arms.rows.get(arm).copied().unwrap_or(0)
    }

    /// Rows of each arm, in name order.
    pub fn arm_rows(&self) -> Vec<u64> {
        self.arms.rows.values().copied().collect()
    }

    pub fn outcomes(&self) -> &Magnitudes {
        &self.outcomes
    }
}
