//! Profile: one pass over the training rows, and the contract that follows from it.

use policyjob_learn::data::contract::request::{ColumnType, ContractRequest};
use policyjob_learn::data::profile::{Conclusion, Profile};
use policyjob_learn::data::table::Rows;
use policyjob_learn::decision::Decision;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::encode;

use crate::input::{Batch, Expected, select};
use crate::output::work::{Experiment, WorkFile};
use crate::tasks::{TaskContext, TaskResult, expected};

/// Reads a split of the experiment, as [`Batch::experiment`] does a batch. Returns the rows read, used or not.
pub(crate) fn read_experiment(
    context: &TaskContext,
    split: u32,
    features: &[Expected],
    mut take: impl FnMut(&Batch, &Rows, &[usize]) -> Result<()>,
) -> Result<u64> {
    let (train, manifest) = (context.train()?, context.manifest()?);
    context.read(&expected(&manifest.train)?.0, split, |batch| {
        batch.experiment(train, features, |rows, used| take(batch, rows, used))
    })
}

fn request(context: &TaskContext, categories: &[u16]) -> Result<ContractRequest> {
    let mut request = expected(&context.manifest()?.train)?.1.clone();
    for (_, feature) in (0..)
        .zip(&mut request.features)
        .filter(|(index, _)| categories.contains(index))
    {
        feature.declared = Some(ColumnType::Category);
    }
    Ok(request)
}

pub fn profile(context: &TaskContext, split: u32, categories: &[u16]) -> Result<TaskResult> {
    let request = request(context, categories)?;
    let features: Vec<_> = request.features.iter().map(Expected::asked).collect();
    let mut profile = Profile::new(features.len());
    let rows = read_experiment(context, split, &features, |batch, rows, used| {
        profile.skipped += (batch.rows() - used.len()) as u64;
        profile.add(&request, rows, &|row| batch.place(used[row]));
        Ok(())
    })?;
    profile.settle();
    Ok(TaskResult {
        rows,
        ..TaskResult::shards(vec![encode(&profile)?])
    })
}

pub fn contract(context: &TaskContext, categories: &[u16]) -> Result<TaskResult> {
    let (request, train) = (request(context, categories)?, context.train()?);
    let mut profile = Profile::new(request.features.len());
    context.merge(0, |part| profile.merge(part))?;
    if profile.skipped == 0 && profile.arm_rows().is_empty() {
        return Err(expected(&context.manifest()?.train)?.0.empty());
    }
    let contract = match profile.conclude(&request)? {
        Conclusion::Contract(contract) => contract,
        Conclusion::Declare(features) => return Ok(TaskOutput::Declare(features).into()),
    };
    let outcomes = profile.outcomes();
    let experiment = Experiment {
        rows: profile.arm_rows().iter().sum(),
        skipped: profile.skipped,
        binary: outcomes.is_binary(),
        bound: outcomes.bound(),
        typical: outcomes.typical(),
        outliers: outcomes.outliers(),
        id_like: profile.id_like(&contract).into_iter().map(String::from).collect(),
        doubts: profile.doubts(&request),
        contract,
    };
    let (arms, dimensions) = (&experiment.contract.arms, experiment.dimensions());
    // Whatever depends on the arms is checked now, so that a mistake does not wait for the end of training.
    train
        .learner
        .check(&experiment.contract, experiment.rows, experiment.binary)?;
    if Decision::new(train.goal, arms.len())
        .priced(&context.executor.job.prices, arms)?
        .outcome_value
        * experiment.bound
        > 1e36
    {
        refuse!(
            "decision.outcomeValue: times the largest outcome, it is too large for a float32 gain; use larger units of money"
        );
    }
    context
        .manifest()?
        .score
        .iter()
        .try_for_each(|scoring| select::check_kept(&scoring.kept, arms))?;
    context.work().save(WorkFile::Experiment, &experiment)?;
    Ok(TaskOutput::Contract(dimensions).into())
}
