//! Each kernel, against a plain walk down the trees and a plain count of boundaries.

use policyjob_learn::data::binning::bin_numbers;
use policyjob_learn::numeric::kernel::Kernel;
use policyjob_learn::tree::{Node, Tree};
use proptest::prelude::*;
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

fn assert_scores_as_a_plain_walk(kernel: Kernel) {
    let depths = 0u32..=11;
    let bins = prop::sample::select(vec![1usize, 2, 64, 129, 255]);
    let fullness = prop::sample::select(vec![0.8, 0.95, 1.0]);
    // Trees with no category have a kernel of their own, and so do a few rows.
    let categories = prop::sample::select(vec![0.0, 0.4]);
    let rows = prop_oneof![1 => 0usize..20, 4 => 0usize..600];
    let cases = (any::<u64>(), depths, 2usize..10, bins, fullness, categories, rows);
    proptest!(crate::seeded(300), |((seed, depth, arms, bins, fullness, categories, rows) in cases)| {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let forest = Forest { trees: 3, depth, features: 5, arms, bins, categories, fullness };
        let policy = forest.policy(&mut rng);
        let bins = forest.rows(rows, &mut rng);
        let plain = |arm: usize, row: usize| {
            policy.plain_trees().unwrap().iter().fold(0.0, |sum, tree| sum + leaf(tree, |feature| bins.column(feature)[row])[arm])
        };
        let expected: Vec<Vec<f32>> = (0..arms).map(|arm| (0..rows).map(|row| plain(arm, row)).collect()).collect();
        prop_assert_eq!(policy.scorer().score(kernel, &bins), expected);
    });
}

fn assert_a_value_on_a_boundary_takes_the_lower_bin(kernel: Kernel) {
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

        let mut bins = vec![9; values.len()];
        bin_numbers(kernel, &boundaries, &values, &mut bins);
        assert_eq!(bins, expected, "among {count} boundaries");
    }
}

#[test]
fn the_scalar_kernel_gives_the_bits_of_a_plain_walk() {
    assert_scores_as_a_plain_walk(Kernel::Scalar);
}

#[test]
fn the_scalar_kernel_puts_a_value_on_a_boundary_in_the_lower_bin() {
    assert_a_value_on_a_boundary_takes_the_lower_bin(Kernel::Scalar);
}

#[test]
#[cfg_attr(not(builder_has_avx2), ignore = "this processor has no AVX2")]
fn the_vector_kernel_gives_the_bits_of_a_plain_walk() {
    assert!(Kernel::has_vectors());
    assert_scores_as_a_plain_walk(Kernel::Vector);
}

#[test]
#[cfg_attr(not(builder_has_avx2), ignore = "this processor has no AVX2")]
fn the_vector_kernel_puts_a_value_on_a_boundary_in_the_lower_bin() {
    assert!(Kernel::has_vectors());
    assert_a_value_on_a_boundary_takes_the_lower_bin(Kernel::Vector);
}
