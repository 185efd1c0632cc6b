//! The optimal tree of depth 2, against every such tree over the raw rows.

use policyjob_learn::tree::learner::{Learner, LearnerKind};
use policyjob_learn::tree::optimal::{self, Choice, Rooted};
use proptest::prelude::*;

use crate::raw::{self, Locked, Raw, RawTest, raw_rows};

fn search(locked: &Locked, learner: &Learner, features: usize) -> Choice {
    let with_root = |root: usize| {
        let mut rooted = Rooted::new(locked.finder(learner), root, &locked.histogram(root, |_| true));
        for feature in 0..features {
            let by_bin = (0..locked.contract.features[root].bins() as u8)
                .map(|bin| locked.histogram(feature, |bins| bins[root] == bin));
            rooted.try_children(feature, &by_bin.collect::<Vec<_>>());
        }
        rooted.best()
    };
    optimal::preferred((0..features).map(with_root))
}

proptest! {
    #![proptest_config(crate::seeded(24))]

    /// Categories are exact only where no limit on a side's size binds, so they take part only without limits.
    #[test]
    fn it_equals_brute_force(seed: u64, binary: bool, limits in prop::option::of((1u64..30, 1u64..6))) {
        let rows = raw_rows(seed, (!binary).then_some(1.0));
        let (locked, (min_leaf_rows, min_arm_rows)) = (Locked::new(&rows, 2), limits.unwrap_or((1, 0)));
        let learner = Learner { min_leaf_rows, min_arm_rows, ..Learner::new(LearnerKind::OptimalTree) };
        let (features, arms) = (if limits.is_some() { 2 } else { 3 }, raw::active(&learner, &rows));
        let (tests, value): (Vec<RawTest>, _) = ((0..features).flat_map(|feature| locked.tests(feature)).collect(), raw::best_value(&rows, &arms));
        let divide = |rows: &[Raw], test: &RawTest| raw::divide(&learner, &arms, rows, test);
        let best = |rows: &[Raw], of_side: &dyn Fn(&[Raw]) -> f64| {
            let divided = tests.iter().filter_map(|test| divide(rows, test)).map(|[left, right]| of_side(&left) + of_side(&right));
            divided.fold(value(rows), f64::max)
        };
        let expected = best(&rows, &|side| best(side, &value));

        let [root, left, right] = search(&locked, &learner, features).map(|found| found.map(|found| locked.test(found.split)));
        let below = |rows: &[Raw], test: &Option<RawTest>| match test {
            Some(test) => divide(rows, test).unwrap().iter().map(|side| value(side)).sum(),
            None => value(rows),
        };
        let sides = root.map(|root| divide(&rows, &root).unwrap());
        let found = sides.map_or(value(&rows), |sides| below(&sides[0], &left) + below(&sides[1], &right));
        prop_assert!((found - expected).abs() < 1e-9, "{found} against {expected}");
    }
}
