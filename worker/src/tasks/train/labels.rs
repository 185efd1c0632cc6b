//! A block's labels, from the models saved so far, and the statistics of all labels that a learner starts from.

use std::sync::Arc;

use policyjob_learn::causal::nuisance::{NuisanceModel, Predictions};
use policyjob_learn::causal::plan::TrainingPlan;
use policyjob_learn::causal::propensity::Propensity;
use policyjob_learn::causal::residuals;
use policyjob_learn::causal::scale::{EffectScale, Scales};
use policyjob_learn::data::block::Block;
use policyjob_learn::data::contract::Contract;
use policyjob_learn::decision::terms::Term;
use policyjob_learn::decision::{Decision, FlatPrices};
use policyjob_learn::labels::stats::{LabelStats, LabelStatsAccumulator};
use policyjob_learn::labels::{LabelStage, Labels, QuantizedLabels};
use policyjob_learn::numeric::kernel::Kernel;
use policyjob_learn::objective::Target;
use policyjob_learn::refuse;
use policyjob_learn::tree::splitting::SplitFinder;
use policyjob_protocol::failure::Result;
use policyjob_protocol::job::Holdout;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::decode;

use crate::output::work::{ArmShares, WorkFile};
use crate::tasks::cache::BlockPart;
use crate::tasks::{TaskContext, TaskResult};

/// The shards of a `SumLabels`. Only that of the given labels has the second.
const TRAINING_SUMS: u32 = 0;
const HOLDOUT_SUMS: u32 = 1;

/// How a model is applied: to training rows or to the holdout.
pub(crate) type Predict = fn(&NuisanceModel, Kernel, &Block) -> Predictions;

pub(crate) fn sum_labels(context: &TaskContext, stage: LabelStage) -> Result<TaskResult> {
    let experiment = context.experiment()?;
    let sum = |block: &Block, labels: &Labels| {
        LabelStatsAccumulator::of(block, labels, experiment.contract.arms.len(), experiment.cap())
    };
    let of_block = |block: &TaskContext| {
        let mut sums = vec![sum(&*block.training_rows()?, &*block.labels(stage)?)];
        if stage == LabelStage::Given {
            let holdout = block.holdout()?;
            sums.push(sum(&holdout, &Labels::given(&holdout)));
        }
        Ok(sums)
    };
    context.sum_into_shards(of_block, LabelStatsAccumulator::merge)
}

pub(crate) fn merge_label_stats(context: &TaskContext, stage: LabelStage) -> Result<TaskResult> {
    let arms = context.experiment()?.contract.arms.len();
    let merged = |shard: u32| -> Result<LabelStatsAccumulator> {
        let mut sums = LabelStatsAccumulator::new(arms);
        context.merge_shards(shard, |part| sums.merge(&part))?;
        Ok(sums)
    };
    let mut sums = merged(TRAINING_SUMS)?;
    let Some(stats) = sums.conclude(stage) else {
        match context.train()?.holdout {
            Holdout::Folds(_) => refuse!("train.folds: one fold has every unit, so none is left to learn from"),
            _ => refuse!("train.holdout: every row was held out, so none is left to learn from"),
        }
    };
    if stage == LabelStage::Given {
        let shares = |sums: &LabelStatsAccumulator| sums.conclude(stage).map_or(vec![1.0; arms], |stats| stats.shares);
        let holdout = merged(HOLDOUT_SUMS)?;
        sums.merge(&holdout);
        let shares = ArmShares {
            of_holdout: shares(&holdout),
            of_all_rows: shares(&sums),
        };
        context.work().save(WorkFile::ArmShares, &shares)?;
    }
    context.work().save(WorkFile::LabelStats(stage), &stats)?;
    Ok(TaskOutput::Done.into())
}

