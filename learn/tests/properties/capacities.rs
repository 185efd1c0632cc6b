//! The search under capacities, on small random problems: every limit holds, and the gain is near its bound.

use policyjob_learn::data::arms::ArmId;
use policyjob_learn::decision::capacity::groups::{PassSums, Positions, SplitOffers};
use policyjob_learn::decision::capacity::offers::OfferLayout;
use policyjob_learn::decision::capacity::search::PriceSearch;
use policyjob_learn::decision::choice::{Allocation, ArmChooser};
use policyjob_learn::decision::menu::{Menu, Offer};
use policyjob_learn::decision::money::Money;
use policyjob_learn::decision::supply::{Constraints, Demand, Supply};
use policyjob_learn::decision::terms::{Term, TermColumns};
use policyjob_learn::decision::{Amount, Decision, Goal, RowIdentity, ScoredPlace};
use policyjob_learn::numeric::hash;
use proptest::prelude::*;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const CONTROL: ArmId = ArmId(0);

struct Problem {
    decision: Decision,
    terms: Vec<Term>,
    constraints: Constraints,
    /// By term or by arm, and then by row.
    term_values: Vec<Vec<f64>>,
    scores: Vec<Vec<f32>>,
    hashes: Vec<u64>,
}

impl Problem {
    /// The rows have so many `kinds` of scores, as a tree has leaves. With `copies`, those of a kind are wholly identical.
    fn draw(rng: &mut ChaCha8Rng, rows: usize, arms: usize, kinds: usize, copies: bool) -> Self {
        let mut decision = Decision::new(Goal::Maximize, arms);
        let mut capacities = vec![None];
        for arm in 1..arms {
            decision.costs[arm] = Amount::Fixed(*[0.0, 0.01, 0.15, 0.3].choose(rng).unwrap());
            if rng.random_bool(0.3) {
                decision
                    .costs_per_outcome
                    .insert(ArmId(arm as u8), Amount::Sql("basket".into()));
            }
            if rng.random_bool(0.3) {
                decision.eligible.insert(ArmId(arm as u8), format!("open {arm}"));
            }
            let is_capped = arm == 1 || rng.random_bool(0.6);
            capacities.push(is_capped.then(|| rng.random_range(0..=(rows / arms) as u64)));
        }
        let cents = rng.random_range(0..=5 * rows as u32);
        let budget = rng.random_bool(0.7).then(|| Money::of(f64::from(cents) / 100.0));

        let kind_of_row: Vec<usize> = (0..rows).map(|_| rng.random_range(0..kinds)).collect();
        let source = |row: usize| if copies { kind_of_row[row] } else { kinds + row };
        let names: Vec<String> = (0..arms).map(|arm| arm.to_string()).collect();
        let terms = decision.prices(&names).terms();
        let seed: u64 = rng.random();
        let uniform = |what: u64, of: usize| hash::chain(seed ^ what, hash::mix(of as u64)) as f64 / u64::MAX as f64;
        let term_value = |term: &Term, row: usize| match uniform(hash::text(&term.sql), source(row)) {
            draw if term.sql == "basket" => 0.5 * draw * draw,
            draw => f64::from(draw < 0.6),
        };
        // Later arms are better for most rows, and some kinds respond more to all of them.
        let score = |arm: usize, kind: usize| {
            (uniform(hash::mix(arm as u64), kind) + uniform(0, kind) * arm as f64 / arms as f64) as f32
        };
        Self {
            term_values: terms
                .iter()
                .map(|term| (0..rows).map(|row| term_value(term, row)).collect())
                .collect(),
            scores: (0..arms)
                .map(|arm| kind_of_row.iter().map(|&kind| score(arm, kind)).collect())
                .collect(),
            hashes: (0..rows).map(|row| hash::mix(source(row) as u64)).collect(),
            constraints: Constraints { budget, capacities },
            decision,
            terms,
        }
    }

    fn with_menu<T>(&self, take: impl FnOnce(&Menu) -> T) -> T {
        let columns = TermColumns::checked(&self.terms, self.term_values.clone()).unwrap();
        take(&Menu::new(&self.decision, CONTROL, &columns).unwrap())
    }

    fn supply(&self, menu: &Menu) -> Supply {
        let mut demand = Demand::new(self.scores.len());
        for row in 0..self.hashes.len() {
            demand.add_row(&self.constraints, menu.row(&self.scores, row), None);
        }
        demand.supply(&self.constraints, &[]).unwrap()
    }

    /// With the rows in these input splits. If it `replays`, no pass starts from the groups of the one before.
    fn allocate(&self, menu: &Menu, input_splits: &[&[usize]], replays: bool) -> Allocation {
        let supply = self.supply(menu);
        let mut writer = OfferLayout::new(&self.decision, &supply.left);
        let mut stored = vec![Vec::new(); input_splits.len()];
        for (rows, stored) in input_splits.iter().zip(&mut stored) {
            for &row in *rows {
                writer.write(menu.row(&self.scores, row), self.hashes[row], stored);
            }
        }

        let layout = &OfferLayout::new(&self.decision, &supply.left);
        let mut search = PriceSearch::new(self.scores.len());
        let mut passes = Vec::new();
        let mut groups = vec![Vec::new(); stored.len()];
        loop {
            let mut by_split = Vec::new();
            for ((input_split, stored), groups) in (0..).zip(&stored).zip(&mut groups) {
                let positions = match passes.last() {
                    Some(moves) if !replays => Positions::After(moves, groups),
                    _ => Positions::Replayed(&passes),
                };
                let offers = SplitOffers {
                    layout,
                    stored,
                    input_split,
                };
                let (sums, new_groups) = search.sum(&supply, &offers, positions);
                *groups = new_groups;
                by_split.push(sums);
            }

            let mut all = PassSums::default();
            for sums in &by_split {
                all.merge(sums.clone());
            }
            let mut outcome = search.conclude(&supply, all);
            for sums in &by_split {
                outcome.place_cuts(sums);
            }
            passes.push(outcome.moves);
            search = outcome.next;
            if outcome.is_last {
                return Allocation::Capacities(search.into_rule(&supply, passes));
            }
        }
    }

