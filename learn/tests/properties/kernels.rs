//! Each kernel, against a plain walk down the trees and a plain count of boundaries.

use std::ops::RangeInclusive;

use policyjob_learn::data::binning::bin_numbers;
use policyjob_learn::numeric::kernel::Kernel;
use policyjob_learn::tree::{Node, Tree};
use proptest::prelude::*;
use proptest::sample::select;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::forests::Forest;

fn leaf(tree: &Tree, bin: impl Fn(usize) -> u8) -> &[f32] {
    let mut node = 0;
    loop {
        match &tree.0[node] {
            Node::Leaf(scores) => return scores,
            Node::Branch(branch) => {
                node = branch.left as usize + usize::from(!branch.split.goes_left(bin(branch.split.feature.into())))
            }
        }
    }
}

fn assert_scores_as_a_plain_walk(forest: &Forest, rows: usize, seed: u64) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let policy = forest.policy(&mut rng);
    let bins = forest.rows(rows, &mut rng);
    let trees = policy.plain_trees().unwrap();
    let plain = |arm: usize, row: usize| {
        let leaves = trees.iter().map(|tree| leaf(tree, |feature| bins.column(feature)[row]));
        leaves.fold(0.0, |sum, leaf| sum + leaf[arm]).to_bits()
    };

    let scorer = policy.scorer();
    for kernel in Kernel::all() {
        let by_arm = scorer.score(kernel, &bins);
        assert_eq!(by_arm.len(), forest.arms);
        for (arm, scores) in by_arm.iter().enumerate() {
            let expected = (0..rows).map(|row| plain(arm, row));
            let found = scores.iter().map(|score| score.to_bits());
            assert!(found.eq(expected), "{kernel:?} differs for arm {arm}");
        }
    }
}

/// With the first no sum is rounded, so trees are added up beforehand. With the second, that holds only for a tree or two.
const STEPS: [f32; 3] = [1.0 / 256.0, 1.0 / (1 << 20) as f32, 1e-9];

fn forests(depths: RangeInclusive<u32>, most_trees: usize) -> impl Strategy<Value = Forest> {
    let bins = select(vec![1usize, 2, 64, 129, 255]);
    let fullness = select(vec![0.6, 0.8, 0.95, 1.0]);
    // Full trees with no category have a kernel of their own.
    let categories = select(vec![0.0, 0.4]);
    let settings = (
        1..=most_trees,
        depths,
        2usize..10,
        bins,
        fullness,
        categories,
        select(&STEPS),
    );
    settings.prop_map(|(trees, depth, arms, bins, fullness, categories, step)| Forest {
        trees,
        depth,
        features: 5,
        arms,
        bins,
        categories,
        fullness,
        step,
    })
}

/// A few rows are walked one by one.
fn row_counts() -> impl Strategy<Value = usize> {
    prop_oneof![1 => 0usize..20, 4 => 0usize..600]
}

#[test]
fn this_processor_has_a_vector_kernel() {
    assert!(Kernel::all().iter().any(|kernel| matches!(kernel, Kernel::Vector(_))));
}

#[test]
fn every_kernel_gives_the_bits_of_a_plain_walk_down_many_small_trees() {
    proptest!(crate::seeded(150), |(forest in forests(0..=4, 60), rows in row_counts(), seed: u64)| {
        assert_scores_as_a_plain_walk(&forest, rows, seed);
    });
}

#[test]
fn every_kernel_gives_the_bits_of_a_plain_walk_down_deep_trees() {
    proptest!(crate::seeded(150), |(forest in forests(4..=10, 11), rows in row_counts(), seed: u64)| {
        assert_scores_as_a_plain_walk(&forest, rows, seed);
    });
}

#[test]
fn every_kernel_puts_a_value_on_a_boundary_in_the_lower_bin() {
    let special = [-0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
    let halves = (-2..520).map(|half| half as f32 / 2.0);
    let values: Vec<f32> = special.into_iter().chain(halves).chain(special).collect();
    for count in 0..=254 {
        let boundaries: Vec<f32> = (0..count).map(|boundary| boundary as f32).collect();
        let below = |value: f32| boundaries.iter().filter(|&&boundary| boundary < value).count() as u8;
        let expected: Vec<u8> = values
            .iter()
            .map(|&value| if value.is_nan() { 0 } else { 1 + below(value) })
            .collect();

        for kernel in Kernel::all() {
            let mut bins = vec![9; values.len()];
            bin_numbers(kernel, &boundaries, &values, &mut bins);
            assert_eq!(bins, expected, "{kernel:?} among {count} boundaries");
        }
    }
}
