//! What a profile gives cause to warn of: features that look like ids, and names that may not be what they seem.

use super::Profile;
use super::long_numbers::DigitLoss;
use super::names::NameCounts;
use crate::data::contract::request::ContractRequest;
use crate::data::contract::{Contract, Feature};
use crate::phrase::{list, quote};

/// Fewer rows, or fewer distinct numbers, are too few to tell an id by.
const MIN_ID_VALUES: usize = 100;
/// The share of distinct values above which a feature looks like an id: a category, a whole number with "id" in
/// its name, and any other whole number.
const ID_SHARE_OF_CATEGORY: f64 = 0.5;
const ID_SHARE_IF_NAMED: f64 = 0.2;
const ID_SHARE_OF_NUMBER: f64 = 0.99;
/// Serial numbers span at most this many times the number of rows.
const MAX_ID_RANGE_PER_ROW: f64 = 4.0;
/// Up to this many dates, such as a year's months, may well be meant as categories.
const MAX_DATE_CATEGORIES: usize = 12;

impl Profile {
    /// The features that look like ids: nearly every row has its own name, or its own number from a dense range.
    pub fn id_like<'a>(&self, contract: &'a Contract) -> Vec<&'a str> {
        let rows: u64 = self.arm_rows().iter().sum();
        let mut names = Vec::new();
        for (index, feature) in contract.features.iter().enumerate() {
            if rows >= MIN_ID_VALUES as u64 && self.is_id_like(index, feature, rows as f64) {
                names.push(feature.name.as_str());
            }
        }
        names
    }

    fn is_id_like(&self, index: usize, feature: &Feature, rows: f64) -> bool {
        if feature.is_category() {
            return self.features[index].categories.distinct() as f64 > ID_SHARE_OF_CATEGORY * rows;
        }

        let mut values: Vec<f32> = self
            .sample
            .values(index)
            .into_iter()
            .map(|counted| counted.value)
            .collect();
        if !values.iter().all(|value| value.fract() == 0.0) {
            return false;
        }
        let sampled = values.len();
        values.sort_by(f32::total_cmp);
        values.dedup();
        if values.len() < MIN_ID_VALUES {
            return false;
        }

        let distinct_share = values.len() as f64 / sampled as f64;
        let name = feature.name.to_lowercase();
        let mut words = name.split(|letter: char| !letter.is_alphanumeric());
        if words.any(|word| word == "id") {
            return distinct_share > ID_SHARE_IF_NAMED;
        }
        let range = f64::from(values[values.len() - 1] - values[0]);
        distinct_share > ID_SHARE_OF_NUMBER && range <= MAX_ID_RANGE_PER_ROW * rows
    }

    /// Warnings of arms and categories that may not be what they seem. The reader knows what resembles a date.
    pub fn doubts(&self, request: &ContractRequest, resembles_date: fn(&str) -> bool) -> Vec<String> {
        let features = || request.features.iter().zip(&self.features);

        let mut doubts = Vec::new();
        doubts.extend(look_alikes(&request.treatment, &self.arms));
        for (feature, facts) in features() {
            doubts.extend(look_alikes(&feature.name, &facts.categories));
        }
        for (feature, facts) in features() {
            doubts.extend(unread_dates(&feature.name, &facts.categories, resembles_date));
        }
        for (feature, _) in features().filter(|(_, facts)| facts.digit_loss() != DigitLoss::None) {
            doubts.push(format!(
                "Column {} has numbers that differ only past the 7 digits that a feature keeps. If they are codes, \
                 declare it a Category; if not, derive it with its lowest value subtracted.",
                quote(&feature.name)
            ));
        }
        if let Some(reused) = &request.reused {
            for (feature, facts) in reused.features.iter().zip(&self.features) {
                doubts.extend(unseen_categories(feature, &facts.categories));
            }
        }
        doubts
    }
}

fn look_alikes(column: &str, counts: &NameCounts) -> Option<String> {
    let [first, second] = counts.look_alike()?.map(quote);
    Some(format!(
        "Column {} has both {first} and {second}, which were taken as different values.",
        quote(column)
    ))
}

fn unread_dates(column: &str, counts: &NameCounts, resembles_date: fn(&str) -> bool) -> Option<String> {
    if counts.distinct() <= MAX_DATE_CATEGORIES || !counts.names().all(|name| resembles_date(name)) {
        return None;
    }
    Some(format!(
        "Column {} was taken as categories, though values such as {} look like dates. Write dates as 2024-01-31, and zones as +01:00.",
        quote(column),
        quote(counts.names().next()?)
    ))
}

fn unseen_categories(reused: &Feature, counts: &NameCounts) -> Option<String> {
    let known = reused.categories()?;
    let is_unseen = |name: &&String| known.position(name).is_none();
    let unseen = list(counts.names().filter(is_unseen).map(|name| quote(name)));
    if unseen.is_empty() {
        return None;
    }
    Some(format!(
        "The reused contract lacks these categories of {}, so they were treated as missing: {unseen}.",
        quote(&reused.name)
    ))
}
