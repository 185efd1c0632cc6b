//! The end of training: make the policy from the saved trees and models, and look the training rows over.

use policyjob_learn::arms::ArmId;
use policyjob_learn::block::Block;
use policyjob_learn::boost::{Model, Target};
use policyjob_learn::diagnosis::{self, Diagnosis};
use policyjob_learn::policy::Policy;
use policyjob_learn::tree::Tree;
use policyjob_learn::{ensemble, outline};

use super::{Context, Made, expected, warnings};
use crate::failure::{Failure, Result};
use crate::output::work::{Name, Training};
use crate::protocol::encode;
use crate::task::Output;
use crate::threads::overlapped;

pub fn diagnose(context: &Context) -> Result<Made> {
    let (experiment, block, rows) =
        (context.experiment()?, context.training_rows()?, context.learner_footing()?.rows());
    let contract = &experiment.contract;
    let sample = diagnosis::sample(&block, outline::sample_rows(contract.features.len()), rows);
    let sample = block.store(&sample.into_iter().map(|(row, _)| row).collect::<Vec<_>>());
    Ok(Made::blocks(vec![encode(&Diagnosis::of(contract, &block, rows, experiment.cap()))?, sample]))
}

fn trees(context: &Context) -> Result<Vec<Tree>> {
    let (learner, method, work) = (&context.train()?.learner, context.method()?, context.work());
    if !learner.boosts() {
        let trees = overlapped(&(0..learner.trees).collect::<Vec<_>>(), |&tree| work.load(Name::Tree(tree)))?;
        return Ok(ensemble::averaged(trees));
    }
    let (ids, footing) = (method.ids(|target| target == Target::Effects), context.learner_footing()?);
    let effects: Vec<Model> = ids.iter().map(|&id| work.load(Name::Model(id))).collect::<Result<_>>()?;
    let offsets = expected(&method.boosters.last())?.offsets(&footing);
    let constant: Vec<f64> = offsets.iter().map(|offset| footing.intercept + offset).collect();
    let baseline = work.load(Name::Model(*expected(&method.baseline())?))?;
    Ok(ensemble::boosted(&effects, &baseline, &footing.shares, &constant))
}

/// The rows that every `Diagnose` drew.
fn sample(context: &Context) -> Result<Block> {
    let (format, mut blocks) = (context.format()?, Vec::new());
    context.each(&context.assignment.inputs, 1, |block| {
        blocks.push(block);
        Ok(())
    })?;
    Ok(Block::join(&blocks, format))
}

pub fn assemble(context: &Context) -> Result<Made> {
    let (experiment, train, footing) = (context.experiment()?, context.train()?, context.learner_footing()?);
    let contract = &experiment.contract;
    let mut diagnosis = Diagnosis::new(contract);
    context.merge(0, |part| diagnosis.merge(&part))?;
    let mut decision = context.decision()?;
    let too_small = |arm: &ArmId| !train.learner.can_split_arm(footing.arm_rows[arm.index()]);
    decision.never_chosen = decision.treatments(contract.control).filter(too_small).collect();
    let mut trees = trees(context)?;
    ensemble::round_to_grid(&mut trees, experiment.typical.min(footing.spread));
    let policy = Policy::new(contract.clone(), decision, diagnosis.bin_rows(), trees).map_err(Failure::bug)?;
    let training = Training {
        rows: footing.rows(),
        warnings: warnings::of_training(train, &experiment, &footing, &diagnosis, &policy),
        outline: outline::outline(&policy, &footing, context.executor.kernel, &sample(context)?),
    };
    context.work().save_bytes(Name::Policy, policy.to_json().map_err(Failure::bug)?)?;
    context.work().save(Name::Training, &training)?;
    Ok(Output::Done.into())
}