impl TaskContext<'_> {
    pub(crate) fn plan(&self) -> Result<TrainingPlan> {
        Ok(self.train()?.plan(self.experiment()?.dimensions()))
    }

    /// Of the labels that the learner's own trees take.
    pub(crate) fn learner_label_stats(&self) -> Result<Arc<LabelStats>> {
        self.label_stats(self.plan()?.learner_stage())
    }

    pub(crate) fn training_terms(&self) -> Result<Vec<Term>> {
        Ok(self.manifest()?.experiment(self.scope)?.terms.clone())
    }

    /// The job's decision rule: that of the policy that is being learned, or that by which policies are valued.
    pub(crate) fn decision_for(&self, contract: &Contract) -> Result<Decision> {
        let manifest = self.manifest()?;
        let input = manifest.experiment(self.scope)?;
        let default = Decision {
            derive: input.derived_for_terms.clone(),
            ..Decision::new(input.goal, contract.arms.len())
        };
        Ok(default.priced(&self.executor.job.prices, contract)?)
    }

    /// Hands `take` a split finder for the labels of a stage.
    pub(crate) fn with_finder<T>(&self, stage: LabelStage, take: impl FnOnce(SplitFinder) -> Result<T>) -> Result<T> {
        let contract = &self.experiment()?.contract;
        // Where prices vary by row, a search that needs them takes net values for labels.
        let prices = self.decision_for(contract)?.flat();
        take(SplitFinder {
            contract,
            learner: &self.train()?.learner,
            label_stats: &*self.label_stats(stage)?,
            prices: &prices.unwrap_or_else(|| FlatPrices::neutral(contract.arms.len())),
        })
    }

    /// The model of the booster with this id, with the tables that it starts from.
    pub(crate) fn nuisance_model(&self, id: u16) -> Result<Arc<NuisanceModel>> {
        let plan = self.plan()?;
        let booster = plan.booster(id);
        let stats = self.label_stats(booster.aim.stage)?;
        self.made_from(WorkFile::Model(id), |trees| {
            let tables = booster
                .start
                .map(|tables| self.work().load(WorkFile::Tables(tables)))
                .transpose()?;
            Ok(NuisanceModel::new(booster, &stats, tables, decode(trees)?))
        })
    }

    fn predictions(&self, id: u16, block: &Block, predict: Predict) -> Result<Predictions> {
        Ok(predict(&*self.nuisance_model(id)?, self.executor.kernel, block))
    }

    pub(crate) fn scales(&self) -> Result<Scales> {
        let plan = self.plan()?;
        let stats = self.label_stats(plan.baseline_stage())?;
        Ok(Scales::new(plan.link, stats.pooled(&stats.capped_means)))
    }

    pub(crate) fn propensities(&self, block: &Block, shares: &[f64], predict: Predict) -> Result<Vec<Propensity>> {
        let plan = self.plan()?;
        let mut estimates = Vec::new();
        for id in plan.ids(|target| matches!(target, Target::Propensity(_))) {
            estimates.push(self.predictions(id, block, predict)?);
        }
        Ok(plan.propensities.propensities(block, shares, &estimates))
    }

    /// `labels` with the baseline, if the plan has one.
    pub(crate) fn with_baseline(&self, labels: Labels, block: &Block, predict: Predict) -> Result<Labels> {
        let plan = self.plan()?;
        Ok(match plan.baseline() {
            Some(id) => residuals::less_baseline(labels, self.predictions(id, block, predict)?),
            None => labels,
        })
    }

    fn make_labels(&self, stage: LabelStage) -> Result<Labels> {
        let block = self.training_rows()?;
        let plan = self.plan()?;
        match stage {
            LabelStage::Given => Ok(Labels::given(&block)),
            LabelStage::Bounded => Ok(residuals::bounded(&block, &*self.label_stats(LabelStage::Given)?)),
            LabelStage::Balanced => {
                let given = self.label_stats(LabelStage::Given)?;
                let shares = &self.label_stats(plan.weights_stage())?.shares;
                let propensities = self.propensities(&block, shares, NuisanceModel::cross_fitted)?;
                Ok(residuals::balanced(
                    &block,
                    &given,
                    shares,
                    &propensities,
                    plan.population,
                ))
            }
            LabelStage::Residual => {
                let before = self.labels(plan.baseline_stage())?;
                self.with_baseline(Labels::clone(&before), &block, NuisanceModel::cross_fitted)
            }
            LabelStage::Absolute => Ok(self
                .scales()?
                .labels(&*self.labels(LabelStage::Residual)?, EffectScale::Absolute)),
            LabelStage::Relative => Ok(self
                .scales()?
                .labels(&*self.labels(LabelStage::Residual)?, EffectScale::Relative)),
        }
    }

    pub(crate) fn labels(&self, stage: LabelStage) -> Result<Arc<Labels>> {
        self.part(BlockPart::Labels(stage), || self.make_labels(stage))
    }

    pub(crate) fn learner_labels(&self) -> Result<Arc<Labels>> {
        self.labels(self.plan()?.learner_stage())
    }

    pub(crate) fn quantized(&self) -> Result<Arc<QuantizedLabels>> {
        self.part(BlockPart::Quantized, || {
            let quantizer = self.learner_label_stats()?.quantizer;
            Ok(self.learner_labels()?.quantize(&*self.training_rows()?, &quantizer))
        })
    }
}
