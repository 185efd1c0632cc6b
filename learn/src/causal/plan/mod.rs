//! Which models a job fits on the way to its policy. It follows from the settings and the shape of the data alone.
//!
//! In order: the propensity of each arm, if it must be estimated; a baseline, which is the outcome whatever the arm; and
//! then the effects, on what the baseline leaves. Those are a learner's own trees, or parts that are stacked.

mod defaults;

use self::defaults::{Defaults, NuisanceRole};
use super::propensity::{PropensitySource, modelled_arms};
use super::residuals::Population;
use super::scale::EffectScale;
use crate::additive::{self, Additive};
use crate::boosting::Booster;
use crate::data::arms::ArmId;
use crate::labels::LabelStage;
use crate::limits;
use crate::numeric::link::Link;
use crate::objective::{Aim, Target};
use crate::tree::criterion::Criterion;
use crate::tree::learner::{Learner, LearnerKind};

/// The stacking's prior weights of `Auto`'s parts: of the tables on all scales together, and of each kind of trees.
const TABLES_PRIOR: f64 = 0.85;
const TREES_PRIOR: f64 = 0.3;
const INCREMENT_PRIOR: f64 = 0.4;
/// The trees that add to the tables are for what pairs of features do together.
const INCREMENT_DEPTH: u32 = 2;
/// Trees are faded into the stacking as their cross-validated gain crosses this range, in variances. Stopping where
/// the gain is highest lends it a few.
pub(super) const TREE_EVIDENCE: std::ops::Range<f64> = 3.0..9.0;

/// What a plan knows of the training rows. Any values will do, since they come from a worker.
#[derive(Clone, Copy, Debug)]
pub struct DataShape {
    /// Roughly.
    pub rows: f64,
    /// The share of the rows that have the rarer outcome, or one that is not zero.
    pub event_share: f64,
    pub arms: u8,
    /// Of all features together.
    pub levels: u64,
    /// The one that suits the outcome.
    pub link: Link,
    pub weighted: bool,
}

/// A model, by its place in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelId {
    Additive(u16),
    Booster(u16),
}

/// A model of effects that is stacked.
#[derive(Clone, Copy, Debug)]
pub struct PlannedPart {
    pub model: ModelId,
    pub(crate) scale: EffectScale,
    /// Whether it is fitted to what another part leaves.
    pub(crate) is_increment: bool,
    pub(crate) prior_weight: f64,
}

#[derive(Clone, Debug)]
pub struct TrainingPlan {
    pub propensities: PropensitySource,
    pub population: Population,
    /// A model's place here is its id.
    pub additives: Vec<Additive>,
    pub boosters: Vec<Booster>,
    /// None for a learner that grows trees of its own.
    pub parts: Vec<PlannedPart>,
    /// The baseline's.
    pub link: Link,
    weighted: bool,
}

impl TrainingPlan {
    /// Of either kind: a propensity for each arm, the baseline and three parts.
    pub const MAX_MODELS: u16 = limits::ARMS as u16 + 4;

    pub fn new(learner: &Learner, propensities: PropensitySource, shape: DataShape) -> Self {
        let estimated = propensities == PropensitySource::Estimated;
        let mut plan = Self {
            propensities,
            // Value is summed over the whole population, so a learner of value does not favour part of it.
            population: if learner.criterion == Criterion::PolicyValue {
                Population::Everyone
            } else {
                Population::Overlap
            },
            additives: Vec::new(),
            boosters: Vec::new(),
            parts: Vec::new(),
            link: if learner.boosts() || estimated {
                shape.link
            } else {
                Link::Identity
            },
            weighted: shape.weighted,
        };
        let defaults = Defaults { learner, shape };

        if estimated {
            for arm in modelled_arms(shape.arms) {
                let aim = Aim {
                    target: Target::Propensity(ArmId(arm)),
                    link: Link::Logit,
                    stage: plan.weights_stage(),
                };
                plan.add_nuisance(&defaults, aim, NuisanceRole::RemovesBias);
            }
        }

        let baseline = Aim {
            target: Target::Baseline,
            link: plan.link,
            stage: plan.baseline_stage(),
        };
        if estimated && (learner.boosts() || learner.criterion.takes_baseline()) {
            plan.add_nuisance(&defaults, baseline, NuisanceRole::RemovesBias);
        } else if learner.boosts() {
            plan.add_nuisance(&defaults, baseline, NuisanceRole::RemovesNoise);
        } else if learner.criterion.takes_baseline() {
            plan.boosters.push(defaults.light_baseline(baseline));
        }

        match learner.kind {
            LearnerKind::Auto => plan.add_auto_parts(&defaults),
            LearnerKind::Boosted => plan.add_trees(&defaults, EffectScale::Absolute, learner.max_depth, None, 1.0),
            LearnerKind::Forest | LearnerKind::Tree | LearnerKind::OptimalTree => {}
        }
        plan
    }

