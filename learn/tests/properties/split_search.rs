//! Split search through profiles, blocks and histograms, against a search over the raw rows.

use std::collections::BTreeSet;

use policyjob_learn::block::{self, Block};
use policyjob_learn::contract::{Binning, Contract};
use policyjob_learn::criterion::Criterion;
use policyjob_learn::histogram::{self, Histogram, Reader};
use policyjob_learn::learner::Learner;
use policyjob_learn::profile::{Conclusion, FeatureRequest, Profile, Request};
use policyjob_learn::scale::Scale;
use policyjob_learn::search::search;
use policyjob_learn::split::{Candidate, Side};
use policyjob_learn::table::{Column, Rows};
use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const ARMS: [&str; 4] = ["a", "b", "control", "rare"];
const CONTROL: usize = 2;
const CATEGORIES: [&str; 5] = ["p", "q", "r", "s", "t"];

#[derive(Clone, Copy, Debug)]
struct Raw {
    category: Option<&'static str>,
    numbers: [f32; 2],
    arm: usize,
    outcome: f64,
}

/// Whole-numbered values, so that many lie on a boundary. `size` picks the width of the packed cells.
fn raw_rows(seed: u64, size: Option<f64>) -> Vec<Raw> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let missing = [0.0, 0.1, 0.5][rng.random_range(0..3)];
    let row = |index: usize| Raw {
        category: (index < 4 || !rng.random_bool(missing)).then(|| CATEGORIES[rng.random_range(0..5)]),
        numbers: [(); 2].map(|()| if rng.random_bool(missing) { f32::NAN } else { rng.random_range(-4..9) as f32 }),
        arm: if index < 4 {
            index
        } else if rng.random_bool(0.02) {
            3
        } else {
            rng.random_range(0..3)
        },
        outcome: match size {
            None => f64::from(rng.random_bool(0.4)),
            Some(size) if index == 0 => size,
            Some(_) => f64::from(rng.random_range(-4000..4000)) / 8.0,
        },
    };
    (0..160).map(row).collect()
}

fn locked(raw: &[Raw], blocks: usize) -> (Contract, Scale, Vec<Vec<u8>>) {
    let numbers = |index: usize| Column::Numbers(raw.iter().map(|row| row.numbers[index]).collect());
    let rows = Rows {
        features: vec![numbers(0), numbers(1), Column::Texts(raw.iter().map(|row| row.category).collect())],
        arms: raw.iter().map(|row| ARMS[row.arm]).collect(),
        outcomes: raw.iter().map(|row| row.outcome).collect(),
        ids: None,
    };
    let mut features = ["x0", "x1", "z"].map(|name| FeatureRequest { name: name.into(), ..Default::default() });
    features[1].boundaries = Some(vec![-0.0, 2.5, 3.0, 7.0, 50.0]);
    let request = Request { features: features.into(), control: "control".into(), max_bins: 6, ..Default::default() };
    let mut profile = Profile::new(3);
    profile.add(&request, &rows, &|_| String::new());
    let Ok(Conclusion::Contract(contract)) = profile.conclude(&request) else { panic!("no contract") };
    let (scale, mut pieces) = (profile.outcomes().scale(), vec![Vec::new(); blocks]);
    block::scatter(&contract, scale, &rows, &mut pieces).unwrap();
    (contract, scale, pieces)
}

/// The merged histogram of the rows whose key `pick` accepts.
fn merged(contract: &Contract, scale: Scale, blocks: &[Vec<u8>], feature: usize, pick: fn(u64) -> bool) -> Histogram {
    let mut histogram = Histogram::default();
    histogram.reset(contract, feature);
    for block in blocks.iter().map(|bytes| Block::new(bytes, 3)) {
        let rows: Vec<u32> = (0..block.len() as u32).filter(|&row| pick(block.row(row as usize).key())).collect();
        let mut parts = [Vec::new()];
        histogram::count(contract, scale, block, &rows, &[vec![feature]], &mut parts);
        let mut reader = Reader::new(&parts[0]);
        reader.next_node().unwrap();
        reader.add_to(&mut histogram).unwrap();
    }
    histogram
}

