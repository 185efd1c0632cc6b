//! Inspect: pin the inputs, name the run, and find out how much of it is done already.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use policyjob_learn::boosting::Loss;
use policyjob_learn::causal::plan::TrainingPlan;
use policyjob_learn::data::contract::Contract;
use policyjob_learn::decision::supply::JobLimits;
use policyjob_learn::numeric::signature::Signer;
use policyjob_learn::policy::Policy;
use policyjob_learn::tree::for_limits::MAX_CANDIDATES;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::RunId;
use policyjob_protocol::job::{Job, Train};
use policyjob_protocol::task::{Checkpoint, Inspection, PendingJoin, Scope, TaskOutput};

use super::manifest::References;
use super::scan;
use crate::output::experiment::Experiment;
use crate::output::manifest::{Chooser, Manifest};
use crate::output::results::CommitState;
use crate::output::scores::Receipt;
use crate::output::work::{ComparedRun, RunStart, Segment, WorkFile, WorkFolder};
use crate::tasks::{Executor, TaskContext, TaskResult, commit};
use crate::threads::overlapped;

/// Raise this with any change that gives other bits for the same job and rows.
pub const METHOD_VERSION: u64 = 4;

fn id_of(signer: &mut Signer) -> Result<RunId> {
    let hex_digits = 2 * size_of::<RunId>();
    RunId::parse(&signer.finish()[..hex_digits]).ok_or_else(|| Failure::bug("a signature is not hexadecimal"))
}

/// A hash of all that decides the result, but for a comparison with `latest`.
fn ungated_id(job: &Job, references: &References) -> Result<RunId> {
    let decision = (&job.prices, &job.limits, &job.explore);
    let origins = Vec::from_iter(references.origins.values());
    let parts = (&job.train, job.asked_evaluation(), &job.score, origins);
    let settings = (parts, decision, job.output_format, job.split_bytes);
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
    for policy in references.evaluated.values() {
        signer.text(policy.signature());
    }
    for listing in references.listings.values() {
        listing.sign(&mut signer);
    }
    id_of(&mut signer)
}

