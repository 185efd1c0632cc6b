//! Boosting: shallow trees on what earlier trees left, stopped early by cross-validation.
//!
//! A booster grows one model for each fold, which never sees that fold's rows. Every tree takes a small step down
//! the squared error. A tree of effects moves one arm, chosen at its root, against all the others, in the
//! proportion that leaves their mean where the baseline put it. That is the R-learner's loss.

pub mod early_stopping;
mod model;
pub mod splitting;
mod state;

use serde::{Deserialize, Serialize};

pub use self::early_stopping::EarlyStopping;
pub use self::model::{Model, NuisanceModel};
pub use self::state::{BoosterState, Loss};
use crate::data::arms::ArmId;
use crate::histogram::quantizer::Quantizer;
use crate::labels::stats::LabelStats;
use crate::numeric::fixed_point::FixedPoint;
use crate::numeric::hash::{Draw, Purpose};
use crate::tree::learner::Learner;
use crate::tree::{Tree, TreeStructure};

/// What a booster predicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The chance of an arm.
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
    pub folds: u32,
    /// How many of the folds get a model.
    pub models: u32,
    /// The share of the rows that take part at all.
    pub row_share: f64,
    /// It stops after this many rounds in which the loss fell by less than `tolerance` of its first value.
    pub patience: u32,
    pub tolerance: f64,
}

/// One round's tree for one model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BoostedTree {
    pub shape: TreeStructure,
    /// The arm that is moved against the others; none if all move together.
    pub arm: Option<ArmId>,
    /// For each node but the root.
    pub values: Vec<f32>,
}

/// A step for each model.
pub type Round = Vec<BoostedTree>;

impl BoostedTree {
    /// The step as a tree of one score for each of `shares`, times `factor`.
    pub fn tree(&self, shares: &[f64], factor: f64) -> Tree {
        self.shape.tree(|node| {
            let value = node
                .checked_sub(1)
                .and_then(|place| self.values.get(place))
                .map_or(0.0, |&value| value.into());
            let direction = |arm| {
                self.arm
                    .map_or(1.0, |moved| f64::from(arm == moved.index()) - shares[moved.index()])
            };
            (0..shares.len())
                .map(|arm| (factor * value * direction(arm)) as f32)
                .collect()
        })
    }
}

impl Booster {
    /// The number of a round's tree for one model, which decides the tree's draws.
    pub fn tree(&self, round: u32, model: u32) -> u32 {
        round * self.models + model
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

    /// Each arm's place among those columns.
    fn column_of(&self, moved: Option<ArmId>) -> [u8; 256] {
        std::array::from_fn(|arm| match (self.target, moved) {
            (Target::Effects, None) => arm as u8,
            (Target::Effects, Some(moved)) => u8::from(arm != moved.index()),
            _ => 0,
        })
    }

    fn fold(&self) -> impl Fn(u64) -> u8 + use<> {
        // Each target has its own folds, so that one's errors do not line up with another's folds.
        let draw = Draw::new(self.learner.seed, Purpose::Folds).within((self.target == Target::Effects).into());
        let folds = u64::from(self.folds);
        move |key| ((draw.of(key) * folds) >> 53) as u8
    }

    /// What is predicted for each arm before any tree. A small arm is pulled toward the mean of all.
    pub fn offsets(&self, label_stats: &LabelStats) -> Vec<f64> {
        if let Target::Propensity(arm) = self.target {
            return vec![label_stats.shares[arm.index()]; label_stats.shares.len()];
        }
        let pooled = label_stats.pooled(&label_stats.capped_means);
        let offset = |(mean, &rows): (&f64, &u64)| {
            let pull = if self.target == Target::Effects {
                self.learner.pull(rows)
            } else {
                0.0
            };
            if pull > 0.0 {
                mean + (pooled - mean) * pull / (rows as f64 + pull)
            } else {
                *mean
            }
        };
        label_stats
            .capped_means
            .iter()
            .zip(&label_stats.arm_rows)
            .map(offset)
            .collect()
    }

    /// The range and the variance of the first residuals.
    fn noise(&self, label_stats: &LabelStats) -> (f64, f64) {
        match self.target {
            Target::Propensity(arm) => (
                1.0,
                label_stats.shares[arm.index()] * (1.0 - label_stats.shares[arm.index()]),
            ),
            _ => (label_stats.spread, label_stats.variance),
        }
    }

    fn units(&self, label_stats: &LabelStats) -> Quantizer {
        Quantizer {
            value: FixedPoint::reaching(self.noise(label_stats).0 * label_stats.weight_bound),
            ..label_stats.units
        }
    }
}
