//! Which column is the outcome.

use std::cmp::Reverse;

use super::names::{AFTER_TREATMENT, BEFORE_TREATMENT, LIKELY_OUTCOMES, OUTCOMES, has_word, is_listed};
use super::{RoleGuess, SampledColumn};

const YEAR_DIGITS: usize = 4;
/// An outcome in words has at most this many.
const MAX_OUTCOME_WORDS: usize = 5;

fn could_be_outcome(column: &SampledColumn) -> bool {
    match column.numbers {
        Some(_) => column.values.len() > 1,
        None => (2..=MAX_OUTCOME_WORDS).contains(&column.values.len()),
    }
}

pub(super) fn is_named_as_outcome(column: &SampledColumn) -> bool {
    let name = &column.name;
    let is_named = has_word(name, &["outcome"]) || is_listed(name, OUTCOMES) || is_listed(name, LIKELY_OUTCOMES);
    is_named && could_be_outcome(column) && !has_word(name, BEFORE_TREATMENT)
}

/// A name without the year that ends it, and that year.
fn stem_and_year(name: &str) -> Option<(&str, u32)> {
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let year = &name[stem.len()..];
    (year.len() == YEAR_DIGITS).then_some((stem, year.parse().ok()?))
}

/// Whether a column measures in a later year what some other does, and none does so later.
fn is_latest_year(column: &SampledColumn, all: &[&SampledColumn]) -> bool {
    let Some((stem, year)) = stem_and_year(&column.name) else {
        return false;
    };
    let siblings = all.iter().filter_map(|other| stem_and_year(&other.name));
    let years: Vec<u32> = siblings
        .filter(|(other, _)| *other == stem)
        .map(|(_, year)| year)
        .collect();
    years.len() > 1 && years.iter().max() == Some(&year)
}

fn only<'a>(columns: &[&'a SampledColumn], fits: impl Fn(&SampledColumn) -> bool) -> Option<&'a SampledColumn> {
    let mut fitting = columns.iter().filter(|column| fits(column));
    fitting.next().copied().filter(|_| fitting.next().is_none())
}

/// The outcome, by its place among the columns `after` the treatment.
fn placed<'a>(columns: &[&'a SampledColumn], after: &[&'a SampledColumn]) -> Option<&'a SampledColumn> {
    let (&first, &last) = after.first().zip(after.last())?;
    // Files often end in all their outcomes, with the main one first.
    if after.iter().all(|column| is_named_as_outcome(column)) {
        return Some(first);
    }
    match only(columns, is_named_as_outcome) {
        Some(named) => [first, last].into_iter().find(|column| column.name == named.name),
        None => is_latest_year(first, columns).then_some(first),
    }
}

/// `columns` have no role yet, and the last `after` of them follow the treatment.
pub(super) fn find<'a>(columns: &[&'a SampledColumn], after: usize) -> RoleGuess<&'a SampledColumn> {
    // Just after an x, and before the treatment, a y is likely a coordinate.
    let before = &columns[..columns.len() - after];
    let coordinates = before
        .windows(2)
        .find(|pair| is_listed(&pair[0].name, &["x"]) && is_listed(&pair[1].name, &["y"]));
    let is_plain = |column: &SampledColumn| {
        let is_coordinate = coordinates.is_some_and(|pair| pair[1].name == column.name);
        is_named_as_outcome(column) && is_listed(&column.name, OUTCOMES) && !is_coordinate
    };
    let says_outcome = |column: &SampledColumn| is_named_as_outcome(column) && has_word(&column.name, &["outcome"]);
    let sure = only(columns, is_plain).or_else(|| only(columns, says_outcome));
    if let Some(sure) = sure.or_else(|| placed(columns, &columns[columns.len() - after..])) {
        return RoleGuess::Sure(sure);
    }

    let mut candidates = columns.to_vec();
    candidates.retain(|column| could_be_outcome(column));
    let last = columns.last().map(|column| &column.name);
    candidates.sort_by_key(|column| {
        let has_hint = has_word(&column.name, LIKELY_OUTCOMES) || has_word(&column.name, AFTER_TREATMENT);
        Reverse((
            is_named_as_outcome(column),
            has_hint,
            Some(&column.name) == last,
            column.numbers.is_some(),
        ))
    });
    RoleGuess::Open(candidates)
}
