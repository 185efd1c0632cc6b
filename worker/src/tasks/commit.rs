//! Commit: turn the work files into a result, mark it whole, and point `latest` at it.

use policyjob_learn::data::arms;
use policyjob_learn::decision::budget::Money;
use policyjob_learn::evaluation::summary::{Details, Evaluation};
use policyjob_learn::phrase::quote;
use policyjob_learn::policy::{FORMAT_VERSION, Policy};
use policyjob_learn::refuse;
use policyjob_learn::tree::Node;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::RunId;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::timings::Timings;
use serde::Serialize;

use super::{Executor, TaskContext, TaskResult, warnings};
use crate::input::Source;
use crate::output::record::{Decided, EvaluationFile, Record, RootSplit, Summary};
use crate::output::report;
use crate::output::results::json;
use crate::output::scores::{Receipt, ScoreTotals};
use crate::output::work::{Training, WorkFile};
use crate::threads::overlapped;

const MAX_WARNINGS: usize = 20;

/// Through its text, so that 500.005 does not show as 500.0050048828125.
fn widen(value: f32) -> f64 {
    value.to_string().parse().unwrap_or(value.into())
}

/// A file's content with the format version before it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Versioned<'a, T> {
    format_version: u32,
    #[serde(flatten)]
    content: &'a T,
}

fn add_json(context: &TaskContext, record: &mut Record, path: &str, content: &impl Serialize) -> Result<()> {
    record.files.push(context.results().add(
        path,
        json(&Versioned {
            format_version: FORMAT_VERSION,
            content,
        })?,
    )?);
    Ok(())
}

fn root_split(policy: &Policy) -> Option<RootSplit> {
    let Node::Branch(root) = policy.trees().first()?.0.first()? else {
        return None;
    };
    let feature = &policy.contract().features[usize::from(root.split.feature)];
    let threshold = root.split.threshold(feature);
    // The splits of a baseline have no score, and decide nothing.
    (root.score > 0.0).then(|| RootSplit {
        feature: feature.name.clone(),
        threshold: threshold.map(widen),
        date: threshold
            .map(|days| feature.spell(days))
            .filter(|spelt| spelt.parse::<f64>().is_err()),
        categories: root.split.categories(feature).into_iter().take(20).cloned().collect(),
        missing: root.split.missing,
        score: root.score,
    })
}

fn add_training(context: &TaskContext, record: &mut Record) -> Result<Option<Details>> {
    let (experiment, work) = (context.experiment()?, context.work());
    let training: Training = work.load(WorkFile::Training)?;
    let rows = &mut record.summary.rows;
    (rows.skipped, rows.trained, rows.held_out) = (experiment.skipped, training.rows, experiment.rows - training.rows);
    rows.read = experiment.skipped + experiment.rows;
    (record.warnings, record.outline) = (training.warnings, training.outline);
    if context.train()?.holdout == 0.0 {
        return Ok(None);
    }
    let Some((evaluation, details)): Option<(Evaluation, Details)> = work.load(WorkFile::Evaluation)? else {
        record
            .warnings
            .push("The holdout has too few rows to evaluate the policy.".into());
        return Ok(None);
    };
    let file = EvaluationFile { evaluation, details };
    add_json(context, record, "evaluation.json", &file)?;
    record.summary.evaluation = Some(file.evaluation);
    Ok(Some(file.details))
}

