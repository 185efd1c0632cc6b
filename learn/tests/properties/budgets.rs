//! Narrowing histograms of increments, against sorting them all.

use policyjob_learn::data::arms::ArmId;
use policyjob_learn::decision::budget::allocation::{Cutoff, Increments};
use policyjob_learn::decision::budget::convex_hull::ConvexHull;
use policyjob_learn::decision::budget::cost_histogram::{CostHistogram, Narrowed, Window};
use policyjob_learn::decision::choice::{Allocation, ArmChooser};
use policyjob_learn::decision::menu::Menu;
use policyjob_learn::decision::money::Money;
use policyjob_learn::decision::terms::TermColumns;
use policyjob_learn::decision::{Amount, Decision, Goal, RowIdentity, ScoredPlace};
use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const COSTS: [f64; 4] = [0.0, 0.15, 0.15, 0.4];

const ROWS: usize = 500;
const INPUT_SPLITS: usize = 3;

/// Few hashes, so that many rows tie on them too.
fn hash(row: usize) -> u64 {
    (row as u64 % 7) << 60
}

fn place(row: usize) -> ScoredPlace {
    ScoredPlace {
        input_split: (row % INPUT_SPLITS) as u32,
        number: row as u32,
    }
}

fn cutoff_by_narrowing(input_splits: &[Increments], budget: f64) -> Cutoff {
    let mut window = Window::default();
    for _ in 0..Window::PASSES {
        let mut costs = CostHistogram::default();
        for increments in input_splits {
            costs.merge(CostHistogram::of(increments, &window));
        }
        match costs.narrow(&window, Money::of(budget)) {
            Narrowed::Found(cutoff) => return cutoff,
            Narrowed::To(narrower) => window = narrower,
        }
    }
    panic!("the window did not close");
}

fn key_by_sorting(input_splits: Vec<Increments>, budget: f64) -> u128 {
    let mut sorted: Vec<_> = input_splits.into_iter().flat_map(|of_split| of_split.0).collect();
    sorted.sort_by_key(|increment| increment.key);
    let mut spent = Money::ZERO;
    for increment in sorted {
        spent = spent.saturating_add(increment.cost);
        if spent > Money::of(budget) {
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
        let decision = Decision { costs: COSTS.map(Amount::Fixed).into(), ..Decision::new(Goal::Maximize, 4) };
        let no_terms = TermColumns::default();
        let menu = Menu::new(&decision, ArmId(0), &no_terms).unwrap();
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut score = |_| rng.random_range(0..levels) as f32 / levels as f32;
        let scores = [(); 4].map(|()| (0..ROWS).map(&mut score).collect::<Vec<f32>>());

        let mut hull = ConvexHull::default();
        let mut input_splits = vec![Increments::default(); INPUT_SPLITS];
        for row in 0..ROWS {
            input_splits[row % INPUT_SPLITS].add_row(&mut hull, menu.row(&scores, row), hash(row), place(row));
        }
        let cutoff = cutoff_by_narrowing(&input_splits, budget);
        prop_assert_eq!(cutoff.key, key_by_sorting(input_splits, budget));

        let allocation = Allocation::Budget(cutoff);
        let identify = |row| RowIdentity { hash: hash(row), place: Some(place(row)) };
        let chosen = ArmChooser::new(Some(&allocation)).choose_all(&menu, &scores, identify).arms;
        let mut spent = Money::ZERO;
        for (row, chosen) in chosen.into_iter().map(ArmId::index).enumerate() {
            let priced = |arm: usize| f64::from(scores[arm][row]) - COSTS[arm] * (1.0 + f64::from(cutoff.shadow_price()));
            prop_assert!((0..4).all(|arm| priced(arm) <= priced(chosen) + 1e-6));
            spent = spent.saturating_add(Money::of(COSTS[chosen]));
        }
        prop_assert!(spent <= Money::of(budget));
    }
}
