//! Writing a result: its files from the work files, and last the record that marks it whole.

use policyjob_learn::data::arms;
use policyjob_learn::data::block::Block;
use policyjob_learn::data::contract::Contract;
use policyjob_learn::evaluation::summary::Concluded;
use policyjob_learn::evaluation::surrogate;
use policyjob_learn::phrase::quote;
use policyjob_learn::policy::{FORMAT_VERSION, Policy};
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::timings::Timings;
use serde::Serialize;

use super::summary::{decided, root_split};
use crate::input::Source;
use crate::output::record::{EvaluationFile, JoinMatches, Record, RoleColumns, Summary, TableVersion};
use crate::output::report;
use crate::output::results::{EarlierFile, pretty_json};
use crate::output::scores::{Receipt, ScoreTotals};
use crate::output::work::{Manifest, Training, WorkFile};
use crate::tasks::{TaskContext, warnings};
use crate::threads::overlapped;

const MAX_WARNINGS: usize = 20;
/// The summary is part of a status, which must stay small.
const MAX_LISTED_TABLES: usize = 40;
/// How many receipts are in memory at a time.
const RECEIPTS_AT_ONCE: usize = 1024;

/// Writes and commits the result, and returns its record.
pub fn write(context: &TaskContext, timings: &Timings, earlier: EarlierFile) -> Result<Record> {
    let manifest = context.manifest()?;
    let policy = &context.policy()?.policy;
    let results = context.results();
    for source in manifest.tables() {
        source.check_unchanged(&context.executor.storage)?;
    }

    let mut record = new_record(context, policy, timings);
    add_inputs(context, &manifest, &mut record)?;
    let mut evaluation = None;
    if manifest.train.is_some() {
        add_training(context, policy, &mut record)?;
        evaluation = add_evaluation(context, &mut record)?;
    }
    if let Some(scoring) = &manifest.score {
        add_scores(context, policy, &scoring.source, &mut record)?;
    }
    record.warnings.extend(warnings::of_files(&manifest));
    limit_warnings(&mut record.warnings);

    add_json(context, &mut record, "contract.json", policy.contract())?;
    let policy_json = context.work().load_bytes(context.policy_file())?;
    record.files.push(results.add("policy.json", policy_json)?);
    let page = report::page(&record, policy, evaluation.as_ref()).map_err(Failure::bug)?;
    record
        .files
        .push(results.add_varying("report.html", page.into(), earlier)?);

    let is_present = results.presence_test()?;
    if let Some(file) = record.files.iter().find(|file| !is_present(file)) {
        let cause = format!("{} is gone from {}", file.path, results.address());
        return Err(Failure::StartOver(cause));
    }
    results.commit(&record, earlier)?;
    Ok(record)
}

/// A record with what the policy alone tells.
fn new_record(context: &TaskContext, policy: &Policy, timings: &Timings) -> Record {
    let contract = policy.contract();
    let score_columns = arms::score_columns(&contract.arms);
    Record {
        format_version: FORMAT_VERSION,
        run: context.assignment.run.to_string(),
        summary: Summary {
            path: context.results().address(),
            contract_signature: contract.signature(),
            policy_signature: policy.signature().into(),
            columns: Some(RoleColumns {
                treatment: contract.treatment.clone(),
                control: contract.arms[contract.control.index()].clone(),
                outcome: contract.outcome.clone(),
            }),
            root_split: root_split(policy),
            ..Summary::default()
        },
        warnings: Vec::from_iter(warnings::of_fallback(policy)),
        outline: None,
        outline_within_limits: context.executor.job.fits_tree_for_limits(),
        explored: context.executor.job.explore.is_some(),
        tied_rows: None,
        score_columns: contract.arms.iter().cloned().zip(score_columns).collect(),
        files: Vec::new(),
        timings: timings.clone(),
    }
}

/// Adds the tables' versions, and what the joins found.
fn add_inputs(context: &TaskContext, manifest: &Manifest, record: &mut Record) -> Result<()> {
    for (path, version) in manifest.tables().flat_map(Source::delta_versions) {
        let table = TableVersion {
            path: path.into(),
            version,
        };
        if !record.summary.delta_tables.contains(&table) && record.summary.delta_tables.len() < MAX_LISTED_TABLES {
            record.summary.delta_tables.push(table);
        }
    }
    for source in manifest.sources() {
        for (join, _) in source.numbered_joins() {
            let matches: JoinMatches = context.work().load(WorkFile::JoinMatches(join))?;
            if matches.unmatched == matches.rows {
                let warning = format!(
                    "No row found a match in {}. Check that its keys are spelt alike.",
                    matches.join
                );
                record.warnings.push(warning);
            }
            record.summary.joins.push(matches);
        }
    }
    Ok(())
}

