//! The end of training: make the policy from the saved trees and models, and look the training rows over.

use bytes::Bytes;
use policyjob_learn::data::arms::ArmId;
use policyjob_learn::data::block::Block;
use policyjob_learn::decision::terms::TermColumns;
use policyjob_learn::evaluation::checks::diagnostics::{self, Diagnostics};
use policyjob_learn::evaluation::checks::shares::Weigher;
use policyjob_learn::evaluation::single_arm;
use policyjob_learn::evaluation::surrogate::{self, TrainingSample};
use policyjob_learn::labels::LabelStage;
use policyjob_learn::policy::Policy;
use policyjob_learn::policy::assembly::{self, StackedModel};
use policyjob_learn::policy::model::OutcomeModel;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::encode;

use crate::output::work::{Training, WorkFile};
use crate::tasks::{TaskContext, TaskResult, expected, findings};
use crate::threads::overlapped;

/// The shards of a `Diagnose`.
const DIAGNOSTICS: u32 = 0;
const SAMPLE: u32 = 1;

pub(crate) fn diagnose(context: &TaskContext) -> Result<TaskResult> {
    let experiment = context.experiment()?;
    let contract = &experiment.contract;
    let all_rows = context.learner_label_stats()?.rows();
    let weigher = Weigher::new(contract.control, &*context.label_stats(LabelStage::Given)?);
    let of_block = |block: &TaskContext| {
        let block = block.training_rows()?;
        let sample = diagnostics::sample(&block, surrogate::sample_rows(contract.features.len()), all_rows);
        let sample: Vec<u32> = sample.into_iter().map(|sampled| sampled.row).collect();
        let diagnostics = Diagnostics::of(contract, &block, all_rows, experiment.cap(), weigher);
        Ok((diagnostics, vec![Bytes::from(block.store(&sample))]))
    };
    let (diagnostics, samples) = context.sum_blocks(of_block, |(diagnostics, samples), (other, more)| {
        diagnostics.merge(&other);
        samples.extend(more);
    })?;
    let sample = Block::join(&samples, context.row_layout()?);
    Ok(TaskResult::shards(vec![
        encode(&diagnostics)?,
        sample.stored().to_vec(),
    ]))
}

/// `resolution` is the size of differences in the outcome that matter.
fn outcome_model(context: &TaskContext, resolution: f64) -> Result<OutcomeModel> {
    let work = context.work();
    let learner = &context.train()?.learner;
    if !learner.boosts() {
        let numbers: Vec<u32> = if context.executor.job.fits_tree_for_limits() {
            vec![work.load(WorkFile::BestCandidate)?]
        } else {
            (0..learner.trees).collect()
        };
        let trees = overlapped(&numbers, |&tree| work.load(WorkFile::Tree(tree)))?;
        return Ok(assembly::averaged(trees, context.experiment()?.binary, resolution));
    }
    let stacked = StackedModel {
        baseline: &*context.nuisance_model(*expected(&context.plan()?.baseline())?)?,
        scales: context.scales()?,
        parts: &context.effect_parts()?,
        stack: &work.load(WorkFile::Stack)?,
        resolution,
    };
    Ok(stacked.assemble())
}

/// The rows that every `Diagnose` drew.
fn sample(context: &TaskContext) -> Result<Block> {
    let mut shards = Vec::new();
    context.for_each_shard(&context.assignment.inputs, SAMPLE, |shard| {
        shards.push(shard);
        Ok(())
    })?;
    Ok(Block::join(&shards, context.row_layout()?))
}

pub(crate) fn assemble(context: &TaskContext) -> Result<TaskResult> {
    let experiment = context.experiment()?;
    let contract = &experiment.contract;
    let train = context.train()?;
    let label_stats = context.learner_label_stats()?;

    let mut diagnostics = Diagnostics::new(contract);
    context.merge_shards(DIAGNOSTICS, |part| diagnostics.merge(&part))?;

    let mut decision = context.decision_for(contract)?;
    let too_small = |arm: &ArmId| !train.learner.can_split_arm(label_stats.arm_rows[arm.index()]);
    decision.never_chosen = decision.treatments(contract.control).filter(too_small).collect();

    let model = outcome_model(context, experiment.typical.min(label_stats.spread))?;
    let given_stats = context.label_stats(LabelStage::Given)?;
    let policy = Policy::new(contract.clone(), decision, diagnostics.bin_rows(), model).map_err(Failure::bug)?;
    let sample = sample(context)?;
    let training = Training {
        rows: label_stats.rows(),
        findings: findings::training::of(
            train,
            &experiment,
            &context.design()?,
            &given_stats,
            &label_stats,
            &diagnostics,
            &policy,
        ),
        arm_merits: context.with_sample(&policy, &sample, single_arm::merits)?,
    };
    context.work().save_bytes(WorkFile::Sample, sample.stored().to_vec())?;
    context
        .work()
        .save_bytes(WorkFile::Policy, policy.to_json().map_err(Failure::bug)?)?;
    context.work().save(WorkFile::Training, &training)?;
    Ok(TaskOutput::Done.into())
}

impl TaskContext<'_> {
    /// Hands `take` some training rows, with what a policy needs to choose for them.
    pub(crate) fn with_sample<T>(
        &self,
        policy: &Policy,
        block: &Block,
        take: impl FnOnce(&TrainingSample) -> T,
    ) -> Result<T> {
        let terms = self.training_terms()?;
        let columns = TermColumns::of_block(&terms, block);
        Ok(take(&TrainingSample {
            policy,
            label_stats: &*self.learner_label_stats()?,
            kernel: self.executor.kernel,
            block,
            menu: policy.menu(&columns)?,
        }))
    }
}
