//! `OptimalTree`: the tree of depth 2 with the highest doubly robust value.
//!
//! For one root feature, each of its bins has a histogram of every feature. Moving a bin across the root's cut
//! updates both children's histograms, so every root split is tried with every pair of child splits, without rows.

use serde::{Deserialize, Serialize};

use super::split::{BinSet, Candidate, Cut, Side, Sides, Split};
use super::splitting::policy_value::PolicyValueEvaluator;
use super::splitting::{SplitEvaluator, SplitFinder, ranked, rows};
use super::{ROOT, TreeStructure};
use crate::data::contract::MISSING;
use crate::histogram::Histogram;

/// A root tries every subset of up to this many categories. Past it, each alone and the prefixes of each order.
const SUBSET_CATEGORIES: usize = 8;
/// The share of its gain that a tree loses for each child's split. Of trees that differ only by rounding, the smaller wins.
const SPLIT_PENALTY: f64 = 1e-12;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DepthTwoTree {
    pub root: Candidate,
    pub children: Sides<Option<Candidate>>,
}

impl DepthTwoTree {
    /// The tree with its whole gain as its root's score, if it has any.
    fn scored(self) -> Option<Self> {
        let children = || self.children.left.iter().chain(&self.children.right);
        let gain = self.root.score + children().map(|child| child.score).sum::<f64>();
        let score = gain * (1.0 - SPLIT_PENALTY * children().count() as f64);
        (score > 0.0).then_some(Self {
            root: Candidate { score, ..self.root },
            ..self
        })
    }

    /// The one whose root is preferred.
    pub fn preferred(trees: impl IntoIterator<Item = Self>) -> Option<Self> {
        trees.into_iter().min_by(|a, b| a.root.preference(&b.root))
    }

    pub fn structure(&self) -> TreeStructure {
        let mut structure = TreeStructure::default();
        let left = structure.split(ROOT, self.root.split, self.root.score);
        for (node, child) in (left..).zip([self.children.left, self.children.right]) {
            if let Some(child) = child {
                structure.split(node, child.split, child.score);
            }
        }
        structure
    }
}

fn category_cuts(evaluator: &PolicyValueEvaluator, histogram: &Histogram) -> Vec<Cut> {
    let filled = histogram.filled();
    if filled.len() <= SUBSET_CATEGORIES {
        // The last category stays on the right, since a subset and its complement are the same split.
        let masks = 1u32..1 << filled.len().saturating_sub(1);
        let subset = |mask: u32| {
            (0..)
                .zip(&filled)
                .filter(|(place, _)| mask >> place & 1 == 1)
                .map(|(_, &bin)| bin)
                .collect()
        };
        return masks.map(|mask| Cut::Among(subset(mask))).collect();
    }
    let mut cuts: Vec<Cut> = filled.chunks(1).map(Cut::among).collect();
    for order in 0..evaluator.orders() {
        let order = ranked(evaluator, order, histogram, &filled);
        cuts.extend((2..order.len() - 1).map(|length| Cut::among(&order[..length])));
    }
    cuts
}

/// Every split of a root on a feature, in an order in which neighbours differ by few bins.
fn root_splits(
    finder: &SplitFinder,
    evaluator: &PolicyValueEvaluator,
    feature: usize,
    histogram: &Histogram,
) -> Vec<Split> {
    let is_category = finder.contract.features[feature].is_category();
    let cuts = if is_category {
        category_cuts(evaluator, histogram)
    } else {
        let mut bins = histogram.filled();
        bins.pop();
        bins.into_iter().map(Cut::UpTo).collect()
    };

    let split = |cut: Cut, missing: Side| Split {
        feature: feature as u16,
        cut,
        missing,
    };
    let mut splits: Vec<Split> = cuts.iter().map(|&cut| split(cut, Side::Right)).collect();
    if rows(histogram.bin(MISSING)) > 0 {
        splits.push(split(Cut::all_present(is_category, histogram.last_bin()), Side::Right));
        splits.extend(cuts.iter().rev().map(|&cut| split(cut, Side::Left)));
    }
    splits
}

/// The search among trees with one feature at the root.
pub struct RootSearch<'a> {
    finder: SplitFinder<'a>,
    active: Vec<usize>,
    /// For each valid root split, the best children so far.
    trees: Vec<DepthTwoTree>,
}

impl<'a> RootSearch<'a> {
    /// Lists the valid root splits, given the histogram of `feature` over all rows.
    pub fn new(finder: SplitFinder<'a>, feature: usize, histogram: &Histogram) -> Self {
        let totals = histogram.totals(|_| true);
        let Some(active) = finder.active(|arm| totals[arm].rows) else {
            return Self {
                finder,
                active: Vec::new(),
                trees: Vec::new(),
            };
        };
        let all_rows = rows(&totals);
        let mut evaluator = PolicyValueEvaluator::new(&finder, totals, &active);

        let mut trees = Vec::new();
        for split in root_splits(&finder, &evaluator, feature, histogram) {
            let left = histogram.totals(|bin| split.goes_left(bin));
            let sides = Sides {
                left: rows(&left),
                right: all_rows - rows(&left),
            };
            if sides.left.min(sides.right) >= finder.learner.min_leaf_rows
                && let Some(score) = evaluator.score(&left)
            {
                trees.push(DepthTwoTree {
                    root: finder.candidate(split, score, sides),
                    children: Sides::default(),
                });
            }
        }
        Self { finder, active, trees }
    }

    /// Tries `feature` in both children of every root split. `by_bin` has its histogram in each bin of the root's.
    pub fn try_children(&mut self, feature: usize, by_bin: &[Histogram]) {
        let Self { finder, active, trees } = self;
        let search_child = |histogram: &Histogram, best: &mut Option<Candidate>| {
            let totals = histogram.totals(|_| true);
            if active.iter().all(|&arm| finder.learner.can_split_arm(totals[arm].rows)) {
                finder.scan(
                    &mut PolicyValueEvaluator::new(finder, totals, active),
                    feature,
                    histogram,
                    best,
                );
            }
        };

        let mut left = Histogram::empty(finder.contract, feature);
        let mut right = left.clone();
        for histogram in by_bin {
            right.add(histogram);
        }
        let mut on_left = BinSet::default();
        for tree in trees {
            let wanted: BinSet = (0..by_bin.len())
                .map(|bin| bin as u8)
                .filter(|&bin| tree.root.split.goes_left(bin))
                .collect();
            for (bin, histogram) in (0..=u8::MAX).zip(by_bin) {
                if wanted.contains(bin) && !on_left.contains(bin) {
                    right.subtract(histogram);
                    left.add(histogram);
                } else if on_left.contains(bin) && !wanted.contains(bin) {
                    left.subtract(histogram);
                    right.add(histogram);
                }
            }
            on_left = wanted;
            search_child(&left, &mut tree.children.left);
            search_child(&right, &mut tree.children.right);
        }
    }

    pub fn best(&self) -> Option<DepthTwoTree> {
        DepthTwoTree::preferred(self.trees.iter().filter_map(|tree| tree.scored()))
    }
}
