//! A booster's settings, and the form of its histograms.

use crate::data::arms::ArmId;
use crate::data::block::Block;
use crate::histogram::quantizer::Quantizer;
use crate::labels::stats::LabelStats;
use crate::numeric::bits::pick;
use crate::numeric::hash::{Draw, Purpose};
use crate::objective::{Aim, Objective, Target};
use crate::tree::growth::GrownTree;
use crate::tree::learner::Learner;

#[derive(Clone, Debug)]
pub struct Booster {
    pub aim: Aim,
    /// The additive model, by its id, whose scores the trees add to.
    pub start: Option<u16>,
    /// How each tree grows. `trees` is the most rounds.
    pub learner: Learner,
    pub(crate) rate: f64,
    /// Each has a model.
    pub folds: u32,
    /// The share of the rows that take part at all.
    pub row_share: f64,
    /// It stops after this many rounds in which the loss fell by less than `tolerance` of its first value.
    pub(crate) patience: u32,
    pub(crate) tolerance: f64,
    /// No round is kept unless the loss falls by more than this many units' variance.
    pub(crate) least_gain: f64,
}

/// A tree for each fold.
pub type Round = Vec<GrownTree>;

impl Booster {
    /// The numbers of a round's trees, by fold. They decide the trees' draws.
    pub fn trees(&self, round: u32) -> std::ops::Range<u32> {
        round * self.folds..(round + 1) * self.folds
    }

    /// The columns of a node's histograms, out of `arms`. Only the root of a tree of effects tells all arms apart. Below
    /// it they are the arm that is `moved` and the others, and any other target has one column.
    pub fn columns(&self, moved: Option<ArmId>, arms: usize) -> usize {
        match (self.aim.target, moved) {
            (Target::Effects, None) => arms,
            (Target::Effects, Some(_)) => 2,
            _ => 1,
        }
    }

    /// An arm's place among those columns.
    pub(super) fn column_of(&self, moved: Option<ArmId>, arm: ArmId) -> u8 {
        match (self.aim.target, moved) {
            (Target::Effects, None) => arm.0,
            (Target::Effects, Some(moved)) => u8::from(arm != moved),
            _ => 0,
        }
    }

    /// The rows of a block that take part.
    pub fn rows(&self, block: &Block) -> Vec<u32> {
        let draw = Draw::new(self.learner.seed, Purpose::Boosting);
        let cutoff = Draw::cutoff(self.row_share);
        pick(block.keys().map(|key| draw.of(key) < cutoff))
    }

    /// The fold of a row with a given key.
    pub(crate) fn fold(&self) -> impl Fn(u64) -> u8 + use<> {
        self.aim.fold(self.learner.seed, self.folds)
    }
}

/// A booster's histograms have gradients for labels, and hessians for weights.
pub(super) fn quantizer(objective: &Objective, stats: &LabelStats) -> Quantizer {
    Quantizer {
        value: objective.gradient_steps,
        weight: objective.hessian_steps,
        ..stats.quantizer
    }
}
