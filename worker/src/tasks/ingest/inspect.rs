//! Inspect: pin the inputs, name the run, and find out how much of it is done already.

use std::collections::BTreeMap;

use policyjob_learn::boosting::Loss;
use policyjob_learn::causal::plan::TrainingPlan;
use policyjob_learn::data::contract::Contract;
use policyjob_learn::numeric::signature::Signer;
use policyjob_learn::policy::Policy;
use policyjob_learn::tree::for_limits::MAX_CANDIDATES;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::RunId;
use policyjob_protocol::job::Job;
use policyjob_protocol::task::{Inspection, PendingJoin, TaskOutput};

use super::manifest::References;
use crate::output::results::CommitState;
use crate::output::scores::Receipt;
use crate::output::work::{Experiment, Manifest, Segment, WorkFile, WorkFolder};
use crate::tasks::{Executor, TaskResult, commit};
use crate::threads::overlapped;

/// Raise this with any change that gives other bits for the same job and rows.
pub const METHOD_VERSION: u64 = 3;

/// A hash of all that decides the result.
fn run_id(job: &Job, references: &References) -> Result<RunId> {
    let decision = (&job.prices, &job.limits, &job.explore);
    let settings = (&job.train, decision, &job.score, job.output_format, job.split_bytes);
    let settings = serde_json::to_string(&settings).map_err(Failure::bug)?;
    let policy = references.policy.as_ref().map_or("", Policy::signature);
    let contract = references
        .contract
        .as_ref()
        .map(Contract::signature)
        .unwrap_or_default();

    let mut signer = Signer::new("run");
    signer
        .integer(METHOD_VERSION)
        .text(&settings)
        .text(policy)
        .text(&contract);
    references.train_listing.sign(&mut signer);
    references.score_listing.sign(&mut signer);

    let mut run = RunId::default();
    let hex_digits = 2 * run.0.len();
    hex::decode_to_slice(&signer.finish()[..hex_digits], &mut run.0).map_err(Failure::bug)?;
    Ok(run)
}

/// The loss of each round that an unfinished booster has saved.
fn saved_losses(work: &WorkFolder, is_saved: impl Fn(WorkFile) -> bool, booster: u16) -> Result<Vec<Loss>> {
    let segments: Vec<WorkFile> = (0..)
        .map(|segment| WorkFile::Segment(booster, segment))
        .take_while(|&segment| is_saved(segment))
        .collect();
    let losses = overlapped(&segments, |&segment| Ok(work.load::<Segment>(segment)?.losses))?;
    Ok(losses.concat())
}

/// How much of a run its work files hold.
fn progress(executor: &Executor, run: RunId, manifest: &Manifest) -> Result<Inspection> {
    let work = executor.work(run);
    let results = executor.results(run);
    let is_saved = work.saved()?;
    let is_present = results.presence_test()?;

    // An input split is scored if it has a receipt, and the files that the receipt names are still there.
    let score_splits = manifest.score.as_ref().map_or(0, |scoring| scoring.source.splits());
    let with_receipt: Vec<u32> = (0..score_splits)
        .filter(|&split| is_saved(WorkFile::Receipt(split)))
        .collect();
    let scored_splits = overlapped(&with_receipt, |&split| {
        let receipt: Receipt = work.load(WorkFile::Receipt(split))?;
        Ok(receipt.files.iter().all(&is_present).then_some(split))
    })?;

    let mut saved_boosters = Vec::new();
    let mut begun_boosters = BTreeMap::new();
    for booster in 0..TrainingPlan::MAX_MODELS {
        if is_saved(WorkFile::Model(booster)) {
            saved_boosters.push(booster);
        } else if is_saved(WorkFile::Segment(booster, 0)) {
            begun_boosters.insert(booster, saved_losses(&work, &is_saved, booster)?);
        }
    }

    let mut joins = Vec::new();
    let mut late_limits = Vec::new();
    for source in manifest.sources() {
        let pending = source
            .numbered_joins()
            .filter(|&(join, _)| !is_saved(WorkFile::JoinMatches(join)));
        joins.extend(pending.map(|(join, table)| PendingJoin {
            join,
            joined_splits: table.source.splits(),
        }));
        if source.plan.late_limit().is_some() && !is_saved(WorkFile::LimitShares(source.role)) {
            late_limits.push(source.role);
        }
    }

    let dimensions = if is_saved(WorkFile::Experiment) {
        Some(work.load::<Experiment>(WorkFile::Experiment)?.dimensions())
    } else {
        None
    };
    let trees = executor
        .job
        .train
        .as_ref()
        .map_or(0, |train| train.learner.trees.max(MAX_CANDIDATES));
    Ok(Inspection {
        run,
        train_splits: manifest.train.as_ref().map_or(0, |train| train.source.splits()),
        score_splits,
        joins,
        late_limits,
        dimensions,
        saved_trees: (0..trees).filter(|&tree| is_saved(WorkFile::Tree(tree))).collect(),
        saved_additives: (0..TrainingPlan::MAX_MODELS)
            .filter(|&model| is_saved(WorkFile::Tables(model)))
            .collect(),
        saved_boosters,
        begun_boosters,
        allocated: is_saved(WorkFile::Allocation),
        assembled: is_saved(WorkFile::Training) && is_saved(WorkFile::Policy),
        evaluated: is_saved(WorkFile::Evaluation),
        scored_splits: scored_splits.into_iter().flatten().collect(),
    })
}

pub(crate) fn inspect(executor: &Executor) -> Result<TaskResult> {
    let Executor { job, storage, .. } = executor;
    let references = References::find(job, storage)?;
    let run = run_id(job, &references)?;

    let in_output = |failure: Failure| failure.in_field("output.path");
    if let CommitState::Committed(mut record) = executor.results(run).state().map_err(in_output)? {
        record.summary.reused = true;
        return commit::publish(executor, run, *record);
    }

    let work = executor.work(run);
    let (manifest, _) = references.manifest(job, storage)?;
    work.save(WorkFile::Manifest, &manifest).map_err(in_output)?;
    if let Some(policy) = references.policy {
        work.save_bytes(WorkFile::Policy, policy.to_json().map_err(Failure::bug)?)?;
    }
    Ok(TaskOutput::Inspected(Box::new(progress(executor, run, &manifest)?)).into())
}