fn count(rows: &[Raw], arm: usize) -> f64 {
    rows.iter().filter(|row| row.arm == arm).count() as f64
}

fn mean(rows: &[Raw], arm: usize) -> f64 {
    rows.iter().filter(|row| row.arm == arm).map(|row| row.outcome).sum::<f64>() / count(rows, arm)
}

fn treatments(learner: &Learner, rows: &[Raw]) -> Vec<usize> {
    (0..4).filter(|&arm| arm != CONTROL && count(rows, arm) >= 2.0 * learner.min_arm_rows as f64).collect()
}

/// The score of a division of the raw rows, if it is valid.
fn score(learner: &Learner, rows: &[Raw], goes_left: &dyn Fn(&Raw) -> bool) -> Option<f64> {
    let (left, right): (Vec<Raw>, Vec<Raw>) = rows.iter().partition(|row| goes_left(row));
    let treatments = treatments(learner, rows);
    let arms = || treatments.iter().copied().chain([CONTROL]);
    let valid = |side: &[Raw]| {
        side.len() as u64 >= learner.min_leaf_rows && arms().all(|arm| count(side, arm) >= learner.min_arm_rows as f64)
    };
    if !valid(&left) || !valid(&right) {
        return None;
    }
    let u = |side: &[Raw], arm| mean(side, arm) - mean(side, CONTROL);
    let v = |side: &[Raw], arm| 1.0 / count(side, arm) + 1.0 / count(side, CONTROL);
    let gain = |clamp: bool, d: fn(f64, f64) -> f64| {
        let rate = |side: &[Raw], arm| if clamp { mean(side, arm).clamp(1e-6, 1.0 - 1e-6) } else { mean(side, arm) };
        let of = |side: &[Raw]| treatments.iter().map(|&arm| d(rate(side, arm), rate(side, CONTROL))).sum::<f64>();
        let weight = |side: &[Raw]| arms().map(|arm| count(side, arm)).sum::<f64>();
        (weight(&left) * of(&left) + weight(&right) * of(&right)) / weight(rows) - of(rows)
    };
    let pairs = treatments.iter().flat_map(|&a| treatments.iter().map(move |&b| (a, b)));
    Some(match learner.criterion {
        Criterion::Effect => {
            treatments.iter().map(|&t| (u(&left, t) - u(&right, t)).powi(2) / (v(&left, t) + v(&right, t))).sum()
        }
        Criterion::DdpEnvelope => pairs.map(|(a, b)| (u(&left, a) - u(&right, b)).abs()).fold(0.0, f64::max),
        Criterion::KL => gain(true, |p, q| p * (p / q).ln() + (1.0 - p) * ((1.0 - p) / (1.0 - q)).ln()),
        Criterion::Euclidean => gain(false, |p, q| 2.0 * (p - q).powi(2)),
        Criterion::ChiSquared => gain(true, |p, q| (p - q).powi(2) * (1.0 / q + 1.0 / (1.0 - q))),
    })
}

fn by_number(feature: usize, threshold: f32, missing_left: bool) -> impl Fn(&Raw) -> bool {
    move |row| if row.numbers[feature].is_nan() { missing_left } else { row.numbers[feature] <= threshold }
}

fn by_category(left: &[&str], missing_left: bool) -> impl Fn(&Raw) -> bool {
    move |row| row.category.map_or(missing_left, |category| left.contains(&category))
}

