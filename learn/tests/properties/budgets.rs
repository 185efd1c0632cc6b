//! Narrowing histograms of upgrades, against sorting them all.

use policyjob_learn::data::arms::ArmId;
use policyjob_learn::decision::budget::allocation::{Increments, RowIdentity};
use policyjob_learn::decision::budget::convex_hull::ConvexHull;
use policyjob_learn::decision::budget::cost_histogram::{CostHistogram, Narrowed, Window};
use policyjob_learn::decision::budget::money::Money;
use policyjob_learn::decision::choice::{ArmChooser, BudgetLimit};
use policyjob_learn::decision::{Decision, Goal};
use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const COSTS: [f64; 4] = [0.0, 0.15, 0.15, 0.4];

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    fn the_cutoff_is_the_first_increment_that_does_not_fit(seed: u64, levels in prop::sample::select(vec![2, 9, 1_000_000]), cents in 0u32..9000) {
        let (mut rng, budget) = (ChaCha8Rng::seed_from_u64(seed), f64::from(cents) / 100.0);
        let decision = Decision { costs: COSTS.into(), ..Decision::new(Goal::Maximize, 4) };
        let (mut hull, mut splits) = (ConvexHull::new(&decision, ArmId(0), &COSTS), vec![Increments::default(); 3]);
        let rows: Vec<[f64; 4]> = (0..500).map(|_| [(); 4].map(|()| f64::from(rng.random_range(0..levels)) / f64::from(levels))).collect();
        let identity = |row: u32| RowIdentity { hash: u64::from(row % 7) << 60, input_split: row % 3, number: row };
        for (row, scores) in (0..).zip(&rows) {
            hull.build(|arm| scores[arm]);
            splits[identity(row).input_split as usize].add_row(identity(row), hull.increments());
        }
        let mut window = Window::default();
        let cutoff = (0..Window::PASSES).find_map(|_| {
            let mut bids = CostHistogram::default();
            splits.iter().for_each(|offers| bids.merge(CostHistogram::of(offers, &COSTS, &window)));
            match bids.narrow(&window, budget, 0.0).unwrap() {
                Narrowed::Found(cutoff) => return Some(cutoff),
                Narrowed::To(narrower) => window = narrower,
            }
            None
        });
        let cutoff = cutoff.unwrap();

        let mut sorted: Vec<_> = splits.into_iter().flat_map(|offers| offers.increments).collect();
        sorted.sort_by_key(|increment| increment.key);
        let mut given = [500, 0, 0, 0];
        let first_left_out = sorted.into_iter().find(|increment| {
            given[increment.from.index()] -= 1;
            given[increment.to.index()] += 1;
            Money::spent(&COSTS, &given) > Money::of(budget)
        });
        prop_assert_eq!(cutoff.key, first_left_out.map_or(u128::MAX, |increment| increment.key));

        let mut chooser = ArmChooser::new(&decision, ArmId(0), Some(BudgetLimit::TiesByKey(cutoff)));
        for (row, scores) in (0..).zip(&rows) {
            let chosen = chooser.choose(|arm| scores[arm], identity(row)).arm;
            let priced = |arm: usize| scores[arm] - COSTS[arm] * (1.0 + f64::from(cutoff.shadow_price()));
            prop_assert!((0..4).all(|arm| priced(arm) <= priced(chosen.index()) + 1e-6));
        }
    }
}
