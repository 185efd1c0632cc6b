//! The report's parts on what a policy decides: who gets what, by which rules, and how the scored rows have drifted.

use policyjob_learn::data::contract::Contract;
use policyjob_learn::evaluation::surrogate::SurrogateTree;
use policyjob_learn::phrase::{count, percent};
use serde_json::{Value, json};

use super::colour;
use super::format::number;
use crate::output::record::{Decided, FeatureDrift};

/// Both show two decimals.
const SPEND_PRECISION: f64 = 0.1;
const INDEX_PRECISION: f64 = 0.1;
/// The most features whose drift is listed.
const MAX_FEATURES: usize = 50;

/// How many of the scored rows got each arm, and at what cost.
pub(super) fn actions(contract: &Contract, decided: &Decided, scored_rows: u64) -> Value {
    let mut rows = Vec::new();
    for (arm, &arm_rows) in &decided.actions {
        let price = decided.capacity_prices.get(arm);
        rows.push(json!({
            "arm": arm,
            "colour": colour::of_arm(contract, arm),
            "rows": count(arm_rows),
            "price": price.map(|&price| number(price, price / 10.0)),
            "binds": price.is_some_and(|&price| price > 0.0),
            "share": percent(arm_rows as f64 / scored_rows as f64),
        }));
    }
    json!({
        "rows": rows,
        "spend": (decided.spend > 0.0).then(|| number(decided.spend, SPEND_PRECISION)),
        "price": decided.shadow_price.map(|price| number(price, price / 10.0)),
        "binds": decided.shadow_price.is_some_and(|price| price > 0.0),
    })
}

pub(super) fn rules(contract: &Contract, tree: &SurrogateTree) -> Value {
    let mut rules = Vec::new();
    for rule in &tree.rules {
        rules.push(json!({
            "depth": rule.depth,
            "condition": rule.condition,
            "share": percent(rule.share),
            "arm": rule.action,
            "served": rule.served.map(percent),
            "colour": rule.action.as_ref().map(|arm| colour::of_arm(contract, arm)),
        }));
    }
    json!({
        "rules": rules,
        "exact": tree.agreement == 1.0,
        "agreement": percent(tree.agreement),
    })
}

/// Each feature's stability index, the highest first.
pub(super) fn drift(drift: &[FeatureDrift]) -> Value {
    let mut features: Vec<&FeatureDrift> = drift.iter().collect();
    features.sort_by(|a, b| b.stability.index.total_cmp(&a.stability.index));
    let row = |drift: &&FeatureDrift| {
        json!({
            "name": drift.feature,
            "index": number(drift.stability.index, INDEX_PRECISION),
            "width": percent(drift.stability.index.min(1.0)),
            "drifted": drift.stability.drifted,
        })
    };
    json!({
        "rows": features.iter().take(MAX_FEATURES).map(row).collect::<Vec<_>>(),
        "left_out": features.len().saturating_sub(MAX_FEATURES),
    })
}