fn brute_force(learner: &Learner, contract: &Contract, rows: &[Raw], feature: usize) -> f64 {
    let mut scores = Vec::new();
    for missing_left in [false, true] {
        if let Binning::Number { boundaries, .. } = &contract.features[feature].binning {
            for &threshold in boundaries.iter().chain([&f32::INFINITY]) {
                scores.extend(score(learner, rows, &by_number(feature, threshold, missing_left)));
            }
            continue;
        }
        for treatment in treatments(learner, rows) {
            let effect = |category: &str| {
                let within: Vec<Raw> = rows.iter().filter(|row| row.category == Some(category)).copied().collect();
                let mean = |arm| mean(if count(&within, arm) > 0.0 { &within } else { rows }, arm);
                mean(treatment) - mean(CONTROL)
            };
            let mut order: Vec<&str> =
                rows.iter().filter_map(|row| row.category).collect::<BTreeSet<_>>().into_iter().collect();
            order.sort_by(|a, b| effect(a).partial_cmp(&effect(b)).unwrap());
            scores.extend(
                (1..=order.len())
                    .filter_map(|length| score(learner, rows, &by_category(&order[..length], missing_left))),
            );
        }
    }
    scores.into_iter().fold(0.0, f64::max)
}

fn rescore(learner: &Learner, contract: &Contract, rows: &[Raw], Candidate { split, .. }: Candidate) -> Option<f64> {
    let (index, missing_left) = (usize::from(split.feature), split.missing == Side::Left);
    let feature = &contract.features[index];
    if feature.is_category() {
        let left: Vec<&str> = split.categories(feature).into_iter().map(String::as_str).collect();
        score(learner, rows, &by_category(&left, missing_left))
    } else {
        score(learner, rows, &by_number(index, split.threshold(feature).unwrap_or(f32::INFINITY), missing_left))
    }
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
        for criterion in Criterion::ALL {
            let rows = raw_rows(seed, size.filter(|_| !criterion.needs_binary_outcome()));
            let (contract, scale, blocks) = locked(&rows, blocks);
            let learner = Learner { criterion, min_leaf_rows, min_arm_rows, ..Learner::tree() };
            for feature in 0..3 {
                let mut best = None;
                search(&contract, scale, &learner, feature, &merged(&contract, scale, &blocks, feature, |_| true), &mut best);
                let expected = brute_force(&learner, &contract, &rows, feature);
                let close = |score: f64| (score - expected).abs() <= 1e-9 * expected.max(1.0);
                prop_assert!(close(best.map_or(0.0, |best| best.score)), "{criterion:?}: {best:?} against {expected}");
                prop_assert!(best.is_none_or(|best| rescore(&learner, &contract, &rows, best).is_some_and(close)));
            }
        }
    }

    #[test]
    fn a_parent_less_one_child_is_exactly_the_other(seed: u64, size in outcome_sizes(), feature in 0usize..3) {
        let (contract, scale, blocks) = locked(&raw_rows(seed, size), 3);
        let of = |pick| merged(&contract, scale, &blocks, feature, pick);
        let mut parent = of(|_| true);
        parent.subtract(&of(|key| key % 5 == 0));
        prop_assert_eq!(parent, of(|key| key % 5 != 0));
    }
}

#[test]
fn equal_scores_prefer_the_lower_threshold_then_missing_right_then_numbers() {
    let row = |index: usize| {
        let (high, arm) = (index % 2 == 1, index / 2 % 3);
        let numbers = if high { [9.0, 3.0] } else { [1.0, -1.0] };
        Raw { category: Some(CATEGORIES[index % 2]), numbers, arm, outcome: f64::from(high && arm == 0) }
    };
    let (contract, scale, blocks) = locked(&(0..600).map(row).collect::<Vec<_>>(), 1);
    for order in [[0, 1, 2], [2, 1, 0]] {
        let mut best = None;
        for feature in order {
            search(
                &contract,
                scale,
                &Learner::tree(),
                feature,
                &merged(&contract, scale, &blocks, feature, |_| true),
                &mut best,
            );
        }
        let best = best.unwrap();
        assert_eq!((best.split.feature, best.threshold, best.split.missing), (1, 0.0, Side::Right));
    }
}
