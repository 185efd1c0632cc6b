//! What a learner must know of all its labels before it starts: their scales, and each arm's share and mean.

use serde::{Deserialize, Serialize};

use super::{LabelStage, Labels};
use crate::data::block::Block;
use crate::histogram::quantizer::Quantizer;
use crate::numeric::exact_sum::ExactSum;
use crate::numeric::fixed_point::{FixedPoint, Magnitudes};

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
    pub units: Quantizer,
    pub baseline_scale: FixedPoint,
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct ArmSums {
    rows: u64,
    /// Of the weights, and of the weighted labels, capped labels and their squares.
    sums: [ExactSum; 4],
}

type Range = (f64, f64);
const NO_RANGE: Range = (f64::MAX, f64::MIN);

fn join(a: Range, b: &Range) -> Range {
    (a.0.min(b.0), a.1.max(b.1))
}

/// Sums over some training rows. They merge in any order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LabelStatsAccumulator {
    arms: Vec<ArmSums>,
    /// Of the weights, and of the weighted labels and baselines.
    sizes: [Magnitudes; 3],
    /// For each arm, its lowest and its highest capped label.
    ranges: Vec<Range>,
    intercept: f64,
    clipped: u64,
}

impl LabelStatsAccumulator {
    pub fn new(arms: usize) -> Self {
        Self {
            arms: vec![ArmSums::default(); arms],
            sizes: Default::default(),
            ranges: vec![NO_RANGE; arms],
            intercept: 0.0,
            clipped: 0,
        }
    }

    pub fn of(block: &Block, labels: &Labels, arms: usize, cap: f64) -> Self {
        let mut survey = Self {
            intercept: labels.intercept,
            clipped: labels.clipped,
            ..Self::new(arms)
        };
        for (row, (outcome, &arm)) in block.outcomes().zip(block.arms()).enumerate() {
            let (weight, label) = (labels.weight(row), labels.label(row, outcome));
            let capped = labels.label(row, outcome.clamp(-cap, cap));
            let (range, arm) = (&mut survey.ranges[usize::from(arm)], &mut survey.arms[usize::from(arm)]);
            *range = join(*range, &(capped, capped));
            arm.rows += 1;
            let terms = [weight, weight * label, weight * capped, weight * capped * capped];
            arm.sums.iter_mut().zip(terms).for_each(|(sum, term)| sum.add(term));
            let values = [weight, weight * label, weight * labels.baseline(row)];
            survey
                .sizes
                .iter_mut()
                .zip(values)
                .for_each(|(sizes, value)| sizes.add(value));
        }
        survey
    }

    pub fn merge(&mut self, other: &Self) {
        for (mine, theirs) in self.arms.iter_mut().zip(&other.arms) {
            mine.rows += theirs.rows;
            mine.sums
                .iter_mut()
                .zip(&theirs.sums)
                .for_each(|(mine, theirs)| mine.merge(theirs));
        }
        self.sizes
            .iter_mut()
            .zip(&other.sizes)
            .for_each(|(mine, theirs)| mine.merge(theirs));
        self.ranges
            .iter_mut()
            .zip(&other.ranges)
            .for_each(|(mine, theirs)| *mine = join(*mine, theirs));
        (self.intercept, self.clipped) = (other.intercept, self.clipped + other.clipped);
    }

    /// The footing, if there is any row.
    pub fn conclude(&self, stage: LabelStage) -> Option<LabelStats> {
        let arm_rows: Vec<u64> = self.arms.iter().map(|arm| arm.rows).collect();
        let rows = Some(arm_rows.iter().sum::<u64>() as f64).filter(|&rows| rows > 0.0)?;
        let sums: Vec<[f64; 4]> = self
            .arms
            .iter()
            .map(|arm| arm.sums.each_ref().map(ExactSum::value))
            .collect();
        let all: [f64; 4] = std::array::from_fn(|term| sums.iter().map(|sums| sums[term]).sum());
        let means = |term: usize| -> Vec<f64> {
            sums.iter()
                .map(|sums| {
                    if sums[0] > 0.0 {
                        sums[term] / sums[0]
                    } else {
                        all[term] / all[0]
                    }
                })
                .collect()
        };
        let explained: f64 = sums.iter().zip(means(2)).map(|(sums, mean)| sums[2] * mean).sum();
        let ([weights, values, baselines], (low, high)) = (&self.sizes, self.ranges.iter().fold(NO_RANGE, join));
        Some(LabelStats {
            arm_rows,
            shares: sums
                .iter()
                .map(|sums| if sums[0] > 0.0 { sums[0] / all[0] } else { 0.5 / rows })
                .collect(),
            means: means(1),
            capped_means: means(2),
            variance: ((all[3] - explained) / all[0]).max(0.0),
            spread: high - low,
            arm_spread: self
                .ranges
                .iter()
                .fold(0.0, |widest, (low, high)| (high - low).max(widest)),
            weight_bound: weights.bound(),
            units: Quantizer {
                // What is left after a baseline is centred, so it needs fewer digits.
                value: if stage == LabelStage::Residual {
                    values.coarse()
                } else {
                    values.precise()
                },
                weight: weights.packed(),
                per_mean_weight: rows / all[0],
            },
            baseline_scale: baselines.coarse(),
            intercept: self.intercept,
            clipped: self.clipped,
        })
    }
}
