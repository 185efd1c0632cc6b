//! Matching the columns that a job names to those that its files have.

use std::collections::{BTreeMap, BTreeSet};

use globset::GlobBuilder;
use policyjob_learn::data::boundaries::Spacing;
use policyjob_learn::data::contract::feature_order;
use policyjob_learn::data::contract::request::{ColumnType, ContractRequest, FeatureRequest};
use policyjob_learn::data::text;
use policyjob_learn::evaluation::checks::audit;
use policyjob_learn::phrase::{count, quote, suggestion};
use policyjob_learn::{limits, refuse};
use policyjob_protocol::failure::Result;
use policyjob_protocol::job::{Score, Train};
use serde::{Deserialize, Serialize};

use super::header::{Header, INHERITED, Widened};
use crate::input::plan::{Plan, PlanStep};

const MAX_AUDITED_COLUMNS: usize = 32;

/// A column that a name or a pattern of the job stands for.
struct MatchedColumn<'a> {
    /// As the header spells it.
    name: &'a str,
    /// As the job does, or for a pattern as the header does.
    job_spelling: &'a str,
}

/// The columns that a pattern matches; none if it is not a valid one.
fn glob_matches<'a>(header: &'a Header, glob: &GlobBuilder) -> Vec<MatchedColumn<'a>> {
    let Ok(glob) = glob.build() else { return Vec::new() };
    let matcher = glob.compile_matcher();
    let names = header
        .all_names()
        .filter(|name| matcher.is_match(name) && !name.ends_with(INHERITED));
    names
        .map(|name| MatchedColumn {
            name,
            job_spelling: name,
        })
        .collect()
}

/// The columns that a name or a pattern stands for.
///
/// A column's name is never a pattern. Letter case counts only if something matches with it.
fn matching<'a>(header: &'a Header, field: &str, pattern: &'a str) -> Result<Vec<MatchedColumn<'a>>> {
    if let Some(name) = header.resolve(pattern) {
        return Ok(vec![MatchedColumn {
            name,
            job_spelling: pattern,
        }]);
    }
    for ignores_case in [false, true] {
        let matches = glob_matches(header, GlobBuilder::new(pattern).case_insensitive(ignores_case));
        if !matches.is_empty() {
            return Ok(matches);
        }
    }
    Err(header.unknown(field, pattern))
}

/// The job's spelling of each feature, by the header's.
fn features<'a>(train: &'a Train, header: &'a Header) -> Result<BTreeMap<&'a str, &'a str>> {
    let section = train.section;
    let features_field = format!("{section}.features");
    let mut roles = BTreeMap::new();
    for (field, name) in train.roles() {
        header.require(&field, name)?;
        roles.insert(header.resolve(name), field);
    }
    if roles.len() < train.roles().count() {
        refuse!("{section}: the id, treatment, outcome, weight, count and probability must be different columns");
    }

    let mut features = BTreeMap::new();
    for pattern in &train.features {
        if let Some(field) = roles.get(&header.resolve(pattern)) {
            refuse!(
                "{features_field}: column {} is already {field}, so it cannot be a feature",
                quote(pattern)
            );
        }
        for MatchedColumn { name, job_spelling } in matching(header, &features_field, pattern)? {
            // A name that the job spells out wins over a pattern's, in any order.
            let wins = job_spelling == pattern || !features.contains_key(name);
            if wins && !roles.contains_key(&Some(name)) {
                features.insert(name, job_spelling);
            }
        }
    }
    for pattern in &train.exclude {
        for excluded in matching(header, "train.exclude", pattern)? {
            features.remove(excluded.name);
        }
    }

    if features.is_empty() {
        refuse!(
            "{features_field}: no column is left once the id, treatment, outcome and excluded columns are set aside"
        );
    }
    if features.len() > limits::FEATURES {
        refuse!(
            "{features_field}: {} columns match, and the limit is {}",
            count(features.len() as u64),
            count(limits::FEATURES as u64)
        );
    }
    for name in features.values() {
        header.require(&features_field, name)?;
    }
    Ok(features)
}

/// Settings by the header's spelling of their columns.
fn by_column<'a, T>(
    header: &'a Header,
    field: &str,
    settings: &'a BTreeMap<String, T>,
) -> Result<BTreeMap<&'a str, &'a T>> {
    let mut resolved = BTreeMap::new();
    for (name, setting) in settings {
        let column = header.resolve(name).ok_or_else(|| header.unknown(field, name))?;
        resolved.insert(column, setting);
    }
    Ok(resolved)
}

