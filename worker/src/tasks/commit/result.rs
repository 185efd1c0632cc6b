//! Writing a result: its files from the work files, and last the record that marks it whole.

use policyjob_learn::data::arms;
use policyjob_learn::data::block::Block;
use policyjob_learn::data::contract::Contract;
use policyjob_learn::evaluation::surrogate;
use policyjob_learn::finding::{Finding, FindingCode};
use policyjob_learn::phrase::shorten;
use policyjob_learn::policy::{FORMAT_VERSION, Policy};
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::InputRole;
use policyjob_protocol::task::Scope;
use policyjob_protocol::timings::Timings;
use serde::Serialize;

use super::summary::root_split;
use super::{evidence, lineage, scores};
use crate::input::Source;
use crate::output::evaluation_file::EvaluationFile;
use crate::output::manifest::Manifest;
use crate::output::record::{JoinMatches, Record, RoleColumns, TableVersion};
use crate::output::report::{self, Subject};
use crate::output::results::{EarlierFile, pretty_json};
use crate::output::work::{RunStart, WorkFile};
use crate::tasks::{TaskContext, findings};

const MAX_WARNINGS: usize = 20;
/// The summary is part of a status, which must stay small.
const MAX_LISTED_TABLES: usize = 40;
const MAX_DOUBTS: usize = 8;
const MAX_DOUBT_CHARS: usize = 1_000;

/// Writes and commits the result, and returns its record.
pub fn write(context: &TaskContext, timings: &Timings, earlier: EarlierFile) -> Result<Record> {
    let manifest = context.manifest()?;
    let results = context.results();
    for source in manifest.tables() {
        source.check_unchanged(&context.executor.storage)?;
    }

    let mut record = Record {
        format_version: FORMAT_VERSION,
        run: context.assignment.run.to_string(),
        explored: context.executor.job.explore.is_some(),
        timings: timings.clone(),
        ..Record::default()
    };
    record.summary.path = results.address();
    let mut evaluation = EvaluationFile::default();
    add_inputs(context, &manifest, &mut record)?;
    if manifest.train.is_some() {
        evidence::add_training(context, &mut record, &mut evaluation)?;
    }
    let log = context.within(Scope::Log);
    if context.executor.job.asked_evaluation().is_some() {
        evidence::add_comparison(&log, &mut record, &mut evaluation)?;
    }
    let start: RunStart = context.work().load(WorkFile::Start)?;
    if let Some(latest) = &start.compared {
        evidence::add_lead_over_latest(&log, latest, &mut record)?;
        record.ungated_run = Some(start.ungated.to_string());
    }
    let has_policy = manifest.train.is_some() || manifest.score.is_some();
    let ready = has_policy.then(|| context.policy()).transpose()?;
    let policy = ready.as_ref().map(|ready| &ready.policy);
    if let Some(policy) = policy {
        add_policy(context, &manifest, policy, &mut record)?;
    }
    record.findings.extend(findings::of_files(&manifest));
    list_findings(&mut record);
    findings::check(&record.findings, &context.executor.job.fail_on)?;

    let subject = match policy.filter(|_| manifest.train.is_some() || manifest.log.is_none()) {
        Some(policy) => Subject {
            contract: policy.contract().clone(),
            decision: policy.decision().clone(),
        },
        None => {
            let contract = log.experiment()?.contract.clone();
            let decision = log.decision_for(&contract)?;
            Subject { contract, decision }
        }
    };
    record.summary.columns = Some(role_columns(&subject.contract));
    add_files(context, policy, &evaluation, &mut record)?;
    let page = report::page(&record, &subject, &evaluation).map_err(Failure::bug)?;
    record
        .files
        .push(results.add_varying("report.html", page.into(), earlier)?);
    let job_json = lineage::job_json(context, &manifest, &start)?;
    record.files.push(results.add_varying("job.json", job_json, earlier)?);

    let is_present = results.presence_test()?;
    if let Some(file) = record.files.iter().find(|file| !is_present(file)) {
        let cause = format!("{} is gone from {}", file.path, results.address());
        return Err(Failure::StartOver(cause));
    }
    results.commit(&record, earlier)?;
    Ok(record)
}

