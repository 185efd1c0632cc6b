//! The split that takes the most off a booster's loss.

use super::booster::{Booster, Target};
use super::r_loss::{ArmPair, Derivatives, Direction};
use crate::data::arms::ArmId;
use crate::data::contract::Contract;
use crate::histogram::quantizer::Quantizer;
use crate::histogram::{BinStats, Histogram};
use crate::tree::growth::SplitSearch;
use crate::tree::learner::Learner;
use crate::tree::split::{Candidate, Sides, Update};
use crate::tree::splitting::{SplitEvaluator, SplitFinder};

/// Sorting pure noise in n categories and cutting it once gains about this times n variances.
const CATEGORY_NOISE: f64 = 0.64;
/// The best cut of a number gains about this many.
const NUMBER_NOISE: f64 = 4.0;
/// A category's score is never cut by more than this factor, so that it can still be used when nothing else is left.
const MOST_DISCOUNT: f64 = 100.0;

/// Scores the splits of a histogram with two columns: the arm that moves, and all others.
struct GradientEvaluator {
    direction: Direction,
    quantizer: Quantizer,
    node: ArmPair,
    min_arm_rows: u64,
    /// Of a step for the whole node.
    gain_without_split: f64,
}

impl GradientEvaluator {
    #[inline]
    fn derivatives(&self, rows: ArmPair) -> Derivatives {
        self.direction.derivatives(&self.quantizer, rows)
    }
}

impl SplitEvaluator for GradientEvaluator {
    #[inline]
    fn score(&mut self, left: &[BinStats]) -> Option<f64> {
        let left = ArmPair::of(left);
        let right = self.node.less(left);
        let fewest_moved = left.moved.rows.min(right.moved.rows);
        let fewest_rest = left.rest.rows.min(right.rest.rows);
        if fewest_moved.min(fewest_rest) < self.min_arm_rows {
            return None;
        }
        Some(self.derivatives(left).gain() + self.derivatives(right).gain() - self.gain_without_split)
    }

    fn orders(&self) -> usize {
        1
    }

    fn rank(&self, _: usize, cells: &[BinStats]) -> f64 {
        self.derivatives(ArmPair::of(cells)).step()
    }
}

/// The search for a booster's splits.
pub struct GradientSearch<'a> {
    pub(super) booster: &'a Booster,
    pub(super) finder: SplitFinder<'a>,
}

impl<'a> GradientSearch<'a> {
    pub fn new(booster: &'a Booster, finder: SplitFinder<'a>) -> Self {
        Self {
            booster,
            finder: SplitFinder {
                learner: &booster.learner,
                ..finder
            },
        }
    }

    /// The arms that a node may move: any at the root of a tree of effects, and else the one that is `moved` already.
    fn movable(&self, moved: Option<ArmId>) -> Vec<Option<ArmId>> {
        if self.booster.target != Target::Effects || moved.is_some() {
            return vec![moved];
        }
        let active = self
            .finder
            .active(|arm| self.finder.label_stats.arm_rows[arm])
            .unwrap_or_default();
        // Of two arms, moving one is moving the other.
        let redundant = usize::from(self.finder.contract.arms.len() == 2);
        active
            .iter()
            .skip(redundant)
            .map(|&arm| Some(ArmId(arm as u8)))
            .collect()
    }

    fn best_moving(&self, arm: Option<ArmId>, feature: usize, pairs: &Histogram) -> Option<Candidate> {
        let stats = self.finder.label_stats;
        let direction = Direction::new(arm, &stats.shares);
        let quantizer = self.booster.quantizer(stats);
        let node = ArmPair::of(&pairs.totals(|_| true));
        let mut evaluator = GradientEvaluator {
            direction,
            quantizer,
            node,
            min_arm_rows: if arm.is_some() {
                self.booster.learner.min_arm_rows
            } else {
                0
            },
            gain_without_split: direction.derivatives(&quantizer, node).gain(),
        };

        let mut found = None;
        self.finder.scan(&mut evaluator, feature, pairs, &mut found);
        let mut found = found?;
        if self.finder.contract.features[feature].is_category() {
            let excess = (CATEGORY_NOISE * pairs.filled().len() as f64 - NUMBER_NOISE).max(0.0);
            let by_chance = excess * self.booster.first_residuals(stats).variance;
            found.score = (found.score - by_chance).max(found.score / MOST_DISCOUNT);
        }

        let left = ArmPair::of(&pairs.totals(|bin| found.split.goes_left(bin)));
        let step = |side: ArmPair| (self.booster.rate * evaluator.derivatives(side).step()) as f32;
        let steps = Sides {
            left: step(left),
            right: step(node.less(left)),
        };
        found.update = Some(Update { moved: arm, steps });
        Some(found)
    }
}

impl SplitSearch for GradientSearch<'_> {
    fn contract(&self) -> &Contract {
        self.finder.contract
    }

    fn learner(&self) -> &Learner {
        &self.booster.learner
    }

    fn columns(&self, moved: Option<ArmId>) -> usize {
        self.booster.columns(moved, self.finder.contract.arms.len())
    }

    fn search(&self, moved: Option<ArmId>, feature: usize, histogram: &Histogram, best: &mut Option<Candidate>) {
        let all_arms: Vec<BinStats> = histogram.bins().map(BinStats::of_all).collect();
        for arm in self.movable(moved) {
            let column = arm.map(|arm| usize::from(self.booster.column_of(moved, arm)));
            let mut pairs = Vec::with_capacity(2 * all_arms.len());
            for (cells, &all) in histogram.bins().zip(&all_arms) {
                let own = column.map_or(all, |column| cells[column]);
                pairs.extend([own, all - own]);
            }
            if let Some(candidate) = self.best_moving(arm, feature, &Histogram::new(2, pairs)) {
                candidate.offer(best);
            }
        }
    }
}
