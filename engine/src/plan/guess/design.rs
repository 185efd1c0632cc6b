//! What the rows show of how the arms were given: to whom together, with which chance, and what followed from them.

use std::collections::{BTreeMap, HashMap};

use policyjob_learn::numeric::hash;

use super::SampledColumn;
use super::names::{PROPENSITIES, has_word};

/// The least that shows arms given by cluster: in clusters, in their mean rows, and in clusters of each arm.
const MIN_CLUSTERS: usize = 20;
const MIN_CLUSTER_ROWS: usize = 2;
const MIN_CLUSTERS_PER_ARM: usize = 5;
/// By how many standard errors an arm's weights may miss the number of rows.
const MAX_WEIGHT_ERRORS: f64 = 4.0;
/// A column that never varies in the control follows from the treatment if it would have varied this often by chance.
const MIN_EXPECTED_CHANGES: f64 = 12.0;

/// Whether all the rows that share a column's value have one arm.
pub(super) fn is_cluster(column: &SampledColumn, treatment: &SampledColumn) -> bool {
    let most_clusters = column.cells.len() / MIN_CLUSTER_ROWS;
    if !(MIN_CLUSTERS..=most_clusters).contains(&column.values.len())
        || column.has_fractions()
        || !column.is_never_missing()
    {
        return false;
    }
    let mut arms = HashMap::new();
    let mut rows = column
        .cells
        .iter()
        .zip(&treatment.cells)
        .filter(|(_, arm)| **arm != hash::MISSING);
    if !rows.all(|(cluster, arm)| *arms.entry(cluster).or_insert(arm) == arm) {
        return false;
    }
    let mut clusters_by_arm: HashMap<&u64, usize> = HashMap::new();
    for arm in arms.into_values() {
        *clusters_by_arm.entry(arm).or_default() += 1;
    }
    clusters_by_arm
        .values()
        .all(|&clusters| clusters >= MIN_CLUSTERS_PER_ARM)
}

pub(super) fn may_be_propensity(column: &SampledColumn) -> bool {
    let is_chance = |number: &f64| *number > 0.0 && *number <= 1.0;
    has_word(&column.name, PROPENSITIES) && column.has_fractions() && column.numbers.iter().flatten().all(is_chance)
}

/// Whether a column fits as the chance of each row's own arm: in each arm, one over it sums to about all the rows.
pub(super) fn is_own_propensity(column: &SampledColumn, treatment: &SampledColumn) -> bool {
    #[derive(Default)]
    struct ArmWeights {
        sum: f64,
        variance: f64,
    }

    let mut arms: BTreeMap<u64, ArmWeights> = BTreeMap::new();
    for (chance, &arm) in column.numbers.iter().flatten().zip(&treatment.cells) {
        let weights = arms.entry(arm).or_default();
        weights.sum += 1.0 / chance;
        weights.variance += (1.0 - chance) / (chance * chance);
    }
    let rows = column.cells.len() as f64;
    arms.values()
        .all(|weights| (weights.sum - rows).abs() <= MAX_WEIGHT_ERRORS * weights.variance.sqrt())
}

/// Whether a column has one value throughout the control, and often another elsewhere, as "was opened" does.
pub(super) fn varies_only_when_treated(column: &SampledColumn, treatment: &SampledColumn, control: &str) -> bool {
    let control = hash::text(control);
    let in_arms = |is_control: bool| {
        let rows = column.cells.iter().zip(&treatment.cells);
        rows.filter(move |(_, arm)| (**arm == control) == is_control)
            .map(|(cell, _)| cell)
    };
    let Some(value) = in_arms(true)
        .next()
        .filter(|first| in_arms(true).all(|cell| cell == *first))
    else {
        return false;
    };
    let share_elsewhere = in_arms(false).filter(|cell| *cell != value).count() as f64 / in_arms(false).count() as f64;
    share_elsewhere * in_arms(true).count() as f64 >= MIN_EXPECTED_CHANGES
}