fn role_columns(contract: &Contract) -> RoleColumns {
    RoleColumns {
        treatment: contract.treatment.clone(),
        control: contract.arms[contract.control.index()].clone(),
        outcome: contract.outcome.clone(),
    }
}

/// Adds the policy that was trained or that scored, with its rules or its origin, and any scores.
fn add_policy(context: &TaskContext, manifest: &Manifest, policy: &Policy, record: &mut Record) -> Result<()> {
    let contract = policy.contract();
    record.summary.contract_signature = contract.signature();
    record.summary.policy_signature = policy.signature().into();
    record.score_columns = contract
        .arms
        .iter()
        .cloned()
        .zip(arms::score_columns(&contract.arms))
        .collect();
    record.findings.extend(findings::evaluation::of_fallback(policy));

    let mut origin = None;
    if manifest.train.is_some() {
        let sample = Block::new(context.work().load_bytes(WorkFile::Sample)?, context.row_layout()?);
        let allocation = context.allocation()?;
        record.outline =
            context.with_sample(policy, &sample, |sample| surrogate::fit(sample, allocation.as_deref()))?;
        record.outline_within_limits = allocation.is_some();
    } else {
        origin = context.origin()?;
    }
    record.summary.root_split = root_split(policy, record.outline.as_ref());
    if let Some(origin) = &origin {
        record.summary.root_split.clone_from(&origin.root_split);
        record.summary.policy_evaluation.clone_from(&origin.evaluation);
        record.ids_repeat = origin.ids_repeat;
        record.trained_on.clone_from(&origin.trained_on);
    }

    if let Some(scoring) = &manifest.score {
        scores::add_scores(context, policy, &scoring.source, origin.as_ref(), record)?;
    }
    Ok(())
}

fn add_files(
    context: &TaskContext,
    policy: Option<&Policy>,
    evaluation: &EvaluationFile,
    record: &mut Record,
) -> Result<()> {
    let is_reported = !evaluation.segments.is_empty() || !evaluation.outcomes.is_empty();
    if evaluation.holdout.is_some() || evaluation.comparison.is_some() || is_reported {
        add_json(context, record, "evaluation.json", evaluation)?;
    }
    if let Some(policy) = policy {
        add_json(context, record, "contract.json", policy.contract())?;
        let policy_json = context.work().load_bytes(context.policy_file())?;
        record.files.push(context.results().add("policy.json", policy_json)?);
    }
    Ok(())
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
    let is_asked_for =
        |source: &&Source| source.role != InputRole::Evaluate || context.executor.job.asked_evaluation().is_some();
    for source in manifest.sources().filter(is_asked_for) {
        for (join, _) in source.numbered_joins() {
            let matches: JoinMatches = context.work().load(WorkFile::JoinMatches(join))?;
            if matches.unmatched == matches.rows {
                let warning = format!(
                    "No row found a match in {}. Check that its keys are spelt alike.",
                    matches.join
                );
                record.findings.push(FindingCode::NoMatch.saying(warning));
            }
            record.summary.joins.push(matches);
        }
    }
    Ok(())
}

/// Puts the findings in order, and gives the first as warnings and as doubts.
fn list_findings(record: &mut Record) {
    record.findings.sort_by_key(|finding| finding.code);
    let doubts = record.findings.iter().filter(|finding| finding.code.is_of_bias());
    let shortened = |finding: &Finding| finding.code.saying(shorten(&finding.message, MAX_DOUBT_CHARS));
    record.summary.doubts = doubts.take(MAX_DOUBTS).map(shortened).collect();

    let warnings = &mut record.warnings;
    warnings.extend(record.findings.iter().map(|finding| finding.message.clone()));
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