    /// Adds an additive model and returns its id, unless its tables would be too large.
    fn add_additive(&mut self, defaults: &Defaults, aim: Aim) -> Option<u16> {
        let columns = Additive::columns(aim.target, defaults.shape.arms.into());
        if defaults.shape.levels.saturating_mul(columns as u64) > additive::MAX_CELLS {
            return None;
        }
        self.additives.push(Additive {
            aim,
            seed: defaults.learner.seed,
        });
        Some(self.additives.len() as u16 - 1)
    }

    fn add_nuisance(&mut self, defaults: &Defaults, aim: Aim, role: NuisanceRole) {
        let start = self.add_additive(defaults, aim);
        self.boosters.push(Booster {
            start,
            ..defaults.nuisance(aim, role)
        });
    }

    fn effects_aim(&self, scale: EffectScale) -> Aim {
        Aim {
            target: Target::Effects,
            link: Link::Identity,
            stage: self.effects_stage(scale),
        }
    }

    fn add_trees(
        &mut self,
        defaults: &Defaults,
        scale: EffectScale,
        depth: u32,
        start: Option<u16>,
        prior_weight: f64,
    ) {
        let model = ModelId::Booster(self.boosters.len() as u16);
        self.boosters
            .push(defaults.effects(self.effects_aim(scale), depth, start));
        self.parts.push(PlannedPart {
            model,
            scale,
            is_increment: start.is_some(),
            prior_weight,
        });
    }

    /// Tables on each scale; trees from nothing, which find interactions by their margins; and trees on top of the tables.
    fn add_auto_parts(&mut self, defaults: &Defaults) {
        let depth = defaults.learner.max_depth;
        self.add_trees(defaults, EffectScale::Absolute, depth, None, TREES_PRIOR);

        let scales = self.scales();
        let mut last_tables = None;
        for &scale in scales {
            last_tables = self.add_additive(defaults, self.effects_aim(scale));
            if let Some(id) = last_tables {
                let prior_weight = TABLES_PRIOR / scales.len() as f64;
                self.parts.push(PlannedPart {
                    model: ModelId::Additive(id),
                    scale,
                    is_increment: false,
                    prior_weight,
                });
            }
        }

        let last_scale = scales[scales.len() - 1];
        match last_tables {
            Some(_) => self.add_trees(
                defaults,
                last_scale,
                depth.min(INCREMENT_DEPTH),
                last_tables,
                INCREMENT_PRIOR,
            ),
            // Stumps add up to a table for each feature too.
            None => self.add_trees(defaults, last_scale, 1, None, TABLES_PRIOR),
        }
    }

    /// The scales that effects can have.
    fn scales(&self) -> &'static [EffectScale] {
        match self.link {
            Link::Identity => &[EffectScale::Absolute],
            Link::Logit | Link::Log => &[EffectScale::Absolute, EffectScale::Relative],
        }
    }

    pub fn booster(&self, id: u16) -> &Booster {
        &self.boosters[usize::from(id)]
    }

    pub fn additive(&self, id: u16) -> Additive {
        self.additives[usize::from(id)]
    }

    /// The ids of the boosters whose target `wanted` accepts.
    pub fn ids(&self, wanted: impl Fn(Target) -> bool) -> Vec<u16> {
        (0..)
            .zip(&self.boosters)
            .filter(|(_, booster)| wanted(booster.aim.target))
            .map(|(id, _)| id)
            .collect()
    }

    pub fn baseline(&self) -> Option<u16> {
        self.ids(|target| target == Target::Baseline).pop()
    }

    /// The labels with the rows' own weights, which propensities are fitted on.
    pub fn weights_stage(&self) -> LabelStage {
        if self.weighted {
            LabelStage::Bounded
        } else {
            LabelStage::Given
        }
    }

    pub fn baseline_stage(&self) -> LabelStage {
        if self.propensities == PropensitySource::Shares {
            self.weights_stage()
        } else {
            LabelStage::Balanced
        }
    }

    /// The labels that a learner's own trees take.
    pub fn learner_stage(&self) -> LabelStage {
        if self.baseline().is_some() {
            LabelStage::Residual
        } else {
            self.baseline_stage()
        }
    }

    /// The labels that stacked effects take on a scale. With no link, all rows are as noisy, and there is one scale.
    pub fn effects_stage(&self, scale: EffectScale) -> LabelStage {
        match (self.link, scale) {
            (Link::Identity, _) => LabelStage::Residual,
            (_, EffectScale::Absolute) => LabelStage::Absolute,
            (_, EffectScale::Relative) => LabelStage::Relative,
        }
    }

    /// The stages in groups, in order. A group's labels need only the models of the groups before it.
    pub fn stages(&self) -> Vec<Vec<LabelStage>> {
        let mut groups = vec![
            vec![LabelStage::Given],
            vec![self.weights_stage()],
            vec![self.baseline_stage()],
            vec![self.learner_stage()],
        ];
        groups.dedup();
        if !self.parts.is_empty() && self.link != Link::Identity {
            groups.push(vec![LabelStage::Absolute, LabelStage::Relative]);
        }
        groups
    }
}
