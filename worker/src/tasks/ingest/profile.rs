//! Profile: one pass over the training rows, and the contract that follows from it.

use policyjob_learn::data::arms::ArmId;
use policyjob_learn::data::contract::Contract;
use policyjob_learn::data::contract::request::{ColumnType, ContractRequest};
use policyjob_learn::data::profile::{Conclusion, Profile};
use policyjob_learn::data::table::{ExtraColumn, Rows};
use policyjob_learn::data::text::NULLS;
use policyjob_learn::decision::Decision;
use policyjob_learn::decision::menu::Menu;
use policyjob_learn::decision::terms::TermColumns;
use policyjob_learn::numeric::merge::Merge;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::RowReading;
use policyjob_protocol::task::{ProfileReading, Scope, TaskOutput};
use policyjob_protocol::wire::{decode, encode};
use serde::{Deserialize, Serialize};

use super::groups::{self, GroupProfile};
use crate::input::{Batch, Expected, ExperimentReader, RowCensus, has_arm_spelt_twice, parse, select};
use crate::output::experiment::Experiment;
use crate::output::score_columns::ScoreColumns;
use crate::output::work::WorkFile;
use crate::tasks::evaluate::contenders::RuleArms;
use crate::tasks::{TaskContext, TaskResult, expected};

/// Counted rows are repeated until they take about this many bytes, or are twice as many as were read.
const REPEATED_BYTES: u64 = 64 << 20;
/// What a row takes beside its bins.
const ROW_BYTES: u64 = 32;
/// The most that an outcome may be worth. Gains are `f32`, and this leaves room for differences and costs.
const MAX_OUTCOME_WORTH: f64 = 1e36;

/// The shards of a `Profile`.
const PROFILE: u32 = 0;
const LARGEST_TERMS: u32 = 1;
const SIDE_PROFILE: u32 = 2;

/// What a profile learns beside the features.
#[derive(Default, Serialize, Deserialize)]
struct SideProfile {
    census: RowCensus,
    largest_count: u64,
    groups: GroupProfile,
    rule_arms: RuleArms,
}

impl Merge for SideProfile {
    fn merge(&mut self, other: Self) {
        self.census.merge(other.census);
        self.largest_count = self.largest_count.max(other.largest_count);
        self.groups.merge(other.groups);
        self.rule_arms.merge(other.rule_arms);
    }
}

/// What a read of an input split came to.
pub(crate) struct SplitRead {
    /// Used or not.
    pub rows: u64,
    census: RowCensus,
}

/// Reads an input split of the experiment, as [`Batch::experiment`] does a batch.
pub(crate) fn read_experiment(
    context: &TaskContext,
    split: u32,
    reading: RowReading,
    features: &[Expected],
    mut take: impl FnMut(&Batch, Rows, &[usize]) -> Result<()>,
) -> Result<SplitRead> {
    let manifest = context.manifest()?;
    let input = manifest.experiment(context.scope)?;
    let reader = ExperimentReader {
        train: context.train()?,
        reading,
        features,
        terms: &input.terms,
        only_units: &input.only_units,
    };
    let mut census = RowCensus::default();
    let rows = context.read(&input.source, split, |batch| {
        census.merge(batch.experiment(reader, |rows, used| take(batch, rows, used))?);
        Ok(())
    })?;
    Ok(SplitRead { rows, census })
}

