//! Which models a job fits on the way to its policy. It follows from the settings and the size of the data alone.
//!
//! In order: the propensity of each arm, if it must be estimated; a baseline, which is the outcome whatever the arm; and
//! then the learner's own trees, on what the baseline leaves.

use super::propensity::{PropensitySource, modelled_arms};
use super::residuals::Population;
use crate::boosting::{Booster, Target};
use crate::data::arms::ArmId;
use crate::labels::LabelStage;
use crate::limits;
use crate::tree::criterion::Criterion;
use crate::tree::learner::{Learner, LearnerKind};

const FOLDS: u32 = 4;
/// The baseline and three depths have four models each, and one part of the policy is kept spare.
const PARTS_OF_A_POLICY: u64 = 17;

const NUISANCE_DEPTH: u32 = 3;
const NUISANCE_ROUNDS: u32 = 300;
/// A nuisance model's leaf needs at most the rows divided by this, or a small experiment would have no split at all.
const ROWS_PER_LEAF_ROW: f64 = 50.0;
/// The most rows that fit a nuisance model: one that removes bias, one that removes noise, and a forest's.
const BIAS_SAMPLE_ROWS: f64 = 1e6;
const NOISE_SAMPLE_ROWS: f64 = 2e5;
const LIGHT_SAMPLE_ROWS: f64 = 4e4;
const LIGHT_ROUNDS: u32 = 24;

/// From this depth on, `Auto`'s trees draw more rows and features.
const SHARP_DEPTH: u32 = 3;
/// Past this many rows, one fold of eight is enough to tell when to stop.
const ONE_MODEL_ROWS: f64 = 3e5;
/// More rows bear longer steps: the rate of effects rises from its least, at this many rows, as their square root.
const LEAST_RATE_ROWS: f64 = 1e5;
const LEAST_RATE: f64 = 0.08;
const MOST_RATE: f64 = 0.25;

#[derive(Clone, Debug)]
pub struct TrainingPlan {
    pub propensities: PropensitySource,
    /// A booster's place here is its id.
    pub boosters: Vec<Booster>,
    pub population: Population,
}

/// What the boosters' settings follow from.
struct PlanInputs<'a> {
    learner: &'a Learner,
    rows: f64,
    arms: u8,
}

impl PlanInputs<'_> {
    /// `wanted`, or as many rounds as the job and the size of a policy allow.
    fn rounds(&self, max_depth: u32, wanted: u32) -> u32 {
        let room = (limits::leaves(self.arms.into()) / PARTS_OF_A_POLICY) >> max_depth.min(limits::BOOSTED_DEPTH);
        let allowed = if self.learner.boosts() {
            self.learner.trees
        } else {
            wanted
        };
        wanted.min(room as u32).min(allowed).max(1)
    }

    fn nuisance(&self, target: Target, most_rows: f64, rounds: u32) -> Booster {
        Booster {
            target,
            learner: Learner {
                max_depth: NUISANCE_DEPTH,
                trees: self.rounds(NUISANCE_DEPTH, rounds),
                min_leaf_rows: self
                    .learner
                    .min_leaf_rows
                    .min((self.rows / ROWS_PER_LEAF_ROW) as u64)
                    .max(1),
                seed: self.learner.seed,
                ..Learner::new(LearnerKind::Boosted)
            },
            rate: 0.15,
            folds: FOLDS,
            models: FOLDS,
            row_share: (most_rows / self.rows).min(1.0),
            patience: 12,
            tolerance: 1e-4,
        }
    }

    fn baseline(&self, propensities: PropensitySource) -> Option<Booster> {
        if !self.learner.boosts() && !self.learner.criterion.takes_baseline() {
            return None;
        }
        Some(if propensities == PropensitySource::Estimated {
            // Here the baseline removes bias and not only noise, so it gets more care.
            Booster {
                tolerance: 2e-5,
                ..self.nuisance(Target::Baseline, BIAS_SAMPLE_ROWS, NUISANCE_ROUNDS)
            }
        } else if self.learner.boosts() {
            self.nuisance(Target::Baseline, NOISE_SAMPLE_ROWS, NUISANCE_ROUNDS)
        } else {
            let light = self.nuisance(Target::Baseline, LIGHT_SAMPLE_ROWS, LIGHT_ROUNDS);
            Booster {
                rate: 0.3,
                folds: 2,
                models: 2,
                patience: 3,
                tolerance: 1e-3,
                ..light
            }
        })
    }

    fn effect_depths(&self) -> Vec<u32> {
        let deepest = self.learner.max_depth;
        match self.learner.kind {
            LearnerKind::Auto => (1..deepest.min(SHARP_DEPTH)).chain([deepest]).collect(),
            LearnerKind::Boosted => vec![deepest],
            LearnerKind::Forest | LearnerKind::Tree | LearnerKind::OptimalTree => Vec::new(),
        }
    }

    fn effects(&self, max_depth: u32) -> Booster {
        // Small random draws smooth a sum of shallow trees, but blur the sharp edges that deep ones are there to find.
        let sharp = self.learner.kind == LearnerKind::Auto && max_depth >= SHARP_DEPTH;
        let drawn = |share: f64| if sharp { (1.0 + share) / 2.0 } else { share };
        let cross_validated = self.rows <= ONE_MODEL_ROWS;
        Booster {
            target: Target::Effects,
            learner: Learner {
                max_depth,
                trees: self.rounds(max_depth, self.learner.trees),
                row_share: drawn(self.learner.row_share),
                feature_share: drawn(self.learner.feature_share),
                ..self.learner.clone()
            },
            rate: (LEAST_RATE * (self.rows / LEAST_RATE_ROWS).sqrt()).clamp(LEAST_RATE, MOST_RATE),
            folds: if cross_validated { FOLDS } else { 2 * FOLDS },
            models: if cross_validated { FOLDS } else { 1 },
            row_share: 1.0,
            patience: 40,
            tolerance: 1e-7,
        }
    }
}

impl TrainingPlan {
    /// A propensity for each arm, the baseline and three depths.
    pub const MAX_BOOSTERS: u16 = limits::ARMS as u16 + 4;

    /// `rows` counts those that are trained on, roughly. It holds for any values, which come from a worker.
    pub fn new(learner: &Learner, propensities: PropensitySource, rows: f64, arms: u8) -> Self {
        let inputs = PlanInputs { learner, rows, arms };
        let mut boosters = Vec::new();
        if propensities == PropensitySource::Estimated {
            for arm in modelled_arms(arms) {
                boosters.push(inputs.nuisance(Target::Propensity(ArmId(arm)), BIAS_SAMPLE_ROWS, NUISANCE_ROUNDS));
            }
        }
        boosters.extend(inputs.baseline(propensities));
        boosters.extend(inputs.effect_depths().into_iter().map(|depth| inputs.effects(depth)));

        // Value is summed over the whole population, so a learner of value does not favour part of it.
        let population = match learner.criterion {
            Criterion::PolicyValue => Population::Everyone,
            _ => Population::Overlap,
        };
        Self {
            propensities,
            boosters,
            population,
        }
    }

    pub fn booster(&self, id: u16) -> &Booster {
        &self.boosters[usize::from(id)]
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

    /// The stages that differ from the one before, in order.
    pub fn stages(&self) -> Vec<LabelStage> {
        let mut stages = vec![LabelStage::Given];
        if self.propensities != PropensitySource::Shares {
            stages.push(LabelStage::Balanced);
        }
        if self.baseline().is_some() {
            stages.push(LabelStage::Residual);
        }
        stages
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