    /// What each row is given, beside its number.
    fn given(&self, menu: &Menu, input_splits: &[&[usize]], allocation: &Allocation) -> Vec<(usize, Offer)> {
        let mut given = Vec::new();
        for (input_split, rows) in (0..).zip(input_splits) {
            let mut chooser = ArmChooser::new(Some(allocation));
            for (number, &row) in (0..).zip(*rows) {
                let identity = RowIdentity {
                    hash: self.hashes[row],
                    place: Some(ScoredPlace { input_split, number }),
                };
                given.push((row, chooser.choose(menu.row(&self.scores, row), || identity)));
            }
        }
        given
    }

    /// No allocation within the limits gains more than this, whatever the prices.
    fn bound(&self, menu: &Menu, allocation: &Allocation) -> f64 {
        let prices = allocation.prices(self.scores.len());
        let merit = |offer: Offer| offer.gain - prices.budget * offer.spend - prices.capacities[offer.arm.index()];
        let best_merit = |row: usize| menu.row(&self.scores, row).offers().map(merit).fold(0.0, f64::max);
        let places = self
            .constraints
            .capped()
            .map(|(arm, rows)| prices.capacities[arm.index()] * rows as f64);
        let money = self.constraints.budget.map_or(0.0, Money::amount);
        (0..self.hashes.len()).map(best_merit).sum::<f64>() + places.sum::<f64>() + prices.budget * money
    }

    /// Checks the limits, and that the order and the cuts of the rows change nothing. Returns the gain and its bound.
    fn check(&self, rng: &mut ChaCha8Rng) -> (f64, f64) {
        self.with_menu(|menu| {
            let in_order: Vec<usize> = (0..self.hashes.len()).collect();
            let allocation = self.allocate(menu, &[&in_order], false);
            let given = self.given(menu, &[&in_order], &allocation);

            let mut spent = Money::ZERO;
            for &(row, offer) in &given {
                let menu = menu.row(&self.scores, row);
                assert!(menu.offers().any(|open| open == offer));
                spent = spent.saturating_add(menu.money(offer));
            }
            assert!(self.constraints.budget.is_none_or(|budget| spent <= budget));
            for (arm, capacity) in self.constraints.capped() {
                assert!(given.iter().filter(|(_, offer)| offer.arm == arm).count() as u64 <= capacity);
            }

            let mut shuffled = in_order.clone();
            shuffled.shuffle(rng);
            let parts: Vec<&[usize]> = shuffled.chunks(shuffled.len().div_ceil(3)).collect();
            let given_again = self.given(menu, &parts, &self.allocate(menu, &parts, rng.random()));
            let by_hash = |given: &[(usize, Offer)]| {
                let mut arms: Vec<_> = given
                    .iter()
                    .map(|&(row, offer)| (self.hashes[row], offer.arm))
                    .collect();
                arms.sort();
                arms
            };
            assert!(by_hash(&given) == by_hash(&given_again));
            (
                given.iter().map(|(_, offer)| offer.gain).sum(),
                self.bound(menu, &allocation),
            )
        })
    }
}

fn kinds() -> impl Strategy<Value = usize> {
    prop::sample::select(vec![1, 4, 16, 1_000_000])
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn every_limit_holds_in_any_order(seed: u64, rows in 1usize..60, arms in 2usize..7, kinds in kinds(), copies: bool) {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let (gain, bound) = Problem::draw(&mut rng, rows, arms, kinds, copies).check(&mut rng);
        prop_assert!(gain <= bound + 1e-6);
    }
}

proptest! {
    #![proptest_config(crate::seeded(60))]

    /// A gain is below 2, and rounding to whole rows may lose one for each limit.
    #[test]
    fn the_gain_is_within_a_few_rows_of_its_bound(seed: u64, arms in 2usize..13, kinds in kinds(), copies: bool) {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let (gain, bound) = Problem::draw(&mut rng, 5_000, arms, kinds, copies).check(&mut rng);
        prop_assert!(bound - gain < 2.0 + 0.002 * bound, "{gain} of {bound}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    /// The evaluation is only right if the holdout, which the search never saw, gets the same mix of arms.
    #[test]
    fn new_rows_get_each_arm_as_often_as_the_scored_ones(seed: u64, arms in 2usize..6, kinds in kinds(), copies: bool) {
        const ROWS: usize = 4000;
        /// Four standard deviations of a fair draw.
        const CHANCE: usize = 126;

        let problem = Problem::draw(&mut ChaCha8Rng::seed_from_u64(seed), ROWS, arms, kinds, copies);
        problem.with_menu(|menu| {
            let rows: Vec<usize> = (0..ROWS).collect();
            let allocation = problem.allocate(menu, &[&rows], false);
            let scored = problem.given(menu, &[&rows], &allocation);
            let new = ArmChooser::new(Some(&allocation)).choose_all(menu, &problem.scores, |row| RowIdentity {
                hash: hash::chain(seed, row as u64),
                place: None,
            });
            for arm in (0..arms as u8).map(ArmId) {
                let scored_rows = scored.iter().filter(|(_, offer)| offer.arm == arm).count();
                let new_rows = new.arms.iter().filter(|&&given| given == arm).count();
                assert!(scored_rows.abs_diff(new_rows) < CHANCE, "{scored_rows} and {new_rows}");
            }
        });
    }
}