/// A result holds its comparison with `latest`, so that enters its ID, unless `latest` is this very training.
fn run_id(ungated: RunId, references: &References) -> Result<RunId> {
    let Some(incumbent) = &references.incumbent else {
        return Ok(ungated);
    };
    let latest = incumbent.run;
    if latest == ungated || incumbent.record.ungated_run == Some(ungated.to_string()) {
        return Ok(latest);
    }
    let mut signer = Signer::new("gated run");
    signer.text(&ungated.to_string()).text(&latest.to_string());
    id_of(&mut signer)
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

/// How much of one scope its work files hold. `train` is its experiment's, if it fits models.
fn checkpoint(work: &WorkFolder, is_saved: impl Fn(WorkFile) -> bool, train: Option<&Train>) -> Result<Checkpoint> {
    let mut checkpoint = Checkpoint {
        allocated: is_saved(WorkFile::Allocation),
        assembled: is_saved(WorkFile::Training) && is_saved(WorkFile::Policy),
        has_effects: is_saved(WorkFile::Effects),
        evaluated: is_saved(WorkFile::Evaluation),
        ..Checkpoint::default()
    };
    let Some(train) = train else { return Ok(checkpoint) };
    if is_saved(WorkFile::Experiment) {
        checkpoint.dimensions = Some(work.load::<Experiment>(WorkFile::Experiment)?.dimensions());
    }
    for model in 0..TrainingPlan::MAX_MODELS {
        if is_saved(WorkFile::Tables(model)) {
            checkpoint.saved_additives.push(model);
        }
        if is_saved(WorkFile::Model(model)) {
            checkpoint.saved_boosters.push(model);
        } else if is_saved(WorkFile::Segment(model, 0)) {
            let losses = saved_losses(work, &is_saved, model)?;
            checkpoint.begun_boosters.insert(model, losses);
        }
    }
    let trees = 0..train.learner.trees.max(MAX_CANDIDATES);
    checkpoint.saved_trees = trees.filter(|&tree| is_saved(WorkFile::Tree(tree))).collect();
    Ok(checkpoint)
}

/// The scopes that have work to do, each with the limits that it must keep to.
fn scopes(job: &Job, manifest: &Manifest, saved: &BTreeMap<String, Policy>) -> Vec<(Scope, JobLimits)> {
    let folds = job.train.as_ref().and_then(|train| train.holdout.folds());
    let of_training = (0..folds.unwrap_or(0) as u8).map(Scope::Fold).chain([Scope::Main]);
    let mut scopes: Vec<_> = of_training.map(|scope| (scope, job.limits.clone())).collect();
    let Some((evaluate, log)) = job.evaluate.as_ref().zip(manifest.log.as_ref()) else {
        return scopes;
    };

    scopes.push((Scope::Log, JobLimits::default()));
    let limits = &evaluate.limits;
    for (place, contender) in (0..).zip(&log.contenders) {
        let is_trained = matches!(contender.chooser, Chooser::Policy { is_trained: true, .. });
        let own_limits = match saved.get(&contender.name) {
            Some(policy) => policy
                .is_rationed_by(limits)
                .then(|| limits.on_arms_of(policy.contract())),
            None => (is_trained && limits.any()).then(|| limits.clone()),
        };
        scopes.extend(own_limits.map(|limits| (Scope::Contender(place), limits)));
    }
    scopes
}

/// How much of a run its work files hold.
fn progress(executor: &Executor, run: RunId, start: &RunStart, manifest: &Manifest) -> Result<TaskResult> {
    let job = &executor.job;
    let work = executor.work(run);
    let results = executor.results(run);
    let is_saved_in = work.saved()?;
    let is_saved = |name: WorkFile| is_saved_in(Scope::Main, name);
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

    let mut checkpoints = BTreeMap::new();
    for &(scope, ref limits) in &start.scopes {
        let train = match scope {
            Scope::Main | Scope::Fold(_) => job.train.as_ref(),
            Scope::Log => job.evaluate.as_ref().map(|evaluate| &evaluate.log),
            Scope::Contender(_) => None,
        };
        let mut found = checkpoint(&work.within(scope), |name| is_saved_in(scope, name), train)?;
        found.has_capacity = !limits.capacity.is_empty();
        if let Some(audit) = manifest.experiment(scope).ok().and_then(|rows| rows.audit.as_ref()) {
            found.splits_to_audit.clone_from(&audit.input_splits);
        }
        checkpoints.insert(scope, found);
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

    let inspection = Inspection {
        run,
        input_splits: manifest
            .sources()
            .map(|source| (source.role, source.splits()))
            .collect(),
        input_bytes: manifest
            .sources()
            .map(|source| (source.role, source.stored_bytes()))
            .collect(),
        joins,
        late_limits,
        checkpoints,
        scored_splits: scored_splits.into_iter().flatten().collect(),
    };
    Ok(TaskOutput::Inspected(Box::new(inspection)).into())
}

fn in_output(failure: Failure) -> Failure {
    failure.in_field("output.path")
}

/// Goes on with the run that an earlier driver began, unless its work files are gone or its input files have changed.
fn resume(executor: &Executor, run: RunId) -> Result<Option<TaskResult>> {
    if let CommitState::Committed(record) = executor.results(run).state().map_err(in_output)? {
        return commit::publish(executor, run, *record).map(Some);
    }
    let work = executor.work(run);
    if !work.saved()?(Scope::Main, WorkFile::Start) {
        return Ok(None);
    }
    let pinned = || -> Result<(RunStart, Manifest)> {
        let manifest: Manifest = work.load(WorkFile::Manifest)?;
        for source in manifest.tables() {
            source.check_unchanged(&executor.storage)?;
        }
        Ok((work.load(WorkFile::Start)?, manifest))
    };
    match pinned() {
        Ok((start, manifest)) if start.method_version == METHOD_VERSION => {
            progress(executor, run, &start, &manifest).map(Some)
        }
        Ok(_) | Err(Failure::Invalid(_) | Failure::StartOver(_)) => Ok(None),
        Err(failure) => Err(failure),
    }
}

pub(crate) fn inspect(context: &TaskContext) -> Result<TaskResult> {
    let executor = context.executor;
    let Executor { job, storage, .. } = executor;
    let begun = context.assignment.run;
    if begun != RunId::default()
        && let Some(resumed) = resume(executor, begun)?
    {
        return Ok(resumed);
    }

    let time = SystemTime::now();
    let mut references = References::find(job, storage)?;
    let ungated = ungated_id(job, &references)?;
    let run = run_id(ungated, &references)?;
    if let CommitState::Committed(mut record) = executor.results(run).state().map_err(in_output)? {
        record.summary.reused = true;
        return commit::publish(executor, run, *record);
    }

    let scans = Arc::new(scan::shared_scans(context)?);
    for listing in references.listings.values_mut() {
        listing.share_scans(&scans);
    }
    let opened = references.manifest(job, storage);
    // Where scans are planned only the first rows were read, so not even a fault is sure yet.
    if let Some(planned) = scan::planned_tasks(&scans)? {
        return Ok(planned);
    }
    let (manifest, _) = opened?;

    let work = executor.work(run);
    work.save(WorkFile::Manifest, &manifest).map_err(in_output)?;
    let save_policy = |scope: Scope, policy: &Policy| {
        let json = policy.to_json().map_err(Failure::bug)?;
        work.within(scope).save_bytes(WorkFile::Policy, json)
    };
    if let Some(policy) = &references.policy {
        save_policy(Scope::Main, policy)?;
    }
    for (&scope, origin) in &references.origins {
        let json = serde_json::to_vec(origin).map_err(Failure::bug)?;
        work.within(scope).save_bytes(WorkFile::Origin, json)?;
    }
    let saved = references.contenders();
    for (place, contender) in (0..).zip(manifest.contenders(Scope::Log)) {
        if let Some(policy) = saved.get(&contender.name) {
            save_policy(Scope::Contender(place), policy)?;
        }
    }

    let start = RunStart {
        method_version: METHOD_VERSION,
        time,
        scopes: scopes(job, &manifest, &saved),
        ungated,
        compared: references.incumbent.map(|incumbent| ComparedRun {
            run: incumbent.run,
            trained_on: incumbent.record.trained_on,
            verdict: incumbent.record.summary.evaluation.map(|evaluation| evaluation.verdict),
        }),
    };
    work.save(WorkFile::Start, &start)?;
    progress(executor, run, &start, &manifest)
}
