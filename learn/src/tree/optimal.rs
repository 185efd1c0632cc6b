//! `OptimalTree`: the tree of depth 2 with the highest doubly robust value.
//!
//! For one root feature, each of its bins has a histogram of every feature. Moving a bin across the root's cut
//! updates both children's histograms, so every root split is tried with every pair of child splits, without rows.

use super::split::{BinSet, Candidate, Cut, Side, Split};
use super::splitting::policy_value::PolicyValueEvaluator;
use super::splitting::{SplitEvaluator, SplitFinder, ranked, rows};
use crate::data::contract::MISSING;
use crate::histogram::Histogram;

/// A root tries every subset of up to this many categories. Past it, each alone and the prefixes of each order.
const SUBSET_CATEGORIES: usize = 8;

/// A root, whose score is the whole tree's gain, and the splits of its left and right child.
pub type Choice = [Option<Candidate>; 3];

/// The search among trees with one feature at the root.
pub struct Rooted<'a> {
    finder: SplitFinder<'a>,
    active: Vec<usize>,
    choices: Vec<(Candidate, [Option<Candidate>; 2])>,
}

fn cuts(evaluator: &PolicyValueEvaluator, histogram: &Histogram, category: bool) -> Vec<Cut> {
    let filled = histogram.filled();
    let among = |bins: &[u8]| Cut::Among(bins.iter().copied().collect());
    if !category {
        return filled
            .iter()
            .take(filled.len().saturating_sub(1))
            .map(|&bin| Cut::UpTo(bin))
            .collect();
    }
    if filled.len() <= SUBSET_CATEGORIES {
        let subset = |mask: u32| (0..).zip(&filled).filter(move |(place, _)| mask >> place & 1 == 1);
        let masks = 1..(1 << filled.len().saturating_sub(1));
        return masks
            .map(|mask| Cut::Among(subset(mask).map(|(_, &bin)| bin).collect()))
            .collect();
    }
    let orders = (0..evaluator.orders()).map(|order| ranked(evaluator, order, histogram, &filled));
    let prefixes = orders.flat_map(|order| (2..order.len() - 1).map(move |length| among(&order[..length])));
    filled.chunks(1).map(among).chain(prefixes).collect()
}

impl<'a> Rooted<'a> {
    /// Lists the valid root splits, given the histogram of `feature` over all rows.
    pub fn new(finder: SplitFinder<'a>, feature: usize, histogram: &Histogram) -> Self {
        let totals = histogram.totals(|_| true);
        let Some(active) = finder.active(|arm| totals[arm].rows) else {
            return Self {
                finder,
                active: Vec::new(),
                choices: Vec::new(),
            };
        };
        let (all, mut evaluator) = (rows(&totals), PolicyValueEvaluator::new(&finder, totals, &active));
        let (category, last) = (
            finder.contract.features[feature].is_category(),
            (histogram.bins().len() - 1) as u8,
        );
        let cuts = cuts(&evaluator, histogram, category);
        let mut splits: Vec<(Cut, Side)> = cuts.iter().map(|&cut| (cut, Side::Right)).collect();
        if rows(histogram.bin(MISSING)) > 0 {
            splits.push((
                if category {
                    Cut::Among((1..=last).collect())
                } else {
                    Cut::UpTo(last)
                },
                Side::Right,
            ));
            splits.extend(cuts.iter().rev().map(|&cut| (cut, Side::Left)));
        }
        let choice = |(cut, missing)| {
            let split = Split {
                feature: feature as u16,
                cut,
                missing,
            };
            let left = histogram.totals(|bin| split.goes_left(bin));
            let sides = [rows(&left), all - rows(&left)];
            let score = evaluator
                .score(&left)
                .filter(|_| sides[0].min(sides[1]) >= finder.learner.min_leaf_rows)?;
            Some((finder.candidate(split, score, sides), [None, None]))
        };
        let choices = splits.into_iter().filter_map(choice).collect();
        Self {
            finder,
            active,
            choices,
        }
    }

    /// Tries `feature` in both children of every root split. `by_bin` has its histogram in each bin of the root's.
    pub fn try_children(&mut self, feature: usize, by_bin: &[Histogram]) {
        let mut left = Histogram::default();
        left.reset(self.finder.contract, feature);
        let (mut right, mut on_left) = (left.clone(), BinSet::default());
        by_bin.iter().for_each(|histogram| right.add(histogram));
        for (root, children) in &mut self.choices {
            let wanted: BinSet = (0..by_bin.len())
                .map(|bin| bin as u8)
                .filter(|&bin| root.split.goes_left(bin))
                .collect();
            for (bin, histogram) in (0..=u8::MAX)
                .zip(by_bin)
                .filter(|&(bin, _)| wanted.contains(bin) != on_left.contains(bin))
            {
                let (from, to) = if wanted.contains(bin) {
                    (&mut right, &mut left)
                } else {
                    (&mut left, &mut right)
                };
                from.subtract(histogram);
                to.add(histogram);
            }
            on_left = wanted;
            for (histogram, best) in [&left, &right].into_iter().zip(children) {
                let totals = histogram.totals(|_| true);
                if self
                    .active
                    .iter()
                    .all(|&arm| self.finder.learner.can_split_arm(totals[arm].rows))
                {
                    let mut evaluator = PolicyValueEvaluator::new(&self.finder, totals, &self.active);
                    self.finder.scan(&mut evaluator, feature, histogram, best);
                }
            }
        }
    }

    pub fn best(&self) -> Choice {
        let whole = |&(root, [left, right]): &(Candidate, [Option<Candidate>; 2])| {
            let children = || left.iter().chain(&right);
            let gain = root.score + children().map(|child| child.score).sum::<f64>();
            // Of trees that differ only by rounding, the smaller is preferred.
            let score = gain * (1.0 - 1e-12 * children().count() as f64);
            [(score > 0.0).then_some(Candidate { score, ..root }), left, right]
        };
        preferred(self.choices.iter().map(whole))
    }
}

/// The choice whose root is preferred.
pub fn preferred(choices: impl IntoIterator<Item = Choice>) -> Choice {
    let rooted = choices.into_iter().filter_map(|choice| Some((choice[0]?, choice)));
    rooted
        .min_by(|a, b| a.0.preference(&b.0))
        .map_or([None; 3], |(_, choice)| choice)
}
