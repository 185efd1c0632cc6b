//! A block's labels, from the models saved so far, and the survey of all labels that a learner starts from.

use policyjob_learn::data::table::ExtraColumn;
use std::sync::Arc;

use policyjob_learn::boosting::{NuisanceModel, Target};
use policyjob_learn::causal::plan::TrainingPlan;
use policyjob_learn::causal::propensity::{Propensity, PropensitySource};
use policyjob_learn::data::block::Block;
use policyjob_learn::decision::Decision;
use policyjob_learn::labels::stats::{LabelStats, LabelStatsAccumulator};
use policyjob_learn::labels::{LabelStage, Labels, QuantizedLabels};
use policyjob_learn::numeric::kernel::Kernel;
use policyjob_learn::refuse;
use policyjob_learn::tree::splitting::SplitFinder;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::{decode, encode};

use crate::output::work::{HeldOut, WorkFile};
use crate::tasks::cache::BlockPart;
use crate::tasks::{TaskContext, TaskResult};

/// How a model is applied: to training rows or to the holdout.
type Predict = fn(&NuisanceModel, Kernel, &Block) -> Vec<f32>;

pub fn survey(context: &TaskContext, stage: LabelStage) -> Result<TaskResult> {
    let (experiment, block, labels) = (context.experiment()?, context.training_rows()?, context.labels(stage)?);
    let of = |block: &Block, labels: &Labels| {
        encode(&LabelStatsAccumulator::of(
            block,
            labels,
            experiment.contract.arms.len(),
            experiment.cap(),
        ))
    };
    let mut surveys = vec![of(&block, &labels)?];
    if stage == LabelStage::Given {
        let holdout = context.holdout()?;
        surveys.push(of(&holdout, &Labels::given(&holdout))?);
    }
    Ok(TaskResult::shards(surveys))
}

pub fn settle(context: &TaskContext, stage: LabelStage) -> Result<TaskResult> {
    let arms = context.experiment()?.contract.arms.len();
    let merged = |index: u32| {
        let mut survey = LabelStatsAccumulator::new(arms);
        context
            .merge(index, |part| survey.merge(&part))
            .map(|()| survey.conclude(stage))
    };
    if stage == LabelStage::Given {
        let own = merged(1)?.map(|label_stats| HeldOut {
            rows: label_stats.arm_rows,
            shares: label_stats.shares,
        });
        context.work().save(
            WorkFile::HeldOut,
            &own.unwrap_or(HeldOut {
                rows: vec![0; arms],
                shares: vec![1.0; arms],
            }),
        )?;
    }
    let Some(label_stats) = merged(0)? else {
        refuse!("train.holdout: every row was held out, so none is left to learn from");
    };
    context.work().save(WorkFile::LabelStats(stage), &label_stats)?;
    Ok(TaskOutput::Done.into())
}

impl TaskContext<'_> {
    pub(crate) fn method(&self) -> Result<TrainingPlan> {
        Ok(self.train()?.method(self.experiment()?.dimensions()))
    }

    /// The footing of the labels that the learner's own trees take.
    pub(crate) fn learner_label_stats(&self) -> Result<Arc<LabelStats>> {
        self.label_stats(self.method()?.stage(Target::Effects))
    }

    pub(crate) fn decision(&self) -> Result<Decision> {
        let arms = &self.experiment()?.contract.arms;
        Ok(Decision::new(self.train()?.goal, arms.len()).priced(&self.executor.job.prices, arms)?)
    }

    /// Hands `search` a searcher for a target's labels.
    pub(crate) fn with_finder<T>(&self, target: Target, search: impl FnOnce(SplitFinder) -> Result<T>) -> Result<T> {
        let (contract, label_stats) = (
            &self.experiment()?.contract,
            &*self.label_stats(self.method()?.stage(target))?,
        );
        search(SplitFinder {
            contract,
            learner: &self.train()?.learner,
            label_stats,
            decision: &self.decision()?,
        })
    }

    fn predictor(&self, method: &TrainingPlan, id: u16) -> Result<Arc<NuisanceModel>> {
        let booster = &method.boosters[usize::from(id)];
        let label_stats = self.label_stats(method.stage(booster.target))?;
        self.made_from(WorkFile::Model(id), |model| {
            Ok(NuisanceModel::new(booster, &label_stats, &decode(model)?))
        })
    }

    pub(crate) fn propensities(&self, block: &Block, shares: &[f64], predict: Predict) -> Result<Vec<Propensity>> {
        let method = self.method()?;
        let arms = block.arms().iter().map(|&arm| usize::from(arm));
        let mut estimates = Vec::new();
        for id in method.ids(|target| matches!(target, Target::Propensity(_))) {
            let predictor = self.predictor(&method, id)?;
            estimates.push((predictor.intercept, predict(&predictor, self.executor.kernel, block)));
        }
        let estimate = |model: usize, row: usize| estimates[model].0 + f64::from(estimates[model].1[row]);
        let estimated = |(row, given)| match shares.len() {
            2 => Propensity::estimated(shares, given, |arm| {
                if arm == 1 {
                    estimate(0, row)
                } else {
                    1.0 - estimate(0, row)
                }
            }),
            _ => Propensity::estimated(shares, given, |arm| estimate(arm, row)),
        };
        Ok(match method.propensities {
            PropensitySource::Shares => arms.map(|arm| Propensity::known(shares[arm])).collect(),
            PropensitySource::Logged => block
                .extra(ExtraColumn::Propensity)
                .map(|propensity| Propensity::known(propensity.into()))
                .collect(),
            PropensitySource::Estimated => arms.enumerate().map(estimated).collect(),
        })
    }

    /// `labels` with the baseline, if the method has one.
    pub(crate) fn with_baseline(&self, labels: Labels, block: &Block, predict: Predict) -> Result<Labels> {
        let method = self.method()?;
        let Some(id) = method.baseline() else { return Ok(labels) };
        let predictor = self.predictor(&method, id)?;
        Ok(Labels {
            intercept: predictor.intercept,
            baseline: predict(&predictor, self.executor.kernel, block),
            ..labels
        })
    }

    pub(crate) fn labels(&self, stage: LabelStage) -> Result<Arc<Labels>> {
        self.part(BlockPart::Labels(stage), || {
            let (block, method) = (self.training_rows()?, self.method()?);
            let labels = match stage {
                LabelStage::Given => Labels::given(&block),
                LabelStage::Balanced => {
                    let shares = &self.label_stats(LabelStage::Given)?.shares;
                    let propensities = self.propensities(&block, shares, NuisanceModel::cross_fitted)?;
                    Labels::balanced(&block, shares, &propensities, method.favours_overlap)
                }
                LabelStage::Residual => {
                    let before = self.labels(method.stage(Target::Baseline))?;
                    self.with_baseline(Labels::clone(&before), &block, NuisanceModel::cross_fitted)?
                }
            };
            let bytes = size_of::<f32>() * (labels.weights.len() + labels.baseline.len());
            Ok((labels, bytes))
        })
    }

    pub(crate) fn learner_labels(&self) -> Result<Arc<Labels>> {
        self.labels(self.method()?.stage(Target::Effects))
    }

    pub(crate) fn quantized(&self) -> Result<Arc<QuantizedLabels>> {
        self.part(BlockPart::Quantized, || {
            let quantized = self
                .learner_labels()?
                .quantize(&*self.training_rows()?, &self.learner_label_stats()?.units);
            let bytes = size_of_val(&quantized.values[..]) + size_of_val(&quantized.weights[..]);
            Ok((quantized, bytes))
        })
    }
}