/// What the job asks of the contract, given the columns that there are.
pub fn request(train: &Train, header: &Header, plan: &Plan) -> Result<ContractRequest> {
    let features = features(train, header)?;
    let types = by_column(header, &format!("{}.input.types", train.section), &train.input.types)?;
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

    let mut requests = Vec::new();
    for (name, &job_spelling) in &features {
        requests.push(FeatureRequest {
            name: job_spelling.into(),
            declared: types.get(name).map(|&&declared| declared),
            boundaries: boundaries.get(name).map(|&boundaries| boundaries.clone()),
        });
    }
    requests.sort_by(|a, b| feature_order(&a.name).cmp(&feature_order(&b.name)));

    let mut derive = BTreeMap::new();
    for (name, sql) in plan.derived() {
        if features.contains_key(name.as_str()) || train.id.as_ref() == Some(name) {
            derive.insert(name.clone(), sql.clone());
        }
    }

    Ok(ContractRequest {
        section: train.section,
        features: requests,
        derive,
        id: train.id.clone(),
        treatment: train.treatment.clone(),
        control: text::tidy(&train.control).into(),
        outcome: train.outcome.clone(),
        max_bins: train.max_bins,
        spacing: if train.observational {
            Spacing::FinerInTails
        } else {
            Spacing::Even
        },
        reused: None,
    })
}

/// Checks the strata and the report's columns, and says which of the segment columns are declared as categories.
pub fn side_columns(train: &Train, header: &Header) -> Result<Vec<bool>> {
    for (field, name) in train.side_columns() {
        header.require(&field, name)?;
    }
    let is_afterwards = |name: &&String| {
        let afterwards = [&train.treatment, &train.outcome];
        afterwards
            .iter()
            .any(|role| header.resolve(role) == header.resolve(name))
    };
    if let Some(name) = train.strata.iter().find(is_afterwards) {
        refuse!(
            "{}.treatment.strata: column {} is not known when the arm is chosen",
            train.section,
            quote(name)
        );
    }
    if let Some(name) = train.segments.iter().find(is_afterwards) {
        refuse!(
            "report.segments: column {} is not known when the arm is chosen, so its groups are not comparable",
            quote(name)
        );
    }

    let types = by_column(header, &format!("{}.input.types", train.section), &train.input.types)?;
    let is_category = |name: &String| {
        let declared = header.resolve(name).and_then(|name| types.get(name));
        declared == Some(&&ColumnType::Category)
    };
    Ok(train.segments.iter().map(is_category).collect())
}

/// The columns in which to look for clusters and for changing shares, those with telling names first.
///
/// Features are checked by other means, so only the telling ones are among them.
pub fn audited(train: &Train, header: &Header, plan: &Plan, features: &[FeatureRequest]) -> Vec<AuditedColumn> {
    let mut taken: BTreeSet<String> = train.roles().map(|(_, name)| text::fold(name)).collect();
    taken.extend(train.other_outcomes.iter().map(|name| text::fold(name)));
    for step in &plan.steps {
        if matches!(step, PlanStep::Derive { name, .. } if *name == train.treatment || *name == train.outcome) {
            taken.extend(step.columns().iter().map(|name| text::fold(name)));
        }
    }
    let features: BTreeSet<String> = features.iter().map(|feature| text::fold(&feature.name)).collect();

    let mut columns = Vec::new();
    for name in &header.names {
        let is_feature = features.contains(&text::fold(name));
        let is_readable = header.require_stored("", name).is_ok() && !plan.is_joined(name);
        let is_measure = header.types(name).all(|kind| kind.is_floating() || kind.is_binary());
        let is_wanted = audit::is_telling(name) || !(is_feature || is_measure);
        if is_readable && is_wanted && !taken.contains(&text::fold(name)) {
            let name = name.clone();
            columns.push(AuditedColumn { name, is_feature });
        }
    }
    columns.sort_by_cached_key(|column| (!audit::is_telling(&column.name), text::fold(&column.name)));
    columns.truncate(MAX_AUDITED_COLUMNS);
    columns
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditedColumn {
    pub name: String,
    pub is_feature: bool,
}

/// A column that is copied to the scores.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PassThrough {
    pub name: String,
    /// The column that it is read from.
    pub column: String,
    pub(crate) widened: Widened,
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
    let mut kept = Vec::new();
    for name in names.iter().filter(|name| seen.insert(*name)) {
        let column = match derived(name) {
            Some(column) if header.resolve(name).is_none() => column,
            _ => name.clone(),
        };
        kept.push(PassThrough {
            name: name.clone(),
            widened: header.widened(field, &column)?,
            column,
        });
    }
    Ok(kept)
}

/// Refuses a kept column that has the name of one that is `written`. Warehouses ignore letter case, so this does.
pub(crate) fn check_kept(kept: &[PassThrough], written: &[String]) -> Result<()> {
    if let Some(clash) = kept.iter().find(|kept| written.contains(&kept.name.to_lowercase())) {
        refuse!(
            "score.keep: column {} has the name of a column that scoring writes; list the columns to keep without it",
            quote(&clash.name)
        );
    }
    Ok(())
}
