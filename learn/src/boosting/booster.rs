//! A booster's settings, and what follows from them: its folds, its first scores and the form of its histograms.

use super::objective::Objective;
use crate::data::arms::ArmId;
use crate::histogram::quantizer::Quantizer;
use crate::labels::stats::LabelStats;
use crate::numeric::fixed_point::FixedPoint;
use crate::numeric::hash::{Draw, Purpose};
use crate::tree::growth::GrownTree;
use crate::tree::learner::Learner;

/// A [`Draw`] is uniform below 2 to this power.
pub(super) const DRAW_BITS: u32 = 53;

/// What a booster predicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Propensity(ArmId),
    Baseline,
    Effects,
}

#[derive(Clone, Debug)]
pub struct Booster {
    pub target: Target,
    /// How each tree grows. `trees` is the most rounds.
    pub learner: Learner,
    pub rate: f64,
    pub(crate) folds: u32,
    /// How many of the folds get a model.
    pub models: u32,
    /// The share of the rows that take part at all.
    pub row_share: f64,
    /// It stops after this many rounds in which the loss fell by less than `tolerance` of its first value.
    pub(crate) patience: u32,
    pub tolerance: f64,
}

/// A tree for each model.
pub type Round = Vec<GrownTree>;

/// How large the residuals are before any round.
pub(super) struct FirstResiduals {
    pub spread: f64,
    pub variance: f64,
}

impl Booster {
    pub(crate) fn objective(&self) -> Objective {
        Objective::SquaredError
    }

    /// The numbers of a round's trees, by model. They decide the trees' draws.
    pub fn trees(&self, round: u32) -> std::ops::Range<u32> {
        round * self.models..(round + 1) * self.models
    }

    /// The columns of a node's histograms, out of `arms`. Only the root of a tree of effects tells all arms apart. Below
    /// it they are the arm that is `moved` and the others, and any other target has one column.
    pub fn columns(&self, moved: Option<ArmId>, arms: usize) -> usize {
        match (self.target, moved) {
            (Target::Effects, None) => arms,
            (Target::Effects, Some(_)) => 2,
            _ => 1,
        }
    }

    /// An arm's place among those columns.
    pub(super) fn column_of(&self, moved: Option<ArmId>, arm: ArmId) -> u8 {
        match (self.target, moved) {
            (Target::Effects, None) => arm.0,
            (Target::Effects, Some(moved)) => u8::from(arm != moved),
            _ => 0,
        }
    }

    /// The fold of a row with a given key.
    pub(super) fn fold(&self) -> impl Fn(u64) -> u8 + use<> {
        // Effects have folds of their own, so that the nuisance models' errors do not line up with them.
        let draw = Draw::new(self.learner.seed, Purpose::Folds).within((self.target == Target::Effects).into());
        let folds = u64::from(self.folds);
        move |key| ((draw.of(key) * folds) >> DRAW_BITS) as u8
    }

    /// Each arm's score before any tree. A small arm's effect is shrunk toward the mean of all.
    pub fn first_scores(&self, stats: &LabelStats) -> Vec<f64> {
        let pooled = stats.pooled(&stats.capped_means);
        let mean = |arm: usize| {
            let own = stats.capped_means[arm];
            let rows = stats.arm_rows[arm];
            let shrinkage = self.learner.shrinkage(rows);
            match self.target {
                Target::Propensity(modelled) => stats.shares[modelled.index()],
                Target::Effects if shrinkage > 0.0 => own + (pooled - own) * shrinkage / (rows as f64 + shrinkage),
                Target::Effects | Target::Baseline => own,
            }
        };
        (0..stats.shares.len())
            .map(|arm| self.objective().first_score(mean(arm)))
            .collect()
    }

    pub(super) fn first_residuals(&self, stats: &LabelStats) -> FirstResiduals {
        match self.target {
            Target::Propensity(arm) => {
                let share = stats.shares[arm.index()];
                FirstResiduals {
                    spread: 1.0,
                    variance: share * (1.0 - share),
                }
            }
            Target::Baseline | Target::Effects => FirstResiduals {
                spread: stats.spread,
                variance: stats.variance,
            },
        }
    }

    pub(super) fn quantizer(&self, stats: &LabelStats) -> Quantizer {
        let value = FixedPoint::reaching(self.first_residuals(stats).spread * stats.weight_bound);
        Quantizer {
            value,
            ..stats.quantizer
        }
    }
}
