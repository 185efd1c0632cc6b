//! The end of training: make the policy from the saved trees and models, and look the training rows over.

use policyjob_learn::boosting::{Model, Target};
use policyjob_learn::data::arms::ArmId;
use policyjob_learn::data::block::Block;
use policyjob_learn::evaluation::diagnostics::{self, Diagnostics};
use policyjob_learn::evaluation::surrogate;
use policyjob_learn::policy::{Policy, ensemble};
use policyjob_learn::tree::Tree;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::encode;

use crate::output::work::{Training, WorkFile};
use crate::tasks::{TaskContext, TaskResult, expected, warnings};
use crate::threads::overlapped;

pub fn diagnose(context: &TaskContext) -> Result<TaskResult> {
    let (experiment, block, rows) = (
        context.experiment()?,
        context.training_rows()?,
        context.learner_label_stats()?.rows(),
    );
    let contract = &experiment.contract;
    let sample = diagnostics::sample(&block, surrogate::sample_rows(contract.features.len()), rows);
    let sample = block.store(&sample.into_iter().map(|(row, _)| row).collect::<Vec<_>>());
    Ok(TaskResult::shards(vec![
        encode(&Diagnostics::of(contract, &block, rows, experiment.cap()))?,
        sample,
    ]))
}

fn trees(context: &TaskContext) -> Result<Vec<Tree>> {
    let (learner, method, work) = (&context.train()?.learner, context.method()?, context.work());
    if !learner.boosts() {
        let trees = overlapped(&(0..learner.trees).collect::<Vec<_>>(), |&tree| {
            work.load(WorkFile::Tree(tree))
        })?;
        return Ok(ensemble::averaged(trees));
    }
    let (ids, label_stats) = (
        method.ids(|target| target == Target::Effects),
        context.learner_label_stats()?,
    );
    let effects: Vec<Model> = ids
        .iter()
        .map(|&id| work.load(WorkFile::Model(id)))
        .collect::<Result<_>>()?;
    let offsets = expected(&method.boosters.last())?.offsets(&label_stats);
    let constant: Vec<f64> = offsets.iter().map(|offset| label_stats.intercept + offset).collect();
    let baseline = work.load(WorkFile::Model(*expected(&method.baseline())?))?;
    Ok(ensemble::boosted(&effects, &baseline, &label_stats.shares, &constant))
}

/// The rows that every `Diagnose` drew.
fn sample(context: &TaskContext) -> Result<Block> {
    let (format, mut blocks) = (context.format()?, Vec::new());
    context.each(&context.assignment.inputs, 1, |block| {
        blocks.push(block);
        Ok(())
    })?;
    Ok(Block::join(&blocks, format))
}

pub fn assemble(context: &TaskContext) -> Result<TaskResult> {
    let (experiment, train, label_stats) = (context.experiment()?, context.train()?, context.learner_label_stats()?);
    let contract = &experiment.contract;
    let mut diagnostics = Diagnostics::new(contract);
    context.merge(0, |part| diagnostics.merge(&part))?;
    let mut decision = context.decision()?;
    let too_small = |arm: &ArmId| !train.learner.can_split_arm(label_stats.arm_rows[arm.index()]);
    decision.never_chosen = decision.treatments(contract.control).filter(too_small).collect();
    let mut trees = trees(context)?;
    ensemble::round_to_grid(&mut trees, experiment.typical.min(label_stats.spread));
    let policy = Policy::new(contract.clone(), decision, diagnostics.bin_rows(), trees).map_err(Failure::bug)?;
    let training = Training {
        rows: label_stats.rows(),
        warnings: warnings::of_training(train, &experiment, &label_stats, &diagnostics, &policy),
        outline: surrogate::outline(&policy, &label_stats, context.executor.kernel, &sample(context)?),
    };
    context
        .work()
        .save_bytes(WorkFile::Policy, policy.to_json().map_err(Failure::bug)?)?;
    context.work().save(WorkFile::Training, &training)?;
    Ok(TaskOutput::Done.into())
}