/// The job's request, with the features at the places in `categories` declared as such.
fn request(context: &TaskContext, categories: &[u16]) -> Result<ContractRequest> {
    let manifest = context.manifest()?;
    let mut request = manifest.experiment(context.scope)?.request.clone();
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
    let train = context.train()?;
    let manifest = context.manifest()?;
    let mut side = SideProfile {
        groups: GroupProfile::new(train),
        ..SideProfile::default()
    };
    let read = read_experiment(context, split, reading.rows, &features, |batch, rows, used| {
        let rows = &rows;
        side.groups.add(train, batch, rows, used)?;
        side.rule_arms.add(manifest.contenders(context.scope), batch, used)?;
        if let Some(counts) = batch.counts(train)? {
            side.largest_count = used.iter().map(|&row| counts[row]).fold(side.largest_count, u64::max);
        }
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
    profile.skipped = read.census.skipped;
    side.census = read.census;

    Ok(TaskResult {
        rows: read.rows,
        ..TaskResult::shards(vec![encode(&profile)?, encode(&largest_terms)?, encode(&side)?])
    })
}

/// How many counted rows one of a block stands for. It is 1, and so exact, unless they would be too many.
fn bundle(side: &SideProfile, rows_read: u64, features: usize) -> u64 {
    let room = REPEATED_BYTES / (ROW_BYTES + features as u64);
    let for_all_rows = side.census.used.div_ceil(room.max(2 * rows_read));
    // The repeats of one row all go to one block.
    for_all_rows.max(side.largest_count.div_ceil(room))
}

fn merge_side_profiles(context: &TaskContext) -> Result<SideProfile> {
    let mut side = SideProfile::default();
    context.for_each_shard(&context.assignment.inputs, SIDE_PROFILE, |shard| {
        side.merge(decode(&shard)?);
        side.groups.check_strata(context.train()?)
    })?;
    Ok(side)
}

fn merge_largest_terms(context: &TaskContext) -> Result<Vec<f32>> {
    let mut largest = vec![0.0; context.training_terms()?.len()];
    if !largest.is_empty() {
        context.merge_shards(LARGEST_TERMS, |part: Vec<f32>| {
            for (largest, value) in largest.iter_mut().zip(part) {
                *largest = value.max(*largest);
            }
        })?;
    }
    Ok(largest)
}

pub(crate) fn merge_profiles(context: &TaskContext) -> Result<TaskResult> {
    let mut profile = Profile::new(request(context, &[])?.features.len());
    context.merge_shards(PROFILE, |part| profile.merge(part))?;
    let largest_terms = merge_largest_terms(context)?;
    let side = merge_side_profiles(context)?;
    let shards = vec![encode(&profile)?, encode(&largest_terms)?, encode(&side)?];
    Ok(TaskResult::shards(shards))
}

/// Merges the profiles and saves the contract, unless the rows must first be read in another way.
pub fn contract(context: &TaskContext, reading: &ProfileReading) -> Result<TaskResult> {
    let request = request(context, &reading.categories)?;
    let train = context.train()?;
    let manifest = context.manifest()?;
    let input = manifest.experiment(context.scope)?;
    let mut profile = Profile::new(request.features.len());
    profile.control_reads_as_missing = NULLS.contains(&request.control.as_str());
    context.merge_shards(PROFILE, |part| profile.merge(part))?;
    if profile.skipped == 0 && profile.arm_rows().is_empty() {
        return Err(input.source.empty());
    }

    let rows = profile.arm_rows().iter().sum();
    let side = merge_side_profiles(context)?;
    if reading.rows.bundle.is_none() && side.largest_count > 1 {
        return Ok(TaskOutput::Bundle(bundle(&side, rows, request.features.len())).into());
    }
    if has_arm_spelt_twice(profile.arm_names()) {
        return Ok(TaskOutput::MergeArms.into());
    }
    let mut contract = match profile.conclude(&request)? {
        Conclusion::Contract(contract) => contract,
        Conclusion::Declare(features) => return Ok(TaskOutput::Declare(features).into()),
    };
    if context.scope == Scope::Log {
        context.add_contenders_arms(&mut contract, &side.rule_arms)?;
    }
    let policies = manifest.contenders(context.scope).len().max(1);
    let outcomes = profile.outcomes();
    let decision = context.decision_for(&contract)?;
    let experiment = Experiment {
        money_bound: money_bound(context, &decision, contract.control, outcomes.bound())?,
        arm_rows: contract.arms.iter().map(|arm| profile.rows_of(arm)).collect(),
        groups: side
            .groups
            .conclude(train, &contract, &input.segment_is_category, rows, policies)?,
        census: side.census,
        fingerprint: format!("{:016x}", profile.fingerprint),
        reading: reading.rows,
        evaluation_columns: evaluation_columns(context, &contract)?,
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

/// About how many numbers each row of a block takes for an evaluation: in a log, each policy's and its own models' scores.
fn evaluation_columns(context: &TaskContext, contract: &Contract) -> Result<u16> {
    let scorers = match context.manifest()?.contenders(context.scope).len() {
        0 => 0,
        contenders => contenders + 1,
    };
    Ok((groups::extra_columns(context.train()?).count() + scorers * contract.arms.len()) as u16)
}

/// A bound on the costs and on what an outcome is worth, from every `Profile`'s largest value of each term.
fn money_bound(context: &TaskContext, decision: &Decision, control: ArmId, outcome_bound: f64) -> Result<f64> {
    let terms = context.training_terms()?;
    let largest: Vec<f64> = merge_largest_terms(context)?.into_iter().map(f64::from).collect();
    let columns = TermColumns::of_one_row(&terms, &largest);
    Ok(Menu::new(decision, control, &columns)?.largest_amount(0, outcome_bound))
}

/// Whatever depends on the arms is checked now, so that a mistake does not wait for the end of training.
fn check_against_job(context: &TaskContext, experiment: &Experiment, decision: &Decision) -> Result<()> {
    let job = &context.executor.job;
    let train = context.train()?;
    train
        .learner
        .check(&experiment.contract, experiment.rows(), experiment.binary)?;

    match context.scope {
        Scope::Log => expected(&job.evaluate)?.limits.by_arm(&experiment.contract)?,
        _ => job.limits.by_arm(&experiment.contract)?,
    };
    if experiment.money_bound > MAX_OUTCOME_WORTH {
        refuse!(
            "decision.outcomeValue: times the largest outcome, it is too large for a float32 gain; use larger units of money"
        );
    }

    if let Some(scoring) = &context.manifest()?.score
        && context.scope == Scope::Main
    {
        select::check_kept(
            &scoring.kept,
            &ScoreColumns::new(job, &experiment.contract, decision).names(),
        )?;
    }
    Ok(())
}
