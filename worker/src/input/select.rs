//! Matching the columns that a job names to those that its files have.

use std::collections::{BTreeMap, BTreeSet};

use globset::GlobBuilder;
use policyjob_learn::data::contract::feature_order;
use policyjob_learn::data::contract::request::{ColumnType, ContractRequest, FeatureRequest};
use policyjob_learn::data::{arms, text};
use policyjob_learn::phrase::{count, quote, suggestion};
use policyjob_learn::{limits, refuse};
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::job::{Score, Train};
use serde::{Deserialize, Serialize};

use super::plan::Plan;
use super::{Header, Widened};

/// The columns that a name or a pattern stands for: the header's spelling of each, and the job's.
///
/// A column's name is never a pattern. Letter case counts only if something matches with it.
fn matching<'a>(header: &'a Header, field: &str, pattern: &'a str) -> Result<Vec<(&'a str, &'a str)>> {
    if let Some(name) = header.resolve(pattern) {
        return Ok(vec![(name, pattern)]);
    }
    let matches = |any_case: bool| {
        let glob = GlobBuilder::new(pattern)
            .case_insensitive(any_case)
            .build()
            .ok()?
            .compile_matcher();
        let names = header
            .names
            .iter()
            .chain(&header.derived)
            .map(String::as_str)
            .filter(|name| glob.is_match(name));
        Some(names.map(|name| (name, name)).collect::<Vec<_>>()).filter(|names| !names.is_empty())
    };
    matches(false)
        .or_else(|| matches(true))
        .ok_or_else(|| header.unknown(field, pattern))
}

/// The job's spelling of each feature, by the header's.
fn features<'a>(train: &'a Train, header: &'a Header) -> Result<BTreeMap<&'a str, &'a str>> {
    train
        .roles()
        .try_for_each(|(field, name)| header.require(field, name))?;
    let roles: BTreeMap<_, _> = train
        .roles()
        .map(|(field, name)| (header.resolve(name), field))
        .collect();
    if roles.len() < train.roles().count() {
        refuse!("train: the id, treatment, outcome, weight and probability must be different columns");
    }
    let mut features = BTreeMap::new();
    for pattern in &train.features {
        if let Some(field) = roles.get(&header.resolve(pattern)) {
            refuse!(
                "train.features: column {} is already {field}, so it cannot be a feature",
                quote(pattern)
            );
        }
        for (name, spelt) in matching(header, "train.features", pattern)? {
            // A name that the job spells out wins over a pattern's, in any order.
            if !roles.contains_key(&Some(name)) && (spelt == pattern || !features.contains_key(name)) {
                features.insert(name, spelt);
            }
        }
    }
    for pattern in &train.exclude {
        for (name, _) in matching(header, "train.exclude", pattern)? {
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
    features
        .values()
        .try_for_each(|name| header.require("train.features", name))?;
    Ok(features)
}

/// Settings by the header's spelling of their columns.
fn by_column<'a, T>(
    header: &'a Header,
    field: &str,
    settings: &'a BTreeMap<String, T>,
) -> Result<BTreeMap<&'a str, &'a T>> {
    settings
        .iter()
        .map(|(name, value)| Ok((header.resolve(name).ok_or_else(|| header.unknown(field, name))?, value)))
        .collect()
}

/// What the job asks of the contract, given the columns that there are.
pub fn request(train: &Train, header: &Header, plan: &Plan) -> Result<ContractRequest> {
    let (features, types) = (
        features(train, header)?,
        by_column(header, "train.input.types", &train.input.types)?,
    );
    let boundaries = by_column(header, "train.boundaries", &train.boundaries)?;
    for name in boundaries.keys() {
        if !features.contains_key(name) {
            refuse!(
                "train.boundaries: {} is not a feature{}",
                quote(name),
                suggestion(name, features.into_keys())
            );
        }
        if types.get(name) == Some(&&ColumnType::Category) {
            refuse!(
                "train.boundaries: {} is declared a Category, and only numbers have boundaries",
                quote(name)
            );
        }
    }
    let feature = |(name, spelt): (&&str, &&str)| FeatureRequest {
        name: spelt.to_string(),
        declared: types.get(name).map(|&&declared| declared),
        boundaries: boundaries.get(name).map(|&boundaries| boundaries.clone()),
    };
    let mut requests: Vec<FeatureRequest> = features.iter().map(feature).collect();
    requests.sort_by(|a, b| feature_order(&a.name).cmp(&feature_order(&b.name)));
    let needed = |name: &String| features.contains_key(name.as_str()) || train.id.as_ref() == Some(name);
    Ok(ContractRequest {
        features: requests,
        derive: plan
            .derived()
            .filter(|(name, _)| needed(name))
            .map(|(name, sql)| (name.clone(), sql.clone()))
            .collect(),
        id: train.id.clone(),
        treatment: train.treatment.clone(),
        control: text::tidy(&train.control).into(),
        outcome: train.outcome.clone(),
        max_bins: train.max_bins,
        reused: None,
    })
}

/// A column that is copied to the scores.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PassThrough {
    pub name: String,
    /// The column that it is read from.
    pub column: String,
    pub widened: Widened,
}

/// Chooses the columns to keep. `derived` gives the column that holds one which the policy derives.
pub fn kept(
    score: &Score,
    header: &Header,
    id: Option<&String>,
    derived: impl Fn(&str) -> Option<String>,
) -> Result<Vec<PassThrough>> {
    let (field, names) = match (&score.keep, id) {
        (Some(keep), _) => ("score.keep", keep.as_slice()),
        (None, Some(id)) => ("score.keep (unset, so the id column)", std::slice::from_ref(id)),
        (None, None) => ("score.keep (unset, so all columns)", header.names.as_slice()),
    };
    let mut seen = BTreeSet::new();
    let kept = |name: &String| {
        let column = derived(name)
            .filter(|_| header.resolve(name).is_none())
            .unwrap_or(name.clone());
        Ok(PassThrough {
            name: name.clone(),
            widened: header.widened(field, &column)?,
            column,
        })
    };
    names.iter().filter(|name| seen.insert(*name)).map(kept).collect()
}

/// Refuses a kept column that has the name of one that scoring writes. Warehouses ignore letter case, so this does.
pub fn check_kept(kept: &[PassThrough], arms: &[String]) -> Result<()> {
    let written = [arms::score_columns(arms), vec!["action".into(), "gain".into()]].concat();
    match kept.iter().find(|kept| written.contains(&kept.name.to_lowercase())) {
        None => Ok(()),
        Some(kept) => Err(Failure::Invalid(format!(
            "score.keep: column {} has the name of a column that scoring writes; list the columns to keep without it",
            quote(&kept.name)
        ))),
    }
}
