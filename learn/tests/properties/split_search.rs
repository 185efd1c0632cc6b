//! Split search through profiles, blocks and histograms, against a search over the raw rows.

use std::collections::BTreeSet;

use policyjob_learn::tree::criterion::Criterion;
use policyjob_learn::tree::criterion::Criterion::*;
use policyjob_learn::tree::growth::SplitSearch;
use policyjob_learn::tree::learner::{Learner, LearnerKind};
use policyjob_learn::tree::split::{Candidate, Side};
use proptest::prelude::*;

use crate::experiment::{self, Binned, CATEGORIES, CONTROL, RawRow, RawTest, active, count, mean, raw_rows};

/// The score of a division of the raw rows, if it is valid.
fn score(learner: &Learner, rows: &[RawRow], test: &RawTest) -> Option<f64> {
    let arms = active(learner, rows);
    let [left, right] = experiment::divide(learner, &arms, rows, test)?;
    let treatments = || arms.iter().copied().filter(|&arm| arm != CONTROL);
    let mean_weight = rows.iter().map(|row| row.weight).sum::<f64>() / rows.len() as f64;
    let effect = |side: &[RawRow], arm| mean(side, arm) - mean(side, CONTROL);
    let variance = |side: &[RawRow], arm| {
        mean_weight / experiment::weight(side, arm) + mean_weight / experiment::weight(side, CONTROL)
    };
    let gain = |clamp: bool, d: fn(f64, f64) -> f64| {
        let rate = |side: &[RawRow], arm| {
            if clamp {
                mean(side, arm).clamp(1e-6, 1.0 - 1e-6)
            } else {
                mean(side, arm)
            }
        };
        let of = |side: &[RawRow]| {
            treatments()
                .map(|arm| d(rate(side, arm), rate(side, CONTROL)))
                .sum::<f64>()
        };
        let weight = |side: &[RawRow]| arms.iter().map(|&arm| experiment::weight(side, arm)).sum::<f64>();
        (weight(&left) * of(&left) + weight(&right) * of(&right)) / weight(rows) - of(rows)
    };
    let pairs = treatments().flat_map(|a| treatments().map(move |b| (a, b)));
    let value = experiment::best_value(rows, &arms);
    Some(match learner.criterion {
        Effect => treatments()
            .map(|t| (effect(&left, t) - effect(&right, t)).powi(2) / (variance(&left, t) + variance(&right, t)))
            .sum(),
        PolicyValue => value(&left) + value(&right) - value(rows),
        DdpEnvelope => pairs
            .map(|(a, b)| (effect(&left, a) - effect(&right, b)).abs())
            .fold(0.0, f64::max),
        KL => gain(true, |p, q| p * (p / q).ln() + (1.0 - p) * ((1.0 - p) / (1.0 - q)).ln()),
        Euclidean => gain(false, |p, q| 2.0 * (p - q).powi(2)),
        ChiSquared => gain(true, |p, q| (p - q).powi(2) * (1.0 / q + 1.0 / (1.0 - q))),
    })
}

/// The prefixes of the categories, in order of each treatment's effect.
fn prefixes(learner: &Learner, rows: &[RawRow]) -> Vec<RawTest> {
    let mut tests = Vec::new();
    for treatment in active(learner, rows).into_iter().filter(|&arm| arm != CONTROL) {
        let effect = |category: &str| {
            let within: Vec<RawRow> = rows
                .iter()
                .filter(|row| row.category == Some(category))
                .copied()
                .collect();
            let mean = |arm| mean(if count(&within, arm) > 0 { &within } else { rows }, arm);
            mean(treatment) - mean(CONTROL)
        };
        let mut order = Vec::from_iter(
            rows.iter()
                .filter_map(|row| row.category.map(String::from))
                .collect::<BTreeSet<_>>(),
        );
        order.sort_by(|a, b| effect(a).partial_cmp(&effect(b)).unwrap());
        for length in 1..=order.len() {
            tests.extend(
                [false, true].map(|missing_left| experiment::by_category(order[..length].into(), missing_left)),
            );
        }
    }
    tests
}

fn outcome_sizes() -> impl Strategy<Value = Option<f64>> {
    prop::sample::select(vec![None, Some(1.0), Some(-1e6), Some(1e14)])
}

