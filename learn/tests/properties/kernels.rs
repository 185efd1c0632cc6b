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

proptest! {
    #![proptest_config(crate::seeded(150))]

    #[test]
    fn both_kernels_give_the_bits_of_a_plain_walk(
        seed: u64,
        depth in 0u32..=11,
        arms in 2usize..10,
        bins in prop::sample::select(vec![1usize, 2, 64, 129, 255]),
        fullness in prop::sample::select(vec![0.8, 1.0]),
        rows in 0usize..600,
    ) {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let forest = Forest { trees: 3, depth, features: 5, arms, bins, categories: 0.4, fullness };
        let (policy, bins) = (forest.policy(&mut rng), forest.rows(rows, &mut rng));
        let plain = |arm: usize, row: usize| {
            policy.trees().iter().fold(0.0, |sum, tree| sum + leaf(tree, |feature| bins.column(feature)[row])[arm])
        };
        let expected: Vec<Vec<f32>> = (0..arms).map(|arm| (0..rows).map(|row| plain(arm, row)).collect()).collect();
        for kernel in [Kernel::Scalar, Kernel::Vector] {
            prop_assert_eq!(&policy.scorer().score(kernel, &bins), &expected, "{:?}", kernel);
        }
    }
}

#[test]
fn both_kernels_put_a_value_on_a_boundary_in_the_lower_bin() {
    for count in 0..=254 {
        let boundaries: Vec<f32> = (0..count).map(|boundary| boundary as f32).collect();
        let special = [-0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
        let values: Vec<f32> = special
            .into_iter()
            .chain((-2..520).map(|half| half as f32 / 2.0))
            .chain(special)
            .collect();
        let bin = |value: &f32| {
            if value.is_nan() {
                0
            } else {
                1 + boundaries.iter().filter(|&boundary| boundary < value).count() as u8
            }
        };
        for kernel in [Kernel::Scalar, Kernel::Vector] {
            let mut bins = vec![9; values.len()];
            bin_numbers(kernel, &boundaries, &values, &mut bins);
            assert_eq!(
                bins,
                values.iter().map(bin).collect::<Vec<_>>(),
                "{kernel:?} among {count}"
            );
        }
    }
}
