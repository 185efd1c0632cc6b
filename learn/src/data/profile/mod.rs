//! What one pass over the rows learns about them, in a form that merges in any order, and the contract that follows.

mod facts;
pub mod sample;

use serde::{Deserialize, Serialize};

use self::facts::{FeatureFacts, NameCounts};
use self::sample::Sample;
use super::contract::request::{ColumnType, ContractRequest};
use super::contract::{Binning, Contract, Feature};
use super::table::Rows;
use super::{arms, boundaries};
use crate::numeric::fixed_point::Magnitudes;
use crate::phrase::{count, list, quote, suggestion};
use crate::{Invalid, limits, refuse};

/// The facts about some of an experiment's rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    /// Rows that had no arm or no outcome.
    pub skipped: u64,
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
    pub fn add(&mut self, request: &ContractRequest, rows: &Rows, place: &dyn Fn(usize) -> String) {
        rows.arms.iter().for_each(|arm| self.arms.add(arm, 1, limits::ARMS));
        rows.outcomes.iter().for_each(|&outcome| self.outcomes.add(outcome));
        let mut hashes = rows.start_hashes();
        let mut columns = Vec::new();
        for ((facts, column), feature) in self.features.iter_mut().zip(&rows.features).zip(&request.features) {
            columns.push(facts.add(
                column,
                feature.declared == Some(ColumnType::Category),
                &mut hashes,
                place,
            ));
        }
        for (row, hash) in hashes.into_iter().enumerate() {
            self.sample.add(hash, 1, columns.iter().map(|column| column[row] + 0.0));
        }
    }

    /// Must follow the last [`Self::add`], unless a merge does.
    pub fn settle(&mut self) {
        self.sample.settle();
    }

    pub fn merge(&mut self, other: Self) {
        self.skipped += other.skipped;
        self.arms.merge(other.arms, limits::ARMS);
        self.outcomes.merge(&other.outcomes);
        self.features
            .iter_mut()
            .zip(other.features)
            .for_each(|(facts, other)| facts.merge(other));
        self.sample.merge(other.sample);
    }

    pub fn conclude(&self, request: &ContractRequest) -> Result<Conclusion, Invalid> {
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
                    if facts.has_values() {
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
                    Binning::Number {
                        boundaries,
                        values: facts.values(),
                    }
                }
            };
            features.push(Feature {
                name: feature.name.clone(),
                binning,
            });
        }
        if !declare.is_empty() {
            return Ok(Conclusion::Declare(declare));
        }
        let (id, treatment, outcome) = (request.id.clone(), request.treatment.clone(), request.outcome.clone());
        let own = Contract {
            features,
            derive: request.derive.clone(),
            id,
            treatment,
            arms,
            control,
            outcome,
        };
        Ok(Conclusion::Contract(match &request.reused {
            Some(earlier) => super::contract::reuse::fit(earlier, own)?,
            None => own,
        }))
    }

    fn arms(&self, request: &ContractRequest) -> Result<(Vec<String>, arms::ArmId), Invalid> {
        let column = quote(&request.treatment);
        self.arms.check(
            "train.treatment.column",
            &request.treatment,
            limits::ARMS,
            "name the column that holds each row's arm",
        )?;
        let names: Vec<String> = self.arms.0.keys().cloned().collect();
        let found = list(
            self.arms
                .0
                .iter()
                .map(|(arm, &rows)| format!("{} ({} rows)", quote(arm), count(rows))),
        );
        match names.len() {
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
            None if self.skipped > 0 && super::text::NULLS.contains(&request.control.as_str()) => refuse!(
                "train.treatment.control: {} is read as a missing value; set train.input.csv.nullValues to a list without it",
                quote(&request.control)
            ),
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
            let range = values
                .last()
                .zip(values.first())
                .map_or(0.0, |(high, low)| f64::from(high - low));
            let named_so = name
                .split(|letter: char| !letter.is_alphanumeric())
                .any(|word| word == "id");
            let distinct = values.len() as f64 / sampled;
            values.len() >= 100
                && if named_so {
                    distinct > 0.2
                } else {
                    distinct > 0.99 && range <= 4.0 * rows
                }
        };
        let features = contract
            .features
            .iter()
            .enumerate()
            .filter(|&(index, feature)| rows >= 100.0 && id_like(index, feature));
        features.map(|(_, feature)| feature.name.as_str()).collect()
    }

    /// Warnings of arms and categories that may not be what they seem.
    pub fn doubts(&self, request: &ContractRequest) -> Vec<String> {
        let features = request
            .features
            .iter()
            .zip(&self.features)
            .map(|(feature, facts)| (&feature.name, &facts.categories));
        let alike = [(&request.treatment, &self.arms)]
            .into_iter()
            .chain(features)
            .filter_map(|(column, names)| {
                let [first, second] = names.look_alike()?.map(quote);
                Some(format!(
                    "Column {} has both {first} and {second}, which were taken as different values.",
                    quote(column)
                ))
            });
        let known = request
            .reused
            .iter()
            .flat_map(|earlier| &earlier.features)
            .zip(&self.features);
        let unseen = known.filter_map(|(feature, facts)| {
            let known = feature.categories()?;
            let new = facts
                .categories
                .0
                .keys()
                .filter(|name| known.iter().all(|known| known.binary_search(name).is_err()));
            let new = Some(list(new.map(|name| quote(name)))).filter(|new| !new.is_empty())?;
            Some(format!(
                "The reused contract lacks these categories of {}, so they were treated as missing: {new}.",
                quote(&feature.name)
            ))
        });
        let dated = request.features.iter().zip(&self.features).filter_map(|(feature, facts)| {
            let names = &facts.categories.0;
            let example = names.keys().next().filter(|_| names.len() > 12 && names.keys().all(|name| super::date::resembles(name)))?;
            Some(format!(
                "Column {} was taken as categories, though values such as {} look like dates. Write dates as 2024-01-31.",
                quote(&feature.name),
                quote(example)
            ))
        });
        alike.chain(dated).chain(unseen).collect()
    }

    /// Rows of each arm, in name order.
    pub fn arm_rows(&self) -> Vec<u64> {
        self.arms.0.values().copied().collect()
    }

    pub fn outcomes(&self) -> &Magnitudes {
        &self.outcomes
    }
}
