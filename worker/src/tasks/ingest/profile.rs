//! Profile: one pass over the training rows, and the contract that follows from it.

use policyjob_learn::data::contract::request::{ColumnType, ContractRequest};
use policyjob_learn::data::profile::{Conclusion, Profile};
use policyjob_learn::data::table::Rows;
use policyjob_learn::decision::Decision;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::encode;

use crate::input::{Batch, Expected, parse, select};
use crate::output::work::{Experiment, WorkFile};
use crate::tasks::{TaskContext, TaskResult, expected};

/// The most that an outcome may be worth. Gains are `f32`, and this leaves room for differences and costs.
const MAX_OUTCOME_WORTH: f64 = 1e36;

/// Reads an input split of the experiment, as [`Batch::experiment`] does a batch. Returns the rows read, used or not.
pub(crate) fn read_experiment(
    context: &TaskContext,
    split: u32,
    features: &[Expected],
    mut take: impl FnMut(&Batch, &Rows, &[usize]) -> Result<()>,
) -> Result<u64> {
    let train = context.train()?;
    let manifest = context.manifest()?;
    let source = &expected(&manifest.train)?.source;
    context.read(source, split, |batch| {
        batch.experiment(train, features, |rows, used| take(batch, rows, used))
    })
}

/// The job's request, with the features at the places in `categories` declared as such.
fn request(context: &TaskContext, categories: &[u16]) -> Result<ContractRequest> {
    let manifest = context.manifest()?;
    let request = &expected(&manifest.train)?.request;
    let mut request = request.clone();
    for (index, feature) in (0..).zip(&mut request.features) {
        if categories.contains(&index) {
            feature.declared = Some(ColumnType::Category);
        }
    }
    Ok(request)
}

/// Profiles one input split.
pub(crate) fn profile(context: &TaskContext, split: u32, categories: &[u16]) -> Result<TaskResult> {
    let request = request(context, categories)?;
    let features: Vec<_> = request.features.iter().map(Expected::requested).collect();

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

/// Merges the profiles and saves the contract, unless more features must first be declared as categories.
pub fn contract(context: &TaskContext, categories: &[u16]) -> Result<TaskResult> {
    let request = request(context, categories)?;
    let mut profile = Profile::new(request.features.len());
    profile.control_reads_as_missing = parse::NULLS.contains(&request.control.as_str());
    context.merge_shards(0, |part| profile.merge(part))?;
    if profile.skipped == 0 && profile.arm_rows().is_empty() {
        let manifest = context.manifest()?;
        let source = &expected(&manifest.train)?.source;
        return Err(source.empty());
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
        events: outcomes.events(),
        link: outcomes.link(),
        bound: outcomes.bound(),
        typical: outcomes.typical(),
        outliers: outcomes.outliers(),
        id_like: profile.id_like(&contract).into_iter().map(String::from).collect(),
        doubts: profile.doubts(&request, parse::resembles_date),
        contract,
    };

    check_against_job(context, &experiment)?;
    context.work().save(WorkFile::Experiment, &experiment)?;
    Ok(TaskOutput::Contract(experiment.dimensions()).into())
}

/// Whatever depends on the arms is checked now, so that a mistake does not wait for the end of training.
fn check_against_job(context: &TaskContext, experiment: &Experiment) -> Result<()> {
    let train = context.train()?;
    let arms = &experiment.contract.arms;
    train
        .learner
        .check(&experiment.contract, experiment.rows, experiment.binary)?;

    let decision = Decision::new(train.goal, arms.len()).priced(&context.executor.job.prices, arms)?;
    if decision.outcome_value * experiment.bound > MAX_OUTCOME_WORTH {
        refuse!(
            "decision.outcomeValue: times the largest outcome, it is too large for a float32 gain; use larger units of money"
        );
    }

    if let Some(scoring) = &context.manifest()?.score {
        select::check_kept(&scoring.kept, arms)?;
    }
    Ok(())
}
