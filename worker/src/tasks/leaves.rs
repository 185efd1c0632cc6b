//! The end of training: fill each tree's leaves, save the trees, and make the policy of them.

use policyjob_learn::arms::ArmId;
use policyjob_learn::block::Block;
use policyjob_learn::decision::Decision;
use policyjob_learn::leaves;
use policyjob_learn::policy::Policy;
use policyjob_learn::refuse;

use super::{Context, Made};
use crate::failure::{Failure, Result};
use crate::lock;
use crate::output::work::{Name, Training};
use crate::protocol::encode;
use crate::storage::overlapped;
use crate::task::{Growing, Output};

pub fn fill(context: &Context, trees: &[Growing]) -> Result<Made> {
    let (contract, learner) = (&context.experiment()?.contract, &context.train()?.learner);
    let (key, rows) = context.training_rows()?;
    let totals = |(tree, shape): &Growing| {
        lock(&context.executor.partitions).take(&(key, *tree));
        encode(&leaves::totals(learner, *tree, shape, contract.arms.len(), Block::new(&rows, contract.features.len())))
    };
    Ok(Made::blocks(trees.iter().map(totals).collect::<Result<_>>()?))
}

pub fn finish(context: &Context, trees: &[Growing], blocks: u32) -> Result<Made> {
    let (scale, learner) = (context.experiment()?.scale, &context.train()?.learner);
    let (fills, gathers) = context.assignment.inputs.split_at(blocks as usize);
    let overall = leaves::arm_means(scale, &context.arm_totals(gathers)?);
    for (index, (tree, shape)) in (0..).zip(trees) {
        let cells = context.sum_cells(fills, index)?;
        context.work().save(Name::Tree(*tree), &leaves::fill(learner, scale, shape, cells, &overall))?;
    }
    Ok(Output::Done.into())
}

pub fn assemble(context: &Context) -> Result<Made> {
    let (experiment, train, work) = (context.experiment()?, context.train()?, context.work());
    let (contract, totals) = (&experiment.contract, context.arm_totals(&context.assignment.inputs)?);
    let training = Training {
        arm_rows: totals.iter().map(|arm| arm.rows).collect(),
        arm_means: leaves::arm_means(experiment.scale, &totals),
    };
    if training.arm_rows.iter().all(|&rows| rows == 0) {
        refuse!("train.holdout: every row was held out, so none is left to learn from");
    }
    let mut decision =
        Decision::new(train.goal, contract.arms.len()).priced(&context.executor.job.prices, &contract.arms)?;
    let too_small =
        |arm: &ArmId| *arm != contract.control && !train.learner.can_split_arm(training.arm_rows[arm.index()]);
    decision.never_chosen = (0..contract.arms.len() as u8).map(ArmId).filter(too_small).collect();
    let trees = overlapped(&(0..train.learner.trees).collect::<Vec<_>>(), |&tree| work.load(Name::Tree(tree)))?;
    let policy = Policy::new(contract.clone(), decision, trees).map_err(Failure::bug)?;
    work.save_bytes(Name::Policy, policy.to_json().map_err(Failure::bug)?)?;
    work.save(Name::Training, &training)?;
    Ok(Output::Done.into())
}
