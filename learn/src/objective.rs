//! Objectives: what a model is fitted to, and the loss that it minimises there.
//!
//! The loss is the deviance of the link: squared error, log loss or Poisson. Gradients and hessians are divided by the
//! link's slope at the mean label, so that the mean row has a hessian near 1 whatever the outcome's size or rarity.

use crate::data::arms::ArmId;
use crate::labels::stats::LabelStats;
use crate::labels::{LabelStage, Labels};
use crate::numeric::fixed_point::FixedPoint;
use crate::numeric::hash::{Draw, Purpose};
use crate::numeric::link::{Link, MAX_LOG};

/// Keeps sizes finite where all labels are equal.
const LEAST_SIZE: f64 = 1e-200;
/// The logit's slope is never above this.
const MOST_LOGIT_SLOPE: f64 = 0.25;
/// A gradient of effects is held within this many times the largest that a row starts with.
const GRADIENT_ROOM: f64 = 4.0;

/// What a model predicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Propensity(ArmId),
    Baseline,
    /// Each arm's part of what the baseline leaves, by the R-loss.
    Effects,
}

/// What a plan says of a model's objective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aim {
    pub target: Target,
    pub link: Link,
    /// The labels that it is fitted on.
    pub stage: LabelStage,
}

impl Aim {
    /// The fold, out of `folds`, of a row with a given key.
    pub(crate) fn fold(self, seed: u64, folds: u32) -> impl Fn(u64) -> u8 + use<> {
        // Effects have folds of their own, so that the nuisance models' errors do not line up with them.
        let draw = Draw::new(seed, Purpose::Folds).within((self.target == Target::Effects).into());
        move |key| ((draw.of(key) * u64::from(folds)) >> Draw::BITS) as u8
    }

    /// The label of a block's row, given its arm and its capped outcome.
    #[inline]
    pub(crate) fn label(self, labels: &Labels, row: usize, arm: u8, outcome: f64) -> f64 {
        match self.target {
            Target::Propensity(modelled) => f64::from(arm == modelled.0),
            Target::Baseline | Target::Effects => labels.label(row, outcome),
        }
    }
}

/// A row's derivatives of the loss, before its weight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowDerivatives {
    pub negative_gradient: f64,
    pub hessian: f64,
}

/// A target's labels over all arms.
struct LabelSummary {
    mean: f64,
    spread: f64,
    variance: f64,
}

impl LabelSummary {
    fn of(target: Target, stats: &LabelStats) -> Self {
        match target {
            Target::Propensity(arm) => {
                let share = stats.shares[arm.index()];
                Self {
                    mean: share,
                    spread: 1.0,
                    variance: share * (1.0 - share),
                }
            }
            Target::Baseline | Target::Effects => Self {
                mean: stats.pooled(&stats.capped_means),
                spread: stats.spread,
                variance: stats.variance,
            },
        }
    }
}

/// An [`Aim`] on some labels.
#[derive(Clone, Debug)]
pub struct Objective {
    pub(crate) link: Link,
    /// Each arm's raw score before any fitting.
    pub(crate) first_scores: Vec<f64>,
    /// About the largest loss of a row at those scores, and the variance of the gradients there.
    pub(crate) largest_metric: f64,
    pub(crate) variance: f64,
    /// For weighted gradients and hessians.
    pub(crate) gradient_steps: FixedPoint,
    pub(crate) hessian_steps: FixedPoint,
    per_slope: f64,
}

impl Objective {
    pub fn new(aim: Aim, stats: &LabelStats) -> Self {
        let link = aim.link;
        let LabelSummary { mean, spread, variance } = LabelSummary::of(aim.target, stats);

        // With no link, starting each arm at its own mean takes the mean effects out of the noise. With one, that would
        // miscalibrate the mean of all arms.
        let first_scores = if link == Link::Identity && !matches!(aim.target, Target::Propensity(_)) {
            stats.capped_means.clone()
        } else {
            vec![link.score(mean); stats.shares.len()]
        };
        let per_slope = 1.0 / link.slope(link.mean(link.score(mean)));

        let mut largest_gradient = spread * per_slope * stats.weight_bound;
        if aim.target == Target::Effects {
            // The largest label and the largest weight are seldom one row's, and their product would waste digits.
            largest_gradient = largest_gradient.min(GRADIENT_ROOM * stats.weighted_label_bound);
        }
        let hessian_steps = match link {
            Link::Identity => stats.quantizer.weight,
            Link::Logit => FixedPoint::reaching(MOST_LOGIT_SLOPE * per_slope * stats.weight_bound),
            Link::Log => FixedPoint::reaching((mean + spread) * per_slope * stats.weight_bound),
        };
        let largest_metric = if link == Link::Identity {
            spread * spread
        } else {
            2.0 * MAX_LOG * spread * per_slope
        };
        Self {
            link,
            first_scores,
            largest_metric: largest_metric.max(LEAST_SIZE),
            variance: variance * per_slope * per_slope,
            gradient_steps: FixedPoint::reaching(largest_gradient),
            hessian_steps,
            per_slope,
        }
    }

    /// The raw score of a row whose arm is not known, before any fitting.
    pub(crate) fn intercept(&self, stats: &LabelStats) -> f64 {
        stats.pooled(&self.first_scores)
    }

    #[inline]
    pub(crate) fn derivatives(&self, label: f64, score: f64) -> RowDerivatives {
        let mean = self.link.mean(score);
        RowDerivatives {
            negative_gradient: (label - mean) * self.per_slope,
            hessian: self.link.slope(mean) * self.per_slope,
        }
    }

    /// The deviance, which early stopping watches.
    #[inline]
    pub(crate) fn metric(&self, label: f64, score: f64) -> f64 {
        let mean = self.link.mean(score);
        match self.link {
            Link::Identity => (label - mean) * (label - mean),
            Link::Logit => -2.0 * libm::log(if label > 0.0 { mean } else { 1.0 - mean }) * self.per_slope,
            Link::Log if label > 0.0 => 2.0 * (label * libm::log(label / mean) - (label - mean)) * self.per_slope,
            Link::Log => 2.0 * mean * self.per_slope,
        }
    }
}