fn add_scores(context: &TaskContext, policy: &Policy, source: &Source, record: &mut Record) -> Result<()> {
    let (contract, work, mut tally) = (policy.contract(), context.work(), ScoreTotals::new(policy));
    for splits in (0..source.splits()).collect::<Vec<_>>().chunks(1024) {
        for receipt in overlapped(splits, |&split| work.load::<Receipt>(WorkFile::Receipt(split)))? {
            tally.merge(&receipt.tally);
            record.files.extend(receipt.file);
        }
    }
    let summary = &mut record.summary;
    summary.rows.scored = tally.actions.iter().sum();
    if context.executor.job.train.is_none() {
        summary.rows.read = summary.rows.scored;
    }
    if summary.rows.scored == 0 {
        return Err(source.empty());
    }
    for ((feature, unseen), bins) in contract.features.iter().zip(&tally.unseen).zip(&tally.bin_rows) {
        let words_only = feature
            .categories()
            .is_some_and(|known| known.concat().iter().all(|name| name.parse::<f64>().is_err()));
        if words_only && unseen.numbers > 1 && unseen.numbers == unseen.rows && bins[1..].iter().all(|&rows| rows == 0)
        {
            refuse!(
                "score.input: column {} holds only numbers, and the contract has words there",
                quote(&feature.name)
            );
        }
    }
    summary.scores_signature = Some(tally.signature.signature());
    summary.decision = Some(Decided {
        spend: Money::spent(&policy.decision().costs, &tally.actions).amount(),
        shadow_price: context.cutoff()?.map(|cutoff| widen(cutoff.shadow_price())),
        actions: contract
            .arms
            .iter()
            .cloned()
            .zip(tally.actions.iter().copied())
            .collect(),
    });
    record.warnings.extend(warnings::of_scores(policy, &tally));
    Ok(())
}

fn write_result(context: &TaskContext, timings: &Timings) -> Result<Record> {
    let (manifest, (policy, _), results) = (context.manifest()?, &*context.policy()?, context.results());
    let contract = policy.contract();
    manifest
        .sources()
        .try_for_each(|source| source.check_unchanged(&context.executor.storage))?;
    let mut record = Record {
        format_version: FORMAT_VERSION,
        run: context.assignment.run.to_string(),
        summary: Summary {
            path: results.address(),
            contract_signature: contract.signature(),
            policy_signature: policy.signature().into(),
            root_split: root_split(policy),
            ..Summary::default()
        },
        warnings: Vec::new(),
        outline: None,
        score_columns: contract
            .arms
            .iter()
            .cloned()
            .zip(arms::score_columns(&contract.arms))
            .collect(),
        files: Vec::new(),
        timings: timings.clone(),
    };
    let details = if manifest.train.is_some() {
        add_training(context, &mut record)?
    } else {
        None
    };
    if let Some(scoring) = &manifest.score {
        add_scores(context, policy, &scoring.source, &mut record)?;
    }
    record.warnings.extend(warnings::of_files(&manifest));
    if record.warnings.len() > MAX_WARNINGS {
        let more = record.warnings.split_off(MAX_WARNINGS - 1).len();
        record.warnings.push(format!("There are {more} more warnings."));
    }
    add_json(context, &mut record, "contract.json", contract)?;
    record
        .files
        .push(results.add("policy.json", context.work().load_bytes(WorkFile::Policy)?)?);
    let page = report::page(&record, policy, details.as_ref()).map_err(Failure::bug)?;
    record.files.push(results.add_once("report.html", page.into())?);
    let present = results.present()?;
    if let Some(file) = record.files.iter().find(|file| !present(file)) {
        return Err(Failure::StartOver(format!(
            "{} is gone from {}",
            file.path,
            results.address()
        )));
    }
    results.commit(&record)?;
    Ok(record)
}

pub fn commit(context: &TaskContext, timings: &Timings) -> Result<TaskResult> {
    // An earlier attempt may have committed, and cleared the work files, before its report was lost.
    let record = context
        .results()
        .committed()?
        .map_or_else(|| write_result(context, timings), Ok)?;
    publish(context.executor, context.assignment.run, record, false)
}

pub(crate) fn publish(executor: &Executor, run: RunId, record: Record, reused: bool) -> Result<TaskResult> {
    executor.check_wanted()?;
    let mut published = executor.results(run).publish(record, reused)?;
    if let Err(failure) = executor.work(run).clear() {
        published
            .warnings
            .push(format!("The work files were left behind: {failure}"));
    }
    Ok(TaskOutput::Published(serde_json::to_string(&published).map_err(Failure::bug)?).into())
}
