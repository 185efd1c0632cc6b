//! What a learner must know of all its labels before it starts: their sizes, and each arm's share and mean.

use serde::{Deserialize, Serialize};

use super::{LabelStage, Labels};
use crate::data::block::Block;
use crate::data::table::ExtraColumn;
use crate::histogram::quantizer::Quantizer;
use crate::numeric::exact_sum::ExactSum;
use crate::numeric::fixed_point::{FixedPoint, Magnitudes, Outliers};

/// An arm with no rows is given the share of this many, so that nothing divides by zero.
const ROWS_OF_AN_EMPTY_ARM: f64 = 0.5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LabelStats {
    pub arm_rows: Vec<u64>,
    /// Each arm's part of the weight. None is zero.
    pub shares: Vec<f64>,
    /// Each arm's mean label. An arm with no rows takes the mean of all.
    pub means: Vec<f64>,
    /// The same with outliers capped, as boosting takes the labels.
    pub capped_means: Vec<f64>,
    /// Of the capped labels within an arm.
    pub variance: f64,
    /// From the lowest capped label to the highest.
    pub spread: f64,
    /// The largest such range within one arm.
    pub arm_spread: f64,
    /// A power of two above every weight.
    pub weight_bound: f64,
    /// The largest size of a weighted label, capped.
    pub(crate) weighted_label_bound: f64,
    /// The few weights that are far above the others, and in each arm the few such inverses of logged propensities.
    pub extreme_weights: Option<Outliers>,
    pub extreme_inverse_propensities: Vec<Option<Outliers>>,
    pub quantizer: Quantizer,
    /// For the rows' weighted parts of the baseline.
    pub(crate) baseline_fixed_point: FixedPoint,
    pub intercept: f64,
    pub clipped: u64,
}

impl LabelStats {
    pub fn rows(&self) -> u64 {
        self.arm_rows.iter().sum()
    }

    /// The mean over arms, by their shares.
    pub fn pooled(&self, by_arm: &[f64]) -> f64 {
        self.shares.iter().zip(by_arm).map(|(share, value)| share * value).sum()
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct LabelRange {
    low: f64,
    high: f64,
}

impl Default for LabelRange {
    fn default() -> Self {
        Self {
            low: f64::MAX,
            high: f64::MIN,
        }
    }
}

impl LabelRange {
    fn join(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
        }
    }

    fn width(self) -> f64 {
        self.high - self.low
    }
}

/// Weighted sums over one arm's rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct ArmSums {
    rows: u64,
    weight: ExactSum,
    label: ExactSum,
    capped_label: ExactSum,
    capped_square: ExactSum,
    capped_range: LabelRange,
    largest_weighted_label: f64,
    /// If propensities are logged.
    inverse_propensities: Option<Magnitudes>,
}

impl ArmSums {
    fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.weight.merge(&other.weight);
        self.label.merge(&other.label);
        self.capped_label.merge(&other.capped_label);
        self.capped_square.merge(&other.capped_square);
        self.capped_range = self.capped_range.join(other.capped_range);
        self.largest_weighted_label = self.largest_weighted_label.max(other.largest_weighted_label);
        if let Some(theirs) = &other.inverse_propensities {
            self.inverse_propensities.get_or_insert_default().merge(theirs);
        }
    }
}

/// Sums over some training rows. They merge in any order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LabelStatsAccumulator {
    arms: Vec<ArmSums>,
    weights: Magnitudes,
    weighted_labels: Magnitudes,
    weighted_baselines: Magnitudes,
    intercept: f64,
    clipped: u64,
}

impl LabelStatsAccumulator {
    pub fn new(arms: usize) -> Self {
        Self {
            arms: vec![ArmSums::default(); arms],
            ..Self::default()
        }
    }

