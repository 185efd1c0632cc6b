//! Boosters' settings, which follow the rows and the events.

use super::{DataShape, TREE_EVIDENCE};
use crate::additive;
use crate::boosting::Booster;
use crate::limits;
use crate::objective::{Aim, Target};
use crate::tree::learner::{Learner, LearnerKind};

const FOLDS: u32 = additive::FOLDS as u32;
/// The baseline and up to three parts have four models each, and one share of the policy is kept spare.
const SHARES_OF_A_POLICY: u64 = 17;

/// A leaf has at least this share of the rows, or the usual number if that is fewer.
const LEAF_SHARE: f64 = 1.0 / 80.0;
const FEWEST_LEAF_ROWS: f64 = 5.0;
/// It also has the rows for this many events, up to this share of all.
const LEAF_EVENTS: f64 = 5.0;
const MOST_LEAF_SHARE: f64 = 0.02;
/// Each arm has at least this share of the rows in a leaf, or the usual number if that is fewer.
const ARM_SHARE: f64 = 1.0 / 400.0;
const FEWEST_ARM_ROWS: f64 = 2.0;

/// A nuisance model has this depth up to so many rows, and one level more for each tenfold after.
const NUISANCE_DEPTH: u32 = 3;
const NUISANCE_DEPTH_ROWS: f64 = 5e4;
const MOST_NUISANCE_DEPTH: u32 = 6;
const NUISANCE_ROUNDS: u32 = 1000;
const MOST_TOLERANCE: f64 = 1e-4;

/// A forest's baseline is small and quick.
const LIGHT_ROWS: f64 = 4e4;
const LIGHT_ROUNDS: u32 = 24;
const LIGHT_LEAF_SHARE: f64 = 1.0 / 50.0;

/// From this depth on, `Auto`'s trees draw more rows and features.
const SHARP_DEPTH: u32 = 2;
/// Past this many rows, a tree draws only the square root of their growth, and the rate of effects rises by as much.
const PLENTY_OF_ROWS: f64 = 1e5;
const LEAST_RATE: f64 = 0.35;
const MOST_RATE: f64 = 0.5;
/// Effects stop after this many rounds that have not helped. Random roots need longer to come upon a pair.
const EFFECTS_PATIENCE: u32 = 12;
const RANDOM_ROOTS_PATIENCE: u32 = 25;
/// A round of effects helps if it takes this many rows' worth off the loss.
const WORTHWHILE_EFFECT_ROWS: f64 = 0.2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NuisanceRole {
    /// In a randomised experiment a poor baseline only leaves more noise.
    RemovesNoise,
    /// In observational data what it misses is confounding, so it gets more care.
    RemovesBias,
}

impl NuisanceRole {
    /// The trees take all rows up to this many, and then the square root of their growth.
    fn plenty_of_rows(self) -> f64 {
        match self {
            Self::RemovesNoise => 2e5,
            Self::RemovesBias => 1e6,
        }
    }

    /// A round is worth keeping if it takes this many rows' worth off the loss.
    fn worthwhile_rows(self) -> f64 {
        match self {
            Self::RemovesNoise => 20.0,
            Self::RemovesBias => 2.0,
        }
    }
}

pub(super) struct Defaults<'a> {
    pub learner: &'a Learner,
    pub shape: DataShape,
}

