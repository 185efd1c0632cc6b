//! The parts that are stacked: additive models and boosted trees of effects, each on one scale.

use std::sync::Arc;

use super::ramp;
use crate::additive::{self, AdditiveModel};
use crate::boosting::BoostedModel;
use crate::causal::plan::{PlannedPart, TREE_EVIDENCE};
use crate::data::block::Block;
use crate::numeric::bits::pick;
use crate::numeric::kernel::Kernel;
use crate::objective::Aim;
use crate::tree::predict::OwnArmScorer;

/// Tables are faded in as what they explain crosses this range, in variances. They are shrunk already.
const TABLE_EVIDENCE: std::ops::Range<f64> = 0.5..1.5;

pub enum PartModel {
    Tables(Arc<AdditiveModel>),
    Trees(Arc<BoostedModel>),
}

pub struct EffectPart {
    pub model: PartModel,
    pub aim: Aim,
    pub seed: u64,
    pub planned: PlannedPart,
    /// Of the labels that it was fitted on.
    pub shares: Vec<f64>,
}

impl EffectPart {
    /// What it takes off the loss, in variances.
    pub(crate) fn gain(&self) -> f64 {
        match &self.model {
            PartModel::Tables(tables) => tables.explained.iter().sum(),
            PartModel::Trees(trees) => trees.gain,
        }
    }

    /// From 0 for a part that shows no more than noise would, to 1.
    pub(super) fn credibility(&self) -> f64 {
        match &self.model {
            PartModel::Tables(_) => ramp(self.gain(), TABLE_EVIDENCE),
            PartModel::Trees(_) => ramp(self.gain(), TREE_EVIDENCE),
        }
    }

    /// Each row's effect in the arm that is given for it, by the model that has not seen the row, with no intercept.
    pub(super) fn cross_fitted(&self, kernel: Kernel, block: &Block, arms: &[u8]) -> Vec<f32> {
        if self.credibility() == 0.0 {
            return vec![0.0; block.len()];
        }
        let folds = block
            .keys()
            .map(self.aim.fold(self.seed, additive::FOLDS as u32))
            .map(usize::from);
        match &self.model {
            PartModel::Tables(tables) => {
                let scores = tables.scores(block.columns(), arms);
                let rows = folds.zip(scores).zip(arms);
                rows.map(|((fold, scores), &arm)| scores[fold] - tables.intercepts(arm.into())[fold])
                    .collect()
            }
            PartModel::Trees(trees) => {
                let folds: Vec<usize> = folds.collect();
                let mut effects = vec![0.0; block.len()];
                for fold in 0..additive::FOLDS {
                    let rows = pick(folds.iter().map(|&own| own == fold));
                    let own_arms: Vec<u8> = rows.iter().map(|&row| arms[row as usize]).collect();
                    let mut negated = vec![0.0; rows.len()];
                    let scorer = OwnArmScorer::new(&trees.of_fold(fold, &self.shares), self.shares.len());
                    scorer.subtract(kernel, block.select(&rows).columns(), &own_arms, &mut negated);
                    for (row, negated) in rows.into_iter().zip(negated) {
                        effects[row as usize] = -negated;
                    }
                }
                effects
            }
        }
    }
}
