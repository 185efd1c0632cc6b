//! Split search: the best way to divide a node on one feature, from that feature's histogram.
//!
//! Numbers are cut after each bin that holds rows, and categories after each prefix of some orders. Each cut is tried
//! with the missing values on either side, and so is missing against present. A [`SplitEvaluator`] scores them.

mod contrast;
mod effect_bound;
pub(crate) mod policy_value;

use self::contrast::ContrastEvaluator;
use self::effect_bound::EffectBound;
use self::policy_value::PolicyValueEvaluator;
use super::criterion::Criterion;
use super::growth::SplitSearch;
use super::learner::Learner;
use super::split::{Candidate, Cut, Side, Sides, Split};
use crate::data::arms::ArmId;
use crate::data::contract::{Contract, MISSING};
use crate::decision::FlatPrices;
use crate::histogram::{BinStats, Histogram, add};
use crate::labels::stats::LabelStats;

/// Scores the ways to divide one node.
pub(crate) trait SplitEvaluator {
    /// The score of sending these cells left and the node's others right, if each side has enough of each arm.
    fn score(&mut self, left: &[BinStats]) -> Option<f64>;

    /// How many orders of the categories are worth trying.
    fn orders(&self) -> usize;

    /// A category's place in one of those orders.
    fn rank(&self, order: usize, cells: &[BinStats]) -> f64;
}

/// All that a search needs beside histograms. By itself it searches by the learner's criterion.
#[derive(Clone, Copy)]
pub struct SplitFinder<'a> {
    pub contract: &'a Contract,
    pub learner: &'a Learner,
    pub label_stats: &'a LabelStats,
    pub prices: &'a FlatPrices,
}

impl SplitSearch for SplitFinder<'_> {
    fn contract(&self) -> &Contract {
        self.contract
    }

    fn learner(&self) -> &Learner {
        self.learner
    }

    fn columns(&self, _: Option<ArmId>) -> usize {
        self.contract.arms.len()
    }

    fn column_of(&self, _: Option<ArmId>, arm: ArmId) -> usize {
        arm.index()
    }

    fn search(&self, _: Option<ArmId>, feature: usize, histogram: &Histogram, best: &mut Option<Candidate>) {
        let totals = histogram.totals(|_| true);
        let Some(active) = self.active(|arm| totals[arm].rows) else {
            return;
        };
        let bound = EffectBound {
            finder: self,
            histogram,
            totals: &totals,
            active: &active,
        };
        let has_bound = self.learner.criterion == Criterion::Effect && !self.contract.features[feature].is_category();
        if has_bound && best.is_some_and(|best| bound.is_below(best.score)) {
            return;
        }
        match self.learner.criterion.contrast() {
            Some(score) => self.scan(
                &mut ContrastEvaluator::new(self, score, totals, active),
                feature,
                histogram,
                best,
            ),
            None => self.scan(
                &mut PolicyValueEvaluator::new(self, totals, &active),
                feature,
                histogram,
                best,
            ),
        }
    }
}

impl SplitFinder<'_> {
    /// The arms large enough to split, if there are two. The first is the control, or stands in for it.
    pub(crate) fn active(&self, rows: impl Fn(usize) -> u64) -> Option<Vec<usize>> {
        let control = self.contract.control.index();
        let treatments = (0..self.contract.arms.len()).filter(|&arm| arm != control);
        let arms = std::iter::once(control).chain(treatments);
        let active: Vec<usize> = arms.filter(|&arm| self.learner.can_split_arm(rows(arm))).collect();
        (active.len() >= 2).then_some(active)
    }

    /// Offers each valid split of `feature` to `best`, by the scores of `evaluator`.
    pub(crate) fn scan(
        &self,
        evaluator: &mut impl SplitEvaluator,
        feature: usize,
        histogram: &Histogram,
        best: &mut Option<Candidate>,
    ) {
        let present = histogram.totals(|bin| bin != MISSING);
        let node_rows = rows(&present) + rows(histogram.bin(MISSING));
        let filled = histogram.filled();
        let is_category = self.contract.features[feature].is_category();

        let mut scan = FeatureScan {
            finder: self,
            evaluator,
            feature,
            histogram,
            node_rows,
            best,
        };
        if is_category {
            for order in 0..scan.evaluator.orders() {
                let order = ranked(scan.evaluator, order, histogram, &filled);
                scan.prefixes(&order, Cut::among);
            }
        } else {
            scan.prefixes(&filled, |prefix| Cut::UpTo(prefix[prefix.len() - 1]));
        }
        scan.consider(&present, Side::Right, || {
            Cut::all_present(is_category, histogram.last_bin())
        });
    }

    /// A split whose sides have these rows.
    pub(crate) fn candidate(&self, split: Split, score: f64, rows: Sides<u64>) -> Candidate {
        let feature = &self.contract.features[usize::from(split.feature)];
        let divisible = |rows: u64| rows >= 2 * self.learner.min_leaf_rows;
        Candidate {
            split,
            score,
            threshold: split.threshold(feature).unwrap_or(f32::INFINITY),
            smaller: if rows.left <= rows.right {
                Side::Left
            } else {
                Side::Right
            },
            divisible: Sides {
                left: divisible(rows.left),
                right: divisible(rows.right),
            },
            update: None,
        }
    }
}

/// `bins` in one of an evaluator's orders, ties by name.
pub(crate) fn ranked(evaluator: &impl SplitEvaluator, order: usize, histogram: &Histogram, bins: &[u8]) -> Vec<u8> {
    // Adding zero makes -0 tie with 0.
    let mut ranks: Vec<(f64, u8)> = bins
        .iter()
        .map(|&bin| (evaluator.rank(order, histogram.bin(bin)) + 0.0, bin))
        .collect();
    ranks.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    ranks.into_iter().map(|(_, bin)| bin).collect()
}

#[inline]
pub(crate) fn rows(cells: &[BinStats]) -> u64 {
    cells.iter().map(|cell| cell.rows).sum()
}

struct FeatureScan<'a, E> {
    finder: &'a SplitFinder<'a>,
    evaluator: &'a mut E,
    feature: usize,
    histogram: &'a Histogram,
    node_rows: u64,
    best: &'a mut Option<Candidate>,
}

impl<E: SplitEvaluator> FeatureScan<'_, E> {
    /// Tries each proper prefix of `order` as the left side.
    fn prefixes(&mut self, order: &[u8], cut: impl Fn(&[u8]) -> Cut) {
        let mut with_missing = self.histogram.bin(MISSING).to_vec();
        let any_missing = rows(&with_missing) > 0;
        let mut without_missing = vec![BinStats::default(); with_missing.len()];
        for length in 1..order.len() {
            let bin = self.histogram.bin(order[length - 1]);
            add(&mut without_missing, bin);
            self.consider(&without_missing, Side::Right, || cut(&order[..length]));
            if any_missing {
                add(&mut with_missing, bin);
                self.consider(&with_missing, Side::Left, || cut(&order[..length]));
            }
        }
    }

    #[inline(always)]
    fn consider(&mut self, left: &[BinStats], missing: Side, cut: impl FnOnce() -> Cut) {
        let sides = Sides {
            left: rows(left),
            right: self.node_rows - rows(left),
        };
        if sides.left.min(sides.right) >= self.finder.learner.min_leaf_rows
            && let Some(score) = self.evaluator.score(left)
            && score > 0.0
            && self.best.as_ref().is_none_or(|best| score >= best.score)
        {
            let split = Split {
                feature: self.feature as u16,
                cut: cut(),
                missing,
            };
            self.finder.candidate(split, score, sides).offer(self.best);
        }
    }
}
