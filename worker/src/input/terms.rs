//! The columns that a decision's terms name.

use std::collections::{BTreeMap, BTreeSet};

use policyjob_learn::data::text::fold;
use policyjob_learn::decision::Amount;
use policyjob_learn::decision::terms::Term;
use policyjob_learn::phrase::quote;
use policyjob_learn::policy::Policy;
use policyjob_learn::{Invalid, refuse};
use policyjob_protocol::job::Train;

use super::expr::syntax;
use super::plan::{Plan, PlanStep};

/// Those of some derived columns that the terms name.
pub(crate) fn derived_columns(
    terms: &[Term],
    available: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>, Invalid> {
    let mut named = BTreeMap::new();
    for Term { field, sql, .. } in terms {
        let expression = syntax::parse(sql).map_err(|cause| Invalid(format!("{field}: {cause}")))?;
        for column in syntax::columns(&expression) {
            if let Some((name, sql)) = syntax::find_derived(available, &column) {
                named.insert(name.clone(), sql.clone());
            }
        }
    }
    Ok(named)
}

/// Refuses a term that reads the arm or the outcome. No scored row has those yet, and an evaluation would be misled.
pub(crate) fn check_known_beforehand(plan: &Plan, train: &Train) -> Result<(), Invalid> {
    let derived = plan.written_out();
    let is_stored = |column: &&String| !derived.contains_key(*column);
    let afterwards: BTreeSet<String> = [&train.treatment, &train.outcome]
        .into_iter()
        .filter(is_stored)
        .map(|column| fold(column))
        .collect();
    for step in &plan.steps {
        if let PlanStep::Term { field, .. } = step
            && let Some(column) = step.columns().iter().find(|column| afterwards.contains(&fold(column)))
        {
            let advice = if field.starts_with("decision.") {
                "use columns that the scored rows have; for a cost that follows the outcome, set costsPerOutcome"
            } else {
                "use columns that were known before, or the evaluation would be misled"
            };
            refuse!(
                "{field}: column {} is not known when the arm is chosen\n  {advice}",
                quote(column)
            );
        }
    }
    Ok(())
}

/// The files' own columns that scoring with a policy reads.
pub fn columns_read(policy: &Policy) -> Result<BTreeSet<String>, Invalid> {
    let contract = policy.contract();
    let mut columns = BTreeSet::new();
    for feature in &contract.features {
        match contract.derive.get(&feature.name) {
            Some(sql) => columns.extend(syntax::columns(&syntax::parse(sql)?)),
            None => columns.extend([feature.name.clone()]),
        }
    }
    for term in written_out(policy)?.decision().prices(&contract.arms).terms() {
        columns.extend(syntax::columns(&syntax::parse(&term.sql)?));
    }
    Ok(columns)
}

/// The policy with its terms in the files' own columns alone, as another engine needs them.
pub(crate) fn written_out(policy: &Policy) -> Result<Policy, Invalid> {
    let mut decision = policy.decision().clone();
    let derive = std::mem::take(&mut decision.derive);
    let costs = decision.costs.iter_mut().chain(decision.costs_per_outcome.values_mut());
    let amounts = costs
        .chain([&mut decision.outcome_value])
        .filter_map(|amount| match amount {
            Amount::Fixed(_) => None,
            Amount::Sql(sql) => Some(sql),
        });
    for sql in amounts.chain(decision.eligible.values_mut()) {
        *sql = syntax::substitute(sql, &derive)?;
    }
    policy.clone().with_decision(decision)
}
