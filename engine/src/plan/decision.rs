//! From a spec's `decision` to the job's prices, limits and exploration.

use std::collections::BTreeMap;

use policyjob_learn::decision::explore::Exploration;
use policyjob_learn::decision::supply::JobLimits;
use policyjob_learn::decision::{Amount, Prices};
use policyjob_learn::{Invalid, refuse};
use serde_json::Value;

use crate::spec::decision::{AmountSpec, DecisionSpec, ExploreSpec};

fn amount(field: &str, spec: &AmountSpec) -> Result<Amount, Invalid> {
    match spec {
        // Adding zero turns −0 into 0.
        AmountSpec::Number(number) => Ok(Amount::Fixed(number + 0.0)),
        AmountSpec::Other(Value::String(sql)) => Ok(Amount::Sql(sql.trim().into())),
        AmountSpec::Other(_) => refuse!("{field}: must be a number, or SQL in quotes"),
    }
}

fn amounts(field: &str, specs: Option<&BTreeMap<String, AmountSpec>>) -> Result<BTreeMap<String, Amount>, Invalid> {
    let mut by_arm = BTreeMap::new();
    for (arm, spec) in specs.into_iter().flatten() {
        by_arm.insert(arm.clone(), amount(&format!("{field}.{arm}"), spec)?);
    }
    Ok(by_arm)
}

pub(super) fn prices(spec: &DecisionSpec) -> Result<Prices, Invalid> {
    let outcome_value = spec.outcome_value.as_ref();
    let conditions = spec.eligible.iter().flatten();
    Ok(Prices {
        outcome_value: outcome_value
            .map(|value| amount("decision.outcomeValue", value))
            .transpose()?,
        costs: amounts("decision.costs", spec.costs.as_ref())?,
        costs_per_outcome: amounts("decision.costsPerOutcome", spec.costs_per_outcome.as_ref())?,
        eligible: conditions
            .map(|(arm, sql)| (arm.clone(), sql.0.trim().into()))
            .collect(),
        fallback: spec.fallback,
    })
}

pub(super) fn limits(spec: &DecisionSpec) -> JobLimits {
    let capacities = spec.capacity.iter().flatten();
    JobLimits {
        budget: spec.budget,
        capacity: capacities
            .map(|(arm, rows)| (arm.clone(), rows.0.unsigned_abs()))
            .collect(),
    }
}

pub(super) fn exploration(spec: &ExploreSpec) -> Exploration {
    Exploration {
        control: spec.control.unwrap_or(0.0),
        uniform: spec.uniform.unwrap_or(0.0),
        unit: spec.unit.clone(),
        control_seed: spec.control_seed.map_or(0, u64::from),
        seed: spec.seed.map_or(0, u64::from),
    }
}
