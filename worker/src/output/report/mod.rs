//! `report.html`: one page, with no script and nothing to fetch, for someone who will not read the JSON.
//!
//! Each section's values are worked out here, under the names by which the template knows them.

mod advice;
mod chart;
mod colour;
mod curves;
mod decisions;
pub mod format;
mod tables;
mod timeline;

use minijinja::Environment;
use minijinja::value::Serde;
use policyjob_learn::data::contract::Contract;
use policyjob_learn::decision::Decision;
use policyjob_learn::finding::Finding;
use policyjob_learn::phrase::count;
use serde_json::json;

use self::format::figures;
use super::evaluation_file::EvaluationFile;
use super::record::Record;

/// The most findings of one kind that are listed.
const MAX_FINDINGS: usize = 20;

/// The columns and the prices that a report is about: its policy's, or for an evaluation its log's and its job's.
pub(crate) struct Subject {
    pub contract: Contract,
    pub decision: Decision,
}

pub(crate) fn page(record: &Record, subject: &Subject, file: &EvaluationFile) -> Result<String, minijinja::Error> {
    let Subject { contract, decision } = subject;
    let summary = &record.summary;
    let control = &contract.arms[contract.control.index()];
    let holdout = file.holdout.as_ref();
    let comparison = file.comparison.as_ref();
    let findings = |of_bias: bool| {
        let of_kind = record
            .findings
            .iter()
            .filter(|finding| finding.code.is_of_bias() == of_bias);
        of_kind.take(MAX_FINDINGS).collect::<Vec<&Finding>>()
    };
    let limits = summary.limits_name();
    let context = json!({
        "format_version": record.format_version,
        "run": record.run,
        "signature": summary.policy_signature,
        "treatment": contract.treatment,
        "outcome": contract.outcome,
        "control": control,
        "advice": advice::of(summary, control, decision.only_arm.is_some()),
        "doubts": findings(true),
        "warnings": findings(false),
        "outcome_value": decision.flat().map(|prices| prices.signed_value.to_string()),
        "unpriced": decision.is_free() && decision.outcome_value.fixed() == Some(1.0),
        "terms": decision.prices(&contract.arms).describe(),
        "spend": holdout.and_then(|holdout| holdout.spend).map(figures),
        "explored": record.explored,
        "within_limits": record.outline_within_limits,
        "trained": (summary.rows.trained > 0).then(|| count(summary.rows.trained)),
        "scored": count(summary.rows.scored),
        "gainer": comparison.filter(|_| holdout.is_none()).map_or("the policy", |comparison| &comparison.leader),
        "values": holdout.map(|holdout| tables::values(contract, &holdout.evaluation, limits)),
        "comparison": comparison.map(|comparison| tables::comparison(contract, comparison, &file.logged_arms)),
        "actions": summary.decision.as_ref().map(|decided| decisions::actions(contract, decided, summary.rows.scored)),
        "outline": record.outline.as_ref().map(|tree| decisions::rules(contract, tree)),
        "effects": tables::effects(contract, file),
        "segments": tables::segments(contract, file),
        "outcomes": tables::outcomes(contract, file),
        "curves": holdout.map(|holdout| curves::section(contract, decision.is_free(), file, holdout)),
        "drift": decisions::drift(&record.drift),
        "timeline": timeline::section(&record.timings),
    });
    // The name's ending turns on the escaping of every value.
    Environment::new().render_named_str("report.html", include_str!("report.html"), Serde(context))
}
