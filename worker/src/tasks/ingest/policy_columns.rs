//! The columns that a policy needs of an input, and the derivations that it brings along.

use std::collections::BTreeMap;

use policyjob_learn::decision::terms::Term;
use policyjob_learn::phrase::quote;
use policyjob_learn::policy::Policy;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::Input;
use policyjob_protocol::job::Job;

use crate::input::plan::Plan;
use crate::input::{self, Header};
use crate::output::manifest::TrainingInput;

pub(super) const SCORED: &str = "score.input";

/// What a policy needs of the rows that it scores.
pub(crate) struct PolicyColumns<'a> {
    pub features: Vec<&'a String>,
    pub derive: &'a BTreeMap<String, String>,
    pub id: Option<&'a String>,
    pub terms: Vec<Term>,
    pub derived_for_terms: &'a BTreeMap<String, String>,
}

impl<'a> PolicyColumns<'a> {
    pub fn of_saved(policy: &'a Policy) -> Self {
        let contract = policy.contract();
        Self {
            features: contract.features.iter().map(|feature| &feature.name).collect(),
            derive: &contract.derive,
            id: contract.id.as_ref(),
            terms: policy.decision().prices(&contract.arms).terms(),
            derived_for_terms: &policy.decision().derive,
        }
    }

    pub fn of_trained(training: &'a TrainingInput) -> Self {
        let request = &training.request;
        Self {
            features: request.features.iter().map(|feature| &feature.name).collect(),
            derive: &request.derive,
            id: request.id.as_ref(),
            terms: training.terms.clone(),
            derived_for_terms: &training.derived_for_terms,
        }
    }

    /// The steps that give an input's rows these columns.
    pub fn plan(&self, input: &Input) -> Result<ScoringPlan> {
        let inherited_by_terms = inherited(SCORED, input, self.derived_for_terms)?;
        let inherited = inherited(SCORED, input, self.derive)?.into_iter();
        let inherited: BTreeMap<String, String> = inherited.map(|(name, sql)| (derived_column(&name), sql)).collect();
        let logical = Plan::logical(SCORED, input, &inherited)?;
        let mut plan = ScoringPlan {
            logical: logical.with_terms(&self.terms, input, &inherited_by_terms)?,
            features: Vec::new(),
            terms: self.terms.clone(),
            inherited,
        };
        plan.features = self.features.iter().map(|name| plan.column_of(name)).collect();
        Ok(plan)
    }

    /// The column that names a scored row's unit, if the job explores.
    pub fn unit<'j>(&self, job: &'j Job) -> Result<Option<&'j String>>
    where
        'a: 'j,
    {
        let Some(explore) = &job.explore else { return Ok(None) };
        let Some(unit) = explore.unit.as_ref().or(self.id) else {
            refuse!("decision.explore.unit: the policy has no id; name the column that tells the units apart");
        };
        Ok(Some(unit))
    }
}

/// How scored rows get the columns that a policy needs.
pub(crate) struct ScoringPlan {
    pub logical: Plan,
    /// The column of each of the policy's features.
    pub features: Vec<String>,
    pub terms: Vec<Term>,
    /// The SQL that the policy brings along, by the column that it fills.
    inherited: BTreeMap<String, String>,
}

impl ScoringPlan {
    /// The column that holds one which the policy derives.
    pub fn inherited_column(&self, name: &str) -> Option<String> {
        let column = derived_column(name);
        self.inherited.contains_key(&column).then_some(column)
    }

    pub fn column_of(&self, name: &str) -> String {
        self.inherited_column(name).unwrap_or_else(|| name.into())
    }

    pub fn require_features(&self, header: &Header) -> Result<()> {
        let require = |name: &String| header.require("score.input (a feature of the policy)", name);
        self.features.iter().try_for_each(require)
    }
}

/// The column in which a scored row has a feature that the policy derives.
pub(super) fn derived_column(feature: &str) -> String {
    format!("{feature}{}", input::INHERITED)
}

/// An input's own derived columns, written out.
pub(super) fn own_derived(field: &str, input: &Input) -> Result<BTreeMap<String, String>> {
    Ok(Plan::logical(field, input, &BTreeMap::new())?.written_out())
}

/// The derivations of a policy's that are repeated, unless the job's own input has the same.
pub(super) fn inherited(
    field: &str,
    input: &Input,
    derive: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>> {
    let own = own_derived(field, input)?;
    let mut inherited = BTreeMap::new();
    for (name, sql) in derive {
        match own.get(name) {
            None => {
                inherited.insert(name.clone(), sql.clone());
            }
            Some(own_sql) if own_sql == sql => {}
            Some(own_sql) => refuse!(
                "{field}.derive: {} is derived differently\n  in the policy: {sql}\n  in this job: {own_sql}\n  \
                 remove it: scoring repeats the policy's by itself",
                quote(name)
            ),
        }
    }
    Ok(inherited)
}
