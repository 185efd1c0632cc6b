//! Matching the columns that a job names to those that its files have.

use std::collections::BTreeSet;

use globset::GlobBuilder;
use policyjob_learn::phrase::{count, quote, suggestion};
use policyjob_learn::profile::{ColumnType, FeatureRequest, Request};
use policyjob_learn::{arms, limits, refuse};
use serde::{Deserialize, Serialize};

use super::Header;
use crate::failure::{Failure, Result};
use crate::job::{Score, Train};

/// The columns that a name or a pattern stands for. A column's exact name is never a pattern.
fn matching<'a>(header: &'a Header, field: &str, pattern: &'a str) -> Result<Vec<&'a str>> {
    if header.has(pattern) {
        return Ok(vec![pattern]);
    }
    let glob = GlobBuilder::new(pattern).build().map_err(|_| header.unknown(field, pattern))?.compile_matcher();
    let names: Vec<&str> =
        header.names.iter().map(String::as_str).filter(|name| !name.is_empty() && glob.is_match(name)).collect();
    if names.is_empty() { Err(header.unknown(field, pattern)) } else { Ok(names) }
}

fn features<'a>(train: &'a Train, header: &'a Header) -> Result<BTreeSet<&'a str>> {
    train.roles().try_for_each(|(field, name)| header.require(field, name))?;
    let role = |name: &str| train.roles().find(|(_, column)| *column == name).map(|(field, _)| field);
    let mut features = BTreeSet::new();
    for pattern in &train.features {
        if let Some(field) = role(pattern) {
            refuse!("train.features: column {} is already {field}, so it cannot be a feature", quote(pattern));
        }
        features.extend(matching(header, "train.features", pattern)?.into_iter().filter(|name| role(name).is_none()));
    }
    for pattern in &train.exclude {
        for name in matching(header, "train.exclude", pattern)? {
            features.remove(name);
        }
    }
    if features.is_empty() {
        refuse!("train.features: no column is left once the id, treatment, outcome and excluded columns are set aside");
    }
    if features.len() > limits::FEATURES {
        refuse!(
            "train.features: {} columns match, and the limit is {}",
            count(features.len() as u64),
            count(limits::FEATURES as u64)
        );
    }
    features.iter().try_for_each(|name| header.require("train.features", name))?;
    Ok(features)
}

/// What the job asks of the contract, given the columns that there are.
pub fn request(train: &Train, header: &Header) -> Result<Request> {
    let features = features(train, header)?;
    if let Some(name) = train.input.types.keys().find(|name| !header.has(name)) {
        return Err(header.unknown("train.input.types", name));
    }
    for name in train.boundaries.keys() {
        if !features.contains(name.as_str()) {
            refuse!("train.boundaries: {} is not a feature{}", quote(name), suggestion(name, features));
        }
        if train.input.types.get(name) == Some(&ColumnType::Category) {
            refuse!("train.boundaries: {} is declared a Category, and only numbers have boundaries", quote(name));
        }
    }
    let feature = |name: &str| FeatureRequest {
        name: name.into(),
        declared: train.input.types.get(name).copied(),
        boundaries: train.boundaries.get(name).cloned(),
    };
    Ok(Request {
        features: features.into_iter().map(feature).collect(),
        derive: Default::default(),
        id: train.id.clone(),
        treatment: train.treatment.clone(),
        control: train.control.clone(),
        outcome: train.outcome.clone(),
        max_bins: train.max_bins,
    })
}

/// A column that is copied to the scores.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kept {
    pub name: String,
    /// Whether it has one type in all files. If not, it is written as text.
    pub uniform: bool,
}

/// Checks that the scored files have the policy's features, and chooses the columns to keep.
pub fn kept<'a>(
    score: &Score,
    header: &Header,
    features: impl IntoIterator<Item = &'a str>,
    id: Option<&String>,
) -> Result<Vec<Kept>> {
    features.into_iter().try_for_each(|name| header.require("score.input (a feature of the policy)", name))?;
    let (field, names) = match (&score.keep, id) {
        (Some(keep), _) => ("score.keep", keep.as_slice()),
        (None, Some(id)) => ("score.keep (unset, so the id column)", std::slice::from_ref(id)),
        (None, None) => ("score.keep (unset, so all columns)", header.names.as_slice()),
    };
    let mut seen = BTreeSet::new();
    let kept = |name: &String| Ok(Kept { name: name.clone(), uniform: header.require_some(field, name)? });
    names.iter().filter(|name| seen.insert(*name)).map(kept).collect()
}

/// Refuses a kept column that has the name of one that scoring writes. Warehouses ignore letter case, so this does.
pub fn check_kept(kept: &[Kept], arms: &[String]) -> Result<()> {
    let written = [arms::score_columns(arms), vec!["action".into(), "gain".into()]].concat();
    match kept.iter().find(|kept| written.contains(&kept.name.to_lowercase())) {
        None => Ok(()),
        Some(kept) => Err(Failure::Invalid(format!(
            "score.keep: column {} has the name of a column that scoring writes; list the columns to keep without it",
            quote(&kept.name)
        ))),
    }
}
