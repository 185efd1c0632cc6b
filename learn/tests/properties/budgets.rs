//! Narrowing histograms of increments, against sorting them all.

use policyjob_learn::data::arms::ArmId;
use policyjob_learn::decision::budget::allocation::{Cutoff, Increments, RowIdentity};
use policyjob_learn::decision::budget::convex_hull::ConvexHull;
use policyjob_learn::decision::budget::cost_histogram::{CostHistogram, Narrowed, Window};
use policyjob_learn::decision::budget::money::Money;
use policyjob_learn::decision::choice::{ArmChooser, BudgetLimit};
use policyjob_learn::decision::{Decision, Goal};
use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const COSTS: [f64; 4] = [0.0, 0.15, 0.15, 0.4];

const ROWS: u64 = 500;
const INPUT_SPLITS: u32 = 3;

/// Few hashes, so that many rows tie on them too.
fn identity(row: u32) -> RowIdentity {
    RowIdentity {
        hash: u64::from(row % 7) << 60,
        input_split: row % INPUT_SPLITS,
        number: row,
    }
}

fn cutoff_by_narrowing(input_splits: &[Increments], budget: f64) -> Cutoff {
    let mut window = Window::default();
    for _ in 0..Window::PASSES {
        let mut costs = CostHistogram::default();
        for increments in input_splits {
            costs.merge(CostHistogram::of(increments, &COSTS, &window));
        }
        match costs.narrow(&window, budget, 0.0).unwrap() {
            Narrowed::Found(cutoff) => return cutoff,
            Narrowed::To(narrower) => window = narrower,
        }
    }
    panic!("the window did not close");
}

fn key_by_sorting(input_splits: Vec<Increments>, budget: f64) -> u128 {
    let mut sorted: Vec<_> = input_splits
        .into_iter()
        .flat_map(|of_split| of_split.increments)
        .collect();
    sorted.sort_by_key(|increment| increment.key);
    let mut given = [ROWS, 0, 0, 0];
    for increment in sorted {
        given[increment.from.index()] -= 1;
        given[increment.to.index()] += 1;
        if Money::spent(&COSTS, &given) > Money::of(budget) {
            return increment.key;
        }
    }
    u128::MAX
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    fn the_cutoff_is_the_first_increment_that_does_not_fit(
        seed: u64,
        levels in prop::sample::select(vec![2, 9, 1_000_000]),
        cents in 0u32..9000,
    ) {
        let budget = f64::from(cents) / 100.0;
        let decision = Decision { costs: COSTS.into(), ..Decision::new(Goal::Maximize, 4) };
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut score = |()| f64::from(rng.random_range(0..levels)) / f64::from(levels);
        let rows: Vec<[f64; 4]> = (0..ROWS).map(|_| [(); 4].map(&mut score)).collect();

        let mut hull = ConvexHull::new(&decision, ArmId(0), &COSTS);
        let mut input_splits = vec![Increments::default(); INPUT_SPLITS as usize];
        for (row, scores) in (0..).zip(&rows) {
            hull.build(|arm| scores[arm]);
            input_splits[identity(row).input_split as usize].add_row(identity(row), hull.increments());
        }
        let cutoff = cutoff_by_narrowing(&input_splits, budget);
        prop_assert_eq!(cutoff.key, key_by_sorting(input_splits, budget));

        let mut chooser = ArmChooser::new(&decision, ArmId(0), Some(BudgetLimit::TiesByKey(cutoff)));
        for (row, scores) in (0..).zip(&rows) {
            let chosen = chooser.choose(|arm| scores[arm], identity(row)).arm;
            let priced = |arm: usize| scores[arm] - COSTS[arm] * (1.0 + f64::from(cutoff.shadow_price()));
            prop_assert!((0..4).all(|arm| priced(arm) <= priced(chosen.index()) + 1e-6));
        }
    }
}
