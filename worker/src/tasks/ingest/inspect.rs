//! Inspect: pin the inputs, name the run, and find out how much of it is done already.

use std::collections::BTreeMap;

use policyjob_learn::causal::plan::TrainingPlan;
use policyjob_learn::data::contract::Contract;
use policyjob_learn::numeric::signature::Signer;
use policyjob_learn::policy::Policy;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::RunId;
use policyjob_protocol::job::Job;
use policyjob_protocol::task::{Inspection, TaskOutput};

use crate::output::scores::Receipt;
use crate::output::work::{Experiment, Manifest, Segment, WorkFile};
use crate::tasks::{Executor, References, TaskResult, commit};
use crate::threads::overlapped;

/// Raise this with any change that gives other bits for the same job and rows.
pub const METHOD_VERSION: u64 = 1;

/// A hash of all that decides the result. A file with no version gets a random one, so it is never reused.
fn run_id(
    job: &Job,
    References {
        files,
        policy,
        contract,
    }: &References,
) -> Result<RunId> {
    let settings = serde_json::to_string(&(&job.train, &job.prices, &job.score, job.output_format, job.split_bytes))
        .map_err(Failure::bug)?;
    let mut signer = Signer::new("run");
    signer
        .integer(METHOD_VERSION)
        .text(&settings)
        .text(policy.as_ref().map_or("", Policy::signature));
    signer.text(&contract.as_ref().map(Contract::signature).unwrap_or_default());
    for files in files {
        signer.each(files, |signer, file| match &file.version {
            Some(version) => signer.text(&file.address).integer(file.size).text(version),
            None => signer.text(&policyjob_protocol::id::random_name()),
        });
    }
    let mut run = RunId::default();
    hex::decode_to_slice(&signer.finish()[..2 * run.0.len()], &mut run.0).map_err(Failure::bug)?;
    Ok(run)
}

/// How much of a run its work files hold.
fn progress(executor: &Executor, run: RunId, manifest: &Manifest) -> Result<Inspection> {
    let (work, results) = (executor.work(run), executor.results(run));
    let (saved, present) = (work.saved()?, results.present()?);
    let score_splits = manifest.score.as_ref().map_or(0, |scoring| scoring.source.splits());
    let receipts: Vec<u32> = (0..score_splits)
        .filter(|&split| saved(WorkFile::Receipt(split)))
        .collect();
    let whole = overlapped(&receipts, |&split| {
        Ok(work
            .load::<Receipt>(WorkFile::Receipt(split))?
            .file
            .iter()
            .all(&present)
            .then_some(split))
    })?;
    let trees = executor.job.train.as_ref().map_or(0, |train| train.learner.trees);
    let (saved_boosters, unfinished): (Vec<u16>, Vec<u16>) =
        (0..TrainingPlan::MAX_BOOSTERS).partition(|&booster| saved(WorkFile::Model(booster)));
    let mut begun_boosters = BTreeMap::new();
    for booster in unfinished
        .into_iter()
        .filter(|&booster| saved(WorkFile::Segment(booster, 0)))
    {
        let segments: Vec<WorkFile> = (0..)
            .map(|segment| WorkFile::Segment(booster, segment))
            .take_while(|&name| saved(name))
            .collect();
        begun_boosters.insert(
            booster,
            overlapped(&segments, |&name| Ok(work.load::<Segment>(name)?.losses))?.concat(),
        );
    }
    Ok(Inspection {
        run,
        train_splits: manifest.train.as_ref().map_or(0, |(source, _)| source.splits()),
        score_splits,
        dimensions: saved(WorkFile::Experiment)
            .then(|| work.load::<Experiment>(WorkFile::Experiment))
            .transpose()?
            .map(|found| found.dimensions()),
        saved_trees: (0..trees).filter(|&tree| saved(WorkFile::Tree(tree))).collect(),
        saved_boosters,
        begun_boosters,
        allocated: saved(WorkFile::Cutoff),
        assembled: saved(WorkFile::Training) && saved(WorkFile::Policy),
        evaluated: saved(WorkFile::Evaluation),
        scored_splits: whole.into_iter().flatten().collect(),
    })
}

pub fn inspect(executor: &Executor) -> Result<TaskResult> {
    let Executor { job, storage, .. } = executor;
    let references = References::find(job, storage)?;
    let run = run_id(job, &references)?;
    let in_output = |failure: Failure| failure.in_field("output.path");
    if let Some(record) = executor.results(run).committed().map_err(in_output)? {
        return commit::publish(executor, run, record, true);
    }
    let (work, (manifest, _)) = (executor.work(run), references.manifest(job, storage)?);
    work.save(WorkFile::Manifest, &manifest).map_err(in_output)?;
    if let Some(policy) = references.policy {
        work.save_bytes(WorkFile::Policy, policy.to_json().map_err(Failure::bug)?)?;
    }
    Ok(TaskOutput::Inspected(progress(executor, run, &manifest)?).into())
}