proptest! {
    #![proptest_config(crate::seeded(60))]

    #[test]
    fn search_finds_the_best_split_of_the_raw_rows(
        seed: u64, size in outcome_sizes(), blocks in 1usize..4, min_leaf_rows in 1u64..60, min_arm_rows in 1u64..8,
    ) {
        for criterion in [Effect, PolicyValue, DdpEnvelope, KL, Euclidean, ChiSquared] {
            let rows = raw_rows(seed, size.filter(|_| !Criterion::needs_binary_outcome(criterion)));
            let binned = Binned::new(&rows, blocks);
            for feature in 0..3 {
                // A value is a sum over rows, so its best subset is a prefix, unless limits on a side's size forbid that.
                let all_subsets = criterion == PolicyValue && feature == 2;
                let (min_leaf_rows, min_arm_rows) = if all_subsets { (1, 0) } else { (min_leaf_rows, min_arm_rows) };
                let learner = Learner { criterion, min_leaf_rows, min_arm_rows, ..Learner::new(LearnerKind::Tree) };
                let mut best = None;
                binned.finder(&learner).search(None, feature, &binned.histogram(feature, |_| true), &mut best);
                let tests = if feature < 2 || all_subsets { binned.tests(feature) } else { prefixes(&learner, &rows) };
                let expected = tests.iter().filter_map(|test| score(&learner, &rows, test)).fold(0.0, f64::max);
                let found = best.map_or(0.0, |best| best.score);
                let slack = 1e-15 * size.unwrap_or(0.0).abs();
                let close = |score: f64| (score - found).abs() <= 1e-9 * found.max(1.0) + slack;
                prop_assert!(close(expected), "{criterion:?}: {best:?} against {expected}");
                prop_assert!(best.is_none_or(|best| score(&learner, &rows, &binned.test(best.split)).is_some_and(close)));
            }
        }
    }

    #[test]
    fn a_feature_that_is_only_just_ahead_is_not_ruled_out(
        seed: u64, size in outcome_sizes(), feature in 0usize..2, min_leaf_rows in 1u64..60, min_arm_rows in 1u64..8,
    ) {
        let binned = Binned::new(&raw_rows(seed, size), 1);
        let learner = Learner { criterion: Effect, min_leaf_rows, min_arm_rows, ..Learner::new(LearnerKind::Tree) };
        let search = |mut best: Option<Candidate>| {
            binned.finder(&learner).search(None, feature, &binned.histogram(feature, |_| true), &mut best);
            best
        };
        let alone = search(None);
        let just_behind = alone.map(|best| Candidate { score: best.score.next_down(), ..best });
        prop_assert_eq!(search(just_behind), alone);
    }

    #[test]
    fn a_parent_less_one_child_is_exactly_the_other(seed: u64, size in outcome_sizes(), feature in 0usize..3) {
        let binned = Binned::new(&raw_rows(seed, size), 3);
        let mut parent = binned.histogram(feature, |_| true);
        parent.subtract(&binned.histogram(feature, |bins| bins[0] < 3));
        prop_assert_eq!(parent, binned.histogram(feature, |bins| bins[0] >= 3));
    }
}

#[test]
fn equal_scores_prefer_the_lower_threshold_then_missing_right_then_numbers() {
    let row = |index: usize| {
        let high = index % 2 == 1;
        let arm = index / 2 % 3;
        let numbers = if high { [9.0, 3.0] } else { [1.0, -1.0] };
        RawRow {
            category: Some(CATEGORIES[index % 2]),
            numbers,
            arm,
            outcome: f64::from(high && arm == 0),
            weight: 1.0,
        }
    };
    let binned = Binned::new(&(0..600).map(row).collect::<Vec<_>>(), 1);
    let learner = Learner::new(LearnerKind::Tree);
    for order in [[0, 1, 2], [2, 1, 0]] {
        let mut best = None;
        for feature in order {
            binned
                .finder(&learner)
                .search(None, feature, &binned.histogram(feature, |_| true), &mut best);
        }
        let best = best.unwrap();
        assert_eq!(
            (best.split.feature, best.threshold, best.split.missing),
            (1, 0.0, Side::Right)
        );
    }
}
