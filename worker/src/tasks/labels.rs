//! A block's labels, from the models saved so far, and the survey of all labels that a learner starts from.

use std::sync::Arc;

use policyjob_learn::block::Block;
use policyjob_learn::boost::{Predictor, Target};
use policyjob_learn::decision::Decision;
use policyjob_learn::footing::{Footing, Survey};
use policyjob_learn::labels::{Basis, Chance, Labels, Quantised};
use policyjob_learn::method::{Chances, Method};
use policyjob_learn::refuse;
use policyjob_learn::score::Kernel;
use policyjob_learn::search::Searcher;

use super::kept::Part;
use super::{Context, Made};
use crate::failure::Result;
use crate::output::work::{HeldOut, Name};
use crate::protocol::{decode, encode};
use crate::task::Output;

/// How a model is applied: to training rows or to the holdout.
type Predict = fn(&Predictor, Kernel, &Block) -> Vec<f32>;

pub fn survey(context: &Context, basis: Basis) -> Result<Made> {
    let (experiment, block, labels) = (context.experiment()?, context.training_rows()?, context.labels(basis)?);
    let of = |block: &Block, labels: &Labels| {
        encode(&Survey::of(block, labels, experiment.contract.arms.len(), experiment.cap()))
    };
    let mut surveys = vec![of(&block, &labels)?];
    if basis == Basis::Given {
        let holdout = context.holdout()?;
        surveys.push(of(&holdout, &Labels::given(&holdout))?);
    }
    Ok(Made::blocks(surveys))
}

pub fn settle(context: &Context, basis: Basis) -> Result<Made> {
    let arms = context.experiment()?.contract.arms.len();
    let merged = |index: u32| {
        let mut survey = Survey::new(arms);
        context.merge(index, |part| survey.merge(&part)).map(|()| survey.conclude(basis))
    };
    if basis == Basis::Given {
        let own = merged(1)?.map(|footing| HeldOut { rows: footing.arm_rows, shares: footing.shares });
        context.work().save(Name::HeldOut, &own.unwrap_or(HeldOut { rows: vec![0; arms], shares: vec![1.0; arms] }))?;
    }
    let Some(footing) = merged(0)? else {
        refuse!("train.holdout: every row was held out, so none is left to learn from");
    };
    context.work().save(Name::Footing(basis), &footing)?;
    Ok(Output::Done.into())
}

impl Context<'_> {
    pub(super) fn method(&self) -> Result<Method> {
        Ok(self.train()?.method(self.experiment()?.dimensions()))
    }

    /// The footing of the labels that the learner's own trees take.
    pub(super) fn learner_footing(&self) -> Result<Arc<Footing>> {
        self.footing(self.method()?.basis(Target::Effects))
    }

    pub(super) fn decision(&self) -> Result<Decision> {
        let arms = &self.experiment()?.contract.arms;
        Ok(Decision::new(self.train()?.goal, arms.len()).priced(&self.executor.job.prices, arms)?)
    }

    /// Hands `search` a searcher for a target's labels.
    pub(super) fn with_searcher<T>(&self, target: Target, search: impl FnOnce(Searcher) -> Result<T>) -> Result<T> {
        let (contract, footing) = (&self.experiment()?.contract, &*self.footing(self.method()?.basis(target))?);
        search(Searcher { contract, learner: &self.train()?.learner, footing, decision: &self.decision()? })
    }

    fn predictor(&self, method: &Method, id: u16) -> Result<Arc<Predictor>> {
        let booster = &method.boosters[usize::from(id)];
        let footing = self.footing(method.basis(booster.target))?;
        self.made_from(Name::Model(id), |model| Ok(Predictor::new(booster, &footing, &decode(model)?)))
    }

    pub(super) fn chances(&self, block: &Block, shares: &[f64], predict: Predict) -> Result<Vec<Chance>> {
        let method = self.method()?;
        let arms = block.arms().iter().map(|&arm| usize::from(arm));
        let mut estimates = Vec::new();
        for id in method.ids(|target| matches!(target, Target::Arm(_))) {
            let predictor = self.predictor(&method, id)?;
            estimates.push((predictor.intercept, predict(&predictor, self.executor.kernel, block)));
        }
        let estimate = |model: usize, row: usize| estimates[model].0 + f64::from(estimates[model].1[row]);
        let estimated = |(row, given)| match shares.len() {
            2 => {
                Chance::estimated(shares, given, |arm| if arm == 1 { estimate(0, row) } else { 1.0 - estimate(0, row) })
            }
            _ => Chance::estimated(shares, given, |arm| estimate(arm, row)),
        };
        Ok(match method.chances {
            Chances::Shares => arms.map(|arm| Chance::known(shares[arm])).collect(),
            Chances::Logged => block.weightings().map(|[_, chance]| Chance::known(chance.into())).collect(),
            Chances::Estimated => arms.enumerate().map(estimated).collect(),
        })
    }

    /// `labels` with the baseline, if the method has one.
    pub(super) fn with_baseline(&self, labels: Labels, block: &Block, predict: Predict) -> Result<Labels> {
        let method = self.method()?;
        let Some(id) = method.baseline() else { return Ok(labels) };
        let predictor = self.predictor(&method, id)?;
        Ok(Labels {
            intercept: predictor.intercept,
            baseline: predict(&predictor, self.executor.kernel, block),
            ..labels
        })
    }

    pub(super) fn labels(&self, basis: Basis) -> Result<Arc<Labels>> {
        self.part(Part::Labels(basis), || {
            let (block, method) = (self.training_rows()?, self.method()?);
            let labels = match basis {
                Basis::Given => Labels::given(&block),
                Basis::Balanced => {
                    let shares = &self.footing(Basis::Given)?.shares;
                    let chances = self.chances(&block, shares, Predictor::cross_fitted)?;
                    Labels::balanced(&block, shares, &chances, method.favours_overlap)
                }
                Basis::Residual => {
                    let before = self.labels(method.basis(Target::Baseline))?;
                    self.with_baseline(Labels::clone(&before), &block, Predictor::cross_fitted)?
                }
            };
            let bytes = size_of::<f32>() * (labels.weights.len() + labels.baseline.len());
            Ok((labels, bytes))
        })
    }

    pub(super) fn learner_labels(&self) -> Result<Arc<Labels>> {
        self.labels(self.method()?.basis(Target::Effects))
    }

    pub(super) fn quantised(&self) -> Result<Arc<Quantised>> {
        self.part(Part::Quantised, || {
            let quantised = self.learner_labels()?.quantise(&*self.training_rows()?, &self.learner_footing()?.units);
            let bytes = size_of_val(&quantised.values[..]) + size_of_val(&quantised.weights[..]);
            Ok((quantised, bytes))
        })
    }
}