fn add_training(context: &TaskContext, policy: &Policy, record: &mut Record) -> Result<()> {
    let experiment = context.experiment()?;
    let training: Training = context.work().load(WorkFile::Training)?;

    let rows = &mut record.summary.rows;
    rows.read = experiment.skipped + experiment.rows;
    rows.skipped = experiment.skipped;
    rows.trained = training.rows;
    rows.held_out = experiment.rows - training.rows;

    record.warnings.extend(training.warnings);

    let sample = Block::new(context.work().load_bytes(WorkFile::Sample)?, context.row_layout()?);
    let allocation = context.allocation()?.filter(|_| record.outline_within_limits);
    record.outline = context.with_sample(policy, &sample, |sample| surrogate::fit(sample, allocation.as_deref()))?;
    Ok(())
}

/// Adds the evaluation, if there is one, and returns it for the report.
fn add_evaluation(context: &TaskContext, record: &mut Record) -> Result<Option<EvaluationFile>> {
    if context.train()?.holdout == 0.0 {
        return Ok(None);
    }
    let concluded: Option<Concluded> = context.work().load(WorkFile::Evaluation)?;
    let Some(concluded) = concluded else {
        let warning = "The holdout has too few rows to evaluate the policy.";
        record.warnings.push(warning.into());
        return Ok(None);
    };

    let file = EvaluationFile {
        evaluation: concluded.evaluation,
        spend: concluded.spend,
        details: concluded.details,
    };
    add_json(context, record, "evaluation.json", &file)?;
    record.summary.evaluation = Some(file.evaluation.clone());
    Ok(Some(file))
}

fn add_scores(context: &TaskContext, policy: &Policy, source: &Source, record: &mut Record) -> Result<()> {
    let work = context.work();
    let mut totals = ScoreTotals::new(policy);
    let input_splits: Vec<u32> = (0..source.splits()).collect();
    for some_splits in input_splits.chunks(RECEIPTS_AT_ONCE) {
        for receipt in overlapped(some_splits, |&split| work.load::<Receipt>(WorkFile::Receipt(split)))? {
            totals.merge(&receipt.totals);
            record.files.extend(receipt.files);
        }
    }

    let scored_rows = totals.arm_rows.iter().sum();
    if scored_rows == 0 {
        return Err(source.empty());
    }
    refuse_numbers_for_words(policy.contract(), &totals)?;

    let summary = &mut record.summary;
    summary.rows.scored = scored_rows;
    if context.executor.job.train.is_none() {
        summary.rows.read = scored_rows;
    }
    summary.scores_signature = Some(totals.signature.signature());
    let constraints = context.constraints()?;
    let allocation = context.allocation()?;
    let limits = allocation.as_deref().map(|allocation| (&constraints, allocation));
    summary.decision = Some(decided(policy, &totals, limits));
    record.tied_rows = limits.map(|_| totals.tally.tied_rows);
    let exploration = context.executor.job.explore.as_ref();
    record
        .warnings
        .extend(warnings::of_scores(policy, exploration, &totals));
    Ok(())
}

/// Refuses a feature whose categories were all words in training, and whose scored values are all numbers.
fn refuse_numbers_for_words(contract: &Contract, totals: &ScoreTotals) -> Result<()> {
    for ((feature, unseen), bin_rows) in contract.features.iter().zip(&totals.unseen).zip(&totals.bin_rows) {
        let Some(known) = feature.categories() else { continue };
        let trained_on_words = known.iter().all(|name| name.parse::<f64>().is_err());
        let unseen_are_numbers = unseen.numbers > 1 && unseen.numbers == unseen.rows;
        // Bin 0 has the missing values and the unseen ones.
        let none_is_known = bin_rows[1..].iter().all(|&rows| rows == 0);
        if trained_on_words && unseen_are_numbers && none_is_known {
            refuse!(
                "score.input: column {} holds only numbers, and the contract has words there",
                quote(&feature.name)
            );
        }
    }
    Ok(())
}

fn limit_warnings(warnings: &mut Vec<String>) {
    if warnings.len() > MAX_WARNINGS {
        let more = warnings.split_off(MAX_WARNINGS - 1).len();
        warnings.push(format!("There are {more} more warnings."));
    }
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
    let json = pretty_json(&Versioned {
        format_version: FORMAT_VERSION,
        content,
    })?;
    record.files.push(context.results().add(path, json)?);
    Ok(())
}
