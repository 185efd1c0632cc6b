//! A block's rows, with what models that have not seen them say.

use policyjob_learn::causal::nuisance::NuisanceModel;
use policyjob_learn::causal::propensity::PropensitySource;
use policyjob_learn::causal::stacking::Stack;
use policyjob_learn::data::block::Block;
use policyjob_learn::decision::Decision;
use policyjob_learn::decision::menu::Menu;
use policyjob_learn::decision::terms::{Term, TermColumns};
use policyjob_learn::evaluation::doubly_robust::{ModelledRows, OutcomePredictions, Setting};
use policyjob_learn::evaluation::effects::Effects;
use policyjob_learn::evaluation::segments::Segmentation;
use policyjob_learn::labels::{LabelStage, Labels};
use policyjob_learn::numeric::merge::Merge;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::Scope;
use serde::de::DeserializeOwned;

use crate::output::work::{ArmShares, WorkFile};
use crate::tasks::TaskContext;
use crate::tasks::train::labels::Predict;

/// What a block's rows get from the models: their outcome under each arm, and the chance of their own.
#[derive(Default)]
pub(super) struct Nuisances {
    pub predictions: OutcomePredictions,
    pub propensities: Vec<f64>,
}

/// What rows are valued by.
pub(super) struct Valuation {
    pub setting: Setting,
    decision: Decision,
    terms: Vec<Term>,
}

impl Valuation {
    /// Hands `take` a block's modelled rows.
    pub fn with_rows<T>(
        &self,
        context: &TaskContext,
        block: &Block,
        nuisances: Nuisances,
        take: impl FnOnce(ModelledRows) -> Result<T>,
    ) -> Result<T> {
        let columns = TermColumns::of_block(&self.terms, block);
        let menu = Menu::new(&self.decision, context.experiment()?.contract.control, &columns)?;
        let Nuisances {
            predictions,
            propensities,
        } = nuisances;
        take(ModelledRows::new(
            &self.setting,
            block,
            &menu,
            predictions,
            propensities,
        ))
    }

    /// Hands `take` the task's training rows and its holdout.
    pub fn with_all_rows<T>(
        &self,
        context: &TaskContext,
        of_training: impl FnOnce(&Block) -> Result<Nuisances>,
        of_holdout: impl FnOnce(&Block) -> Result<Nuisances>,
        take: impl FnOnce([&ModelledRows; 2]) -> T,
    ) -> Result<T> {
        let training = &*context.training_rows()?;
        let holdout = &context.holdout()?;
        self.with_rows(context, training, of_training(training)?, |training| {
            self.with_rows(context, holdout, of_holdout(holdout)?, |holdout| {
                Ok(take([&training, &holdout]))
            })
        })
    }
}

impl TaskContext<'_> {
    /// By the job's decision, for contrasts of the outcome alone.
    pub(super) fn valuation(&self) -> Result<Valuation> {
        let experiment = self.experiment()?;
        let groups = &experiment.groups;
        Ok(Valuation {
            setting: Setting {
                tried: experiment.arm_rows.iter().map(|&rows| rows > 0).collect(),
                never_negative: false,
                other_means: groups.other_means.clone(),
                segment_values: groups.segments.iter().map(Segmentation::segments).collect(),
                counts_copies: self.train()?.id.is_none(),
            },
            decision: self.decision_for(&experiment.contract)?,
            terms: self.training_terms()?,
        })
    }

    /// The same for net values, once the effects are known.
    pub(super) fn net_valuation(&self, decision: Option<&Decision>) -> Result<Valuation> {
        let mut valuation = self.valuation()?;
        valuation.setting.never_negative = self.file::<Effects>(WorkFile::Effects)?.outcome.shape.lowest >= 0.0;
        if let Some(decision) = decision {
            valuation.decision = decision.clone();
        }
        Ok(valuation)
    }

    /// The arms' shares that propensities go by. `of_rows` picks them where they are the propensities themselves.
    pub(super) fn arm_shares(&self, of_rows: fn(&ArmShares) -> &Vec<f64>) -> Result<Vec<f64>> {
        Ok(match self.plan()?.propensities {
            PropensitySource::Shares => of_rows(&*self.file(WorkFile::ArmShares)?).clone(),
            _ => self.label_stats(LabelStage::Given)?.shares.clone(),
        })
    }

    pub(super) fn own_propensities(&self, block: &Block, shares: &[f64], predict: Predict) -> Result<Vec<f64>> {
        let propensities = self.propensities(block, shares, predict)?;
        Ok(propensities.into_iter().map(|propensity| propensity.own).collect())
    }

    /// Whether mean effects take the model of effects too, and not only the baseline. It costs a pass for each arm, and
    /// pays where a log is thin in some arms, or where what the outcome model misses is confounding.
    pub(super) fn models_effects(&self) -> Result<bool> {
        let plan = self.plan()?;
        let pays = self.scope == Scope::Log || plan.propensities == PropensitySource::Estimated;
        Ok(pays && !plan.parts.is_empty())
    }

    /// For the task's training rows.
    pub(super) fn cross_fitted(&self, block: &Block) -> Result<Nuisances> {
        let mut predictions = OutcomePredictions::of_means(&*self.learner_labels()?, &*self.learner_label_stats()?);
        if self.models_effects()? {
            let stack = self.file::<Stack>(WorkFile::Stack)?;
            let parts = self.effect_parts()?;
            predictions.by_arm = Vec::new();
            predictions.by_arm_and_row = self.with_stacking_rows(|rows| stack.cross_fitted(rows, &parts))?;
        }
        let shares = self.arm_shares(|shares| &shares.of_all_rows)?;
        Ok(Nuisances {
            predictions,
            propensities: self.own_propensities(block, &shares, NuisanceModel::cross_fitted)?,
        })
    }

    /// For a holdout, by the policy's scores if they are given.
    pub(super) fn held_out(&self, block: &Block, scores: Option<Vec<Vec<f32>>>, shares: &[f64]) -> Result<Nuisances> {
        let labels = self.with_baseline(Labels::given(block), block, NuisanceModel::averaged)?;
        let stats = self.learner_label_stats()?;
        Ok(Nuisances {
            predictions: match scores {
                Some(scores) => OutcomePredictions::of_scores(scores, &labels, &stats),
                None => OutcomePredictions::of_means(&labels, &stats),
            },
            propensities: self.own_propensities(block, shares, NuisanceModel::averaged)?,
        })
    }

    /// The sums in the first shard of each of the task's inputs, together.
    pub(super) fn merged<T: Merge + Default + DeserializeOwned>(&self) -> Result<T> {
        let mut sums = T::default();
        self.merge_shards(0, |part| sums.merge(part))?;
        Ok(sums)
    }
}
