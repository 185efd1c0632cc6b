//! The optimal tree of depth 2, against every such tree over the raw rows.

use policyjob_learn::tree::learner::{Learner, LearnerKind};
use policyjob_learn::tree::optimal::{DepthTwoTree, RootSearch};
use policyjob_learn::tree::split::Candidate;
use proptest::prelude::*;

use crate::experiment::{self, Binned, RawRow, RawTest, raw_rows};

fn search(binned: &Binned, learner: &Learner, features: usize) -> Option<DepthTwoTree> {
    let with_root = |root: usize| {
        let mut search = RootSearch::new(binned.finder(learner), root, &binned.histogram(root, |_| true));
        for feature in 0..features {
            let root_bins = 0..binned.contract.features[root].bins() as u8;
            let by_bin: Vec<_> = root_bins
                .map(|bin| binned.histogram(feature, |bins| bins[root] == bin))
                .collect();
            search.try_children(feature, &by_bin);
        }
        search.best()
    };
    DepthTwoTree::preferred((0..features).filter_map(with_root))
}

/// The value of the tree that the search finds, less that of the best of all trees.
fn shortfall(rows: &[RawRow], learner: &Learner, features: usize) -> f64 {
    let binned = Binned::new(rows, 2);
    let arms = experiment::active(learner, rows);
    let value = experiment::best_value(rows, &arms);
    let divide = |rows: &[RawRow], test: &RawTest| experiment::divide(learner, &arms, rows, test);

    let tests: Vec<RawTest> = (0..features).flat_map(|feature| binned.tests(feature)).collect();
    let best = |rows: &[RawRow], of_side: &dyn Fn(&[RawRow]) -> f64| {
        let divisions = tests.iter().filter_map(|test| divide(rows, test));
        divisions
            .map(|[left, right]| of_side(&left) + of_side(&right))
            .fold(value(rows), f64::max)
    };
    let expected = best(rows, &|side| best(side, &value));

    let sides = |rows: &[RawRow], candidate: Candidate| divide(rows, &binned.test(candidate.split)).unwrap();
    let below = |rows: &[RawRow], child: Option<Candidate>| match child {
        Some(child) => sides(rows, child).iter().map(|side| value(side)).sum(),
        None => value(rows),
    };
    let found = search(&binned, learner, features).map_or(value(rows), |tree| {
        let [left, right] = sides(rows, tree.root);
        below(&left, tree.children.left) + below(&right, tree.children.right)
    });
    found - expected
}

proptest! {
    #![proptest_config(crate::seeded(24))]

    /// Categories are exact only where no limit on a side's size binds, so they take part only without limits.
    #[test]
    fn it_equals_brute_force(seed: u64, binary: bool, limits in prop::option::of((1u64..30, 1u64..6))) {
        let rows = raw_rows(seed, (!binary).then_some(1.0));
        let (min_leaf_rows, min_arm_rows) = limits.unwrap_or((1, 0));
        let learner = Learner { min_leaf_rows, min_arm_rows, ..Learner::new(LearnerKind::OptimalTree) };
        let features = if limits.is_some() { 2 } else { 3 };
        let shortfall = shortfall(&rows, &learner, features);
        prop_assert!(shortfall.abs() < 1e-9, "{shortfall}");
    }
}
