//! Ruling a numeric feature out under the `Effect` criterion, at a fraction of the cost of searching it. Most features are
//! behind the best so far. The bound errs only upward, so it changes no split.
//!
//! A vector holds one cut's four sides: left and right with the missing values on the right, and then with them on the left.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x4};

use super::{SplitFinder, rows};
use crate::data::contract::MISSING;
use crate::histogram::{BinStats, Histogram};

/// What is added to each side when a bin passes to the left.
const TO_LEFT: [f64; 4] = [1.0, -1.0, 1.0, -1.0];

/// Whole numbers below this add as floats with no rounding.
const EXACT_BELOW: f64 = (1_u64 << (f64::MANTISSA_DIGITS - 1)) as f64;
/// Far more than rounding can change a difference of means by, as a share of the sizes of the bins' sums.
const DIFFERENCE_SLACK: f64 = 1e-14;
/// The same for a score, as a share of it.
const SCORE_SLACK: f64 = 1e-9;
/// Below this, a score may have lost digits to underflow.
const LEAST_SCORE: f64 = 1e-100;

/// One cut, over the arms that have been taken in.
#[derive(Clone, Copy)]
struct CutSides<S: Simd> {
    control_means: f64x4<S>,
    control_inverses: f64x4<S>,
    /// Both sides of a split have its score, which is −∞ if one has too few rows.
    scores: f64x4<S>,
}

/// Each side of the cut before the first present bin.
#[inline(always)]
fn first_sides<S: Simd>(simd: S, missing: f64, all: f64) -> f64x4<S> {
    f64x4::load_array(simd, [0.0, all, missing, all - missing])
}

#[inline(always)]
fn other_sides<S: Simd>(sides: f64x4<S>) -> f64x4<S> {
    f64x4::load_array(sides.token(), [sides[1], sides[0], sides[3], sides[2]])
}

#[inline(always)]
fn as_float(count: u64) -> f64 {
    // A signed conversion is the faster one.
    count as i64 as f64
}

/// A node's rows, as the search of one feature has them.
pub(super) struct EffectBound<'a> {
    pub finder: &'a SplitFinder<'a>,
    pub histogram: &'a Histogram,
    /// By arm.
    pub totals: &'a [BinStats],
    /// The arms that count, with control first.
    pub active: &'a [usize],
}

impl EffectBound<'_> {
    /// Whether every cut surely scores less than `score`.
    pub fn is_below(&self, score: f64) -> bool {
        let quantizer = self.finder.label_stats.quantizer;
        let per_step = quantizer.total(BinStats::ONE_STEP).powi(2) / quantizer.mass(BinStats::ONE_STEP);
        let sizes: f64 = self.histogram.bins().flatten().map(|cell| cell.total().abs()).sum();
        let weight = as_float(BinStats::of_all(self.totals).weight);
        if sizes.max(weight) >= EXACT_BELOW || score.min(per_step) < LEAST_SCORE {
            return false;
        }
        let needed = (1.0 - SCORE_SLACK) * score / per_step;
        dispatch!(Level::new(), simd => self.all_cuts_below(simd, needed, DIFFERENCE_SLACK * sizes))
    }

    /// The cuts, with those that leave a side too few rows ruled out.
    #[inline(always)]
    fn large_enough_cuts<S: Simd>(&self, simd: S) -> Vec<CutSides<S>> {
        let zeros = f64x4::splat(simd, 0.0);
        let least_rows = as_float(self.finder.learner.min_leaf_rows);
        let missing_rows = rows(self.histogram.bin(MISSING));
        let mut sides = first_sides(simd, as_float(missing_rows), as_float(rows(self.totals)));
        let mut cuts = Vec::with_capacity(self.histogram.bins().len());
        for cells in self.histogram.bins().skip(1) {
            sides += f64x4::load_array(simd, TO_LEFT) * as_float(rows(cells));
            let is_small = sides.simd_lt(least_rows);
            cuts.push(CutSides {
                control_means: zeros,
                control_inverses: zeros,
                scores: is_small.select(f64x4::splat(simd, f64::NEG_INFINITY), zeros),
            });
        }
        cuts
    }

    /// In the histogram's own steps. Each difference of effects is taken to be larger by `slack`.
    #[inline(always)]
    fn all_cuts_below<S: Simd>(&self, simd: S, needed: f64, slack: f64) -> bool {
        let to_left = f64x4::load_array(simd, TO_LEFT);
        let ruled_out = f64x4::splat(simd, f64::NEG_INFINITY);
        let least_rows = as_float(self.finder.learner.min_arm_rows);
        let mut cuts = self.large_enough_cuts(simd);

        for (place, &arm) in self.active.iter().enumerate() {
            let missing = self.histogram.bin(MISSING)[arm];
            let all = self.totals[arm];
            let mut rows = first_sides(simd, as_float(missing.rows), as_float(all.rows));
            let mut weights = first_sides(simd, as_float(missing.weight), as_float(all.weight));
            let mut sums = first_sides(simd, missing.total(), all.total());

            for (cut, cells) in cuts.iter_mut().zip(self.histogram.bins().skip(1)) {
                let cell = cells[arm];
                rows += to_left * as_float(cell.rows);
                weights += to_left * as_float(cell.weight);
                sums += to_left * cell.sum as i64 as f64;
                // A side with no rows is ruled out, and must only not give NaN.
                let inverses = weights.max(1.0).recip();
                let means = sums * inverses;
                if place == 0 {
                    cut.control_means = means;
                    cut.control_inverses = inverses;
                } else {
                    let effects = means - cut.control_means;
                    let variances = inverses + cut.control_inverses;
                    let differences = (effects - other_sides(effects)).abs() + slack;
                    cut.scores += differences * differences / (variances + other_sides(variances));
                }
                cut.scores = rows.simd_lt(least_rows).select(ruled_out, cut.scores);
            }
        }

        let mut highest = ruled_out;
        for cut in cuts {
            highest = highest.max(cut.scores.min(other_sides(cut.scores)));
        }
        highest.simd_lt(needed).all_true()
    }
}
