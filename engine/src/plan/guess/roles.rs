//! Which column is the id, which the treatment and which the outcome, judged by their names and values.

use std::cmp::Reverse;

use policyjob_learn::{Invalid, refuse};

use super::SampledColumn;
use super::names::{CONTROLS, OUTCOMES, TREATMENTS, is_listed, likeness, words};

/// How many distinct values a column has if it looks like a treatment.
const MIN_ARMS: usize = 2;
const MAX_ARMS: usize = 20;

const ID_WORDS: [&str; 3] = ["id", "uuid", "key"];
/// A column that is named like an id is one only if, on average, fewer rows than this share a value.
const MAX_ROWS_PER_ID: u64 = 20;

/// A column of words with no more distinct values than this is a feature, however few the rows.
const FEW_CATEGORIES: u64 = 100;

/// Why a column should not be a feature.
#[derive(Clone, Copy)]
pub(crate) enum FeatureDoubt {
    AnotherOutcome,
    NearlyUnique,
}

pub(crate) struct FeatureGuess<'a> {
    pub name: &'a str,
    pub(crate) doubt: Option<FeatureDoubt>,
}

pub(crate) struct ColumnRoles<'a> {
    pub id: Option<&'a SampledColumn>,
    pub treatment: &'a SampledColumn,
    pub control: &'a str,
    pub outcome: &'a SampledColumn,
    /// All other columns.
    pub features: Vec<FeatureGuess<'a>>,
}

impl<'a> ColumnRoles<'a> {
    pub fn guess(columns: &'a [SampledColumn], rows: u64) -> Result<Self, Invalid> {
        // The indices of the columns that have no role yet.
        let mut free: Vec<usize> = (0..columns.len()).collect();

        let id = find_id(columns, rows);
        free.retain(|&index| Some(index) != id);

        let Some(treatment) = find_treatment(columns, &free) else {
            refuse!("no column has {MIN_ARMS} to {MAX_ARMS} distinct values, so none looks like a treatment")
        };
        free.retain(|&index| index != treatment);

        let Some(outcome) = find_outcome(columns, &free, treatment) else {
            refuse!("no other column holds numbers or true and false, so none looks like an outcome")
        };
        free.retain(|&index| index != outcome);

        let features = free.into_iter().map(|index| FeatureGuess {
            name: &columns[index].name,
            doubt: feature_doubt(&columns[index], rows),
        });
        Ok(Self {
            id: id.map(|index| &columns[index]),
            treatment: &columns[treatment],
            control: control(&columns[treatment]),
            outcome: &columns[outcome],
            features: features.collect(),
        })
    }
}

fn looks_like_id(column: &SampledColumn, rows: u64) -> bool {
    let distinct_values = column.values.len() as u64;
    let is_never_missing = column.values.values().sum::<u64>() == rows;

    let has_fractions = column.numeric && column.values.keys().any(|value| value.contains('.'));
    let is_unique = distinct_values == rows && !has_fractions;

    let has_id_name = words(&column.name).any(|word| ID_WORDS.contains(&word.as_str())) || column.name.ends_with("Id");
    let is_varied = distinct_values > rows / MAX_ROWS_PER_ID;

    is_never_missing && (is_unique || (has_id_name && is_varied))
}

/// Of the columns that look like an id, the first with "id" in its name, or else the first.
fn find_id(columns: &[SampledColumn], rows: u64) -> Option<usize> {
    let mut candidates = (0..columns.len()).filter(|&index| looks_like_id(&columns[index], rows));
    let named = candidates
        .clone()
        .find(|&index| words(&columns[index].name).any(|word| word == "id"));
    named.or_else(|| candidates.next())
}

/// How much a column looks like the treatment. An earlier field outweighs all later ones.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TreatmentRank {
    /// How many of two signs it shows: a treatment's name, and a value that is named like a control.
    signs: usize,
    control_likeness: usize,
    unlike_an_outcome: bool,
    earliness: Reverse<usize>,
}

impl TreatmentRank {
    fn of(column: &SampledColumn, index: usize) -> Self {
        let has_treatment_name = likeness(&column.name, TREATMENTS) > 0;
        let control_likeness = match named_control(column) {
            // Among numbers, a 0 or a false is no sign by itself.
            Some(control) if has_treatment_name || !column.numeric => likeness(control, CONTROLS),
            _ => 0,
        };
        Self {
            signs: usize::from(has_treatment_name) + usize::from(control_likeness > 0),
            control_likeness,
            unlike_an_outcome: likeness(&column.name, OUTCOMES) == 0,
            earliness: Reverse(index),
        }
    }
}

fn find_treatment(columns: &[SampledColumn], free: &[usize]) -> Option<usize> {
    free.iter()
        .copied()
        .filter(|&index| (MIN_ARMS..=MAX_ARMS).contains(&columns[index].values.len()))
        .max_by_key(|&index| TreatmentRank::of(&columns[index], index))
}

/// The value that is most like a control's name, and the first of them if several are.
fn named_control(column: &SampledColumn) -> Option<&str> {
    let values = column.values.keys().map(String::as_str);
    values
        .filter(|value| likeness(value, CONTROLS) > 0)
        .min_by_key(|value| Reverse(likeness(value, CONTROLS)))
}

/// The arm that is named like a control, or else the largest.
fn control(treatment: &SampledColumn) -> &str {
    if let Some(arm) = named_control(treatment) {
        return arm;
    }
    let largest = treatment.values.iter().max_by_key(|(_, rows)| **rows);
    largest.map_or("", |(arm, _)| arm)
}

fn could_be_outcome(column: &SampledColumn) -> bool {
    column.numeric && column.values.len() > 1
}

/// How much a column looks like the outcome. An earlier field outweighs all later ones.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct OutcomeRank {
    likeness: usize,
    beside_treatment: bool,
    lateness: usize,
}

/// The first column after the treatment that has just an outcome's name, or else the one of the highest rank.
fn find_outcome(columns: &[SampledColumn], free: &[usize], treatment: usize) -> Option<usize> {
    let candidates = free.iter().copied().filter(|&index| could_be_outcome(&columns[index]));
    let named = candidates
        .clone()
        .find(|&index| index > treatment && is_listed(&columns[index].name, OUTCOMES));
    if named.is_some() {
        return named;
    }

    candidates.max_by_key(|&index| OutcomeRank {
        likeness: likeness(&columns[index].name, OUTCOMES),
        beside_treatment: index.abs_diff(treatment) == 1,
        lateness: index,
    })
}

fn feature_doubt(column: &SampledColumn, rows: u64) -> Option<FeatureDoubt> {
    let has_many_categories = !column.numeric && column.values.len() as u64 > (rows / 2).max(FEW_CATEGORIES);
    if could_be_outcome(column) && is_listed(&column.name, OUTCOMES) {
        Some(FeatureDoubt::AnotherOutcome)
    } else if looks_like_id(column, rows) || has_many_categories {
        Some(FeatureDoubt::NearlyUnique)
    } else {
        None
    }
}
