//! Inspect: pin the inputs, name the run, and find out how much of it is done already.

use std::collections::BTreeMap;

use policyjob_learn::contract::Contract;
use policyjob_learn::method::Method;
use policyjob_learn::policy::Policy;
use policyjob_learn::signature::Signer;

use super::{Executor, Made, References, commit};
use crate::failure::{Failure, Result};
use crate::id::RunId;
use crate::job::Job;
use crate::output::scores::Receipt;
use crate::output::work::{Experiment, Manifest, Name, Segment};
use crate::task::{Inspection, Output};
use crate::threads::overlapped;

/// Raise this with any change that gives other bits for the same job and rows.
pub const METHOD_VERSION: u64 = 1;

/// A hash of all that decides the result. A file with no version gets a random one, so it is never reused.
fn run_id(job: &Job, References { files, policy, contract }: &References) -> Result<RunId> {
    let settings = serde_json::to_string(&(&job.train, &job.prices, &job.score, job.output_format, job.split_bytes))
        .map_err(Failure::bug)?;
    let mut signer = Signer::new("run");
    signer.integer(METHOD_VERSION).text(&settings).text(policy.as_ref().map_or("", Policy::signature));
    signer.text(&contract.as_ref().map(Contract::signature).unwrap_or_default());
    for files in files {
        signer.each(files, |signer, file| match &file.version {
            Some(version) => signer.text(&file.address).integer(file.size).text(version),
            None => signer.text(&crate::id::random_name()),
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
    let receipts: Vec<u32> = (0..score_splits).filter(|&split| saved(Name::Receipt(split))).collect();
    let whole = overlapped(&receipts, |&split| {
        Ok(work.load::<Receipt>(Name::Receipt(split))?.file.iter().all(&present).then_some(split))
    })?;
    let trees = executor.job.train.as_ref().map_or(0, |train| train.learner.trees);
    let (saved_boosters, unfinished): (Vec<u16>, Vec<u16>) =
        (0..Method::MAX_BOOSTERS).partition(|&booster| saved(Name::Model(booster)));
    let mut begun_boosters = BTreeMap::new();
    for booster in unfinished.into_iter().filter(|&booster| saved(Name::Segment(booster, 0))) {
        let segments: Vec<Name> =
            (0..).map(|segment| Name::Segment(booster, segment)).take_while(|&name| saved(name)).collect();
        begun_boosters.insert(booster, overlapped(&segments, |&name| Ok(work.load::<Segment>(name)?.losses))?.concat());
    }
    Ok(Inspection {
        run,
        train_splits: manifest.train.as_ref().map_or(0, |(source, _)| source.splits()),
        score_splits,
        dimensions: saved(Name::Experiment)
            .then(|| work.load::<Experiment>(Name::Experiment))
            .transpose()?
            .map(|found| found.dimensions()),
        saved_trees: (0..trees).filter(|&tree| saved(Name::Tree(tree))).collect(),
        saved_boosters,
        begun_boosters,
        allocated: saved(Name::Cutoff),
        assembled: saved(Name::Training) && saved(Name::Policy),
        evaluated: saved(Name::Evaluation),
        scored_splits: whole.into_iter().flatten().collect(),
    })
}

pub fn inspect(executor: &Executor) -> Result<Made> {
    let Executor { job, storage, .. } = executor;
    let references = References::find(job, storage)?;
    let run = run_id(job, &references)?;
    let in_output = |failure: Failure| failure.in_field("output.path");
    if let Some(record) = executor.results(run).committed().map_err(in_output)? {
        return commit::publish(executor, run, record, true);
    }
    let (work, (manifest, _)) = (executor.work(run), references.manifest(job, storage)?);
    work.save(Name::Manifest, &manifest).map_err(in_output)?;
    if let Some(policy) = references.policy {
        work.save_bytes(Name::Policy, policy.to_json().map_err(Failure::bug)?)?;
    }
    Ok(Output::Inspected(progress(executor, run, &manifest)?).into())
}
