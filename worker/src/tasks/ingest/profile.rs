//! Profile: one pass over the training rows, and the contract that follows from it.

use policyjob_learn::data::arms::ArmId;
use policyjob_learn::data::contract::request::{ColumnType, ContractRequest};
use policyjob_learn::data::profile::{Conclusion, Profile};
use policyjob_learn::data::table::{ExtraColumn, Rows};
use policyjob_learn::decision::Decision;
use policyjob_learn::decision::menu::Menu;
use policyjob_learn::decision::terms::TermColumns;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::ArmSpelling;
use policyjob_protocol::task::{ProfileReading, TaskOutput};
use policyjob_protocol::wire::encode;

use crate::input::{Batch, Expected, has_arm_spelt_twice, parse, select};
use crate::output::score_columns::ScoreColumns;
use crate::output::work::{Experiment, WorkFile};
use crate::tasks::{TaskContext, TaskResult, expected};

/// The most that an outcome may be worth. Gains are `f32`, and this leaves room for differences and costs.
const MAX_OUTCOME_WORTH: f64 = 1e36;

/// The shards of a `Profile`.
const PROFILE: u32 = 0;
const LARGEST_TERMS: u32 = 1;

/// Reads an input split of the experiment, as [`Batch::experiment`] does a batch. Returns the rows read, used or not.
pub(crate) fn read_experiment(
    context: &TaskContext,
    split: u32,
    arm_spelling: ArmSpelling,
    features: &[Expected],
    mut take: impl FnMut(&Batch, &Rows, &[usize]) -> Result<()>,
) -> Result<u64> {
    let train = context.train()?;
    let manifest = context.manifest()?;
    let input = expected(&manifest.train)?;
    context.read(&input.source, split, |batch| {
        batch.experiment(train, arm_spelling, features, &input.terms, |rows, used| {
            take(batch, rows, used)
        })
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
pub(crate) fn profile(context: &TaskContext, split: u32, reading: &ProfileReading) -> Result<TaskResult> {
    let request = request(context, &reading.categories)?;
    let features: Vec<_> = request.features.iter().map(Expected::requested).collect();

    let mut profile = Profile::new(features.len());
    let mut largest_terms = vec![0.0; context.training_terms()?.len()];
    let rows = read_experiment(context, split, reading.arm_spelling, &features, |batch, rows, used| {
        profile.skipped += (batch.rows() - used.len()) as u64;
        profile.add(&request, rows, &|row| batch.place(used[row]));
        profile.add_long_numbers(rows, |feature| {
            let exact = batch.hashes(features[feature].column)?;
            Result::<Vec<u64>>::Ok(used.iter().map(|&row| exact[row]).collect())
        })?;
        for (place, largest) in (0..).zip(&mut largest_terms) {
            *largest = rows
                .extra(ExtraColumn::Term(place))
                .iter()
                .copied()
                .fold(*largest, f32::max);
        }
        Ok(())
    })?;
    profile.settle();

    Ok(TaskResult {
        rows,
        ..TaskResult::shards(vec![encode(&profile)?, encode(&largest_terms)?])
    })
}

/// Merges the profiles and saves the contract, unless more features must first be declared as categories.
pub fn contract(context: &TaskContext, reading: &ProfileReading) -> Result<TaskResult> {
    let request = request(context, &reading.categories)?;
    let mut profile = Profile::new(request.features.len());
    profile.control_reads_as_missing = parse::NULLS.contains(&request.control.as_str());
    context.merge_shards(PROFILE, |part| profile.merge(part))?;
    if profile.skipped == 0 && profile.arm_rows().is_empty() {
        let manifest = context.manifest()?;
        let source = &expected(&manifest.train)?.source;
        return Err(source.empty());
    }

    if has_arm_spelt_twice(profile.arm_names()) {
        return Ok(TaskOutput::MergeArms.into());
    }
    let contract = match profile.conclude(&request)? {
        Conclusion::Contract(contract) => contract,
        Conclusion::Declare(features) => return Ok(TaskOutput::Declare(features).into()),
    };
    let outcomes = profile.outcomes();
    let decision = context.decision_for(&contract)?;
    let experiment = Experiment {
        money_bound: money_bound(context, &decision, contract.control, outcomes.bound())?,
        rows: profile.arm_rows().iter().sum(),
        skipped: profile.skipped,
        arm_spelling: reading.arm_spelling,
        binary: outcomes.is_binary(),
        events: outcomes.events(),
        link: outcomes.link(),
        bound: outcomes.bound(),
        typical: outcomes.typical(),
        outliers: outcomes.outliers(),
        id_like: profile.id_like(&contract).into_iter().map(String::from).collect(),
        doubts: profile.doubts(&request, parse::is_unread_date),
        contract,
    };

    check_against_job(context, &experiment, &decision)?;
    context.work().save(WorkFile::Experiment, &experiment)?;
    Ok(TaskOutput::Contract(experiment.dimensions()).into())
}

/// A bound on the costs and on what an outcome is worth, from every `Profile`'s largest value of each term.
fn money_bound(context: &TaskContext, decision: &Decision, control: ArmId, outcome_bound: f64) -> Result<f64> {
    let terms = context.training_terms()?;
    let mut largest = vec![0.0; terms.len()];
    if !terms.is_empty() {
        context.merge_shards(LARGEST_TERMS, |part: Vec<f32>| {
            for (largest, value) in largest.iter_mut().zip(part) {
                *largest = f64::from(value).max(*largest);
            }
        })?;
    }
    let columns = TermColumns::of_one_row(&terms, &largest);
    Ok(Menu::new(decision, control, &columns)?.largest_amount(0, outcome_bound))
}

/// Whatever depends on the arms is checked now, so that a mistake does not wait for the end of training.
fn check_against_job(context: &TaskContext, experiment: &Experiment, decision: &Decision) -> Result<()> {
    let job = &context.executor.job;
    let train = context.train()?;
    train
        .learner
        .check(&experiment.contract, experiment.rows, experiment.binary)?;

    job.limits.by_arm(&experiment.contract)?;
    if experiment.money_bound > MAX_OUTCOME_WORTH {
        refuse!(
            "decision.outcomeValue: times the largest outcome, it is too large for a float32 gain; use larger units of money"
        );
    }

    if let Some(scoring) = &context.manifest()?.score {
        select::check_kept(
            &scoring.kept,
            &ScoreColumns::new(job, &experiment.contract, decision).names(),
        )?;
    }
    Ok(())
}
