//! What a result's summary says of the policy, and of the arms that it gave.

use std::collections::BTreeMap;

use policyjob_learn::decision::choice::Allocation;
use policyjob_learn::decision::supply::Constraints;
use policyjob_learn::evaluation::surrogate::SurrogateTree;
use policyjob_learn::policy::Policy;
use policyjob_learn::policy::importance::ScoredSplit;

use crate::output::record::{Decided, RootSplit};
use crate::output::scores::ScoreTotals;

/// The most categories that are listed for the root split.
const MAX_CATEGORIES: usize = 20;

/// Through its text, so that 500.005 does not show as 500.0050048828125.
fn widen(value: f32) -> f64 {
    value.to_string().parse().unwrap_or(value.into())
}

/// The model's first split, unless the policy's `rules` show that its decisions turn on another feature, or on none.
fn deciding_split(policy: &Policy, rules: Option<&SurrogateTree>) -> Option<ScoredSplit> {
    let own = policy.first_split()?;
    let is_one_tree = matches!(policy.plain_trees(), Some([_]));
    let Some(rules) = rules.filter(|_| !is_one_tree) else {
        return Some(own);
    };
    let split = rules.root?;
    Some(if split.feature == own.split.feature {
        own
    } else {
        ScoredSplit { split, score: 0.0 }
    })
}

pub fn root_split(policy: &Policy, rules: Option<&SurrogateTree>) -> Option<RootSplit> {
    let root = deciding_split(policy, rules)?;
    let feature = &policy.contract().features[usize::from(root.split.feature)];
    let threshold = root.split.threshold(feature);
    let spelt_threshold = threshold.map(|threshold| feature.spell(threshold));
    let categories = root.split.categories(feature);
    Some(RootSplit {
        feature: feature.name.clone(),
        threshold: threshold.map(widen),
        date: spelt_threshold.filter(|spelt| spelt.parse::<f64>().is_err()),
        categories: categories.into_iter().take(MAX_CATEGORIES).cloned().collect(),
        missing: root.split.missing,
        score: root.score,
    })
}

/// `limits` are the job's, with how they were shared out.
pub(crate) fn decided(policy: &Policy, totals: &ScoreTotals, limits: Option<(&Constraints, &Allocation)>) -> Decided {
    let names = &policy.contract().arms;
    let mut decided = Decided {
        spend: totals.spend.amount(),
        shadow_price: None,
        capacity_prices: BTreeMap::new(),
        actions: names.iter().cloned().zip(totals.arm_rows.iter().copied()).collect(),
    };
    if let Some((constraints, allocation)) = limits {
        let prices = allocation.prices(names.len());
        let shown = |price: f64| widen((price as f32).min(f32::MAX));
        decided.shadow_price = constraints.budget.map(|_| shown(prices.budget));
        for (arm, _) in constraints.capped() {
            let price = shown(prices.capacities[arm.index()]);
            decided.capacity_prices.insert(names[arm.index()].clone(), price);
        }
    }
    decided
}
