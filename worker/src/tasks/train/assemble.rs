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

/// The shards of a `Diagnose`.
const DIAGNOSTICS: u32 = 0;
const SAMPLE: u32 = 1;

pub(crate) fn diagnose(context: &TaskContext) -> Result<TaskResult> {
    let experiment = context.experiment()?;
    let contract = &experiment.contract;
    let block = context.training_rows()?;
    let all_rows = context.learner_label_stats()?.rows();

    let diagnostics = Diagnostics::of(contract, &block, all_rows, experiment.cap());
    let sample = diagnostics::sample(&block, surrogate::sample_rows(contract.features.len()), all_rows);
    let sample: Vec<u32> = sample.into_iter().map(|sampled| sampled.row).collect();
    Ok(TaskResult::shards(vec![encode(&diagnostics)?, block.store(&sample)]))
}

fn forest_trees(context: &TaskContext) -> Result<Vec<Tree>> {
    let work = context.work();
    let numbers: Vec<u32> = (0..context.train()?.learner.trees).collect();
    Ok(ensemble::averaged(overlapped(&numbers, |&tree| {
        work.load(WorkFile::Tree(tree))
    })?))
}

fn boosted_trees(context: &TaskContext) -> Result<Vec<Tree>> {
    let plan = context.plan()?;
    let stats = context.learner_label_stats()?;
    let load = |id: u16| context.work().load::<Model>(WorkFile::Model(id));
    let effects: Vec<Model> = plan
        .ids(|target| target == Target::Effects)
        .into_iter()
        .map(load)
        .collect::<Result<_>>()?;
    let baseline = load(*expected(&plan.baseline())?)?;
    let first_scores = expected(&plan.boosters.last())?.first_scores(&stats);
    let constant: Vec<f64> = first_scores.iter().map(|score| stats.intercept + score).collect();
    Ok(ensemble::boosted(&effects, &baseline, &stats.shares, &constant))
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

    let mut decision = context.decision()?;
    let too_small = |arm: &ArmId| !train.learner.can_split_arm(label_stats.arm_rows[arm.index()]);
    decision.never_chosen = decision.treatments(contract.control).filter(too_small).collect();

    let mut trees = if train.learner.boosts() {
        boosted_trees(context)?
    } else {
        forest_trees(context)?
    };
    ensemble::round_to_grid(&mut trees, experiment.typical.min(label_stats.spread));
    let policy = Policy::new(contract.clone(), decision, diagnostics.bin_rows(), trees).map_err(Failure::bug)?;
    let training = Training {
        rows: label_stats.rows(),
        warnings: warnings::of_training(train, &experiment, &label_stats, &diagnostics, &policy),
        outline: surrogate::fit(&policy, &label_stats, context.executor.kernel, &sample(context)?),
    };
    context
        .work()
        .save_bytes(WorkFile::Policy, policy.to_json().map_err(Failure::bug)?)?;
    context.work().save(WorkFile::Training, &training)?;
    Ok(TaskOutput::Done.into())
}