impl Defaults<'_> {
    /// `wanted`, or as many rounds as the job and the size of a policy allow.
    fn rounds(&self, max_depth: u32, wanted: u32) -> u32 {
        let room =
            (limits::leaves(self.shape.arms.into()) / SHARES_OF_A_POLICY) >> max_depth.min(limits::BOOSTED_DEPTH);
        let allowed = if self.learner.boosts() {
            self.learner.trees
        } else {
            wanted
        };
        wanted.min(room as u32).min(allowed).max(1)
    }

    /// 1 up to `plenty` of rows, and then falling so that the rows taken grow as their square root.
    fn share_past(&self, plenty: f64) -> f64 {
        (plenty / self.shape.rows).sqrt().min(1.0)
    }

    fn min_leaf_rows(&self, target: Target) -> u64 {
        let DataShape { rows, event_share, .. } = self.shape;
        let usual = Learner::new(LearnerKind::Boosted).min_leaf_rows as f64;
        let by_rows = (rows * LEAF_SHARE).min(usual).max(FEWEST_LEAF_ROWS);
        match target {
            Target::Propensity(_) => by_rows as u64,
            Target::Baseline | Target::Effects => {
                by_rows.max((LEAF_EVENTS / event_share).min(rows * MOST_LEAF_SHARE)) as u64
            }
        }
    }

    pub fn nuisance(&self, aim: Aim, role: NuisanceRole) -> Booster {
        let row_share = self.share_past(role.plenty_of_rows());
        let rows = self.shape.rows * row_share;
        let deeper = libm::log10(rows / NUISANCE_DEPTH_ROWS).max(0.0) as u32
            + u32::from(role == NuisanceRole::RemovesBias && rows > NUISANCE_DEPTH_ROWS);
        let max_depth = NUISANCE_DEPTH.saturating_add(deeper).min(MOST_NUISANCE_DEPTH);
        let usual = Learner::new(LearnerKind::Boosted);
        Booster {
            aim,
            start: None,
            learner: Learner {
                max_depth,
                trees: self.rounds(max_depth, NUISANCE_ROUNDS),
                min_leaf_rows: self.min_leaf_rows(aim.target),
                seed: self.learner.seed,
                ..usual
            },
            rate: 0.15,
            folds: FOLDS,
            row_share,
            patience: 12,
            tolerance: (role.worthwhile_rows() / rows).min(MOST_TOLERANCE),
            least_gain: 0.0,
        }
    }

    pub fn light_baseline(&self, aim: Aim) -> Booster {
        // A small experiment would otherwise have no split at all, in the part of its rows that a tree draws.
        let min_leaf_rows = self
            .learner
            .min_leaf_rows
            .min((self.shape.rows * LIGHT_LEAF_SHARE) as u64)
            .max(1);
        Booster {
            aim,
            start: None,
            learner: Learner {
                max_depth: NUISANCE_DEPTH,
                trees: self.rounds(NUISANCE_DEPTH, LIGHT_ROUNDS),
                min_leaf_rows,
                seed: self.learner.seed,
                ..Learner::new(LearnerKind::Boosted)
            },
            rate: 0.3,
            folds: 2,
            row_share: (LIGHT_ROWS / self.shape.rows).min(1.0),
            patience: 3,
            tolerance: 1e-3,
            least_gain: 0.0,
        }
    }

    pub fn effects(&self, aim: Aim, max_depth: u32, start: Option<u16>) -> Booster {
        let learner = self.learner;
        // Small random draws smooth a sum of shallow trees, but blur the sharp edges that deep ones are there to find.
        let sharp = learner.kind == LearnerKind::Auto && max_depth >= SHARP_DEPTH;
        let drawn = |share: f64| if sharp { (1.0 + share) / 2.0 } else { share };
        let few_arm_rows = (self.shape.rows * ARM_SHARE).max(FEWEST_ARM_ROWS) as u64;
        let thinning = self.share_past(PLENTY_OF_ROWS);
        let rate = (LEAST_RATE / thinning).min(MOST_RATE);
        Booster {
            aim,
            start,
            learner: Learner {
                max_depth,
                trees: self.rounds(max_depth, learner.trees),
                min_leaf_rows: if learner.leaf_rows_are_default {
                    self.min_leaf_rows(aim.target)
                } else {
                    learner.min_leaf_rows
                },
                min_arm_rows: if learner.arm_rows_are_default {
                    learner.min_arm_rows.min(few_arm_rows)
                } else {
                    learner.min_arm_rows
                },
                row_share: drawn(learner.row_share) * thinning,
                feature_share: drawn(learner.feature_share),
                // Tables leave no feature any signal by itself, so the best root would be only noise.
                random_roots: start.is_some(),
                ..learner.clone()
            },
            rate,
            folds: FOLDS,
            row_share: 1.0,
            patience: if start.is_some() {
                RANDOM_ROOTS_PATIENCE
            } else {
                EFFECTS_PATIENCE
            },
            tolerance: WORTHWHILE_EFFECT_ROWS / self.shape.rows,
            least_gain: TREE_EVIDENCE.start,
        }
    }
}
