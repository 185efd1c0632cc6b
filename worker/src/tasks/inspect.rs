//! Inspect: pin the inputs, name the run, and find out how much of it is done already.

use policyjob_learn::limits;
use policyjob_learn::policy::Policy;
use policyjob_learn::signature::Signer;

use super::{Executor, Made, commit};
use crate::failure::{Failure, Result};
use crate::input::{self, Source, select};
use crate::job::{Input, Job};
use crate::output::results::find_policy;
use crate::output::scores::Receipt;
use crate::output::work::{Experiment, Manifest, Name};
use crate::storage::{Pinned, overlapped};
use crate::task::{Inspection, Output, RunId};

/// Raise this with any change that gives other bits for the same job and rows.
const METHOD_VERSION: u64 = 1;

/// A hash of all that decides the result. A file with no version gets a random one, so it is never reused.
fn run_id(job: &Job, files: [&[Pinned]; 2], policy: Option<&Policy>) -> Result<RunId> {
    let settings =
        serde_json::to_string(&(&job.train, &job.prices, &job.score, job.split_bytes)).map_err(Failure::bug)?;
    let mut signer = Signer::new("run");
    signer.integer(METHOD_VERSION).text(&settings).text(policy.map_or("", Policy::signature));
    for files in files {
        signer.each(files, |signer, file| match &file.version {
            Some(version) => signer.text(&file.address).integer(file.size).text(version),
            None => signer.text(&crate::tls::random_name()),
        });
    }
    let mut run = RunId::default();
    hex::decode_to_slice(&signer.finish()[..2 * run.0.len()], &mut run.0).map_err(Failure::bug)?;
    Ok(run)
}

/// The policy that a scoring job names, with the job's prices.
fn saved_policy(executor: &Executor) -> Result<Option<Policy>> {
    let Some(address) = executor.job.score.as_ref().and_then(|score| score.policy.as_ref()) else { return Ok(None) };
    let saved = find_policy(&executor.storage, address).map_err(|failure| failure.in_field("score.policy"))?;
    Ok(Some(saved.policy.priced(&executor.job.prices)?))
}

fn manifest(
    executor: &Executor,
    [train_files, score_files]: [&[Pinned]; 2],
    policy: Option<&Policy>,
) -> Result<Manifest> {
    let Executor { job, storage, .. } = executor;
    let open = |field, input: &Input, files| {
        Source::inspect(storage, files, input.format, job.split_bytes).map_err(|failure| failure.in_field(field))
    };
    let mut manifest = Manifest { train: None, score: None };
    if let Some(train) = &job.train {
        let (source, header) = open("train.input", &train.input, train_files)?;
        manifest.train = Some((source, select::request(train, &header)?));
    }
    if let Some(score) = &job.score {
        let (source, header) = open("score.input", &score.input, score_files)?;
        let kept = match (policy.map(Policy::contract), &manifest.train) {
            (Some(contract), _) => {
                let kept = select::kept(
                    score,
                    &header,
                    contract.features.iter().map(|feature| feature.name.as_str()),
                    contract.id.as_ref(),
                )?;
                select::check_kept(&kept, &contract.arms)?;
                kept
            }
            (None, Some((_, request))) => select::kept(
                score,
                &header,
                request.features.iter().map(|feature| feature.name.as_str()),
                request.id.as_ref(),
            )?,
            (None, None) => return Err(Failure::bug("the job has no policy to score with")),
        };
        manifest.score = Some((source, kept));
    }
    Ok(manifest)
}

/// How much of a run its work files hold.
fn progress(executor: &Executor, run: RunId, manifest: &Manifest) -> Result<Inspection> {
    let (work, results) = (executor.work(run), executor.results(run));
    let (saved, present) = (work.saved()?, results.present()?);
    let score_splits = manifest.score.as_ref().map_or(0, |(source, _)| source.splits());
    let receipts: Vec<u32> = (0..score_splits).filter(|&split| saved(Name::Receipt(split))).collect();
    let whole = overlapped(&receipts, |&split| {
        Ok(work.load::<Receipt>(Name::Receipt(split))?.file.iter().all(&present).then_some(split))
    })?;
    let trees = executor.job.train.as_ref().map_or(0, |train| train.learner.trees);
    Ok(Inspection {
        run,
        train_splits: manifest.train.as_ref().map_or(0, |(source, _)| source.splits()),
        score_splits,
        dimensions: saved(Name::Experiment)
            .then(|| work.load::<Experiment>(Name::Experiment))
            .transpose()?
            .map(|found| found.dimensions()),
        saved_trees: (0..trees).filter(|&tree| saved(Name::Tree(tree))).collect(),
        // A chance for each arm, the baseline and three depths.
        saved_boosters: (0..limits::ARMS as u16 + 4).filter(|&booster| saved(Name::Model(booster))).collect(),
        allocated: saved(Name::Cutoff),
        assembled: saved(Name::Training) && saved(Name::Policy),
        evaluated: saved(Name::Evaluation),
        scored_splits: whole.into_iter().flatten().collect(),
    })
}

pub fn inspect(executor: &Executor) -> Result<Made> {
    let Executor { job, storage, .. } = executor;
    let find = |field, input: Option<&Input>| {
        input::find(storage, input.map_or(&[], |input| &input.paths), &job.output)
            .map_err(|failure| failure.in_field(field))
    };
    let train_files = find("train.input.paths", job.train.as_ref().map(|train| &train.input))?;
    let score_files = find("score.input.paths", job.score.as_ref().map(|score| &score.input))?;
    let (files, policy) = ([&train_files[..], &score_files[..]], saved_policy(executor)?);
    let run = run_id(job, files, policy.as_ref())?;
    let in_output = |failure: Failure| failure.in_field("output.path");
    if let Some(record) = executor.results(run).committed().map_err(in_output)? {
        return commit::publish(executor, run, record, true);
    }
    let (work, manifest) = (executor.work(run), manifest(executor, files, policy.as_ref())?);
    work.save(Name::Manifest, &manifest).map_err(in_output)?;
    if let Some(policy) = policy {
        work.save_bytes(Name::Policy, policy.to_json().map_err(Failure::bug)?)?;
    }
    Ok(Output::Inspected(progress(executor, run, &manifest)?).into())
}
