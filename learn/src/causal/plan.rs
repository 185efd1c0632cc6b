//! Which models a job fits on the way to its policy. It follows from the settings and the size of the data alone.
//!
//! In order: the chance of each arm, if it must be estimated; a baseline, which is the outcome whatever the arm; and
//! then the learner's own trees, on what the baseline leaves.

use super::propensity::PropensitySource;

use crate::boosting::{Booster, Target};
use crate::data::arms::ArmId;
use crate::labels::LabelStage;
use crate::limits;
use crate::tree::criterion::Criterion;
use crate::tree::learner::{Learner, LearnerKind};

#[derive(Clone, Debug)]
pub struct TrainingPlan {
    pub propensities: PropensitySource,
    /// A booster's place here is its id.
    pub boosters: Vec<Booster>,
    /// Value is summed over the whole population, so a learner of value does not favour part of it.
    pub favours_overlap: bool,
}

impl TrainingPlan {
    /// A chance for each arm, the baseline and three depths.
    pub const MAX_BOOSTERS: u16 = limits::ARMS as u16 + 4;

    /// `rows` counts those that are trained on, roughly. It holds for any values, which come from a worker.
    pub fn new(learner: &Learner, propensities: PropensitySource, rows: f64, arms: u8) -> Self {
        let settings = |max_depth: u32, rounds: u32| {
            // The baseline and three depths may each take a quarter of the policy, with four folds each.
            let room = (limits::leaves(arms.into()) / 17) >> max_depth.min(limits::BOOSTED_DEPTH);
            let trees = rounds
                .min(room as u32)
                .min(if learner.boosts() { learner.trees } else { rounds })
                .max(1);
            // A small experiment would otherwise have no split at all, in the part of its rows that a tree draws.
            let min_leaf_rows = learner.min_leaf_rows.min((rows / 50.0) as u64).max(1);
            let own = Learner {
                min_leaf_rows,
                seed: learner.seed,
                ..Learner::new(LearnerKind::Boosted)
            };
            Learner {
                max_depth,
                trees,
                ..own
            }
        };
        let nuisance = |target, most_rows: f64| Booster {
            target,
            learner: settings(3, 300),
            rate: 0.15,
            folds: 4,
            models: 4,
            row_share: (most_rows / rows).min(1.0),
            patience: 12,
            tolerance: 1e-4,
        };
        let mut boosters = Vec::new();
        if propensities == PropensitySource::Estimated {
            // With two arms, one's chance gives the other's.
            boosters.extend((u8::from(arms == 2)..arms).map(|arm| nuisance(Target::Propensity(ArmId(arm)), 1e6)));
        }
        if propensities == PropensitySource::Estimated && (learner.boosts() || learner.criterion.takes_baseline()) {
            // Here the baseline removes bias and not only noise, so it gets more care.
            boosters.push(Booster {
                tolerance: 2e-5,
                ..nuisance(Target::Baseline, 1e6)
            });
        } else if learner.boosts() {
            boosters.push(nuisance(Target::Baseline, 2e5));
        } else if learner.criterion.takes_baseline() {
            let light = nuisance(Target::Baseline, 4e4);
            let learner = settings(3, 24);
            boosters.push(Booster {
                learner,
                rate: 0.3,
                folds: 2,
                models: 2,
                patience: 3,
                tolerance: 1e-3,
                ..light
            });
        }
        let depths = match learner.kind {
            LearnerKind::Auto => (1..learner.max_depth.min(3)).chain([learner.max_depth]).collect(),
            LearnerKind::Boosted => vec![learner.max_depth],
            _ => Vec::new(),
        };
        let effects = |max_depth: u32| {
            // Small random draws smooth a sum of shallow trees, but blur the sharp edges that deep ones are there to find.
            let sharp = learner.kind == LearnerKind::Auto && max_depth >= 3;
            let [row_share, feature_share] =
                [learner.row_share, learner.feature_share].map(|share| if sharp { (1.0 + share) / 2.0 } else { share });
            Learner {
                max_depth,
                trees: settings(max_depth, learner.trees).trees,
                row_share,
                feature_share,
                ..learner.clone()
            }
        };
        // More rows bear longer steps, and make one fold enough to tell when to stop.
        let (folds, models) = if rows <= 3e5 { (4, 4) } else { (8, 1) };
        boosters.extend(depths.into_iter().map(|max_depth| Booster {
            target: Target::Effects,
            learner: effects(max_depth),
            rate: (0.08 * (rows / 1e5).sqrt()).clamp(0.08, 0.25),
            folds,
            models,
            row_share: 1.0,
            patience: 40,
            tolerance: 1e-7,
        }));
        Self {
            propensities,
            boosters,
            favours_overlap: learner.criterion != Criterion::PolicyValue,
        }
    }

    /// The ids of the boosters whose target `wanted` accepts.
    pub fn ids(&self, wanted: impl Fn(Target) -> bool) -> Vec<u16> {
        (0..)
            .zip(&self.boosters)
            .filter(|(_, booster)| wanted(booster.target))
            .map(|(id, _)| id)
            .collect()
    }

    pub fn baseline(&self) -> Option<u16> {
        self.ids(|target| target == Target::Baseline).pop()
    }

    /// The bases that differ from the one before, in order.
    pub fn stages(&self) -> Vec<LabelStage> {
        let balanced = (self.propensities != PropensitySource::Shares).then_some(LabelStage::Balanced);
        [
            Some(LabelStage::Given),
            balanced,
            self.baseline().map(|_| LabelStage::Residual),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// The labels that a target is fitted on. A learner's own trees take those of the effects.
    pub fn stage(&self, target: Target) -> LabelStage {
        match target {
            Target::Effects if self.baseline().is_some() => LabelStage::Residual,
            Target::Effects | Target::Baseline if self.propensities != PropensitySource::Shares => LabelStage::Balanced,
            _ => LabelStage::Given,
        }
    }
}
