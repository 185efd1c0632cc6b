//! What a result's summary says of the policy, and of the arms that it gave.

use policyjob_learn::decision::budget::allocation::Cutoff;
use policyjob_learn::decision::budget::money::Money;
use policyjob_learn::policy::Policy;

use crate::output::record::{Decided, RootSplit};

/// The most categories that are listed for the root split.
const MAX_CATEGORIES: usize = 20;

/// Through its text, so that 500.005 does not show as 500.0050048828125.
fn widen(value: f32) -> f64 {
    value.to_string().parse().unwrap_or(value.into())
}

pub fn root_split(policy: &Policy) -> Option<RootSplit> {
    let root = policy.first_split()?;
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

/// `arm_rows` counts the scored rows by the arm that they were given.
pub(crate) fn decided(policy: &Policy, arm_rows: &[u64], cutoff: Option<Cutoff>) -> Decided {
    let names = policy.contract().arms.iter().cloned();
    Decided {
        spend: Money::spent(&policy.decision().costs, arm_rows).amount(),
        shadow_price: cutoff.map(|cutoff| widen(cutoff.shadow_price())),
        actions: names.zip(arm_rows.iter().copied()).collect(),
    }
}