    /// Of one block. Outcomes past ±`cap` are outliers.
    pub fn of(block: &Block, labels: &Labels, arms: usize, cap: f64) -> Self {
        let mut sums = Self {
            intercept: labels.intercept,
            clipped: labels.clipped,
            ..Self::new(arms)
        };
        for (row, (outcome, &arm)) in block.outcomes().zip(block.arms()).enumerate() {
            let weight = labels.weight(row);
            let label = labels.label(row, outcome);
            let capped = labels.label(row, outcome.clamp(-cap, cap));

            let arm = &mut sums.arms[usize::from(arm)];
            arm.rows += 1;
            arm.weight.add(weight);
            arm.label.add(weight * label);
            arm.capped_label.add(weight * capped);
            arm.capped_square.add(weight * capped * capped);
            arm.capped_range = arm.capped_range.join(LabelRange {
                low: capped,
                high: capped,
            });
            arm.largest_weighted_label = arm.largest_weighted_label.max((weight * capped).abs());

            sums.weights.add(weight);
            sums.weighted_labels.add(weight * label);
            sums.weighted_baselines.add(weight * labels.baseline(row));
        }
        for (propensity, &arm) in block.extra(ExtraColumn::Propensity).zip(block.arms()) {
            let inverses = sums.arms[usize::from(arm)].inverse_propensities.get_or_insert_default();
            inverses.add(1.0 / f64::from(propensity));
        }
        sums
    }

    pub fn merge(&mut self, other: &Self) {
        for (mine, theirs) in self.arms.iter_mut().zip(&other.arms) {
            mine.merge(theirs);
        }
        self.weights.merge(&other.weights);
        self.weighted_labels.merge(&other.weighted_labels);
        self.weighted_baselines.merge(&other.weighted_baselines);
        self.intercept = other.intercept;
        self.clipped += other.clipped;
    }

    fn total(&self, sum: impl Fn(&ArmSums) -> &ExactSum) -> f64 {
        self.arms.iter().map(|arm| sum(arm).value()).sum()
    }

    /// Each arm's weighted mean of something, or the mean of all for an arm with no rows.
    fn means(&self, sum: impl Fn(&ArmSums) -> &ExactSum) -> Vec<f64> {
        let overall = self.total(&sum) / self.total(|arm| &arm.weight);
        let mean = |arm: &ArmSums| {
            let weight = arm.weight.value();
            if weight > 0.0 {
                sum(arm).value() / weight
            } else {
                overall
            }
        };
        self.arms.iter().map(mean).collect()
    }

    /// The statistics, if there is any row.
    pub fn conclude(&self, stage: LabelStage) -> Option<LabelStats> {
        let arm_rows: Vec<u64> = self.arms.iter().map(|arm| arm.rows).collect();
        let rows = arm_rows.iter().sum::<u64>() as f64;
        if rows == 0.0 {
            return None;
        }

        let total_weight = self.total(|arm| &arm.weight);
        let share = |arm: &ArmSums| {
            let weight = arm.weight.value();
            if weight > 0.0 {
                weight / total_weight
            } else {
                ROWS_OF_AN_EMPTY_ARM / rows
            }
        };
        let capped_means = self.means(|arm| &arm.capped_label);
        let explained: f64 = self
            .arms
            .iter()
            .zip(&capped_means)
            .map(|(arm, mean)| arm.capped_label.value() * mean)
            .sum();
        let ranges = || self.arms.iter().map(|arm| arm.capped_range);
        // What is left after a baseline is centred, so it needs fewer digits.
        let value = match stage {
            LabelStage::Residual | LabelStage::Absolute | LabelStage::Relative => self.weighted_labels.coarse(),
            LabelStage::Given | LabelStage::Bounded | LabelStage::Balanced => self.weighted_labels.precise(),
        };

        Some(LabelStats {
            arm_rows,
            shares: self.arms.iter().map(share).collect(),
            means: self.means(|arm| &arm.label),
            capped_means,
            variance: ((self.total(|arm| &arm.capped_square) - explained) / total_weight).max(0.0),
            spread: ranges().fold(LabelRange::default(), LabelRange::join).width(),
            arm_spread: ranges().map(LabelRange::width).fold(0.0, f64::max),
            weight_bound: self.weights.bound(),
            weighted_label_bound: self
                .arms
                .iter()
                .map(|arm| arm.largest_weighted_label)
                .fold(0.0, f64::max),
            extreme_weights: self.weights.far_tail(),
            extreme_inverse_propensities: self
                .arms
                .iter()
                .map(|arm| arm.inverse_propensities.as_ref()?.far_tail())
                .collect(),
            quantizer: Quantizer {
                value,
                weight: self.weights.packed(),
                per_mean_weight: rows / total_weight,
            },
            baseline_fixed_point: self.weighted_baselines.coarse(),
            intercept: self.intercept,
            clipped: self.clipped,
        })
    }
}
