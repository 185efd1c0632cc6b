//! The split that takes the most off a booster's squared error.

use super::{Booster, Target};
use crate::data::arms::ArmId;
use crate::histogram::quantizer::Quantizer;
use crate::histogram::{BinStats, Histogram};
use crate::tree::split::{Candidate, Update};
use crate::tree::splitting::{SplitEvaluator, SplitFinder};

/// A leaf's value is pulled toward zero by this many rows' worth of curvature.
const RIDGE: f64 = 5.0;

/// Sorting pure noise in n categories and cutting it once gains about this times n variances.
const CATEGORY_NOISE: f64 = 0.64;
/// The best cut of a number gains about this many.
const NUMBER_NOISE: f64 = 4.0;

/// Judges a histogram of two columns: the arm that moves, and all others.
struct Gradient {
    /// What a step of 1 adds to the two columns' rows.
    direction: [f64; 2],
    units: Quantizer,
    totals: [BinStats; 2],
    min_rows: [u64; 2],
    before: f64,
}

impl Gradient {
    /// The slope and the curvature of the error over some rows.
    #[inline]
    fn terms(&self, cells: [BinStats; 2]) -> (f64, f64) {
        let [own, rest] = self.direction;
        let slope = own * self.units.total(cells[0]) + rest * self.units.total(cells[1]);
        (
            slope,
            own * own * self.units.mass(cells[0]) + rest * rest * self.units.mass(cells[1]) + RIDGE,
        )
    }

    #[inline]
    fn gain(&self, cells: [BinStats; 2]) -> f64 {
        let (slope, curvature) = self.terms(cells);
        slope * slope / curvature
    }

    fn step(&self, cells: [BinStats; 2]) -> f64 {
        let (slope, curvature) = self.terms(cells);
        slope / curvature
    }

    #[inline]
    fn sides(&self, left: &[BinStats]) -> [[BinStats; 2]; 2] {
        [[left[0], left[1]], [self.totals[0] - left[0], self.totals[1] - left[1]]]
    }
}

impl SplitEvaluator for Gradient {
    #[inline]
    fn score(&mut self, left: &[BinStats]) -> Option<f64> {
        let [left, right] = self.sides(left);
        let enough = |column: usize| left[column].rows.min(right[column].rows) >= self.min_rows[column];
        (enough(0) && enough(1)).then(|| self.gain(left) + self.gain(right) - self.before)
    }

    fn orders(&self) -> usize {
        1
    }

    fn rank(&self, _: usize, cells: &[BinStats]) -> f64 {
        self.step([cells[0], cells[1]])
    }
}

impl Booster {
    /// Offers each valid split of `feature` to `best`. `moved` is the arm that the tree's root chose, if it has yet.
    pub fn search(
        &self,
        finder: SplitFinder,
        moved: Option<ArmId>,
        feature: usize,
        histogram: &Histogram,
        best: &mut Option<Candidate>,
    ) {
        let finder = SplitFinder {
            learner: &self.learner,
            ..finder
        };
        let arms: Vec<Option<ArmId>> = if self.target == Target::Effects && moved.is_none() {
            let active = finder
                .active(|arm| finder.label_stats.arm_rows[arm])
                .unwrap_or_default();
            // Of two arms, moving one is moving the other.
            active
                .iter()
                .skip(usize::from(finder.contract.arms.len() == 2))
                .map(|&arm| Some(ArmId(arm as u8)))
                .collect()
        } else {
            vec![moved]
        };
        let all: Vec<BinStats> = histogram.bins().map(BinStats::of_all).collect();
        let column_of = self.column_of(moved);
        for arm in arms {
            let own = histogram
                .bins()
                .zip(&all)
                .map(|(bin, &all)| (arm.map_or(all, |arm| bin[usize::from(column_of[arm.index()])]), all));
            let pairs = Histogram::new(2, own.flat_map(|(own, all)| [own, all - own]).collect());
            if let Some(candidate) = self.best_for(&finder, arm, feature, &pairs) {
                candidate.offer(best);
            }
        }
    }

    fn best_for(
        &self,
        finder: &SplitFinder,
        arm: Option<ArmId>,
        feature: usize,
        pairs: &Histogram,
    ) -> Option<Candidate> {
        let (label_stats, totals) = (finder.label_stats, pairs.totals(|_| true));
        let share = arm.map(|arm| label_stats.shares[arm.index()]);
        let mut evaluator = Gradient {
            direction: share.map_or([1.0, 0.0], |share| [1.0 - share, -share]),
            units: self.units(label_stats),
            totals: [totals[0], totals[1]],
            min_rows: [if arm.is_some() { self.learner.min_arm_rows } else { 0 }; 2],
            before: 0.0,
        };
        evaluator.before = evaluator.gain(evaluator.totals);
        let mut found = None;
        finder.scan(&mut evaluator, feature, pairs, &mut found);
        let mut found = found?;
        if finder.contract.features[feature].is_category() {
            let excess = (CATEGORY_NOISE * pairs.filled().len() as f64 - NUMBER_NOISE).max(0.0);
            // Never below zero, so that a category can still be used when nothing else is left.
            found.score = (found.score - excess * self.noise(label_stats).1).max(found.score / 100.0);
        }
        let sides = evaluator.sides(&pairs.totals(|bin| found.split.goes_left(bin)));
        found.update = Some(Update {
            arm,
            values: sides.map(|side| (self.rate * evaluator.step(side)) as f32),
        });
        Some(found)
    }
}
